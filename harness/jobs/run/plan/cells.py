"""From a suite to its cells, with everything checked and every network imported."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from harness.datasets.seen import TrainingData
from harness.digests import digest
from harness.jobs.run.plan.groups import PlannedGroup
from harness.jobs.run.plan.live import live_groups
from harness.jobs.run.plan.replay import replay_groups
from harness.measure.survey import Site
from harness.plugin_loading import suite_plugins
from harness.runtimes.planning import find_baselines
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import SuiteModels, skip_reason
from harness.search.planning import plan_search
from harness.sources import joined, module_source
from harness.store.manifest import Cell, Manifest, Pretraining
from harness.store.outcomes import Trial
from harness.store.stamps import now
from harness.suite import Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.system.machine import this_machine, versions
from harness.system.workers import ForkServer, WorkerFailure

# What every cell runs, whatever its search.
_LOOP = ("harness.search.tuning", "cost_models.programs.batch")


@dataclass(frozen=True)
class PlannedCell:
    record: Cell
    group: PlannedGroup
    model: InspectedModel
    suite: Suite
    """The suite with this model's own effort."""
    earlier: list[Trial] = field(default_factory=list)
    """Trials to start from. A cell that is compared with others has none."""

    def __str__(self) -> str:
        place = self.group.record
        return f"{place.network} / {place.target} / {self.model.label} / seed {self.record.seed}"


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    groups: list[PlannedGroup]
    cells: list[PlannedCell]
    """The cells in the order to run them."""


def interleave(groups: int, models: int, seeds: int) -> Iterator[tuple[int, int, int]]:
    """The indices of each cell. Every model gets a turn before any gets another, and each time another goes first.

    So a machine's drift falls on all alike, and a run that stops early has covered them equally.
    """
    for seed, group, turn in product(range(seeds), range(groups), range(models)):
        yield group, (seed + group + turn) % models, seed


def _group_inputs(suite: Suite, group: PlannedGroup) -> dict[str, str]:
    """With `_model_inputs`, this makes a cell's key: whatever can change its result, and nothing else."""
    return {
        "budget": digest(suite.budget),
        "machine": digest(group.site.machine, group.site.hardware),
        "environment": digest(group.site.environment),
        "network": group.record.network_digest,
        "sketches": digest([(task.kind, task.nest, task.sketches, task.limits) for task in group.tasks]),
        "target": digest(group.record.device),
        "search source": digest(group.search_source.digest, module_source(_LOOP).digest),
        "measuring source": group.measuring_source.digest,
    }


def _model_inputs(model: InspectedModel, group: PlannedGroup) -> dict[str, str]:
    code = joined([model.source, model.view_source, group.search_source, group.measuring_source])
    return {
        "model source": model.source.digest,
        "model settings": model.settings_digest(),
        "views": model.view_source.digest,
        "weights": model.weights_digest(),
        "versions": digest(code.library_versions(group.site.versions)),
    }


def _pretraining(model: InspectedModel, group: PlannedGroup) -> Pretraining | None:
    if (card := model.card) is None:
        return None
    training = TrainingData.on_card(card)
    # A single decision, as a reshape has, leaves nothing to remember.
    tasks = [task for task in group.tasks if task.width > 1 and not task.replaces]
    return Pretraining(
        data=card.data,
        records=card.records,
        seconds=card.seconds,
        seen_tasks=sum(map(training.has_shapes_of, tasks)),
        other_device=group.device_name not in card.devices,
    )


def _for_group(source: SuiteFile, model: InspectedModel, group: PlannedGroup, workers: ForkServer) -> InspectedModel:
    place = source.model_place(model.label)
    with source.errors_at(place, WorkerFailure):
        reason, caveat = skip_reason(model, group.tasks, group.target.replay or "", workers)
    if model.card and not reason and (seen := group.tasks_seen(TrainingData.on_card(model.card))):
        raise source.error(
            place,
            f"{model.label} was trained on the records of {seen} task(s) that {group.target.name} replays; "
            "replay held-out records, such as shipped/test or public/v100/test, or give it other weights, or none",
        )
    return replace(model, unusable=model.unusable or reason, caveat=caveat)


def _cells(source: SuiteFile, group: PlannedGroup, models: SuiteModels, workers: ForkServer) -> list[list[PlannedCell]]:
    """A group's cells, by model and seed."""
    shared_inputs, cells = _group_inputs(source.suite, group), []
    assert group.record.track
    for spec, inspected in zip(source.suite.models, models.on(group.record.device, group.record.track), strict=True):
        suite = source.suite.for_model(spec)
        model = _for_group(source, inspected, group, workers)
        inputs = group.key_inputs(suite) | shared_inputs | _model_inputs(model, group)
        pretraining = _pretraining(model, group)
        records = [
            Cell(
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
            for seed in suite.seeds
        ]
        cells.append([PlannedCell(record, group, model, suite) for record in records])
    return cells


def make_plan(
    source: SuiteFile,
    named: str,
    find_site: Callable[[TargetSpec], Site],
    workers: ForkServer,
    say: Callable[[str], None],
) -> Plan:
    """Quick checks come first, so that a mistake is named before any network is imported."""
    suite, sites = source.suite, {}
    for index, target in enumerate(suite.targets):
        with source.errors_at(("targets", index), WorkerFailure):
            sites[target.name] = find_site(target)
    plugins = suite_plugins(source, workers)
    search = plan_search(source, plugins, workers)
    baselines = find_baselines(source, plugins)
    models = SuiteModels(source, suite.models, plugins, workers, say)
    if device := next((site.device for site in sites.values() if site.device), None):
        models.on(device, search.track_on(device))
    groups = [*replay_groups(source, sites, say), *live_groups(source, sites, search, baselines, workers, say)]
    by_group = [_cells(source, group, models, workers) for group in groups]
    order = interleave(len(groups), len(suite.models), len(suite.seeds))
    cells = [by_group[group][model][seed] for group, model, seed in order]
    manifest = Manifest(
        suite=suite.model_copy(update={"search": search.spec}),
        suite_source=named,
        suite_folder=str(source.folder) if any(spec.source or spec.inputs for spec in suite.networks) else None,
        started=now(),
        machine=this_machine(),
        versions=versions(),
        groups=[group.record for group in groups],
        cells=[cell.record for cell in cells],
    )
    return Plan(manifest, groups, cells)
