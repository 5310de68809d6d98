"""The measurements that a model has been shown, with their features."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cost_models.programs.batch import Programs
from cost_models.programs.rows import Rows

Score = np.ndarray | float


def task_name(programs: Programs) -> str:
    """Times compare only within one task on one device."""
    return f"{programs.task.key} {programs.device.name}"


@dataclass(frozen=True)
class Examples:
    """What a model learns from. Each array has an entry a program, and tasks and devices are numbered."""

    rows: Rows
    tasks: np.ndarray
    devices: np.ndarray
    seconds: np.ndarray
    throughput: np.ndarray
    """The task's least time over the program's: 1 for the best, 0 for a failure."""
    base: np.ndarray
    """The part of the score that is settled. Trees learn the rest."""


class History:
    """Measurements as they arrive. Programs without features are left out."""

    def __init__(self) -> None:
        self.sizes: Counter[str] = Counter()
        """How many programs each task has."""
        self._rows: list[Rows] = []
        self._columns: list[np.ndarray] = []
        """For each batch: the task's number, the seconds, `prior` and `loaded`."""

    def __len__(self) -> int:
        return self.sizes.total()

    @property
    def can_teach(self) -> bool:
        """Whether any program has run without failing."""
        return any(np.isfinite(seconds).any() for _, seconds, _, _ in self._columns)

    def add(self, programs: Programs, rows: Rows, seconds: np.ndarray, prior: Score = 0.0, loaded: Score = 0.0) -> None:
        """`prior` and `loaded` are parts of the score that further learning leaves as they are."""
        kept = rows.counts > 0
        self.sizes[task_name(programs)] += int(kept.sum())
        task = list(self.sizes).index(task_name(programs))
        self._rows.append(Rows(rows.values, rows.counts[kept]))
        self._columns.append(np.array(np.broadcast_arrays(task, seconds, prior, loaded), dtype=np.float64)[:, kept])

    def examples(self, trust: Mapping[str, float] | None = None) -> Examples | None:
        """All that it holds, if it can teach. `trust` is the weight of `loaded` on each task."""
        if not self.can_teach:
            return None
        self._rows, self._columns = [Rows.join(self._rows)], [np.hstack(self._columns)]
        tasks, seconds, prior, loaded = self._columns[0]
        tasks = tasks.astype(np.int64)
        devices = np.unique([name.partition(" ")[2] for name in self.sizes], return_inverse=True)[1]
        least = np.full(len(self.sizes), np.inf)
        np.minimum.at(least, tasks, seconds)
        throughput = np.divide(least[tasks], seconds, out=np.zeros(len(seconds)), where=np.isfinite(seconds))
        weights = np.array([trust[name] if trust else 1.0 for name in self.sizes])
        return Examples(self._rows[0], tasks, devices[tasks], seconds, throughput, prior + weights[tasks] * loaded)
