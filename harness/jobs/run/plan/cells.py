"""From a suite to its cells, with everything checked and every network imported."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from harness.datasets.seen import TrainingData
from harness.digests import digest
from harness.jobs.run.plan import keys
from harness.jobs.run.plan.groups import PlannedGroup, Planning, Survey, TaskSource
from harness.jobs.run.plan.live import LiveTasks
from harness.jobs.run.plan.replay import RecordedTasks
from harness.measure.survey import Site
from harness.plugin_loading import suite_plugins
from harness.runtimes.planning import find_baselines
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import SuiteModels, skip_reason
from harness.search.planning import plan_search
from harness.store.manifest import Cell, Manifest, Pretraining
from harness.store.outcomes import Trial
from harness.store.stamps import now
from harness.suite import ModelSpec, Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.system.machine import this_machine, versions
from harness.system.workers import ForkServer, WorkerFailure

Place = TypeVar("Place")
Model = TypeVar("Model")


@dataclass(frozen=True)
class PlannedCell:
    record: Cell
    group: PlannedGroup
    model: InspectedModel
    spec: ModelSpec
    earlier: list[Trial] = field(default_factory=list)
    """Trials to start from. A cell that is compared with others has none."""

    def usual_seconds(self, suite: Suite) -> float:
        return self.group.cell_seconds(suite.for_model(self.spec), self.model.is_costly)

    def __str__(self) -> str:
        place = self.group.record
        return f"{place.network} / {place.target} / {self.model.label} / seed {self.record.seed}"


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    groups: list[PlannedGroup]
    cells: list[PlannedCell]
    """In the order to run them."""


def task_sources(suite: Suite) -> list[TaskSource]:
    """The one place that chooses between live and replay."""
    recorded = {index: target for index, target in enumerate(suite.targets) if target.replay}
    live = {index: target for index, target in enumerate(suite.targets) if index not in recorded}
    return [source for source in (RecordedTasks(recorded), LiveTasks(live)) if source.targets]


def interleave(
    places: Sequence[Place], models: Sequence[Model], seeds: Sequence[int]
) -> Iterator[tuple[Place, Model, int]]:
    """Every model gets a turn before any gets another, and a different one goes first each time.

    So a machine's drift falls on all alike, and a run that stops early has covered them equally.
    """
    for round_, seed in enumerate(seeds):
        for position, place in enumerate(places):
            first = (round_ + position) % len(models)
            for model in [*models[first:], *models[:first]]:
                yield place, model, seed


def _pretraining(model: InspectedModel, group: PlannedGroup) -> Pretraining | None:
    if (card := model.card) is None:
        return None
    training = TrainingData.on_card(card)
    return Pretraining(
        data=card.data,
        records=card.records,
        seconds=card.seconds,
        seen_tasks=sum(training.has_shapes_of(task) for task in group.tasks if not task.replaces),
        other_device=group.device_name not in card.devices,
    )


def _for_group(source: SuiteFile, model: InspectedModel, group: PlannedGroup, workers: ForkServer) -> InspectedModel:
    place = source.model_place(model.label)
    with source.errors_at(place, WorkerFailure):
        obstacle, caveat = skip_reason(model, group.tasks, group.target.replay or "", workers)
    if model.card and (seen := group.tasks_seen(TrainingData.on_card(model.card))) and not obstacle:
        raise source.error(
            place,
            f"{model.label} was trained on the records of {seen} task(s) that {group.target.name} replays; "
            "replay held-out records, such as shipped/test or public/v100/test, or give it other weights, or none",
        )
    return replace(model, unusable=model.unusable or obstacle, caveat=caveat)


def _cells(planning: Planning, groups: list[PlannedGroup], models: SuiteModels) -> list[PlannedCell]:
    source, cells = planning.source, {}
    for number, group in enumerate(groups):
        of_group = keys.group_inputs(source.suite, group)
        for index, planned in enumerate(models.on(group.record.device)):
            spec, model = source.suite.models[index], _for_group(source, planned, group, planning.workers)
            pretraining = _pretraining(model, group)
            inputs = group.key_inputs(source.suite.for_model(spec)) | of_group
            inputs |= keys.model_inputs(model) | keys.version_inputs(model, group)
            for seed in source.suite.seeds:
                record = Cell(
                    key=digest(group.record.key, model.label, seed, inputs),
                    group=group.record.key,
                    model=model.label,
                    seed=seed,
                    weights=model.weights_name,
                    pretraining=pretraining,
                    settings=model.resolved.values,
                    caveat=model.caveat,
                    effort=spec.effort,
                    inputs=inputs,
                )
                cells[number, index, seed] = PlannedCell(record, group, model, spec)
    return [cells[own] for own in interleave(range(len(groups)), range(len(models.labels)), source.suite.seeds)]


def make_plan(
    source: SuiteFile,
    named: str,
    find_site: Callable[[TargetSpec, Survey], Site],
    workers: ForkServer,
    say: Callable[[str], None],
) -> Plan:
    """Quick checks come first, so that a mistake is named before any network is imported."""
    suite, sources, sites = source.suite, task_sources(source.suite), {}
    for own in sources:
        for index, target in own.targets.items():
            with source.errors_at(("targets", index), WorkerFailure):
                sites[index] = find_site(target, own.survey)
    plugins = suite_plugins(source, workers)
    planning = Planning(source, plan_search(source, plugins, workers), find_baselines(source, plugins), workers, say)
    models = SuiteModels(source, suite.models, plugins, workers, say)
    if device := next((site.device for site in sites.values() if site.device), None):
        models.on(device)
    groups = [group for own in sources for group in own.groups(planning, sites)]
    cells = _cells(planning, groups, models)
    manifest = Manifest(
        suite=suite.model_copy(update={"search": planning.search.spec}),
        suite_source=named,
        suite_folder=str(source.folder) if any(own.source or own.inputs for own in suite.networks) else None,
        started=now(),
        machine=this_machine(),
        versions=versions(),
        groups=[group.record for group in groups],
        cells=[cell.record for cell in cells],
    )
    return Plan(manifest, groups, cells)
