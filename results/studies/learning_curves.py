"""Accuracy by the number of training records: python -m results.studies.learning_curves [MODEL ...]"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from cost_models import Context
from cost_models.resolve import Resolver
from cost_models.weights.rebuild import DATA, shipped_settings
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.thinning import random_share
from results.studies import RESULTS, accuracy
from results.studies.markdown import Rows
from results.studies.scores import ScoreFile, fit

SCORES = ScoreFile(RESULTS / "learning_curve/cpu.csv", ["model", "sample"])

_MODELS = ("footprint", "lightgbm", "tenset-mlp", "gnn", "tlp")


def _samples(data: list[TaskRecords]) -> Iterator[tuple[str, list[TaskRecords]]]:
    order = np.random.default_rng(0).permutation(len(data))
    yield "1/4 of each task", random_share(data, 1 / 4, np.random.default_rng(0))
    for parts in (8, 4, 2):
        yield f"1/{parts} of the tasks", [data[index] for index in order[: len(data) // parts]]


def main(models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Trains on samples of the records of `tvm-cpu`, with the shipped weights' settings, and scores on its tables."""
    samples, (_, devices) = dict(_samples(read_data([*map(Path, DATA["tvm-cpu"])]))), accuracy.valid_tasks("tvm-cpu")
    for name, (sample, data) in product(models or _MODELS, samples.items()):
        if not SCORES.has(model=name, sample=sample):
            settings: dict[str, Any] = dict(setting.split("=") for setting in shipped_settings("tvm-cpu", name))
            model = Resolver().resolve(name, settings, "none").create(Context(0, data[0].device, 1))
            fit(model, data, 0)
            scored = [task for tasks in devices for task in accuracy.weighted_scores(model, tasks)]
            facts = {"model": name, "sample": sample, "records": sum(map(len, data))}
            SCORES.store([facts | accuracy.figures([scored])])


def _table() -> Rows:
    def cells(rows: Any) -> list[str]:
        by_model = rows.set_index("model")
        return [f"{by_model.pairwise_accuracy[model]:.3f}, {by_model.top1[model]:.2f}" for model in _MODELS]

    yield ["Trained on", "Records", *(f"`{model}`" for model in _MODELS)]
    for sample, rows in SCORES.read().groupby("sample", sort=False):
        yield [str(sample), f"{rows.records.iloc[0]:,}", *cells(rows)]
    yield ["All", "", *cells(accuracy.SCORES.read().query("data == 'tvm-cpu'"))]


def tables() -> dict[str, Rows]:
    return {"accuracy": _table()}


if __name__ == "__main__":
    typer.run(main)
