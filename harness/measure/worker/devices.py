"""Turns a suite's target into a device, refusing one that its CPU cannot execute. Runs in a worker."""

import re
from typing import Any

import tvm
from tvm.target import codegen

from cost_models.programs.targets import architecture, describe_target, extensions, plain_target
from cost_models.programs.task import Device
from harness.errors import InputError, suggest, summary
from harness.suite.targets import TargetSpec
from harness.system.machine import Machine, cpu_info


def _missing(needed: set[str], info: dict[str, str]) -> list[str]:
    """The kernel's list is trusted over LLVM's, because a virtual machine can hide part of its CPU."""
    flags = (info.get("flags") or info.get("Features") or "").replace("bmi1", "bmi").split()
    present = {re.sub(r"[-_.]", "", flag) for flag in flags}
    return sorted(name for name in needed if flags and re.sub(r"[-_.]", "", name) not in present)


def _host_info() -> dict[str, str]:
    """Where the system lists no flags, LLVM's idea of this CPU stands in."""
    info = cpu_info()
    if info.get("flags") or info.get("Features"):
        return info
    return {"flags": " ".join(extensions({"kind": "llvm", "mcpu": str(codegen.llvm_get_system_cpu())}))}


def _host_target() -> dict[str, Any]:
    target: dict[str, Any] = {"kind": "llvm", "mcpu": str(codegen.llvm_get_system_cpu())}
    hidden = _missing(extensions(target), _host_info())
    return target | {"mattr": [f"-{name}" for name in hidden]} if hidden else target


def resolve(spec: TargetSpec) -> dict[str, Any]:
    """The target's options, with a tag spelt out."""
    options = spec.tvm or _host_target()
    if options.get("mcpu") == "native":
        options = options | _host_target()
    if "tag" in options:
        tags = sorted(map(str, tvm.target.list_tags()))
        if options["tag"] not in tags:
            raise InputError(f"TVM has no target tag {options['tag']!r}; {suggest(options['tag'], tags)}")
        options = plain_target(tvm.target.Target(options["tag"])) | {k: v for k, v in options.items() if k != "tag"}
    if options["kind"] not in ("llvm", "cuda"):
        raise InputError(f"unsupported target {options['kind']!r}; tunebench measures on llvm and cuda targets")
    if options["kind"] == "llvm":
        options.pop("host", None)
        family = tvm.target.Target({key: options[key] for key in ("kind", "mtriple") if key in options})
        cpus = [str(cpu) for cpu in codegen.llvm_get_cpu_archlist(family)]
        if options.get("mcpu", "generic") not in [*cpus, "generic"]:
            raise InputError(f"LLVM knows no CPU {options['mcpu']!r} here; {suggest(str(options['mcpu']), cpus)}")
    return options


def _generation(arch: str) -> int:
    return int("".join(filter(str.isdigit, arch)) or 0)


def make_gpu(name: str, options: dict[str, Any], found: dict[str, Any] | None = None) -> Device:
    """`found` is what the GPU says of itself. The target may ask for less, but not for more."""
    found = found or {}
    try:
        device = describe_target(name, plain_target(tvm.target.Target(found | options)))
    except Exception as error:
        raise InputError(f"TVM refuses the target: {summary(error)}") from error
    for key, offered in found.items():
        asked = device.target[key]
        if _generation(asked) > _generation(offered) if key == "arch" else asked > offered:
            raise InputError(f"the target asks for {key} {asked}, but the GPU has {offered}; write just cuda")
    return device


def make_device(spec: TargetSpec, threads: int, machine: Machine, info: dict[str, str] | None = None) -> Device:
    """A CPU: this one, or the one that `machine` and its cpuinfo describe."""
    options: dict[str, Any] = resolve(spec) | {"num-cores": threads}
    if architecture(options.get("mtriple", machine.architecture)) != architecture(machine.architecture):
        raise InputError(
            f"this {machine.architecture} CPU cannot execute {options['mtriple']}; use the target host, or give rpc"
        )
    try:
        needed = extensions(options)
    except Exception as error:
        raise InputError(f"TVM refuses the target: {summary(error)}") from error
    if missing := _missing(needed, _host_info() if info is None else info):
        raise InputError(
            f"this CPU ({machine.cpu}) cannot execute the target, as it lacks {', '.join(missing)}; "
            "use the target host, or an older mcpu"
        )
    return describe_target(spec.name, options, machine.cache_bytes)
