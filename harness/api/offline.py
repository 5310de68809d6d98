"""Data sets, training and evaluation. Imports wait until they are needed, which keeps the command line quick."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api import options
from harness.api.options import PathName, PathNames
from harness.errors import InputError, complain, suggest

if TYPE_CHECKING:
    import numpy as np

    from cost_models import Programs
    from harness.report.evaluation import Evaluation

_PRUNING_RULES = ("importance", "random")


@dataclass(frozen=True)
class TrainResult:
    """Usable wherever a path is expected, as the folder of weights."""

    folder: Path
    model: str
    settings: dict[str, Any]
    """Every one, defaults included."""
    records: int
    tasks: int
    seconds: float

    def __fspath__(self) -> str:
        return str(self.folder)


def load_data(name_or_path: PathNames) -> "list[tuple[Programs, np.ndarray]]":
    """Programs and their seconds, a pair for each task and device. A failure's seconds are infinite."""
    from cost_models.programs.batch import Executor
    from harness.datasets.reading import read_data
    from harness.measure.clock import Clock
    from harness.scoring.view_cache import CachingExecutor

    executor = CachingExecutor(Executor(), Clock())
    return [(own.programs(executor), own.seconds) for own in read_data(options.paths(name_or_path, "--data"))]


def train(
    model: str,
    data: PathNames,
    out: PathName,
    *,
    plugin: PathNames | None = None,
    set: Mapping[str, Any] | Iterable[str] | None = None,
    split: str | None = None,
    seed: int = 0,
    from_: PathName | None = None,
    target: str | None = None,
    target_share: float | None = None,
    prune: float = 0,
    prune_by: str = "importance",
) -> TrainResult:
    """Train a model on data sets, as `tunebench train` does. `from_` is its option `--from`."""
    from harness.datasets.splits import Split
    from harness.jobs.offline import training
    from harness.jobs.offline.selection import Selection

    if prune_by not in _PRUNING_RULES:
        raise InputError(f"--prune-by: unknown rule {prune_by!r}; {suggest(prune_by, _PRUNING_RULES)}")
    share = None if target_share is None else options.share("--target-share", target_share)
    folder, card = training.train(
        model,
        options.paths(data, "--data"),
        Path(out).expanduser(),
        options.paths(plugin),
        options.settings(set),
        None if from_ is None else os.fspath(from_),
        None if split is None else Split.parse(split),
        Selection(target, share, options.share("--prune", prune), prune_by == "random"),
        options.seed("--seed", seed),
        complain,
    )
    return TrainResult(folder, card.model, card.settings, card.records, len(card.tasks), card.seconds)


def evaluate(
    models: str | Iterable[str],
    data: PathNames,
    *,
    weights: Mapping[str, PathName] | Iterable[str] | None = None,
    plugin: PathNames | None = None,
    set: Mapping[str, Any] | Iterable[str] | None = None,
    split: str | None = None,
    seed: int = 0,
    seeds: int | str | Iterable[int] | None = None,
    allow_seen: bool = False,
) -> "Evaluation":
    """Score models on data sets, as `tunebench evaluate` does. The result has the keys of its JSON, and `table`."""
    from harness.datasets.splits import Split
    from harness.jobs.offline import evaluating

    if not (names := options.names(models)):
        raise InputError("--models names no model; `tunebench models` lists them")
    if seeds is not None and split is None:
        raise InputError("--seeds is for models that are trained here; add a --split to train on")
    return evaluating.evaluate(
        names,
        options.paths(data, "--data"),
        options.paths(plugin),
        options.settings(set),
        options.weights(weights),
        None if split is None else Split.parse(split),
        seed := options.seed("--seed", seed),
        options.training_seeds(seeds, seed),
        allow_seen,
        complain,
    )
