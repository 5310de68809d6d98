"""Trends over many nights, and the nights on which they stepped."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np

from harness.analysis.cells import CellResult
from harness.analysis.changes import Change, judge, measure_change, new_failure
from harness.analysis.inference import ALPHA
from harness.analysis.nights import Night, Nights, failures, log_times, nights_of
from harness.analysis.steps import LEAST_STEP, find_steps
from harness.store.reading import StoredRun

# Nights on each side of a step over which the machine's part in it is judged.
_WINDOW = 7
# How many of the latest nights are each tested on their own seeds. An older change has long since shown as a step.
_TESTED_NIGHTS = 30
TRENDS = ("final latency", "time to target")


@dataclass(frozen=True)
class Step:
    night: str
    started: datetime
    ratio: float
    cause: Literal["model", "machine"]


@dataclass
class Trend:
    """One metric of one model: each night's geometric mean over seeds, in milliseconds or seconds."""

    model: str
    metric: str
    nights: list[str] = field(default_factory=list)
    started: list[datetime] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    corrected: list[float] = field(default_factory=list)
    """With the machine's drift since the first night taken out."""
    errors: list[tuple[float, float]] = field(default_factory=list)
    """The standard errors of the logarithms of both, over seeds."""
    steps: list[Step] = field(default_factory=list)

    @property
    def is_regressed(self) -> bool:
        """Whether the model stepped up from its best level, and has not come back."""
        levels = np.cumsum([0, *(math.log(step.ratio) for step in self.steps if step.cause == "model")])
        return bool(levels[-1] - levels.min() >= LEAST_STEP)


@dataclass(frozen=True)
class Slowdown:
    """A model that has been slower on every night from `night` on than on the sound nights before it."""

    night: str
    change: Change
    """The last night against the last sound one."""


@dataclass
class Series:
    """The comparable nights of one network and target. All are held to the first night's latency target."""

    suite: str
    network: str
    target: str
    target_ms: float | None
    trends: list[Trend]
    newly_failing: dict[str, str]
    """Models that fail on the last night but had results before, with the night on which they began to."""
    is_current: bool
    """False once the machine, the budget or the like has changed, and a new series has taken over."""
    latency_basis: str
    slowdowns: list[Slowdown]

    @property
    def is_regressed(self) -> bool:
        is_worse = self.newly_failing or self.slowdowns or any(trend.is_regressed for trend in self.trends)
        return self.is_current and bool(is_worse)


@dataclass(frozen=True)
class History:
    nights: int
    series: list[Series]
    notes: list[str]
    failures: list[str]
    """What is wrong with the last night of each suite, whatever came before."""

    @property
    def is_regressed(self) -> bool:
        return bool(self.failures) or any(series.is_regressed for series in self.series)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def _log_values(cells: list[CellResult], metric: str, target_ms: float | None, limit: float) -> np.ndarray:
    if metric == "final latency":
        return np.log([cell.outcome_ms for cell in cells if cell.outcome_ms])
    return log_times(cells, target_ms, limit)


def _trend(nights: list[Night], drifts: list[float], model: str, metric: str, target_ms: float | None) -> Trend:
    trend, limit = Trend(model, metric), max(night.horizon for night in nights)
    for night, drift in zip(nights, drifts, strict=True):
        raw, corrected = (_log_values(night.finished(model, own), metric, target_ms, limit) for own in (1, drift))
        if len(raw):
            trend.nights.append(night.name)
            trend.started.append(night.manifest.started)
            trend.values.append(math.exp(raw.mean()))
            trend.corrected.append(math.exp(corrected.mean()))
            trend.errors.append((_standard_error(raw), _standard_error(corrected)))
    return trend


def _mark_steps(trend: Trend, level: float) -> None:
    raw, corrected = np.log(trend.values), np.log(trend.corrected)
    raw_errors, corrected_errors = np.transpose(trend.errors)
    found = dict(find_steps(raw, raw_errors, level))
    edges = [0, *found, len(raw)]

    def across(values: np.ndarray, index: int) -> float:
        start = max(index - _WINDOW, *(edge for edge in edges if edge < index))
        end = min(index + _WINDOW, *(edge for edge in edges if edge > index))
        return float(np.median(values[index:end]) - np.median(values[start:index]))

    steps: dict[int, tuple[float, Literal["model", "machine"]]] = {}
    for index, size in found.items():
        # What is left of the step once the baselines' own step is taken out.
        own = size - across(raw - corrected, index)
        steps[index] = (own, "model") if own * np.sign(size) >= max(abs(size) / 2, LEAST_STEP) else (size, "machine")
    # A model that got worse just as the machine got faster shows only in the corrected series.
    for index, size in find_steps(corrected, corrected_errors, level):
        if not any(abs(index - other) <= 1 and cause == "model" for other, (_, cause) in steps.items()):
            steps[index] = (size, "model")
    trend.steps = [
        Step(trend.nights[index], trend.started[index], math.exp(size), cause)
        for index, (size, cause) in sorted(steps.items())
    ]


def _failing_since(nights: list[Night], model: str) -> str | None:
    cells = [night.models.get(model, []) for night in nights]
    if not any(cell.is_broken for cell in cells[-1]):
        return None
    # The last night on which one of the seeds that now fail did not.
    good = next((i for i in reversed(range(len(nights))) if new_failure(cells[i], cells[-1])), None)
    return None if good is None else nights[good + 1].name


def _slowdown(nights: list[Night], model: str, level: float) -> Slowdown | None:
    """Each night is compared with the last two sound ones, so that one lucky night does not fail the next."""

    def slower(base: Night, new: Night) -> Change | None:
        change = measure_change(model, base, new)
        judge([change], level)
        return change if change.status == "slower" else None

    own = [night for night in nights if night.finished(model)][-_TESTED_NIGHTS:]
    sound, found = own[:1], None
    for night in own[1:]:
        if (change := slower(sound[-1], night)) and all(slower(base, night) for base in sound[-2:-1]):
            found = Slowdown(found.night if found else night.name, change)
        else:
            sound, found = [sound[-1], night], None
    return found


def _series(all_nights: list[Night], is_current: bool, level: float) -> Series:
    nights = [night for night in all_nights if night.can_be_judged]
    base = next((night for night in nights if night.baselines), None)
    drifts = [night.drift_from(base).factor if base else 1 for night in nights]
    target_ms = next((night.target_ms for night in nights if night.target_ms), None)
    models = dict.fromkeys(model for night in nights for model in night.models)
    trends = [_trend(nights, drifts, model, metric, target_ms) for metric in TRENDS for model in models]
    last = all_nights[-1]
    return Series(
        suite=last.manifest.suite.name,
        network=last.network,
        target=last.target,
        target_ms=target_ms,
        trends=[trend for trend in trends if trend.values],
        newly_failing={model: night for model in last.models if (night := _failing_since(all_nights, model))},
        is_current=is_current,
        latency_basis=last.latency_basis,
        slowdowns=[own for model in last.models if is_current and (own := _slowdown(nights, model, level))],
    )


def make_history(runs: Iterable[StoredRun], notes: list[str]) -> History:
    places: dict[tuple[str, str, str], list[Night]] = {}
    latest: dict[str, tuple[datetime, str, Nights]] = {}
    count = 0
    for run in runs:
        count += 1
        suite, started, parts = run.manifest.suite.name, run.manifest.started, nights_of(run)
        if suite not in latest or started >= latest[suite][0]:
            latest[suite] = started, run.path.name, parts
        for place, night in parts.items():
            places.setdefault((suite, *place), []).append(night)
            if not night.is_finished:
                notes.append(
                    f"{night.name} lacks final timings for {night.network} on {night.target}, and is left out."
                )
    series = []
    level = ALPHA / max(sum(len(nights[-1].models) for nights in places.values()), 1)
    for nights in places.values():
        stretches: list[list[Night]] = []
        for night in sorted(nights, key=lambda night: night.manifest.started):
            own = next((stretch for stretch in stretches if not night.differences(stretch[-1])), None)
            if own is None and stretches:
                changed = ", ".join(night.differences(stretches[-1][-1]))
                notes.append(f"{night.name} starts a new series for {night.network}, because these differ: {changed}.")
            # The stretch of the latest night goes last.
            stretches = [*(stretch for stretch in stretches if stretch is not own), [*(own or []), night]]
        series += [_series(stretch, stretch is stretches[-1], level) for stretch in stretches]
    trends = [trend for one in series for trend in one.trends]
    for trend in trends:
        # Each trend is searched twice, and a fifth of the usual level keeps most years free of false alarms.
        _mark_steps(trend, ALPHA / (10 * len(trends)))
    return History(count, series, notes, [own for _, name, parts in latest.values() for own in failures(name, parts)])
