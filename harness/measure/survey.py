"""Finds out what a suite's live target really is, before any work."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cost_models import Device
from harness.errors import InputError
from harness.measure.tracker import look_up
from harness.suite.targets import TargetSpec
from harness.system.machine import Machine, this_machine, versions
from harness.system.topology import Topology, this_topology
from harness.system.workers import ForkServer


@dataclass(frozen=True)
class Site:
    """Where a target's cells run."""

    machine: Machine
    versions: dict[str, str]
    device: Device | None = None
    """None for a replay, whose records name their device."""
    hardware: str | None = None
    """What programs are timed on, if that is not `machine`'s own CPU."""
    cpus: tuple[int, ...] | None = None
    """The CPUs that programs are timed on, if they are `machine`'s own."""


def target_threads(spec: TargetSpec, topology: Topology) -> int:
    declared = (spec.tvm or {}).get("num-cores")
    if declared is not None and (type(declared) is not int or declared < 1 or spec.threads not in (None, declared)):
        raise InputError(f"num-cores is {declared!r}, which does not match the threads; set only `threads`")
    threads = spec.threads or declared or topology.fast_cores
    if threads > len(topology.order):
        raise InputError(f"{threads} threads are asked for, but this machine has {len(topology.order)}; lower threads")
    return threads


def _find_device(spec: TargetSpec, patience: float, here: Machine, workers: ForkServer) -> tuple[Device, str | None]:
    from harness.measure.worker.surveying import find_device

    return find_device(spec, partial(target_threads, spec), patience, here, workers)


def survey(target: TargetSpec, patience: float, workers: ForkServer) -> Site:
    here = this_machine()
    if target.rpc:
        look_up(*target.rpc.tracker)
    workers.preload("harness.measure.worker.surveying", "harness.measure.remote")
    device, hardware = workers.call(_find_device, target, patience, here, workers)
    return Site(here, versions(), device, hardware, None if hardware else this_topology().order[: device.threads])


def _toolkit_problem() -> str | None:
    from harness.system.cuda import toolkit_problem

    return toolkit_problem()


def cuda_warnings(targets: Sequence[TargetSpec], workers: ForkServer) -> list[str]:
    """A missing toolkit is no error, because the suite may be meant for another machine."""
    gpus = [spec for spec in targets if spec.tvm and (spec.tvm.get("kind") == "cuda" or "nvidia/" in str(spec.tvm))]
    if not gpus or not (problem := workers.call(_toolkit_problem)):
        return []
    remote_problem = f"{problem}, or the device compiles them itself"
    return [f"{gpu.name}: {remote_problem if gpu.rpc else problem}" for gpu in gpus]
