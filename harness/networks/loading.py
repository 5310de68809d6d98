"""Imports a suite's networks in workers, and finds a recipe by which each gives its source's outputs."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cost_models import Device, Task
from harness.errors import InputError
from harness.networks.imported import ImportedNetwork
from harness.store.records import Recipe
from harness.suite import SuiteFile
from harness.suite.networks import BUILT_IN
from harness.suite.schema import NetworkSpec
from harness.workers import ForkServer, ObjectWorker, WorkerFailure

if TYPE_CHECKING:
    from harness.networks.importing import Importer

_STEP_SECONDS = 3600
_TORCH_FRONTEND = "harness.networks.frontends.from_torch"
_OTHER_FORM = "It may work in another form (onnx, pt2 or python)"
# All other passes of the first version are TVM's own.
_TVM_ALONE = Recipe(pipeline=1, frontend="tvm").without(
    ["clips", "reshapes", "transposes", "fast arithmetic"], "the suite says passes: tvm"
)


def preload_sources(specs: Iterable[NetworkSpec], workers: ForkServer) -> None:
    for spec in specs:
        modules = ["harness.networks.frontends.from_onnx"] if spec.onnx else ["torch._dynamo", _TORCH_FRONTEND]
        modules += ["harness.networks.sources.builtin"] * (not spec.source and spec.name in BUILT_IN)
        workers.preload("harness.networks.importing", *modules, *["harness.networks.sources.hub"] * bool(spec.hf))


def _importer(spec: NetworkSpec, source: SuiteFile) -> "Importer":
    from harness.networks.importing import Importer

    return Importer(spec, source)


class _Import:
    """The importer's worker, which is started again if a pass takes it down."""

    def __init__(self, spec: NetworkSpec, source: SuiteFile, workers: ForkServer) -> None:
        self._spec = spec
        self._start = partial(ObjectWorker, workers, partial(_importer, spec, source), _STEP_SECONDS)
        self.worker = self._start()

    def ask(self, step: Callable[["Importer"], Any]) -> Any:
        if not self.worker.alive:
            self.worker = self._start()
        return self.worker.ask(step, timeout=_STEP_SECONDS)

    def problem(self, recipe: Recipe) -> str | None:
        """What is wrong with the network that this recipe makes."""
        try:
            self.ask(lambda own: own.fuse(recipe))
            return self.ask(lambda own: own.mismatch())
        except WorkerFailure as failure:
            return f"it fails with {failure}"

    def settle_passes(self, usual: Recipe) -> None:
        """Leaves the worker with a right network, by as many passes as can be used."""
        try:
            self.ask(lambda own: own.convert(usual.frontend))
        except WorkerFailure as failure:
            raise InputError(f"TVM cannot import this network: {failure}. {_OTHER_FORM}") from None
        if (problem := self.problem(usual)) is None:
            return
        names = self.ask(lambda own: own.optional_passes())
        plain = usual.without(names, f"with the passes, {problem}")
        if own_problem := self.problem(plain):
            advice = "If the network is that sensitive to rounding, set its tolerance. " * ("is off" in own_problem)
            raise InputError(f"as TVM imports this network, before any tuning, {own_problem}. {advice}{_OTHER_FORM}")
        if all(self.problem(usual.without([name], f"with it, {problem}")) for name in names):
            self.problem(plain)

    def settle(self) -> None:
        self.ask(lambda own: own.require_usable_example())
        if self._spec.passes == "tvm":
            return self.settle_passes(_TVM_ALONE)
        try:
            self.settle_passes(Recipe())
        except InputError as refusal:
            try:
                # TVM's frontend by itself takes a few things that ours does not, such as branches.
                self.settle_passes(Recipe(frontend="tvm").without(["conversion"], str(refusal).partition(". ")[0]))
            except InputError:
                raise refusal from None


@contextmanager
def _importing(source: SuiteFile, index: int, workers: ForkServer, recipe: Recipe | None) -> Iterator[_Import]:
    spec = source.suite.networks[index]
    spec = spec.model_copy(update={"revision": recipe.revision}) if recipe else spec
    preload_sources([spec], workers)
    with source.blaming(("networks", index)):
        try:
            own = _Import(spec, source, workers)
            try:
                if recipe:
                    own.ask(lambda importer: importer.fuse(recipe))
                else:
                    own.settle()
                yield own
            finally:
                own.worker.stop()
        except WorkerFailure as failure:
            raise InputError(f"cannot load {getattr(spec, spec.source or 'name')}: {failure}") from None


def load_tasks(
    source: SuiteFile, index: int, devices: list[Device], workers: ForkServer, pipeline: int
) -> list[list[Task]]:
    """The tasks on each device, for a caller that will not run the whole network, and so needs no check."""
    spec = source.suite.networks[index]

    def by(recipe: Recipe) -> list[list[Task]]:
        with _importing(source, index, workers, recipe.model_copy(update={"revision": spec.revision})) as own:
            return own.ask(lambda importer: importer.tasks(devices))

    if spec.passes == "tvm":
        return by(_TVM_ALONE)
    try:
        return by(Recipe(pipeline=pipeline, frontend="tvm" if pipeline == 1 else "own"))
    except InputError as refusal:
        with suppress(InputError):
            return by(Recipe(pipeline=pipeline, frontend="tvm"))
        raise refusal from None


def load_network(
    source: SuiteFile, index: int, devices: list[Device], workers: ForkServer, recipe: Recipe | None = None
) -> tuple[ImportedNetwork, list[list[Task]]]:
    """The network's files, and its tasks on each device. With a stored run's `recipe`, it is not checked again."""
    folder = Path(tempfile.mkdtemp(dir=workers.scratch)) / "network"
    with _importing(source, index, workers, recipe) as own:
        tasks = own.ask(lambda importer: importer.tasks(devices))
        if not recipe:
            own.ask(lambda importer: importer.require_buildable(devices))
        return own.ask(lambda importer: importer.save(folder)), tasks
