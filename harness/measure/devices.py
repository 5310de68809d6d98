"""Turns a suite's target into a device, refusing one that this CPU cannot execute. Runs in a worker."""

import re

import tvm
from tvm.target import codegen

from cost_models.programs.task import Device
from harness.errors import InputError, suggest, summary
from harness.machine import Machine, cpu_info
from harness.suite.schema import TargetSpec

# The extensions that generated code can use. LLVM's other features are tuning hints or system instructions.
_EXTENSIONS = re.compile(r"ssse3|sse4.*|avx(?!10).*|fma4?|xop|f16c|bmi2?|amx.*|sve2?|sme2?|i8mm")
_SAME_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}


def _extensions(target: tvm.target.Target) -> set[str]:
    return {str(name) for name in codegen.llvm_get_cpu_features(target) if _EXTENSIONS.fullmatch(str(name))}


def _missing_here(extensions: set[str]) -> list[str]:
    """The kernel's list is trusted over LLVM's, because a virtual machine can hide part of its CPU."""
    info = cpu_info()
    flags = (info.get("flags") or info.get("Features") or "").replace("bmi1", "bmi").split()
    if not flags:
        flags = list(_extensions(tvm.target.Target({"kind": "llvm", "mcpu": codegen.llvm_get_system_cpu()})))
    present = {re.sub(r"[-_.]", "", flag) for flag in flags}
    return sorted(name for name in extensions if re.sub(r"[-_.]", "", name) not in present)


def _architecture(triple: str) -> str:
    name = triple.partition("-")[0].lower()
    return _SAME_ARCHITECTURE.get(name, name)


def _host_target() -> dict[str, object]:
    target: dict[str, object] = {"kind": "llvm", "mcpu": str(codegen.llvm_get_system_cpu())}
    hidden = _missing_here(_extensions(tvm.target.Target(target)))
    return target | {"mattr": [f"-{name}" for name in hidden]} if hidden else target


def make_device(spec: TargetSpec, threads: int, machine: Machine) -> Device:
    options = (spec.tvm or _host_target()) | {"num-cores": threads}
    if _architecture(str(options.get("mtriple", machine.architecture))) != _architecture(machine.architecture):
        raise InputError(f"this {machine.architecture} CPU cannot execute {options['mtriple']}; use the target host")
    if options.get("mcpu") == "native":
        options |= _host_target()
    cpus = [str(cpu) for cpu in codegen.llvm_get_cpu_archlist(tvm.target.Target("llvm"))]
    if options.get("mcpu", "generic") not in [*cpus, "generic"]:
        raise InputError(f"LLVM knows no CPU {options['mcpu']!r} here; {suggest(str(options['mcpu']), cpus)}")
    try:
        extensions = _extensions(tvm.target.Target(options))
    except Exception as error:
        raise InputError(f"TVM refuses the target: {summary(error)}") from error
    if missing := _missing_here(extensions):
        raise InputError(
            f"this CPU ({machine.cpu}) cannot execute the target, as it lacks {', '.join(missing)}; "
            "use the target host, or an older mcpu"
        )
    # TVM's own answer, llvm_get_vector_width, is 512 bits for CPUs that have only AVX2.
    vector_bytes = 64 if "avx512f" in extensions else 32 if "avx" in extensions else 16
    wide_file = vector_bytes == 64 or _architecture(machine.architecture) == "aarch64"
    return Device(
        name=spec.name,
        target=options,
        threads=threads,
        vector_bytes=vector_bytes,
        vector_registers=32 if wide_file else 16,
        cache_bytes=machine.cache_bytes,
    )
