"""Which of the records a model is trained on, and for which device."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from harness.datasets.reading import TaskRecords
from harness.datasets.thinning import prune, random_share
from harness.errors import InputError, complain, suggest
from harness.plugin_loading import IMPORT_SECONDS
from harness.scoring.inspection import InspectedModel, lacking_views
from harness.system.workers import ForkServer, WorkerFailure


@dataclass(frozen=True)
class Selection:
    target: str | None = None
    """By default, the device with the fewest records in the last folder named."""
    target_share: float | None = None
    prune: float = 0
    prune_at_random: bool = False

    def target_among(self, data: Sequence[TaskRecords]) -> str:
        sizes: Counter[str] = Counter()
        for records in data:
            sizes[records.device.name] += len(records)
        if self.target is None:
            last = max(records.argument for records in data)
            devices = sorted({records.device.name for records in data if records.argument == last})
            return min(devices, key=lambda name: sizes[name])
        if self.target not in sizes:
            raise InputError(
                f"--target: the training data has no device {self.target!r}; {suggest(self.target, sizes)}"
            )
        return self.target

    def select(
        self, data: list[TaskRecords], usual_share: float, seed: int, say: Callable[[str], None]
    ) -> tuple[list[TaskRecords], str, float]:
        """The records, the target and its share. A model never sees the rest, so it cannot normalise by them."""
        target = self.target_among(data)
        sources = [records for records in data if records.device.name != target]
        on_target = [records for records in data if records.device.name == target]
        share = (usual_share if sources else 1) if self.target_share is None else self.target_share
        if share < 1:
            on_target = random_share(on_target, share, np.random.default_rng([seed, 1]))
        if not any(np.isfinite(records.seconds).any() for records in on_target):
            raise InputError(f"a share of {share:g} leaves {target} no two programs of one task; raise --target-share")
        if sources or share < 1:
            say(f"The target is {target}, with {sum(map(len, on_target))} records ({share:.0%} of them)")
        data = sources + on_target
        if self.prune:
            rng = np.random.default_rng([seed, 2])
            data = random_share(data, 1 - self.prune, rng) if self.prune_at_random else prune(data, self.prune, rng)
        if not any(records.device.name == target for records in data):
            raise InputError(f"--prune {self.prune:g} leaves nothing of {target} to train on; lower it")
        return data, target, share


def trainable(data: Sequence[TaskRecords], say: Callable[[str], None]) -> list[TaskRecords]:
    kept = [records for records in data if not records.held_out]
    if not any(np.isfinite(records.seconds).any() for records in kept):
        raise InputError("there is nothing to train on: held-out records are never used for training")
    if len(kept) < len(data):
        say(f"Leaving out {len(data) - len(kept)} held-out task(s), which are never used for training")
    return kept


def readable(data: list[TaskRecords], models: Sequence[InspectedModel], workers: ForkServer) -> list[TaskRecords]:
    """Where some tasks were lifted, the others go if any of the models cannot read them, so that all get the same."""
    logged = [records.task for records in data if not records.task.definition]
    lacking: set[str] = set()
    for model in models if 0 < len(logged) < len(data) else ():
        # A model that fails here fails again, and is then reported.
        with suppress(WorkerFailure):
            lacking |= workers.call(lacking_views, model, logged, timeout=IMPORT_SECONDS)
    if left_out := [records for records in data if records.task.key in lacking]:
        complain(f"Leaving out {sum(map(len, left_out))} programs of {len(left_out)} task(s), which were not lifted")
    return [records for records in data if records.task.key not in lacking]
