"""Accuracy by the number of training records: python -m results.studies.learning_curves cpu|gpu [MODEL ...]"""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import harness
from cost_models import Context
from cost_models.resolve import Resolver
from cost_models.weights.rebuild import DATA, SETTINGS, shipped_settings
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.thinning import random_share
from results.studies import RESULTS, accuracy
from results.studies.markdown import Rows, stored_interval
from results.studies.scores import METRIC_TITLES, Row, ScoreFile, fit, interval_columns

CPU_SCORES = ScoreFile(RESULTS / "learning_curve/cpu.csv", ["model", "sample"])
GPU_SCORES = ScoreFile(RESULTS / "learning_curve/scores.csv", ["model", "records"])

_CPU_MODELS = ("footprint", "lightgbm", "tenset-mlp", "gnn", "tlp")
_GPU_RECORDS = 62_000
_GPU_SIZES = (1_000, 4_000, 20_000, _GPU_RECORDS)
# Lowering all the records for `statements` takes hours, so its readers stop at the size of the shipped weights' sample.
_GPU_MODELS = {"footprint": _GPU_SIZES, "tenset-mlp": _GPU_SIZES[:-1], "xgboost": _GPU_SIZES[:-1]}
_METRICS = ("top1", "pairwise_accuracy")

app = typer.Typer(add_completion=False)
Models = Annotated[list[str] | None, typer.Argument()]


def _samples(data: list[TaskRecords]) -> Iterator[tuple[str, list[TaskRecords]]]:
    order = np.random.default_rng(0).permutation(len(data))
    yield "1/4 of each task", random_share(data, 1 / 4, np.random.default_rng(0))
    for parts in (8, 4, 2):
        yield f"1/{parts} of the tasks", [data[index] for index in order[: len(data) // parts]]


@app.command()
def cpu(models: Models = None) -> None:
    """Trains on samples of the records of `tvm-cpu`, with the shipped weights' settings, and scores on its tables."""
    samples, (_, devices) = dict(_samples(read_data([*map(Path, DATA["tvm-cpu"])]))), accuracy.valid_tasks("tvm-cpu")
    for name, (sample, data) in product(models or _CPU_MODELS, samples.items()):
        if not CPU_SCORES.has(model=name, sample=sample):
            settings: dict[str, Any] = dict(setting.split("=") for setting in shipped_settings("tvm-cpu", name))
            model = Resolver().resolve(name, settings, "none").create(Context(0, data[0].device, 1))
            fit(model, data, 0)
            scored = [task for tasks in devices for task in accuracy.weighted_scores(model, tasks)]
            facts = {"model": name, "sample": sample, "records": sum(map(len, data))}
            CPU_SCORES.store([facts | accuracy.figures([scored])])


def _gpu_figures(model: str, size: int) -> Row:
    """With one seed, a larger sample holds a smaller one."""
    with tempfile.TemporaryDirectory() as folder:
        out, settings = Path(folder, "weights"), SETTINGS.get(f"gpu/{model}")
        weights = harness.train(model, "public/v100/train", out, set=settings, target_share=size / _GPU_RECORDS)
        (found,) = harness.evaluate(model, "public/v100/test", weights={model: weights}).models
    row: Row = {"model": model, "records": size}
    for metric in _METRICS:
        row |= interval_columns(metric, getattr(found, metric), found.intervals[metric])
    return row


@app.command()
def gpu(models: Models = None) -> None:
    """Trains on samples of the V100's records, and scores on its held-out tasks."""
    for model in models or _GPU_MODELS:
        for size in _GPU_MODELS[model]:
            if not GPU_SCORES.has(model=model, records=size):
                GPU_SCORES.store([_gpu_figures(model, size)])


def _cpu_table() -> Rows:
    def cells(rows: Any) -> list[str]:
        by_model = rows.set_index("model")
        return [f"{by_model.pairwise_accuracy[model]:.3f}, {by_model.top1[model]:.2f}" for model in _CPU_MODELS]

    yield ["Trained on", "Records", *(f"`{model}`" for model in _CPU_MODELS)]
    for sample, rows in CPU_SCORES.read().groupby("sample", sort=False):
        yield [str(sample), f"{rows.records.iloc[0]:,}", *cells(rows)]
    yield ["All", "", *cells(accuracy.SCORES.read().query("data == 'tvm-cpu'"))]


def _gpu_table() -> Rows:
    scores = GPU_SCORES.read()
    yield ["Model", *(f"{size:,} records" for size in _GPU_SIZES)]
    for metric, model in product(_METRICS, _GPU_MODELS):
        rows = scores[scores.model == model].set_index("records").to_dict("index")
        figures = [stored_interval(rows[size], metric) if size in rows else "" for size in _GPU_SIZES]
        yield [f"`{model}`, {METRIC_TITLES[metric].lower()}", *figures]


def tables() -> dict[str, Rows]:
    return {"cpu": _cpu_table(), "gpu": _gpu_table()}


if __name__ == "__main__":
    app()
