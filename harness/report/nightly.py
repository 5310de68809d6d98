"""The words and tables of `compare` and `history`."""

from collections import Counter

from harness.analysis.changes import METRICS, REGRESSIONS, Change, Shift
from harness.analysis.history import History, Series, Slowdown
from harness.report.tables import NONE, Table, figure, one_line


def _percent(ratio: float | None) -> str:
    return NONE if ratio is None else f"{ratio - 1:+.0%}"


def _shift_text(shift: Shift | None) -> str:
    if shift is None:
        return NONE
    raw, corrected = _percent(shift.ratio), _percent(shift.corrected_ratio)
    return raw if raw == corrected else f"{raw} ({corrected})"


def change_table(changes: list[Change]) -> Table:
    rows = [
        [
            f"{change.network} on {change.target}",
            change.model,
            change.status,
            "; ".join(change.reasons) or NONE,
            *(_shift_text(change.shifts.get(metric)) for metric in METRICS),
            _percent(change.machine_ratio),
        ]
        for change in sorted(changes, key=lambda change: change.status not in REGRESSIONS)
    ]
    return Table(
        "New run against base",
        ["Network", "Model", "Status", "Why", "Latency", "Time to target", "Seconds", "Trials", "Baselines"],
        rows,
        "Latency is the final latency, or in replay the sum of kernels. Time to target is to the base run's target; "
        "Seconds and Trials rest on the whole curve. In brackets: with the baselines' change taken out.",
        text_columns=4,
        key_columns=2,
    )


def failure_lines(failures: list[str]) -> list[str]:
    return [f"Failure: {one_line(failure)}" for failure in failures]


def metric_name(series: Series, metric: str) -> str:
    return series.latency_basis if metric == "final latency" else metric


def change_sentence(changes: list[Change], failures: list[str]) -> str:
    counts = Counter(change.status for change in changes)
    if any(status in REGRESSIONS for status in counts):
        verdict = "Regression"
    elif failures:
        verdict = "The new run fails"
    else:
        verdict = "Nothing could be compared" if set(counts) == {"incomparable"} else "No regression"
    return f"{verdict}: " + ", ".join(f"{count} {status}" for status, count in counts.items()) + "."


def _without_step(series: Series) -> list[Slowdown]:
    """The slowdowns that no standing step names already."""
    stepped = {trend.model for trend in series.trends if trend.is_regressed}
    return [own for own in series.slowdowns if own.change.model not in stepped]


def step_table(history: History) -> Table | None:
    rows = []
    for series in history.series:
        place = f"{series.network} on {series.target}"
        rows += [[night, place, model, "newly failing", "model", NONE] for model, night in series.newly_failing.items()]
        rows += [
            [step.night, place, trend.model, metric_name(series, trend.metric), step.cause, _percent(step.ratio)]
            for trend in series.trends
            for step in trend.steps
        ]
        rows += [
            [own.night, place, own.change.model, metric_name(series, metric), "model", _percent(shift.corrected_ratio)]
            for own in _without_step(series)
            for metric, shift in own.change.shifts.items()
            if shift.direction > 0
        ]
    columns = ["First night", "Network", "Model", "What", "Cause", "Step"]
    caption = "The cause is the machine where the baselines stepped too."
    return Table("Steps", columns, sorted(rows, reverse=True), caption, text_columns=5) if rows else None


def history_sentence(history: History) -> str:
    nights = f"{history.nights} night{'s' * (history.nights != 1)}"
    standing = []
    for series in history.series:
        place = f"{series.network} on {series.target}"
        if series.is_current:
            standing += [
                f"{model} has failed on {place} since {night}" for model, night in series.newly_failing.items()
            ]
            for trend in (trend for trend in series.trends if trend.is_regressed):
                step = [step for step in trend.steps if step.cause == "model" and step.ratio > 1][-1]
                what = f"{trend.model}'s {metric_name(series, trend.metric)} for {place}"
                standing.append(f"{what} rose {figure(step.ratio)} times with {step.night}")
            standing += [
                f"{own.change.model} has been slower on {place} since {own.night} ({'; '.join(own.change.reasons)})"
                for own in _without_step(series)
            ]
    if not standing and history.failures:
        return f"The last night fails: {one_line(history.failures[0])}"
    if not standing:
        return f"No standing regression in {nights}."
    return f"Regression: {standing[0]}" + (f", and {len(standing) - 1} more." if standing[1:] else ".")
