"""`train`."""

import os
from dataclasses import dataclass
from typing import Any

from harness.datasets.sampling import Sample
from harness.datasets.splits import Split
from harness.errors import InputError, complain, suggest
from harness.jobs import options
from harness.jobs.offline import training
from harness.jobs.offline.selection import Selection
from harness.jobs.options import PathName, PathNames, Settings
from harness.jobs.output import FolderResult

_PRUNING_RULES = ("importance", "random")


@dataclass(frozen=True)
class TrainResult(FolderResult):
    """What was trained, on how much, and for how long. It stands for the weights' `folder` wherever a path goes."""

    model: str
    settings: dict[str, Any]
    """Every setting, defaults included."""
    records: int
    tasks: int
    seconds: float


def train(
    model: str,
    data: PathNames,
    out: PathName,
    *,
    plugin: PathNames | None = None,
    set: Settings | None = None,
    split: str | None = None,
    seed: int = 0,
    tasks: int | None = None,
    records_per_task: int | None = None,
    from_: PathName | None = None,
    target: str | None = None,
    target_share: float | None = None,
    prune: float = 0,
    prune_by: str = "importance",
) -> TrainResult:
    """Train a model on data sets. Held-out records are never trained on.

    Args:
        model: The model's name.
        data: Folders that `collect` or `import_logs` wrote, or names such as `"shipped/train"`.
        out: The folder for the weights. Earlier weights stay until the new ones are whole.
        plugin: Python files that register models or views.
        set: The model's settings.
        split: Train on the training side of this split, which is one of those of `evaluate`.
        seed: Seeds the sample, the split and the training.
        tasks: Read only a sample of this many tasks, beside those of the networks that the split names.
        records_per_task: Read only a sample of this many programs of each task.
        from_: Weights to fine-tune: a folder, or `"shipped"`.
        target: The device to train for. By default, the one with the fewest records in the last data set.
        target_share: Use only this share of that device's records.
        prune: Drop this share of all records.
        prune_by: Which records go: the least informative (`"importance"`), or any (`"random"`).

    Raises:
        ModelFailure: The model raised, crashed or hung.
    """
    if prune_by not in _PRUNING_RULES:
        raise InputError(f"--prune-by: unknown rule {prune_by!r}; {suggest(prune_by, _PRUNING_RULES)}")
    share = None if target_share is None else options.share("--target-share", target_share)
    rule, seed = None if split is None else Split.parse(split), options.seed("--seed", seed)
    folder, card = training.train(
        model,
        options.paths(data, "--data"),
        options.path(out),
        options.paths(plugin),
        options.settings(set),
        None if from_ is None else os.fspath(from_),
        rule,
        Selection(target, share, options.share("--prune", prune), prune_by == "random"),
        seed,
        complain,
        sample=Sample(tasks, records_per_task, seed, rule.networks if rule else frozenset()),
    )
    return TrainResult(folder, card.model, card.settings, card.records, len(card.tasks), card.seconds)
