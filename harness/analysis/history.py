"""Trends over many nights, and the nights on which they stepped."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np

from harness.analysis.changes import new_failure
from harness.analysis.inference import ALPHA
from harness.analysis.nights import METRICS, Night, nights_of
from harness.analysis.steps import LEAST_STEP, find_steps
from harness.store.reading import StoredRun

# Nights on each side of a step over which the machine's part in it is judged.
_WINDOW = 7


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

    @property
    def is_regressed(self) -> bool:
        return self.is_current and (bool(self.newly_failing) or any(trend.is_regressed for trend in self.trends))


@dataclass(frozen=True)
class History:
    nights: int
    series: list[Series]
    notes: list[str]

    @property
    def is_regressed(self) -> bool:
        return any(series.is_regressed for series in self.series)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def _trend(nights: list[Night], slowdowns: list[float], model: str, metric: str, target_ms: float | None) -> Trend:
    trend, limit = Trend(model, metric), max(night.horizon for night in nights)
    for night, slowdown in zip(nights, slowdowns, strict=True):
        raw, corrected = (night.log_values(model, metric, target_ms, limit, factor) for factor in (1, slowdown))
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
    if not any(cell.has_ended and not cell.is_ok for cell in cells[-1]):
        return None
    # The last night on which one of the seeds that now fail did not.
    good = next((i for i in reversed(range(len(nights))) if new_failure(cells[i], cells[-1])), None)
    return None if good is None else nights[good + 1].name


def _series(all_nights: list[Night], is_current: bool) -> Series:
    nights = [night for night in all_nights if night.is_finished and any(cell.is_ok for cell in night.cells)]
    base = next((night for night in nights if night.baselines), None)
    slowdowns = [night.drift_from(base).factor if base else 1 for night in nights]
    target_ms = next((night.target_ms for night in nights if night.target_ms), None)
    models = dict.fromkeys(model for night in nights for model in night.models)
    trends = [_trend(nights, slowdowns, model, metric, target_ms) for metric in METRICS for model in models]
    last = all_nights[-1]
    return Series(
        suite=last.manifest.suite.name,
        network=last.network,
        target=last.target,
        target_ms=target_ms,
        trends=[trend for trend in trends if trend.values],
        newly_failing={model: night for model in last.models if (night := _failing_since(all_nights, model))},
        is_current=is_current,
    )


def make_history(runs: Iterable[StoredRun], notes: list[str]) -> History:
    places: dict[tuple[str, str, str], list[Night]] = {}
    count = 0
    for run in runs:
        count += 1
        for place, night in nights_of(run).items():
            places.setdefault((run.manifest.suite.name, *place), []).append(night)
            if not night.is_finished:
                notes.append(
                    f"{night.name} lacks final timings for {night.network} on {night.target}, and is left out."
                )
    series = []
    for nights in places.values():
        stretches: list[list[Night]] = []
        for night in sorted(nights, key=lambda night: night.manifest.started):
            own = next((stretch for stretch in stretches if not night.differences(stretch[-1])), None)
            if own is None and stretches:
                changed = ", ".join(night.differences(stretches[-1][-1]))
                notes.append(f"{night.name} starts a new series for {night.network}, because these differ: {changed}.")
            # The stretch of the latest night goes last.
            stretches = [*(stretch for stretch in stretches if stretch is not own), [*(own or []), night]]
        series += [_series(stretch, stretch is stretches[-1]) for stretch in stretches]
    trends = [trend for one in series for trend in one.trends]
    for trend in trends:
        # Each trend is searched twice, and a fifth of the usual level keeps most years free of false alarms.
        _mark_steps(trend, ALPHA / (10 * len(trends)))
    return History(count, series, notes)
