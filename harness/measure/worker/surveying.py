"""Asks a live target's device what it is."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cost_models import Device
from harness.errors import InputError
from harness.measure.worker import devices
from harness.measure.worker.compiling import write_probe
from harness.measure.worker.session import Route, Session
from harness.suite.targets import RpcSpec, TargetSpec
from harness.system.cuda import toolkit_problem
from harness.system.machine import Machine, describe_linux, parse_cpu_info
from harness.system.topology import Topology, read_topology, this_topology
from harness.system.workers import ForkServer, ObjectWorker, WorkerFailure, WorkerTimeout

_STEP_SECONDS = 120


def find_device(
    spec: TargetSpec, threads_on: Callable[[Topology], int], patience: float, here: Machine, workers: ForkServer
) -> tuple[Device, str | None]:
    """The device, and the name of its hardware if that is not this machine's CPU."""
    options = devices.resolve(spec)
    if options["kind"] == "cuda":
        return _gpu(spec, options, patience, workers)
    if spec.rpc is None:
        return devices.make_device(spec, threads_on(this_topology()), here), None
    with _open_cpu(spec.rpc, options, patience, workers) as session:

        def read(path: str) -> str:
            return session.ask(Session.read_file, path, timeout=_STEP_SECONDS)

        topology = read_topology(read)
        machine = describe_linux(read, topology, options.get("mtriple", here.architecture).partition("-")[0])
        info = parse_cpu_info(read("/proc/cpuinfo"))
    return devices.make_device(spec, threads_on(topology), machine, info), str(machine)


def _open(route: Route, patience: float, workers: ForkServer) -> ObjectWorker[Session]:
    try:
        return ObjectWorker(workers, partial(Session, route, _STEP_SECONDS), patience)
    except WorkerTimeout:
        raise InputError(f"the device was busy for {patience:g} s; timeouts.device sets the limit") from None


def _gpu(spec: TargetSpec, options: dict[str, Any], patience: float, workers: ForkServer) -> tuple[Device, str]:
    with _open(Route(spec.rpc.tracker if spec.rpc else None, is_gpu=True), patience, workers) as session:
        facts = session.ask(Session.gpu_facts, timeout=_STEP_SECONDS)
    if facts is None:
        place = f"the device {spec.rpc.key!r}" if spec.rpc else "this machine"
        raise InputError(f"{place} has no CUDA GPU that TVM can use; give `rpc` for one that has, or replay records")
    name = facts.pop("name")
    device = devices.make_gpu(spec.name, options, facts)
    # A remote device can compile for itself.
    if not spec.rpc and (problem := toolkit_problem(device.target["arch"])):
        raise InputError(problem)
    return device, f"{name} ({facts['arch']})"


def _open_cpu(rpc: RpcSpec, options: dict[str, Any], patience: float, workers: ForkServer) -> ObjectWorker[Session]:
    try:
        probe = workers.call(write_probe, options, Path(tempfile.mkdtemp(dir=workers.scratch)), rpc.linker)
        return _open(Route(rpc.tracker, is_gpu=False, probe=probe), patience, workers)
    except WorkerFailure as failure:
        raise InputError(
            f"the device cannot load a program for this target: {failure}. Check mtriple; and the device needs a C "
            "compiler, or else name a cross-linker here as rpc.linker"
        ) from None
