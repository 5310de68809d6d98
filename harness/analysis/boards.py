"""Sorts the cells of several runs into leaderboards. Cells meet only if all but the model was equal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from harness.analysis.cells import (
    BaselineResult,
    CellResult,
    by_model,
    group_results,
    resolve_target,
)
from harness.analysis.curves import Unit
from harness.analysis.latency import NoiseFloor, noise_floor
from harness.analysis.survival import Times, horizon, times_to_target
from harness.digests import digest
from harness.store.final_timings import Finish
from harness.store.manifest import Group, Manifest
from harness.store.reading import StoredRun
from harness.suite import LatencyTarget


def condition_facts(manifest: Manifest, group: Group) -> dict[str, dict[str, Any]]:
    """What must be equal for two cells of a network to be compared."""
    return {
        "machine": (group.machine or manifest.machine).model_dump(mode="json"),
        "target": {
            "tvm": group.device.target,
            "threads": group.device.threads,
            "hardware": group.hardware,
            "replayed device": group.replay and group.replay.device,
        },
        "budget": manifest.suite.budget.model_dump(mode="json"),
        "search": manifest.suite.search.model_dump(mode="json"),
        "versions": group.versions or manifest.versions,
    }


def conditions(manifest: Manifest, group: Group) -> dict[str, str]:
    return {name: digest(facts) for name, facts in condition_facts(manifest, group).items()}


@dataclass
class NetworkResults:
    """All models' results on one network of a board."""

    title: str
    group: Group
    rule: LatencyTarget
    cells: list[CellResult] = field(default_factory=list)
    baselines: list[BaselineResult] = field(default_factory=list)
    finishes: list[Finish] = field(default_factory=list)
    """The final timings of each run that has them."""

    @cached_property
    def target_ms(self) -> float | None:
        # Where every seed is left out, the sound cells still get their own times to a target.
        cells = self.cells if self.ranked else [replace(cell, left_out=False) for cell in self.cells]
        return resolve_target(self.rule, cells, self.group)

    @cached_property
    def models(self) -> dict[str, list[CellResult]]:
        return by_model(self.cells)

    @cached_property
    def ranked(self) -> list[str]:
        """The models with at least one finished, correct cell."""
        return [model for model, cells in self.models.items() if any(cell.is_ok for cell in cells)]

    @property
    def is_provisional(self) -> bool:
        return any(cell.provisional and cell.is_ok for cell in self.cells)

    @property
    def noise_floors(self) -> dict[str, NoiseFloor]:
        """By run."""
        return {cell.run: cell.noise_floor for cell in self.cells if cell.noise_floor}

    def times(self, model: str, unit: Unit) -> Times:
        return times_to_target(self.models[model], self.target_ms, unit, horizon(self.cells, unit))

    def outcomes(self, model: str) -> list[float]:
        """Final latencies; for a replay, which has none, sums of kernels."""
        return [cell.outcome_ms for cell in self.models[model] if cell.outcome_ms]

    def search_seconds(self, model: str) -> list[float]:
        return [cell.search_seconds for cell in self.models[model] if cell.is_ok]

    def latencies(self, model: str) -> list[float]:
        return [cell.latency_ms for cell in self.models[model] if cell.is_ok and cell.latency_ms is not None]


@dataclass
class Board:
    """One target, under one set of conditions."""

    title: str
    manifest: Manifest
    conditions: dict[str, str]
    networks: list[NetworkResults] = field(default_factory=list)

    @property
    def target(self) -> str:
        return _title(self.networks[0].group)

    @property
    def latency_basis(self) -> str:
        return latency_basis(self.networks[0].group)

    @property
    def ranked(self) -> list[str]:
        return list(dict.fromkeys(model for network in self.networks for model in network.ranked))


def latency_basis(group: Group) -> str:
    """What a verdict on latency rests on."""
    return "sum of kernels" if group.replay else "final latency"


def _title(group: Group) -> str:
    return f"{group.target} (replay)" if group.replay else group.target


def _labels(runs: Sequence[StoredRun]) -> list[dict[str, str]]:
    """For each run, its models' labels. One label for two different models would pool them, so it gets a number."""
    variants: dict[str, list[str]] = {}
    labels = []
    for run in runs:
        own = {}
        for cell in run.manifest.cells:
            parts = [cell.inputs.get(part) for part in ("model source", "model settings", "weights")]
            identity = digest(parts, cell.effort)
            known = variants.setdefault(cell.model, [])
            if identity not in known:
                known.append(identity)
            own[cell.model] = cell.model if identity == known[0] else f"{cell.model} ({known.index(identity) + 1})"
        labels.append(own)
    return labels


def _counted_fairly(cells: list[CellResult]) -> list[CellResult]:
    """A damaged cell takes its seed out for all models. A search that several runs hold counts once."""
    damaged = {cell.plan.seed for cell in cells if cell.status == "damaged"}
    searches, marked = set(), []
    for cell in cells:
        search = (cell.model, cell.plan.seed, cell.status, cell.curve.trials.tobytes(), cell.curve.ms.tobytes())
        marked.append(replace(cell, left_out=cell.plan.seed in damaged or search in searches))
        searches.add(search)
    return marked


def make_boards(runs: Sequence[StoredRun], rule: LatencyTarget | None) -> tuple[list[Board], list[str]]:
    """The boards, and notes on what was kept apart or pooled. `rule` replaces the suites' latency targets."""
    boards: dict[str, Board] = {}
    networks: dict[tuple[str, str, str], NetworkResults] = {}
    notes: list[str] = []
    for run, labels in zip(runs, _labels(runs), strict=True):
        notes += [
            f"{old} in {run.path} differs in source, settings or weights from the earlier one, and is shown as {new}."
            for old, new in labels.items()
            if old != new
        ]
        for group in run.groups:
            plan, held = group.plan, conditions(run.manifest, group.plan)
            board_key = digest(plan.target, held)
            board = boards.setdefault(board_key, Board(_title(plan), run.manifest, held))
            key = (board_key, plan.network, plan.network_digest)
            if key not in networks:
                namesakes = sum(other.group.network == plan.network for other in board.networks)
                title = f"{plan.network} ({namesakes + 1})" if namesakes else plan.network
                networks[key] = NetworkResults(title, plan, rule or plan.latency_target)
                board.networks.append(networks[key])
                if namesakes:
                    notes.append(f"{plan.network} in {run.path} is another network of that name, shown as {title}.")
            else:
                notes.append(
                    f"{networks[key].title} on {plan.target} pools several runs, whose final timings were taken at "
                    "different times; the first run's latency target rule applies, and a repeated search counts once."
                )
            cells, baselines = group_results(run, group)
            floor = noise_floor(group.finish) if group.finish else None
            networks[key].cells += [replace(cell, model=labels[cell.model], noise_floor=floor) for cell in cells]
            networks[key].baselines += baselines
            networks[key].finishes += [group.finish] if group.finish else []
            notes += [f"{group.damage}; the final timings are left out."] if group.damage else []
    for network in networks.values():
        network.cells = _counted_fairly(network.cells)
    return list(boards.values()), list(dict.fromkeys(notes + _tell_apart(list(boards.values()))))


def _tell_apart(boards: list[Board]) -> list[str]:
    notes = []
    first: dict[str, Board] = {}
    counts: Counter[str] = Counter()
    for board in boards:
        counts[board.target] += 1
        original = first.setdefault(board.target, board)
        if original is not board:
            differing = ", ".join(
                name for name, value in board.conditions.items() if original.conditions[name] != value
            )
            board.title = f"{board.target} ({counts[board.target]})"
            notes.append(f"{board.title} is kept apart from {original.title}, because these differ: {differing}.")
    return notes
