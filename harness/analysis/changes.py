"""What changed between two runs, and whether the model or the machine is to blame."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import stats

from harness.analysis.cells import FAILURES, CellResult
from harness.analysis.inference import ALPHA, holm, pooled_spread
from harness.analysis.nights import METRICS, THRESHOLD, Night, nights_of
from harness.store.reading import StoredRun

Status = Literal["slower", "faster", "newly failing", "unchanged", "incomparable"]
REGRESSIONS = ("slower", "newly failing")
# Two or three seeds can agree by luck, but no timing repeats more closely than this.
_LEAST_SPREAD = 0.02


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


def _t_test(base: np.ndarray, new: np.ndarray) -> float | None:
    """A night has too few seeds for a permutation test to pass many corrections, so this is Student's t."""
    if min(len(base), len(new)) < 2:
        return None
    error = max(pooled_spread([base, new]) or 0, _LEAST_SPREAD) * math.sqrt(1 / len(base) + 1 / len(new))
    return float(2 * stats.t.sf(abs(new.mean() - base.mean()) / error, len(base) + len(new) - 2))


def _shift(base: Night, new: Night, model: str, metric: str) -> Shift | None:
    drift, limit = new.drift_from(base), max(base.horizon, new.horizon)
    before = base.log_values(model, metric, base.target_ms, limit, 1)
    raw, corrected = (new.log_values(model, metric, base.target_ms, limit, factor) for factor in (1, drift.factor))
    if not len(before) or not len(raw):
        return None
    # Baselines are noisy too. Unless they clearly moved, a change must show with and without the correction.
    evidence = [corrected] if drift.is_clear else [corrected, raw]
    effects = np.array([values.mean() - before.mean() for values in evidence])
    p_values = [p for values in evidence if (p := _t_test(before, values)) is not None]
    return Shift(
        ratio=math.exp(raw.mean() - before.mean()),
        corrected_ratio=math.exp(corrected.mean() - before.mean()),
        p_value=max(p_values, default=None),
        direction=int((effects >= THRESHOLD).all()) - int((effects <= -THRESHOLD).all()),
    )


def new_failure(before: list[CellResult], after: list[CellResult]) -> CellResult | None:
    """A cell that fails now, where the model had results and that seed had not failed."""
    excused = {cell.plan.seed for cell in before if cell.status in FAILURES}
    if not any(cell.is_ok for cell in before):
        return None
    return next((cell for cell in after if cell.status in FAILURES and cell.plan.seed not in excused), None)


def _obstacle(base: Night, new: Night, model: str) -> str | None:
    for side, night in (("base", base), ("new", new)):
        if not any(cell.is_ok for cell in night.models[model]):
            return f"no finished cell in the {side} run"
        if not night.is_finished:
            return f"the {side} run lacks its final timings"
    return None


def _change(place: tuple[str, str], model: str, base: Night | None, new: Night | None) -> Change:
    if base is None or model not in base.models:
        return Change(*place, model, "incomparable", ["only in the new run"])
    if new is None or model not in new.models:
        return Change(*place, model, "incomparable", ["only in the base run"])
    if differences := new.differences(base):
        return Change(*place, model, "incomparable", [f"these differ: {', '.join(differences)}"])
    if failure := new_failure(base.models[model], new.models[model]):
        return Change(*place, model, "newly failing", [f"seed {failure.plan.seed}: {failure.status}: {failure.error}"])
    if obstacle := _obstacle(base, new, model):
        return Change(*place, model, "incomparable", [obstacle])
    drift = new.drift_from(base)
    shifts = {metric: shift for metric in METRICS if (shift := _shift(base, new, model, metric))}
    change = Change(*place, model, machine_ratio=drift.factor, target_ms=base.target_ms, shifts=shifts)
    old_inputs, new_inputs = (night.models[model][0].plan.inputs for night in (base, new))
    if changed := [name for name, value in new_inputs.items() if old_inputs.get(name) != value]:
        change.reasons.append(f"changed: {', '.join(changed)}")
    if drift.is_clear:
        change.reasons.append(f"the machine is {'slower' if drift.factor > 1 else 'faster'}: all baselines moved")
    if not base.baselines.keys() & new.baselines.keys():
        change.machine_ratio = None
        change.reasons.append("no shared baseline, so the machine's drift is unknown")
    if all(shift.p_value is None for shift in shifts.values()):
        change.reasons.append("one seed cannot show a change; use two or more")
    return change


def compare_runs(base_run: StoredRun, new_run: StoredRun) -> list[Change]:
    base, new = nights_of(base_run), nights_of(new_run)
    changes = []
    for place in base | new:
        nights = base.get(place), new.get(place)
        for model in dict.fromkeys(model for night in nights if night for model in night.models):
            changes.append(_change(place, model, *nights))
    tested = [shift for change in changes for shift in change.shifts.values() if shift.p_value is not None]
    for shift, adjusted in zip(tested, holm([shift.p_value or 0 for shift in tested]), strict=True):
        shift.p_value = adjusted
    for change in changes:
        for metric, shift in change.shifts.items():
            if shift.p_value is None or shift.p_value > ALPHA:
                shift.direction = 0
            if shift.direction:
                change.reasons.insert(0, f"{metric} {'rose' if shift.direction > 0 else 'fell'}")
        directions = {shift.direction for shift in change.shifts.values()} - {0}
        if directions:
            change.status = "slower" if 1 in directions else "faster"
    return changes
