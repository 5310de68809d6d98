"""Resolves a suite's models. Whatever imports one does so in a worker, where it can do no harm."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import cloudpickle
from pydantic import ValidationError

from cost_models import Context, CostModel, Device, Task, contract, registry
from cost_models.interface import ModelError
from cost_models.weight_files import DamagedWeights
from harness.errors import InputError, summary
from harness.models.inspection import Inspection, Mistakes, content_digest, inspect_model
from harness.store.records import digest
from harness.store.weights import TrainingCard, read_card
from harness.suite import SuiteFile
from harness.suite.load import problems
from harness.suite.schema import ModelSpec
from harness.workers import ForkServer, WorkerFailure

IMPORT_SECONDS = 120
_CONTRACT_SECONDS = 600


@dataclass(frozen=True)
class PlannedModel:
    label: str
    entry: registry.Entry
    settings: dict[str, Any]
    weights: Path | None
    weights_name: str | None
    views: tuple[str, ...]
    source_digest: str
    card: TrainingCard | None = None
    unusable: str | None = None
    """Why its cells are not applicable."""
    files: tuple[Path, ...] = ()
    """A plugin's source, with the neighbours that it imports."""
    parts: dict[str, "PlannedModel"] = field(default_factory=dict)
    """The models that it is made of, by the setting that names each."""

    @property
    def weight_folders(self) -> list[Path]:
        return [*filter(None, [self.weights]), *(own for part in self.parts.values() for own in part.weight_folders)]

    def relocated(self, move: Callable[[Path], Path]) -> "PlannedModel":
        entry, parts = self.entry, {key: part.relocated(move) for key, part in self.parts.items()}
        if entry.origin == "plugin":
            entry = replace(entry, location=str(move(Path(entry.location))))
        return replace(self, entry=entry, weights=self.weights and move(self.weights), parts=parts)

    def lacking_view(self, tasks: Iterable[Task], source: str) -> str | None:
        """Why the model cannot read these tasks, if it cannot."""
        for task in tasks:
            if lacking := [view for view in self.views if view not in task.views]:
                return (
                    f"it reads {lacking[0]}, but {source} holds {task.origin} logs, which have only "
                    f"{' and '.join(task.views)}; the tree models and MLPs can read knobs, as in xgboost[knobs]"
                )
        return None

    def load_class(self) -> type[CostModel]:
        """Only in a worker."""
        for part in self.parts.values():
            part.load_class()
        model = registry.load(self.entry)
        # So that a plugin's own functions can travel to other workers.
        for name, module in list(sys.modules.items()):
            if name.startswith(registry.PLUGIN_PREFIX):
                cloudpickle.register_pickle_by_value(module)
        return model

    @property
    def weights_digest(self) -> str:
        return " ".join(content_digest(folder.rglob("*")) for folder in self.weight_folders)

    @property
    def _resolved_settings(self) -> dict[str, Any]:
        return self.settings | {
            key: part._resolved_settings | {"name": part.entry.name, "weights": str(part.weights or "none")}
            for key, part in self.parts.items()
        }

    def create(self, model: type[CostModel], context: Context) -> CostModel:
        contract.seed_globals(context.seed)
        created = model(model.Settings.model_validate(self._resolved_settings), context)
        if self.weights:
            created.load(self.weights)
        return created


def _plugin_entries(path: Path) -> list[registry.Entry]:
    try:
        return registry.load_plugin(path)
    except ModelError as error:
        raise InputError(str(error)) from error


def plugin_entries(path: Path, source: ForkServer) -> list[registry.Entry]:
    if not path.is_file():
        raise InputError(f"{path}: no such plugin file")
    try:
        return source.call(_plugin_entries, path, timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"{path}: importing the plugin failed: {failure}") from None


def card_of(weights: Path | None, entry: registry.Entry) -> TrainingCard | None:
    card = read_card(weights) if weights else None
    if card and card.model != entry.name:
        raise InputError(f"the weights in {weights} were trained for {card.model}, not {entry.name}")
    return card


@dataclass(frozen=True)
class Planner:
    """Unless `deep`, a built-in model without settings is not imported."""

    entries: Sequence[registry.Entry]
    workers: ForkServer
    locate: Callable[[str], Path] = Path
    deep: bool = True

    def plan(self, spec: ModelSpec) -> tuple[PlannedModel, Mistakes]:
        entry = registry.find(spec.name, self.entries)
        named = spec.weights or registry.usual_weights(entry, spec.settings)
        weights = registry.find_weights(entry, named, self.locate)
        card = card_of(weights, entry)
        if card and card.settings.get("view") and "view" not in spec.settings:
            raise InputError(f"the weights in {weights} read knobs; name the model {entry.name}[knobs]")
        # Weights only fit the settings that they were trained with, so those are the defaults.
        settings = (card.settings if card else {}) | spec.settings
        found = Inspection([], entry.views)
        if self.deep or spec.settings or entry.origin != "built-in":
            found = self.workers.call(inspect_model, entry, settings, timeout=IMPORT_SECONDS)
        described = (weights, named if weights else None, found.views, found.source_digest, card)
        return self.with_parts(PlannedModel(spec.label, entry, settings, *described, files=found.files), found)

    def with_parts(self, model: PlannedModel, found: Inspection) -> tuple[PlannedModel, Mistakes]:
        """A model that is made of others reads, depends on and has seen whatever they do."""
        parts, mistakes = {}, list(found.mistakes)
        for key, named in found.parts.items():
            try:
                parts[key], own = self.plan(ModelSpec.model_validate(named))
            except ValidationError as error:
                own = problems(error)
            except (ModelError, InputError) as error:
                own = [((), str(error))]
            mistakes += [((key, *place), problem) for place, problem in own]
        if not parts:
            return model, mistakes
        cards = [own.card for own in (model, *parts.values()) if own.card]
        trained = [f"{part.label} {part.weights_name}" for part in parts.values() if part.weights_name]
        whole = replace(
            model,
            parts=parts,
            weights_name=model.weights_name or ", ".join(trained) or None,
            views=tuple(dict.fromkeys(view for part in parts.values() for view in part.views)),
            source_digest=digest(model.source_digest, *(part.source_digest for part in parts.values())),
            card=reduce(lambda earlier, card: card.after(earlier), cards) if cards else None,
            files=(*model.files, *(file for part in parts.values() for file in part.files)),
        )
        return whole, mistakes


def plan_models(suite: SuiteFile, source: ForkServer, deep: bool) -> list[PlannedModel]:
    entries = registry.installed()
    for index, plugin in enumerate(suite.suite.plugins):
        with suite.blaming(("plugins", index)):
            entries += plugin_entries(suite.path(plugin), source)
    planner, planned = Planner(entries, source, suite.path, deep), []
    for index, spec in enumerate(suite.suite.models):
        with suite.blaming(("models", index), ModelError, WorkerFailure):
            model, mistakes = planner.plan(spec)
        for place, problem in mistakes:
            raise suite.error(("models", index, *place), problem)
        planned.append(model)
    return planned


def try_weights(planned: PlannedModel, device: Device) -> str | None:
    """Runs in a worker. Wrong weights are refused; for damaged ones, the damage is returned."""
    for part in planned.parts.values():
        if damage := try_weights(part, device):
            return damage
    if planned.weights is None:
        return None
    model = planned.load_class()
    if model.load is CostModel.load:
        raise InputError(f"{planned.entry.name} cannot load weights; remove the key")
    try:
        planned.create(model, Context(seed=0, device=device, threads=1))
    except DamagedWeights as error:
        return str(error)
    except Exception as error:
        advice = ", or start cold with the weights none" * (planned.weights_name == registry.SHIPPED)
        raise InputError(f"{error}{advice}" if isinstance(error, ModelError) else summary(error)) from error
    return None


def _run_contract(entry: registry.Entry) -> dict[str, str | None]:
    return contract.check_model(entry.name, registry.load(entry))


def known_models(plugins: Sequence[Path], source: ForkServer) -> list[registry.Entry]:
    return registry.installed() + [entry for path in plugins for entry in plugin_entries(path, source)]


def check_contract(name: str, plugins: Sequence[Path], source: ForkServer) -> dict[str, str | None]:
    try:
        entry = registry.find(name, known_models(plugins, source))
        return source.call(_run_contract, entry, timeout=_CONTRACT_SECONDS)
    except ModelError as error:
        raise InputError(str(error)) from None
    except WorkerFailure as failure:
        return {"runs to the end": str(failure)}
