"""What the studies of accuracy share: training a model, scoring it, and storing the figures."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cost_models import CostModel, Programs
from cost_models.programs.batch import Executor
from cost_models.weights.rebuild import train_side_by_side
from harness.analysis.accuracy import Scored
from harness.datasets.reading import TaskRecords
from harness.datasets.splits import by_task
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor

Row = dict[str, Any]
Tasks = list[tuple[TaskRecords, Programs]]
"""The programs keep their views, so models that score the same tasks share them."""
METRIC_TITLES = {"top1": "Top-1", "top5": "Top-5", "pairwise_accuracy": "Pairwise"}


@dataclass(frozen=True)
class ScoreFile:
    """A CSV file that grows as a study goes, so that an interrupted study carries on."""

    path: Path
    key: list[str]
    """The columns that tell rows apart."""

    def read(self) -> pd.DataFrame:
        # A task is named by hexadecimal digits, which can look like a number.
        return pd.read_csv(self.path, dtype={"task": str})

    def has(self, **values: object) -> bool:
        return self.path.exists() and bool((self.read()[list(values)] == pd.Series(values)).all(axis=1).any())

    def store(self, rows: Iterable[Row]) -> None:
        """A row replaces the earlier one with its key."""
        table = pd.DataFrame(rows)
        if self.path.exists():
            table = pd.concat([self.read(), table]).drop_duplicates(self.key, keep="last")
        table.to_csv(self.path, index=False, float_format="%.6g")


def interval_columns(name: str, value: float | None, interval: Sequence[float] | None) -> Row:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def with_programs(data: Iterable[TaskRecords]) -> Tasks:
    executor = CachingExecutor(Executor(), Clock())
    return [(records, records.programs(executor)) for records in data]


def score(model: CostModel, tasks: Tasks) -> list[Scored]:
    return [Scored(model.predict(programs), records.seconds) for records, programs in tasks]


def fit(model: CostModel, data: list[TaskRecords], seed: int) -> None:
    sides = map(with_programs, by_task(data, np.random.default_rng(seed)))
    model.fit(*([(programs, records.seconds) for records, programs in side] for side in sides))


def train_missing(arguments: Mapping[Path, list[str]]) -> None:
    """Runs `tunebench train` with the arguments of each folder of weights that does not exist yet."""
    if not train_side_by_side({folder.name: words for folder, words in arguments.items() if not folder.exists()}):
        sys.exit("a training failed; the same command carries on")
