"""Trends over many nights, and the nights on which they stepped."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np

from harness.analysis.cells import CellResult
from harness.analysis.inference import ALPHA
from harness.analysis.nights import Night, Nights, failures, log_times, nights_of
from harness.analysis.regressions import Slowdown, failing_since, follow
from harness.analysis.steps import LEAST_STEP, find_steps
from harness.store.reading import StoredRun

# Nights on each side of a step over which the machine's part in it is judged.
_WINDOW = 7
TRENDS = ("final latency", "time to target")


@dataclass
class Step:
    night: str
    started: datetime
    ratio: float
    cause: Literal["model", "machine"]
    stands: bool = False
    """The model stepped up here, has not come back, and nobody has accepted it."""


@dataclass
class Trend:
    """One metric of one model: each night's geometric mean over seeds, in milliseconds or seconds."""

    model: str
    metric: str
    nights: list[str] = field(default_factory=list)
    started: list[datetime] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    corrected: list[float] = field(default_factory=list)
    """The values with the machine's drift since the first night taken out."""
    errors: list[tuple[float, float]] = field(default_factory=list)
    """The standard errors of the logarithms of both, over seeds."""
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Accepted:
    night: str
    started: datetime
    suite: str
    model: str | None
    """None for all models."""
    reason: str
    written: datetime


@dataclass
class Series:
    """The comparable nights of one network and target. All are held to the first night's latency target."""

    suite: str
    network: str
    target: str
    target_ms: float | None
    trends: list[Trend]
    newly_failing: dict[str, str]
    """Models that had results and then failed, with the night on which they began to."""
    is_current: bool
    """False once the machine, the budget or the like has changed, and a new series has taken over."""
    latency_basis: str
    slowdowns: list[Slowdown]
    """The slowdowns that stand."""
    in_doubt: dict[str, str]
    """Models with a large rise that one seed can neither show nor rule out, with its night."""

    @property
    def is_regressed(self) -> bool:
        """An ended series counts too: other conditions say nothing of whether a model has recovered."""
        return bool(self.newly_failing or self.slowdowns or any(s.stands for trend in self.trends for s in trend.steps))


@dataclass(frozen=True)
class History:
    nights: int
    series: list[Series]
    notes: list[str]
    failures: list[str]
    """What is wrong with the last night of each suite, whatever came before."""
    accepted: list[Accepted]

    @property
    def is_regressed(self) -> bool:
        return bool(self.failures) or any(series.is_regressed for series in self.series)

    @property
    def is_undecided(self) -> bool:
        return not self.is_regressed and any(series.in_doubt for series in self.series)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def _log_values(cells: list[CellResult], metric: str, target_ms: float | None, limit: float) -> np.ndarray:
    if metric == "final latency":
        return np.log([cell.outcome_ms for cell in cells if cell.outcome_ms])
    return log_times(cells, target_ms, limit)


def _trend(nights: list[Night], drifts: list[float], model: str, metric: str, target_ms: float | None) -> Trend:
    trend = Trend(model, metric)
    limit = max(night.horizon for night in nights)
    for night, drift in zip(nights, drifts, strict=True):
        raw, corrected = (_log_values(night.finished(model, factor), metric, target_ms, limit) for factor in (1, drift))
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
        left = size - across(raw - corrected, index)
        steps[index] = (left, "model") if left * np.sign(size) >= max(abs(size) / 2, LEAST_STEP) else (size, "machine")
    # A model that got worse just as the machine got faster shows only in the corrected series.
    for index, size in find_steps(corrected, corrected_errors, level):
        if not any(abs(index - other) <= 1 and cause == "model" for other, (_, cause) in steps.items()):
            steps[index] = (size, "model")
    trend.steps = [
        Step(trend.nights[index], trend.started[index], math.exp(size), cause)
        for index, (size, cause) in sorted(steps.items())
    ]


def _mark_standing(trend: Trend, accepted: list[datetime], undone: list[datetime]) -> None:
    """A step down undoes the latest rises first. To accept any night before the next step is to accept this one."""
    steps = [step for step in trend.steps if step.cause == "model"]
    left: dict[int, float] = {}
    for number, step in enumerate(steps):
        left[number] = math.log(step.ratio)
        while left and left[max(left)] <= 0:
            fall = left.pop(max(left))
            if left:
                left[max(left)] += fall
    starts = [step.started for step in steps]
    settled = {bisect_right(starts, started) - 1 for started in accepted}
    # A step takes two nights to show, but the seeds of the last night may have shown the way back already.
    left = {number: size for number, size in left.items() if number not in settled and starts[number] not in undone}
    if sum(left.values()) >= LEAST_STEP:
        for number in left:
            steps[number].stands = True


def _series(stretch: list[Night], all_nights: list[Night]) -> Series:
    """`all_nights` are those of its network and target."""
    nights = [night for night in stretch if night.can_be_judged]
    base = next((night for night in nights if night.baseline_ms), None)
    drifts = [night.drift_from(base).factor if base else 1 for night in nights]
    target_ms = next((night.target_ms for night in nights if night.target_ms), None)
    courses = {model: follow(model, stretch) for model in _models(stretch)}
    trends = [_trend(nights, drifts, model, metric, target_ms) for metric in TRENDS for model in _models(nights)]
    trends = [trend for trend in trends if trend.values]
    # Each trend is searched twice, and a fifth of the usual level keeps most years free of false alarms.
    level = ALPHA / (10 * len(TRENDS) * stretch[0].contestants)
    for trend in trends:
        _mark_steps(trend, level)
        accepted = [n.manifest.started for n in nights if n.finished(trend.model) and n.is_accepted(trend.model)]
        _mark_standing(trend, accepted, [slowdown.started for slowdown in courses[trend.model].undone])
    last = stretch[-1]
    return Series(
        suite=last.manifest.suite.name,
        network=last.title,
        target=last.board,
        target_ms=target_ms,
        trends=trends,
        newly_failing={model: night for model in courses if (night := failing_since(model, stretch, all_nights))},
        is_current=last is all_nights[-1],
        latency_basis=last.latency_basis,
        slowdowns=[slowdown for course in courses.values() for slowdown in course.slowdowns],
        in_doubt={model: course.in_doubt_since for model, course in courses.items() if course.in_doubt_since},
    )


def _models(nights: list[Night]) -> list[str]:
    return list(dict.fromkeys(model for night in nights for model in night.models))


def _stretches(nights: list[Night], notes: list[str]) -> list[list[Night]]:
    """The nights that can be compared with each other. Those of the latest night come last."""
    stretches: list[list[Night]] = []
    for night in nights:
        alike = next((stretch for stretch in stretches if not night.differences(stretch[-1])), None)
        if alike is None and stretches:
            changed = ", ".join(night.differences(stretches[-1][-1]))
            notes.append(f"{night.name} starts a new series for {night.title}, because these differ: {changed}.")
        stretches = [*(stretch for stretch in stretches if stretch is not alike), [*(alike or []), night]]
    return stretches


def make_history(runs: Iterable[StoredRun], notes: list[str]) -> History:
    places: dict[tuple[str, str, str], list[Night]] = {}
    latest: dict[str, tuple[datetime, str, Nights]] = {}
    count, accepted = 0, []
    for run in runs:
        count += 1
        suite, started = run.manifest.suite.name, run.manifest.started
        parts = nights_of(run)
        if suite not in latest or started >= latest[suite][0]:
            latest[suite] = started, run.path.name, parts
        accepted += [Accepted(run.path.name, started, suite, a.model, a.reason, a.written) for a in run.acceptances]
        notes += [f"{damage}; that acceptance does not count." for damage in run.damage]
        for place, night in parts.items():
            places.setdefault((suite, *place), []).append(night)
            if not night.is_finished:
                notes.append(f"{night.name} lacks final timings for {night.place}, and is left out.")
    ordered = [sorted(nights, key=lambda night: night.manifest.started) for nights in places.values()]
    series = [_series(stretch, nights) for nights in ordered for stretch in _stretches(nights, notes)]
    failed = [failure for _, name, parts in latest.values() for failure in failures(name, parts, but_accepted=True)]
    return History(count, series, notes, failed, sorted(accepted, key=lambda one: one.started))
