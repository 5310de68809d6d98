"""Imports a suite's networks in workers, so that the calling process needs neither TVM nor torch."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from cost_models import Device, Task
from harness.errors import InputError
from harness.networks.imported import ImportedNetwork
from harness.suite import SuiteFile
from harness.suite.networks import BUILT_IN
from harness.suite.schema import NetworkSpec
from harness.workers import ForkServer, WorkerFailure

_NETWORK_SECONDS = 3600
Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def preload_sources(specs: Iterable[NetworkSpec], workers: ForkServer) -> None:
    for spec in specs:
        modules = ["harness.networks.importing"] + ["torch._dynamo", "tvm.relax.frontend.torch"] * (not spec.onnx)
        workers.preload(*modules, *["harness.networks.sources.builtin"] * (not spec.source and spec.name in BUILT_IN))


def _tasks(spec: NetworkSpec, source: SuiteFile, devices: list[Device]) -> list[list[Task]]:
    from harness.networks import importing

    return importing.find_tasks(spec, source, devices)


def _network(
    spec: NetworkSpec, source: SuiteFile, devices: list[Device], folder: Path
) -> tuple[ImportedNetwork, list[list[Task]]]:
    from harness.networks import importing

    return importing.import_network(spec, source, devices, folder)


def _in_worker(
    function: Callable[[NetworkSpec, SuiteFile, *Arguments], Result],
    source: SuiteFile,
    index: int,
    workers: ForkServer,
    *arguments: *Arguments,
) -> Result:
    spec = source.suite.networks[index]
    preload_sources([spec], workers)
    with source.blaming(("networks", index)):
        try:
            return workers.call(function, spec, source, *arguments, timeout=_NETWORK_SECONDS)
        except WorkerFailure as failure:
            raise InputError(f"cannot load {spec.onnx or spec.pt2 or spec.python or spec.name}: {failure}") from None


def load_tasks(source: SuiteFile, index: int, devices: list[Device], workers: ForkServer) -> list[list[Task]]:
    """The tasks on each device, for a caller that will not run the whole network."""
    return _in_worker(_tasks, source, index, workers, devices)


def load_network(
    source: SuiteFile, index: int, devices: list[Device], workers: ForkServer
) -> tuple[ImportedNetwork, list[list[Task]]]:
    """The network's files, and its tasks on each device."""
    folder = Path(tempfile.mkdtemp(dir=workers.scratch)) / "network"
    return _in_worker(_network, source, index, workers, devices, folder)
