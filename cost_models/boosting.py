"""What the boosted-tree models share: their history, when they retrain, and their files."""

import json
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from cost_models.features.rows import Rows
from cost_models.interface import Context, CostModel, Measured, ModelError
from cost_models.programs.batch import Programs

WEIGHTS_FORMAT = 1
_FEATURELESS_SCORE = -1e9
_LEAST_SCALE = 0.1


class Trees(Protocol):
    def predict(self, values: np.ndarray) -> np.ndarray: ...

    def save(self, path: Path) -> None: ...


@dataclass(frozen=True)
class Examples:
    """Everything measured so far, with one entry a program in each array."""

    rows: Rows
    tasks: np.ndarray
    throughput: np.ndarray
    """The task's least time over the program's: 1 for the best, 0 for a failure."""
    base: np.ndarray
    """The score before the trees being trained; they learn the rest."""


class BoostedModel(CostModel):
    """Loaded trees stay as they are, and trees trained on the cell's own measurements are added to them."""

    suffix: ClassVar[str]
    retrain_growth: ClassVar[float] = 0.2
    """Retrain once the history has grown by this share, as TVM does, so that training stays linear."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.rng = np.random.default_rng(context.seed)
        self.loaded: list[Trees] = []
        self.learnt: list[Trees] = []
        self.examples_seen = 0
        self._trained_on = 0
        self._history: list[tuple[str, Rows, np.ndarray, np.ndarray]] = []

    @abstractmethod
    def features(self, programs: Programs) -> tuple[Rows, np.ndarray]:
        """Feature rows, and each program's score before any tree."""

    @abstractmethod
    def train(self, examples: Examples) -> Trees: ...

    @abstractmethod
    def read_trees(self, path: Path) -> Trees: ...

    def is_guessing(self) -> bool:
        return not (self.loaded or self.learnt)

    def predict(self, programs: Programs) -> np.ndarray:
        if self.is_guessing() or not len(programs):
            return self.rng.random(len(programs))
        rows, prior = self.features(programs)
        return np.where(rows.counts > 0, prior + _total(self.loaded + self.learnt, rows), _FEATURELESS_SCORE)

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        self._remember(programs, seconds)
        if self.examples_seen - self._trained_on >= max(self._trained_on * self.retrain_growth, 1):
            self._retrain()

    def fit(self, train: Measured, validation: Measured) -> None:
        for programs, seconds in train:
            self._remember(programs, seconds)
        self._retrain()
        self._start_from(self.loaded + self.learnt)

    def save(self, folder: Path) -> None:
        stack = [] if self.is_guessing() else self.loaded + self.learnt
        for number, trees in enumerate(stack):
            trees.save(Path(folder) / f"trees-{number}{self.suffix}")
        index = {"format": WEIGHTS_FORMAT, "model": type(self).__name__, "files": len(stack)}
        (Path(folder) / "trees.json").write_text(json.dumps(index))

    def load(self, folder: Path) -> None:
        path = Path(folder) / "trees.json"
        try:
            index = json.loads(path.read_text())
            if index["format"] != WEIGHTS_FORMAT:
                raise ValueError(f"format {index['format']} needs another release of tunebench")
            if index["model"] != type(self).__name__:
                raise ValueError(f"they were saved by {index['model']}, not {type(self).__name__}")
            stack = []
            for number in range(index["files"]):
                path = Path(folder) / f"trees-{number}{self.suffix}"
                stack.append(self.read_trees(path))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(f"cannot load weights from {path}: {cause}") from error
        self._start_from(stack)

    def _start_from(self, stack: list[Trees]) -> None:
        self.loaded, self.learnt, self._history = stack, [], []
        self.examples_seen = self._trained_on = 0

    def _remember(self, programs: Programs, seconds: np.ndarray) -> None:
        if not len(programs):
            return
        rows, prior = self.features(programs)
        kept = rows.counts > 0
        base = prior + _total(self.loaded, rows)
        task = f"{programs.task.key} {programs.device.name}"
        self._history.append((task, Rows(rows.values, rows.counts[kept]), np.asarray(seconds)[kept], base[kept]))
        self.examples_seen += int(kept.sum())

    def _retrain(self) -> None:
        if not self.examples_seen:
            return
        names, rows, times, bases = zip(*self._history, strict=True)
        tasks = np.repeat(np.unique(names, return_inverse=True)[1], [len(part) for part in rows])
        seconds = np.concatenate(times)
        valid = np.isfinite(seconds)
        if not valid.any():
            return
        least = np.full(tasks.max() + 1, np.inf)
        np.minimum.at(least, tasks, seconds)
        throughput = np.divide(least[tasks], seconds, out=np.zeros(len(seconds)), where=valid)
        self.learnt = [self.train(Examples(Rows.join(rows), tasks, throughput, np.concatenate(bases)))]
        self._trained_on = self.examples_seen


def _total(stack: list[Trees], rows: Rows) -> np.ndarray:
    scores = np.zeros(len(rows))
    for trees in stack if len(rows.values) else ():
        scores += rows.sum(trees.predict(rows.values))
    return scores


def on_scale_of_base(examples: Examples) -> Examples:
    """Scale each task's throughputs to agree with loaded trees that predict throughput.

    The best of a few measurements is far from a task's best, and calling it 1 would teach that the trees are wrong.
    """
    if not examples.base.any():
        return examples
    tasks, throughput = examples.tasks, examples.throughput
    scales = np.bincount(tasks, examples.base * throughput) / np.maximum(np.bincount(tasks, throughput**2), 1)
    return replace(examples, throughput=throughput * np.clip(scales, _LEAST_SCALE, 1)[tasks])


def pack_sum_errors(examples: Examples, row_scores: np.ndarray) -> np.ndarray:
    """For each row, the error of its program, whose score is the sum over its rows."""
    errors = examples.base + examples.rows.sum(row_scores) - examples.throughput
    return errors[examples.rows.owners]
