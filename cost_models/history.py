"""The measurements that a model has been shown, with their features."""

import numpy as np

from cost_models.programs.batch import Programs
from cost_models.programs.rows import Rows


def task_name(programs: Programs) -> str:
    """Times compare only within one task on one device."""
    return f"{programs.task.key} {programs.device.name}"


class History:
    """Each array has an entry a program. Programs without features are left out."""

    def __init__(self) -> None:
        self.task_numbers: dict[str, int] = {}
        self._rows: list[Rows] = []
        self._columns: list[np.ndarray] = [np.empty((4, 0))]

    def add(
        self,
        programs: Programs,
        rows: Rows,
        seconds: np.ndarray,
        prior: np.ndarray | float = 0.0,
        loaded: np.ndarray | float = 0.0,
    ) -> None:
        """`prior` and `loaded` are parts of the score that further learning leaves as they are."""
        task = self.task_numbers.setdefault(task_name(programs), len(self.task_numbers))
        kept = rows.counts > 0
        self._rows.append(Rows(rows.values, rows.counts[kept]))
        self._columns.append(np.array(np.broadcast_arrays(task, seconds, prior, loaded), dtype=np.float64)[:, kept])

    def __len__(self) -> int:
        return sum(part.shape[1] for part in self._columns)

    def _column(self, index: int) -> np.ndarray:
        self._columns = [np.hstack(self._columns)] if len(self._columns) > 1 else self._columns
        return self._columns[0][index]

    @property
    def rows(self) -> Rows:
        if len(self._rows) > 1:
            self._rows = [Rows.join(self._rows)]
        return self._rows[0]

    @property
    def tasks(self) -> np.ndarray:
        return self._column(0).astype(np.int64)

    @property
    def devices(self) -> np.ndarray:
        """A number for each device."""
        names = [name.partition(" ")[2] for name in self.task_numbers]
        return np.unique(names, return_inverse=True)[1][self.tasks]

    @property
    def seconds(self) -> np.ndarray:
        return self._column(1)

    @property
    def prior(self) -> np.ndarray:
        return self._column(2)

    @property
    def loaded(self) -> np.ndarray:
        return self._column(3)

    @property
    def can_teach(self) -> bool:
        return bool(np.isfinite(self.seconds).any())

    @property
    def throughput(self) -> np.ndarray:
        """The task's least time over the program's: 1 for the best, 0 for a failure."""
        tasks, seconds = self.tasks, self.seconds
        least = np.full(len(self.task_numbers), np.inf)
        np.minimum.at(least, tasks, seconds)
        return np.divide(least[tasks], seconds, out=np.zeros(len(seconds)), where=np.isfinite(seconds))
