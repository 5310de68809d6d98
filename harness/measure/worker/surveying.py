"""Asks a live target's device what it is."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tvm.target import codegen

from cost_models import Device
from harness.errors import InputError
from harness.measure.worker import devices
from harness.measure.worker.compiling import write_probe
from harness.measure.worker.session import Route, Session
from harness.suite.targets import RpcSpec, TargetSpec
from harness.system.cuda import compiler_version, toolkit_problem
from harness.system.machine import Machine, describe_linux, parse_cpu_info
from harness.system.topology import Topology, read_topology, this_topology
from harness.system.tvm_build import tvm_build
from harness.system.workers import ForkServer, ObjectWorker, WorkerFailure, WorkerTimeout

_STEP_SECONDS = 120
_GPU_HOSTS = ("x86_64-linux-gnu", "aarch64-linux-gnu")


@dataclass(frozen=True)
class Found:
    device: Device
    hardware: str | None = None
    """The name of its hardware, if that is not this machine's CPU."""
    can_sort: bool = True


@dataclass(frozen=True)
class _RemoteCpu:
    target: dict[str, Any]
    """One whose programs it loads."""
    machine: Machine
    topology: Topology
    info: dict[str, str]
    can_sort: bool


def find_device(
    spec: TargetSpec, threads_on: Callable[[Topology], int], patience: float, here: Machine, workers: ForkServer
) -> Found:
    options = devices.resolve(spec)
    if options["kind"] == "cuda":
        return _gpu(spec, options, patience, here, workers)
    if spec.rpc is None:
        return Found(devices.make_device(spec, threads_on(this_topology()), here))
    cpu = _remote_cpu(spec.rpc, [options], patience, here, workers)
    device = devices.make_device(spec, threads_on(cpu.topology), cpu.machine, cpu.info)
    return Found(device, str(cpu.machine), cpu.can_sort)


def toolchain(device: Device) -> dict[str, str]:
    """What turns a program into machine code for the device."""
    build = tvm_build()
    assert build
    tools = {"TVM": build.version, "TVM commit": build.commit, "LLVM": str(codegen.llvm_version_major())}
    return tools | {"CUDA compiler": compiler_version()} if device.is_gpu else tools


def _open(route: Route, patience: float, workers: ForkServer) -> ObjectWorker[Session]:
    try:
        return ObjectWorker(workers, partial(Session, route, _STEP_SECONDS), patience)
    except WorkerTimeout:
        raise InputError(f"the device was busy for {patience:g} s; timeouts.device sets the limit") from None


def _gpu(spec: TargetSpec, options: dict[str, Any], patience: float, here: Machine, workers: ForkServer) -> Found:
    route = Route(spec.rpc.tracker if spec.rpc else None, is_gpu=True)
    with _open(route, patience, workers) as session:
        facts = session.ask(Session.gpu_facts, timeout=_STEP_SECONDS)
        if facts is None:
            place = f"the device {spec.rpc.key!r}" if spec.rpc else "this machine"
            cause = session.ask(Session.why_no_gpu, timeout=_STEP_SECONDS)
            raise InputError(f"{place} has no CUDA GPU that TVM can use: {cause}")
    hardware = f"{facts.pop('name')} ({facts['arch']})"
    # The host's code only launches kernels, so it needs no more than the right architecture.
    host = options.pop("host", None)
    if spec.rpc:
        named = [host["mtriple"]] if isinstance(host, dict) and "mtriple" in host else []
        hosts = [{"kind": "llvm", "mtriple": triple} for triple in dict.fromkeys([*named, *_GPU_HOSTS])]
        cpu = _remote_cpu(spec.rpc, hosts, patience, here, workers)
        options, hardware = options | {"host": cpu.target}, f"{hardware} on {cpu.machine}"
    else:
        _require_shared_use(route, patience, workers)
    device = devices.make_gpu(spec.name, options, facts)
    if problem := toolkit_problem(device.target["arch"]):
        raise InputError(problem)
    return Found(device, hardware)


def _require_shared_use(route: Route, patience: float, workers: ForkServer) -> None:
    with _open(route, patience, workers) as first, _open(route, patience, workers) as second:
        first.ask(Session.claim_gpu, timeout=_STEP_SECONDS)
        try:
            second.ask(Session.claim_gpu, timeout=_STEP_SECONDS)
        except WorkerFailure as failure:
            raise InputError(
                f"the final timings need several processes on the GPU, and it refuses a second: {failure}. "
                "Use its default compute mode, or reach it through rpc, which needs only one"
            ) from None


def _remote_cpu(
    rpc: RpcSpec, targets: Sequence[dict[str, Any]], patience: float, here: Machine, workers: ForkServer
) -> _RemoteCpu:
    """The device is read through the first of `targets` whose programs it loads."""
    failures = []
    for target in targets:
        try:
            probe = workers.call(write_probe, target, Path(tempfile.mkdtemp(dir=workers.scratch)), rpc.linker)
            session = _open(Route(rpc.tracker, is_gpu=False, probe=probe), patience, workers)
        except WorkerFailure as failure:
            failures.append(str(failure))
            continue
        with session:
            return _read_cpu(session, target, here)
    raise InputError(
        f"the device cannot load a program for this target: {'; '.join(dict.fromkeys(failures))}. Check mtriple; and "
        "the device needs Python's server and a C compiler, or else name a cross-linker here as rpc.linker"
    )


def _read_cpu(session: ObjectWorker[Session], target: dict[str, Any], here: Machine) -> _RemoteCpu:
    def read(path: str) -> str:
        return session.ask(Session.read_file, path, timeout=_STEP_SECONDS)

    topology = read_topology(read)
    machine = describe_linux(read, topology, target.get("mtriple", here.architecture).partition("-")[0])
    can_sort = session.ask(Session.has_function, "tvm.contrib.sort.sort", timeout=_STEP_SECONDS)
    return _RemoteCpu(target, machine, topology, parse_cpu_info(read("/proc/cpuinfo")), can_sort)
