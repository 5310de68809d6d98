"""Turns a suite's target into a device, refusing one that its CPU cannot execute. Runs in a worker."""

from typing import Any

import tvm
from tvm.target import codegen

from cost_models.programs.targets import architecture, describe_target, plain_target
from cost_models.programs.task import Device
from harness.errors import InputError, suggest, summary
from harness.measure.worker.cpu_features import features_used, is_never_listed, unlisted
from harness.suite.targets import TargetSpec
from harness.system.cuda import runs_on
from harness.system.machine import Machine, cpu_info


def _host_info() -> dict[str, str]:
    """Where the system lists no flags, LLVM's idea of this CPU stands in."""
    info = cpu_info()
    if info.get("flags") or info.get("Features"):
        return info
    return {"flags": " ".join(features_used({"kind": "llvm", "mcpu": str(codegen.llvm_get_system_cpu())}))}


def _without(options: dict[str, Any], features: list[str]) -> dict[str, Any]:
    return options | {"mattr": [*options.get("mattr", ()), *(f"-{name}" for name in features)]} if features else options


def _host_target() -> dict[str, Any]:
    target: dict[str, Any] = {"kind": "llvm", "mcpu": str(codegen.llvm_get_system_cpu())}
    return _without(target, unlisted(target, _host_info()))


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


def make_gpu(name: str, options: dict[str, Any], found: dict[str, Any] | None = None) -> Device:
    """`found` is what the GPU says of itself. The target may ask for less, as long as its binaries load."""
    found = found or {}
    try:
        device = describe_target(name, plain_target(tvm.target.Target(found | options)))
    except Exception as error:
        raise InputError(f"TVM refuses the target: {summary(error)}") from error
    for key, offered in found.items():
        asked = device.target[key]
        if not (runs_on(asked, offered) if key == "arch" else asked <= offered):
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
        doubtful = unlisted(options, _host_info() if info is None else info)
    except Exception as error:
        raise InputError(f"TVM refuses the target: {summary(error)}") from error
    if missing := [name for name in doubtful if not is_never_listed(name)]:
        raise InputError(
            f"this CPU ({machine.cpu}) cannot execute the target, as it lacks {', '.join(missing)}; "
            "use the target host, or an older mcpu"
        )
    # Nothing tells whether the CPU has the rest, so only those are used that the target names itself.
    options = _without(options, [name for name in doubtful if f"+{name}" not in options.get("mattr", ())])
    return describe_target(spec.name, options, machine.cache_bytes)
