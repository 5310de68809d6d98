"""One night's results for a network and target, held to another night's target and machine speed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analysis.boards import conditions
from harness.analysis.cells import CellResult, by_model, group_results, resolve_target
from harness.analysis.survival import horizon
from harness.store.reading import StoredGroup, StoredRun
from harness.store.records import Manifest, digest

METRICS = ("final latency", "time to target")
THRESHOLD = math.log(1.1)


@dataclass(frozen=True)
class Drift:
    """How the baselines, which no cost model touches, moved between two nights."""

    factor: float = 1.0
    is_clear: bool = False
    """Every baseline moved the same way, by more than the effect threshold."""


@dataclass(frozen=True)
class Night:
    name: str
    manifest: Manifest
    network: str
    target: str
    conditions: dict[str, str]
    network_digest: str
    cells: list[CellResult]
    baselines: dict[str, float]
    target_ms: float | None
    is_finished: bool

    @cached_property
    def models(self) -> dict[str, list[CellResult]]:
        return by_model(self.cells)

    @property
    def horizon(self) -> float:
        return horizon(self.cells, "seconds")

    def differences(self, other: "Night") -> list[str]:
        """What makes two nights incomparable. New versions do not: catching their effect is the point."""
        names = [name for name, value in self.conditions.items() if other.conditions[name] != value]
        # Another TVM may split the same network into other tasks.
        if "versions" not in names and self.network_digest != other.network_digest:
            names.append("network")
        return list(dict.fromkeys(name for name in names if name != "versions"))

    def drift_from(self, base: "Night") -> Drift:
        ratios = np.log([ms / base.baselines[name] for name, ms in self.baselines.items() if name in base.baselines])
        if not len(ratios):
            return Drift()
        return Drift(math.exp(np.median(ratios)), bool((ratios > THRESHOLD).all() or (ratios < -THRESHOLD).all()))

    def log_values(self, model: str, metric: str, target_ms: float | None, limit: float, slowdown: float) -> np.ndarray:
        """A value for each finished cell, as it would be on a machine `slowdown` times faster."""
        cells = [cell for cell in self.models.get(model, []) if cell.is_ok]
        if metric == "final latency":
            return np.log([cell.latency_ms / slowdown for cell in cells if cell.latency_ms])
        if target_ms is None:
            return np.empty(0)
        hits = [cell.reached(target_ms * slowdown) for cell in cells]
        return np.log([min(hit[0] / slowdown, limit) if hit else limit for hit in hits])


def _night(run: StoredRun, group: StoredGroup) -> Night:
    plan, (cells, baselines) = group.plan, group_results(run, group)
    spec = next((network for network in run.manifest.suite.networks if network.label == plan.network), None)
    described = digest(spec and [spec.name, spec.variant, spec.source])
    return Night(
        name=run.path.name,
        manifest=run.manifest,
        network=plan.network,
        target=plan.target,
        conditions=conditions(run.manifest, plan) | {"network": described},
        network_digest=plan.network_digest,
        cells=cells,
        baselines={b.runtime: b.latency_ms for b in baselines if b.latency_ms},
        target_ms=resolve_target(plan.latency_target, cells, plan),
        is_finished=group.is_finished,
    )


def nights_of(run: StoredRun) -> dict[tuple[str, str], Night]:
    """By network and target."""
    return {(group.plan.network, group.plan.target): _night(run, group) for group in run.groups}
