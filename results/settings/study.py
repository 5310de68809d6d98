"""Tries other settings for each published model, on validation tasks: python -m results.settings.study WORK [MODEL ...]

Each is trained into WORK, and scored on the tenth of the training tasks that `train` keeps back. `gpu/MODEL` is a model
on the V100's records, and `broad/MODEL` one on `shipped/broad`. Figures go to scores.csv beside this file; what is
there already is not done again.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from cost_models import Context, Programs
from cost_models.models import MODELS
from cost_models.programs.batch import Executor
from cost_models.resolve import Resolver
from cost_models.weights.rebuild import gpu_settings, set_options, train_side_by_side
from harness.analysis import accuracy
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.splits import by_task
from harness.jobs.offline.selection import Selection
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor

SCORES = Path(__file__).with_name("scores.csv")
# Slowest first. Each model's published settings are named too, so that a new default does not hide them.
_TRIED = {
    "gnn": ("reduction=lstm", "reduction=column-wise", "reduction=column-wise loss=log-latency"),
    "tlp": ("loss=lambdarank", "loss=logistic"),
    "mtl-tlp": ("batch_size=128", "batch_size=512"),
    "hw-attention": ("loss=mse", "loss=logistic"),
    "treegru": ("loss=logistic", "loss=mse"),
    "tenset-mlp": ("loss=lambdarank", "loss=mse", "learning_rate=0.002", "batch_size=512"),
    "moses": ("learning_rate=0.001", "learning_rate=0.0003", "batch_size=512"),
    "autotvm": ("max_depth=3", "max_depth=6", "loss=regression"),
    "lightgbm": ("num_leaves=72", "num_leaves=31", "learning_rate=0.05"),
    "xgboost": ("max_depth=10", "max_depth=6 gamma=0.003 min_child_weight=2", "eta=0.05"),
    "broad/mtl-tlp": ("loss=lambdarank", "loss=logistic"),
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
_GPU_SHARE, _GPU_EPOCHS = 0.1, 8
_BROAD = ("--set", "epochs=6", "--target-share", 1)


def _data(model: str) -> tuple[str, ...]:
    if model.startswith("gpu/"):
        return ("public/v100/train",)
    if model.startswith("broad/"):
        return ("shipped/broad/train",)
    return ("shipped/train", "shipped/second/train") if model in ("mtl-tlp", "hw-attention") else ("shipped/train",)


def weights_of(model: str, settings: str, work: Path) -> Path:
    return work / f"{model} {settings}".replace(" ", "_").replace("/", "_")


def _arguments(model: str, settings: str, weights: Path) -> list[str]:
    name, is_gpu = model.rpartition("/")[2], model.startswith("gpu/")
    given = [*gpu_settings(name, _GPU_EPOCHS), *settings.split()] if is_gpu else settings.split()
    options = [*set_options(given), *["--target-share", _GPU_SHARE] * is_gpu, *_BROAD * model.startswith("broad/")]
    return [name, "--data", *_data(model), *map(str, options), "--out", str(weights)]


@cache
def _validation(paths: tuple[str, ...], share: float | None) -> list[tuple[TaskRecords, Programs]]:
    """All of the target's records for the tasks that training keeps back; without a share, every device's."""
    data = read_data([Path(path) for path in paths])
    taught, target, _ = Selection().select(data, share or 1, 0, lambda _: None)
    kept_back = {operator_shapes(own.task) for own in by_task(taught, np.random.default_rng(0))[1]}
    scored = [own for own in data if share is None or own.device.name == target]
    tasks = [own for own in scored if operator_shapes(own.task) in kept_back]
    valid, executor = [own.valid() for own in tasks], CachingExecutor(Executor(), Clock())
    return [(own, own.programs(executor)) for own in valid]


def _score(model: str, settings: str, weights: Path) -> dict[str, object]:
    name = model.rpartition("/")[2]
    tasks = _validation(_data(model), None if model.startswith("broad/") else MODELS[name].target_share)
    predictor = Resolver().resolve(name, {}, str(weights)).create(Context(0, tasks[0][0].device, 1))
    scored = [accuracy.Scored(predictor.predict(programs), own.seconds) for own, programs in tasks]
    return {
        "model": model,
        "settings": settings,
        "pairwise_accuracy": accuracy.pairwise_accuracy(scored),
        "top1_slowdown": accuracy.top_k_slowdown(1)(scored),
        "top5_slowdown": accuracy.top_k_slowdown(5)(scored),
    }


def main(work: Path, models: list[str]) -> None:
    done = set(pd.read_csv(SCORES).set_index(["model", "settings"]).index) if SCORES.exists() else set()
    jobs = [(model, own, weights_of(model, own, work)) for model in models or _TRIED for own in _TRIED[model]]
    jobs = [job for job in jobs if job[:2] not in done]
    if not train_side_by_side({job[2].name: _arguments(*job) for job in jobs if not job[2].exists()}):
        sys.exit("a training failed; the same command carries on")
    for job in jobs:
        row = pd.DataFrame([_score(*job)])
        row.to_csv(SCORES, mode="a", header=not SCORES.exists(), index=False, float_format="%.4f")
    print(SCORES.read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
