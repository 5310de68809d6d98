"""Finds out what a suite's live target really is, before any work."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    """And if it is, on which of them."""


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

    return find_device(spec, patience, here, workers)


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
    """Not errors, because the suite may be meant for another machine."""
    gpus = [own for own in targets if own.tvm and (own.tvm.get("kind") == "cuda" or "nvidia/" in str(own.tvm))]
    if not gpus or not (problem := workers.call(_toolkit_problem)):
        return []
    return [f"{own.name}: {problem}" + ", or the device compiles them itself" * bool(own.rpc) for own in gpus]
