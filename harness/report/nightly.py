"""The words and tables of `compare` and `history`."""

from collections import Counter

from harness.analysis.changes import REGRESSIONS, Change, Shift
from harness.analysis.history import History
from harness.analysis.nights import METRICS
from harness.report.tables import NONE, Table, figure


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
        ["Network", "Model", "Status", "Why", "Final latency", "Time to target", "Baselines"],
        rows,
        "In brackets: with the baselines' change taken out. Both runs are held to the base run's latency target.",
        text_columns=4,
    )


def change_sentence(changes: list[Change]) -> str:
    counts = Counter(change.status for change in changes)
    if any(status in REGRESSIONS for status in counts):
        verdict = "Regression"
    else:
        verdict = "Nothing could be compared" if set(counts) == {"incomparable"} else "No regression"
    return f"{verdict}: " + ", ".join(f"{count} {status}" for status, count in counts.items()) + "."


def step_table(history: History) -> Table | None:
    rows = []
    for series in history.series:
        place = f"{series.network} on {series.target}"
        rows += [[night, place, model, "newly failing", "model", NONE] for model, night in series.newly_failing.items()]
        rows += [
            [step.night, place, trend.model, trend.metric, step.cause, _percent(step.ratio)]
            for trend in series.trends
            for step in trend.steps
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
                standing.append(
                    f"{trend.model}'s {trend.metric} for {place} rose {figure(step.ratio)} times with {step.night}"
                )
    if not standing:
        return f"No standing regression in {nights}."
    return f"Regression: {standing[0]}" + (f", and {len(standing) - 1} more." if standing[1:] else ".")
