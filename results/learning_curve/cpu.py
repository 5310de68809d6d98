"""Whether more tasks, more records a task or another device help most: python -m results.learning_curve.cpu

The models learn from the reference CPU, and are scored on the second CPU's training tasks, a third at a time, whose
shapes they have not seen. No held-out record takes part. Each task's accuracy goes to cpu.csv beside this file; what is
there already is not done again. Name models to do only those.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import cost_models
from cost_models.programs.batch import Executor
from cost_models.weights.rebuild import SETTINGS
from harness.analysis.accuracy import Scored, pairwise_accuracy
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.splits import by_task
from harness.datasets.thinning import random_share
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor
from results.markdown import markdown

SCORES = Path(__file__).with_name("cpu.csv")
_FOLDS = 3
# A copy has only a handful of programs, all alike, whose order is noise.
_FEWEST_RECORDS = 16
_PARTS = (8, 4, 2)
_MODELS: dict[str, dict[str, int]] = {"footprint": {}, "lightgbm": {}, "tenset-mlp": {"epochs": 15}}


def _some_tasks(data: Sequence[TaskRecords], share: float, seed: int) -> list[TaskRecords]:
    return [data[index] for index in np.random.default_rng(seed).permutation(len(data))[: round(share * len(data))]]


def _samples(
    source: list[TaskRecords], target: list[TaskRecords], seed: int
) -> Iterator[tuple[str, list[TaskRecords]]]:
    for parts in _PARTS:
        yield f"1/{parts} of the tasks", _some_tasks(source, 1 / parts, seed)
        yield f"1/{parts} of each task", random_share(source, 1 / parts, np.random.default_rng(seed))
    # As many records as in a half, of which half are from the scored CPU itself.
    quarter = _some_tasks(source, 1 / 4, seed)
    yield "1/2, from both CPUs", quarter + _some_tasks(target, sum(map(len, quarter)) / sum(map(len, target)), seed)
    yield "all", source


def _accuracies(name: str, data: list[TaskRecords], scored: list[TaskRecords], seed: int) -> list[float | None]:
    executor, settings = CachingExecutor(Executor(), Clock()), dict(own.split("=") for own in SETTINGS.get(name, ()))
    model = cost_models.create(name, weights="none", seed=seed, device=data[0].device, **settings, **_MODELS[name])
    sides = by_task(data, np.random.default_rng(seed))
    model.fit(*([(own.programs(executor), own.seconds) for own in side] for side in sides))
    return [pairwise_accuracy([Scored(model.predict(own.programs(executor)), own.seconds)]) for own in scored]


def _run(name: str, fold: int, done: set[tuple[str, int, str]]) -> None:
    source, target = (read_data([Path(own)]) for own in ("shipped/train", "shipped/second/train"))
    shapes = sorted({operator_shapes(own.task) for own in target})
    unseen = set(np.random.default_rng(0).permutation(shapes)[fold::_FOLDS])
    scored = [own.valid() for own in target if operator_shapes(own.task) in unseen and len(own) >= _FEWEST_RECORDS]
    source, target = ([own for own in side if operator_shapes(own.task) not in unseen] for side in (source, target))
    for sample, data in _samples(source, target, fold):
        if (name, fold, sample) not in done:
            facts = {"model": name, "fold": fold, "sample": sample, "records": sum(map(len, data))}
            found = {"task": [own.task.key[:8] for own in scored], "pairwise": _accuracies(name, data, scored, fold)}
            rows = pd.DataFrame(facts | found)
            rows.to_csv(SCORES, mode="a", header=not SCORES.exists(), index=False, float_format="%.4f")


def table() -> str:
    """Each sample against all of the records, task by task."""
    scores = pd.read_csv(SCORES, dtype={"task": str})
    rows = [["Trained on", "Records", *(f"`{name}`" for name in _MODELS)]]
    by_task = scores.pivot_table("pairwise", "task", ["model", "sample"])
    for sample in reversed(scores["sample"].unique()):
        cells = [
            sample.capitalize().replace("cpus", "CPUs"),
            f"{round(scores[scores['sample'] == sample].records.mean(), -2):,.0f}",
        ]
        for name in _MODELS:
            change = by_task[name, sample] - by_task[name, "all"]
            reach = stats.t.ppf(0.975, len(change) - 1) * change.sem()
            cells.append(
                f"{by_task[name, sample].mean():.3f}" if sample == "all" else f"{change.mean():+.3f} ± {reach:.3f}"
            )
        rows.append(cells)
    return markdown(rows)


def main(names: list[str]) -> None:
    done = set(pd.read_csv(SCORES).set_index(["model", "fold", "sample"]).index) if SCORES.exists() else set()
    for name in names or _MODELS:
        for fold in range(_FOLDS):
            _run(name, fold, done)
    if not names:
        print(table())


if __name__ == "__main__":
    main(sys.argv[1:])
