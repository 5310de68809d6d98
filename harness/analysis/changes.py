"""What changed between two runs, and whether the model or the machine is to blame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.analysis.cells import CellResult
from harness.analysis.inference import ALPHA, LEAST_SPREAD, Difference, holm
from harness.analysis.nights import THRESHOLD, Night, cause, log_times, nights_of
from harness.analysis.verdicts import Costs, Measure, costs
from harness.store.reading import StoredRun

Status = Literal["slower", "faster", "newly failing", "unchanged", "incomparable"]
REGRESSIONS = ("slower", "newly failing")
METRICS: dict[str, Measure | None] = {
    "final latency": "latency",
    "time to target": None,
    "search seconds": "seconds",
    "search trials": "trials",
}
"""The measure of a report's verdict that each rests on. Time to target rests on the base night's one target."""
# Live kernels differ this much between nights in ways that no baseline shows, and a ladder's lowest targets are closer.
_KERNEL_DOUBT = 1.05


@dataclass
class Shift:
    """One metric, new over base. `corrected_ratio` has the machine's drift taken out."""

    ratio: float
    corrected_ratio: float
    p_value: float | None
    direction: int = 0


@dataclass
class Change:
    network: str
    target: str
    model: str
    status: Status = "unchanged"
    reasons: list[str] = field(default_factory=list)
    machine_ratio: float | None = None
    target_ms: float | None = None
    shifts: dict[str, Shift] = field(default_factory=dict)
    latency_basis: str | None = None


def _rise(
    base: Night, before: list[CellResult], after: list[CellResult], metric: str, limit: float
) -> Difference | None:
    if measure := METRICS[metric]:
        found = costs([(before, after)], measure)
    elif base.target_ms is None:
        return None
    else:
        found = Costs([log_times(before, base.target_ms, limit)], [log_times(after, base.target_ms, limit)], False)
    if found and not before[0].is_replay:
        found = replace(found, least_spread=max(found.least_spread, LEAST_SPREAD))
    return found.gain if found else None


def _shift(base: Night, new: Night, model: str, metric: str) -> Shift | None:
    drift, limit, before = new.drift_from(base), max(base.horizon, new.horizon), base.finished(model)
    # Baselines are noisy too. Unless they clearly moved, a change must show with and without the correction.
    slowdowns = {drift.factor} if drift.is_clear else {drift.factor, 1}
    rises = {own: _rise(base, before, new.finished(model, own), metric, limit) for own in {drift.factor, 1}}
    if not ((raw := rises[1]) and (corrected := rises[drift.factor])):
        return None
    evidence = [rises[own] for own in slowdowns]
    if METRICS[metric] in ("seconds", "trials") and not before[0].is_replay:
        doubt = _KERNEL_DOUBT ** (-1 if corrected.value > 0 else 1)
        for own in slowdowns:
            after = [cell.scaled(kernels=doubt) for cell in new.finished(model, own)]
            evidence.append(_rise(base, before, after, metric, limit))
    values = [own.value for own in evidence if own]
    is_tested = min(len(before), len(new.finished(model))) > 1
    return Shift(
        ratio=math.exp(raw.value),
        corrected_ratio=math.exp(corrected.value),
        p_value=max(own.p_value for own in evidence if own) if is_tested else None,
        direction=int(min(values) >= THRESHOLD) - int(max(values) <= -THRESHOLD),
    )


def new_failure(before: list[CellResult], after: list[CellResult]) -> CellResult | None:
    """A cell that fails or cannot start now, where the model had results and that seed was not as bad."""
    excused = {cell.plan.seed for cell in before if cell.is_broken}
    if not any(cell.is_ok for cell in before):
        return None
    return next((cell for cell in after if cell.is_broken and cell.plan.seed not in excused), None)


def _obstacle(base: Night, new: Night, model: str) -> str | None:
    for side, night in (("base", base), ("new", new)):
        if not any(cell.is_ok for cell in night.models[model]):
            return f"no finished cell in the {side} run"
        if not night.is_finished:
            return f"the {side} run lacks its final timings"
    return None


def measure_change(model: str, base: Night, new: Night) -> Change:
    """The shifts of a model that both nights finished. `judge` gives it its status."""
    drift = new.drift_from(base)
    shifts = {metric: shift for metric in METRICS if (shift := _shift(base, new, model, metric))}
    change = Change(
        new.network, new.target, model, "unchanged", [], drift.factor, base.target_ms, shifts, new.latency_basis
    )
    old_inputs, new_inputs = (night.models[model][0].plan.inputs for night in (base, new))
    # A later release may record more inputs, which is no change in the model.
    if changed := [name for name, value in new_inputs.items() if old_inputs.get(name, value) != value]:
        change.reasons.append(f"changed: {', '.join(changed)}")
    if drift.is_clear:
        change.reasons.append(f"the machine is {'slower' if drift.factor > 1 else 'faster'}: all baselines moved")
    if not base.baselines.keys() & new.baselines.keys():
        change.machine_ratio = None
        if not new.cells[0].is_replay:
            change.reasons.append("no shared baseline, so the machine's drift is unknown")
    if all(shift.p_value is None for shift in shifts.values()):
        change.reasons.append("one seed cannot show a change; use two or more")
    return change


def judge(changes: Sequence[Change], level: float = ALPHA) -> None:
    """Corrects the p-values of all the changes together, and sets the status of each that moved."""
    tested = [shift for change in changes for shift in change.shifts.values() if shift.p_value is not None]
    for shift, adjusted in zip(tested, holm([shift.p_value or 0 for shift in tested]), strict=True):
        shift.p_value = adjusted
    for change in changes:
        moves = []
        for metric, shift in change.shifts.items():
            if shift.p_value is None or shift.p_value > level:
                shift.direction = 0
            if shift.direction:
                name = change.latency_basis if METRICS[metric] == "latency" else metric
                moves.append(f"{name} {'rose' if shift.direction > 0 else 'fell'}")
        if moves:
            change.reasons[:0] = moves
            change.status = "slower" if any(shift.direction > 0 for shift in change.shifts.values()) else "faster"


def _change(place: tuple[str, str], model: str, base: Night | None, new: Night | None) -> Change:
    if base is None or model not in base.models:
        return Change(*place, model, "incomparable", ["only in the new run"])
    if new is None or model not in new.models:
        return Change(*place, model, "incomparable", ["only in the base run"])
    if differences := new.differences(base):
        return Change(*place, model, "incomparable", [f"these differ: {', '.join(differences)}"])
    if failure := new_failure(base.models[model], new.models[model]):
        return Change(*place, model, "newly failing", [cause(failure)])
    if obstacle := _obstacle(base, new, model):
        return Change(*place, model, "incomparable", [obstacle])
    return measure_change(model, base, new)


def compare_runs(base_run: StoredRun, new_run: StoredRun) -> list[Change]:
    base, new = nights_of(base_run), nights_of(new_run)
    changes = []
    for place in base | new:
        nights = base.get(place), new.get(place)
        for model in dict.fromkeys(model for night in nights if night for model in night.models):
            changes.append(_change(place, model, *nights))
    judge(changes)
    return changes
