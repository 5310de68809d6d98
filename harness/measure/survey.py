"""Finds out what a suite's live target really is, before any work."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cost_models import Device
from harness.errors import InputError
from harness.machine import Machine, describe_linux, parse_cpu_info, this_machine, versions
from harness.measure.building import COMPILING
from harness.measure.remote import tracker_of
from harness.measure.tracker import look_up
from harness.measure.worker.session import Route
from harness.suite.targets import TargetSpec
from harness.workers import ForkServer, Worker, WorkerFailure, WorkerTimeout

_DEVICES = "harness.measure.worker.devices:"
_SESSION = "harness.measure.worker.session:"
_STEP_SECONDS = 120


@dataclass(frozen=True)
class Site:
    """Where a target's cells run."""

    machine: Machine
    versions: dict[str, str]
    device: Device | None = None
    """None for a replay, whose records name their device."""
    hardware: str | None = None
    """What programs are timed on, if that is not `machine`'s own CPU."""


def target_threads(spec: TargetSpec, machine: Machine) -> int:
    declared = (spec.tvm or {}).get("num-cores")
    if declared is not None and (type(declared) is not int or declared < 1 or spec.threads not in (None, declared)):
        raise InputError(f"num-cores is {declared!r}, which does not match the threads; set only `threads`")
    threads = spec.threads or declared or machine.cores
    if threads > machine.logical_cores:
        raise InputError(
            f"{threads} threads are asked for, but this machine has {machine.logical_cores}; lower threads"
        )
    return threads


def survey(spec: TargetSpec, patience: float, workers: ForkServer) -> Site:
    here = this_machine()
    if spec.replay:
        return Site(here, versions())
    if tracker := tracker_of(spec.rpc):
        look_up(*tracker)
    with Worker(workers) as worker:
        options = worker.call(_DEVICES + "resolve", spec, timeout=_STEP_SECONDS)
        if options["kind"] == "cuda":
            return Site(here, versions(), *_gpu(spec, options, patience, worker))
        if spec.rpc:
            folder = Path(tempfile.mkdtemp(dir=workers.scratch))
            return Site(here, versions(), *_remote_cpu(spec, options, patience, worker, folder))
        arguments = (spec, target_threads(spec, here), here)
        return Site(here, versions(), worker.call(_DEVICES + "make_device", *arguments, timeout=_STEP_SECONDS))


def _open(worker: Worker, route: Route, patience: float) -> None:
    try:
        worker.call(_SESSION + "open_session", route, _STEP_SECONDS, timeout=patience)
    except WorkerTimeout:
        raise InputError(f"the device was busy for {patience:g} s; timeouts.device sets the limit") from None


def _gpu(spec: TargetSpec, options: dict[str, Any], patience: float, worker: Worker) -> tuple[Device, str]:
    _open(worker, Route(tracker_of(spec.rpc), is_gpu=True), patience)
    facts = worker.call(_SESSION + "call", "gpu_facts", timeout=_STEP_SECONDS)
    if facts is None:
        place = f"the device {spec.rpc.key!r}" if spec.rpc else "this machine"
        raise InputError(f"{place} has no CUDA GPU that TVM can use; give `rpc` for one that has, or replay records")
    name = facts.pop("name")
    return worker.call(_DEVICES + "make_gpu", spec.name, options, facts), f"{name} ({facts['arch']})"


def _remote_cpu(
    spec: TargetSpec, options: dict[str, Any], patience: float, worker: Worker, folder: Path
) -> tuple[Device, str]:
    def read(path: str) -> str:
        return worker.call(_SESSION + "call", "read_file", path, timeout=_STEP_SECONDS)

    try:
        probe = worker.call(COMPILING + "write_probe", options, folder, spec.rpc and spec.rpc.linker)
        _open(worker, Route(tracker_of(spec.rpc), is_gpu=False, probe=probe), patience)
    except WorkerFailure as failure:
        raise InputError(
            f"the device cannot load a program for this target: {failure}. Check mtriple; and the device needs a C "
            "compiler, or else name a cross-linker here as rpc.linker"
        ) from None
    machine = describe_linux(read, options.get("mtriple", this_machine().architecture).partition("-")[0])
    arguments = (spec, target_threads(spec, machine), machine, parse_cpu_info(read("/proc/cpuinfo")))
    return worker.call(_DEVICES + "make_device", *arguments, timeout=_STEP_SECONDS), str(machine)
