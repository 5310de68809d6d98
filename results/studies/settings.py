"""Tries other settings of each published model: python -m results.studies.settings WORK [MODEL ...]"""

from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from cost_models import Context
from cost_models.models import MODELS
from cost_models.resolve import Resolver
from cost_models.weights.rebuild import DATA, gpu_settings, set_options
from harness.analysis import accuracy
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import read_data
from harness.datasets.splits import by_task
from harness.jobs.offline.selection import Selection
from results.studies import RESULTS, moses_threshold
from results.studies.markdown import Rows
from results.studies.scores import Row, ScoreFile, Tasks, score, train_missing, with_programs

SCORES = ScoreFile(RESULTS / "settings/scores.csv", ["model", "settings"])


def _each_added(*changes: str) -> list[str]:
    return list(accumulate(changes, lambda before, change: f"{before} {change}"))


# Slowest first. Each model's published settings are named too, so that a new default does not hide them.
_TRIED = {
    "autotvm": ("max_depth=3", "max_depth=6", "loss=regression"),
    "lightgbm": ("num_leaves=72", "num_leaves=31", "learning_rate=0.05"),
    "xgboost": ("max_depth=10", "max_depth=6 gamma=0.003 min_child_weight=2", "eta=0.05"),
    "tvm-cpu/tlp": ("loss=lambdarank", *_each_added("loss=logistic", "rate_decay=true", "alignment=true")),
    "tvm-cpu/gnn": ("width=256", *_each_added("width=64 learning_rate=0.003 rate_decay=true", "alignment=true")),
    "tvm-cpu/treegru": ("loss=logistic", "learning_rate=0.004 rate_decay=true"),
    "tvm-cpu/tenset-mlp": ("loss=lambdarank", "loss=mse", "loss=logistic learning_rate=0.002 rate_decay=true"),
    "tvm-cpu/autotvm": ("max_depth=3", "max_depth=6"),
    "tvm-cpu/lightgbm": ("num_leaves=72", "learning_rate=0.05"),
    "tvm-cpu/xgboost": ("max_depth=10", "max_depth=6 gamma=0.003 min_child_weight=2", "eta=0.05 min_child_weight=2"),
    "gpu/nltsp": ("learning_rate=0.0007", "learning_rate=0.002", "loss=logistic"),
    "gpu/tlp": ("loss=lambdarank", "loss=logistic", "loss=mse"),
    "gpu/hw-attention": ("loss=mse", "loss=logistic"),
    "gpu/gnn": ("reduction=lstm", "reduction=column-wise"),
    "gpu/treegru": ("loss=logistic", "loss=mse"),
    "gpu/pruner": ("loss=lambdarank", "loss=mse", "learning_rate=0.002"),
    "gpu/tenset-mlp": ("loss=lambdarank", "loss=mse", "learning_rate=0.002"),
    "gpu/autotvm": ("max_depth=3", "max_depth=6", "loss=regression"),
    "gpu/lightgbm": ("num_leaves=72", "num_leaves=31", "learning_rate=0.05"),
    "gpu/xgboost": ("max_depth=10", "max_depth=6 gamma=0.003 min_child_weight=2", "eta=0.05"),
}
_GPU_SHARE = 0.1
_GPU_EPOCHS = 8
_TVM_EPOCHS = {"tlp": 1, "gnn": 2, "treegru": 3, "tenset-mlp": 10}


def _data(model: str) -> tuple[str, ...]:
    if model.startswith("gpu/"):
        return ("public/v100/train",)
    return DATA["tvm-cpu"] if model.startswith("tvm-cpu/") else ("shipped/train",)


def _weights(model: str, settings: str, work: Path) -> Path:
    return work / f"{model} {settings}".replace(" ", "_").replace("/", "_")


def _arguments(model: str, settings: str, weights: Path) -> list[str]:
    group, _, name = model.rpartition("/")
    given = settings.split()
    if group == "gpu":
        options = [*set_options([*gpu_settings(name, _GPU_EPOCHS), *given]), "--target-share", _GPU_SHARE]
    elif group == "tvm-cpu" and name in _TVM_EPOCHS:
        options = [*set_options([*given, f"epochs={_TVM_EPOCHS[name]}"])]
    else:
        options = [*set_options(given)]
    return [name, "--data", *_data(model), *map(str, options), "--out", str(weights)]


@cache
def _validation(paths: tuple[str, ...], share: float | None) -> Tasks:
    """All of the target's records for the tasks that training keeps back; without a share, every device's."""
    data = read_data([Path(path) for path in paths])
    taught, target, _ = Selection().select(data, share or 1, 0, lambda _: None)
    kept_back = {operator_shapes(records.task) for records in by_task(taught, np.random.default_rng(0))[1]}
    if share is not None:
        data = [records for records in data if records.device.name == target]
    return with_programs(records.valid() for records in data if operator_shapes(records.task) in kept_back)


def _figures(model: str, settings: str, weights: Path) -> Row:
    group, _, name = model.rpartition("/")
    tasks = _validation(_data(model), None if group == "tvm-cpu" else MODELS[name].target_share)
    scored = score(Resolver().resolve(name, {}, str(weights)).create(Context(0, tasks[0][0].device, 1)), tasks)
    return {
        "model": model,
        "settings": settings,
        "pairwise_accuracy": accuracy.pairwise_accuracy(scored),
        "top1_slowdown": accuracy.top_k_slowdown(1)(scored),
        "top5_slowdown": accuracy.top_k_slowdown(5)(scored),
    }


def _tried() -> Rows:
    yield ["Model", "Pairwise accuracy on validation tasks"]
    for model, rows in SCORES.read().groupby("model", sort=False):
        yield [f"`{model}`", "; ".join(f"`{row.settings}` {row.pairwise_accuracy:.3f}" for row in rows.itertuples())]


def tables() -> dict[str, Rows]:
    return {"tried": _tried(), "moses": moses_threshold.table()}


def main(work: Path, models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Trains into WORK what has no figures yet. A prefix, as in gpu/MODEL or tvm-cpu/MODEL, names the data."""
    jobs = [
        (model, settings, _weights(model, settings, work))
        for model in models or _TRIED
        for settings in _TRIED[model]
        if not SCORES.has(model=model, settings=settings)
    ]
    train_missing({weights: _arguments(model, settings, weights) for model, settings, weights in jobs})
    for job in jobs:
        SCORES.store([_figures(*job)])


if __name__ == "__main__":
    typer.run(main)
