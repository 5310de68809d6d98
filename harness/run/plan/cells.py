"""From a suite to its cells, with everything checked and every network imported."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from cost_models import Device
from harness.datasets.catalogue import device_name, operator_shapes
from harness.errors import InputError
from harness.machine import this_machine, versions
from harness.measure.survey import Site, survey
from harness.models.planning import IMPORT_SECONDS, PlannedModel, plan_models, try_weights
from harness.run.plan.groups import PlannedGroup, live_groups, replay_groups
from harness.store.records import Cell, Manifest, Pretraining, digest, now
from harness.suite import SuiteFile
from harness.suite.networks import BUILT_IN
from harness.suite.schema import Suite
from harness.workers import ForkServer, WorkerFailure

Place = TypeVar("Place")
Model = TypeVar("Model")


@dataclass(frozen=True)
class PlannedCell:
    record: Cell
    group: PlannedGroup
    model: PlannedModel

    def __str__(self) -> str:
        return (
            f"{self.group.record.network} / {self.group.record.target} / {self.model.label} / seed {self.record.seed}"
        )


@dataclass(frozen=True)
class Plan:
    source: SuiteFile
    manifest: Manifest
    groups: list[PlannedGroup]
    cells: list[PlannedCell]
    """In the order to run them."""


def preloads(suite: Suite, importing: bool = True) -> list[str]:
    """What the fork server imports once, so that no worker has to."""
    modules = ["harness.measure.worker.kernels", "harness.networks.runtimes", "cost_models.views.statements"]
    # A neural model's first optimiser imports this, which takes seconds, and would be on its clock.
    modules.append("torch._dynamo")
    if all(target.replay for target in suite.targets):
        return modules[-2:]
    if not importing:
        return modules
    if any(network.source != "onnx" for network in suite.networks):
        modules.append("tvm.relax.frontend.torch")
    if any(network.source is None and network.name in BUILT_IN for network in suite.networks):
        modules.append("harness.networks.sources.builtin")
    return modules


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


def _require_linker() -> None:
    if not any(map(shutil.which, [os.environ.get("CXX", "g++"), "g++", "gcc", "clang++", "clang", "c++", "cc"])):
        raise InputError("TVM needs a C compiler to link a tuned network, and none is on PATH; install gcc or clang")


def local_sites(source: SuiteFile, workers: ForkServer) -> list[Site]:
    sites = []
    for index, spec in enumerate(source.suite.targets):
        with source.blaming(("targets", index), WorkerFailure):
            sites.append(survey(spec, source.suite.timeouts.device, workers))
    return sites


def checked_weights(
    source: SuiteFile, models: list[PlannedModel], device: Device, workers: ForkServer, say: Callable[[str], None]
) -> list[PlannedModel]:
    checked, labels = [], [spec.label for spec in source.suite.models]
    for model in models:
        with source.blaming(("models", labels.index(model.label), "weights"), WorkerFailure):
            damage = workers.call(try_weights, model, device, timeout=IMPORT_SECONDS) if model.weights_name else None
        if damage:
            say(f"warning: {model.label} is not applicable: {damage}")
        checked.append(replace(model, unusable=damage))
    return checked


def _pretraining(model: PlannedModel, group: PlannedGroup) -> Pretraining | None:
    if (card := model.card) is None:
        return None
    record = group.record
    device = record.replay.device if record.replay else device_name(record.device, record.hardware or record.machine)
    return Pretraining(
        data=card.data,
        records=card.records,
        seconds=card.seconds,
        seen_tasks=sum(operator_shapes(task) in card.operators for task in group.tasks),
        other_device=device not in card.devices,
    )


def _for_group(source: SuiteFile, index: int, model: PlannedModel, group: PlannedGroup) -> PlannedModel:
    card, obstacle = model.card, model.lacking_view(group.tasks, str(group.target.replay))
    seen = card and sum(own.name in card.tasks or own.fingerprint in card.fingerprints for own in group.recorded)
    if seen and not obstacle:
        raise source.error(
            ("models", index),
            f"{model.label} was trained on the records of {seen} task(s) that {group.target.name} replays; "
            "replay held-out records, or use other weights",
        )
    return replace(model, unusable=model.unusable or obstacle)


def _groups(
    source: SuiteFile, sites: list[Site], workers: ForkServer, say: Callable[[str], None]
) -> list[PlannedGroup]:
    groups: list[PlannedGroup] = []
    live = [(target, site) for target, site in zip(source.suite.targets, sites, strict=True) if site.device]
    for index, site in enumerate(sites):
        groups += [] if site.device else replay_groups(source, index, site, say)
    for index, spec in enumerate(source.suite.networks if live else []):
        say(f"Importing {spec.label}")
        groups += live_groups(source, index, live, workers)
    return groups


def make_plan(
    source: SuiteFile, named: str, workers: ForkServer, say: Callable[[str], None], sites: list[Site] | None = None
) -> Plan:
    """`sites` says where each target's cells will run, if not here."""
    suite = source.suite
    sites = sites or local_sites(source, workers)
    if any(site.device for site in sites):
        _require_linker()
    models = plan_models(source, workers, deep=True)
    if device := next((site.device for site in sites if site.device), None):
        models = checked_weights(source, models, device, workers, say)
    groups = _groups(source, sites, workers, say)
    if device is None:
        models = checked_weights(source, models, groups[0].record.device, workers, say)

    shared = {"budget": digest(suite.budget), "search": digest(suite.search, suite.timeouts.build, suite.timeouts.run)}
    weights = [model.weights_digest for model in models]
    cells = []
    for group, index, seed in interleave(groups, range(len(models)), suite.seeds):
        model, place = _for_group(source, index, models[index], group), group.record
        inputs = shared | {
            "machine": digest(place.machine, *filter(None, [place.hardware])),
            "versions": digest(place.versions),
            "network": place.network_digest,
            "target": digest(place.device.target, place.device.threads),
            "model source": model.source_digest,
            "model settings": digest(model.entry.name, model.settings),
            "weights": weights[index],
        }
        record = Cell(
            key=digest(place.key, model.label, seed, inputs),
            group=place.key,
            model=model.label,
            seed=seed,
            weights=model.weights_name,
            pretraining=_pretraining(model, group),
            inputs=inputs,
        )
        cells.append(PlannedCell(record, group, model))
    manifest = Manifest(
        suite=suite,
        suite_source=named,
        suite_folder=str(source.folder) if any(network.source for network in suite.networks) else None,
        started=now(),
        machine=this_machine(),
        versions=versions(),
        groups=[group.record for group in groups],
        cells=[cell.record for cell in cells],
    )
    return Plan(source, manifest, groups, cells)
