"""`train`."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, data_digest, read_data
from harness.datasets.splits import Split, split_data
from harness.errors import InputError, ModelFailure
from harness.offline.choices import choose
from harness.offline.workshop import PRELOADS, Workshop, in_workshop, trainable
from harness.store.weights import TrainingCard, replacing, write_card
from harness.workers import WorkerFailure, nursery


def _fit_and_save(workshop: Workshop, data: list[TaskRecords], folder: Path) -> float:
    started = time.perf_counter()
    workshop.fit(data)
    seconds = time.perf_counter() - started
    workshop.model.save(folder)
    return seconds


def train(
    name: str,
    paths: Sequence[Path],
    out: Path,
    plugins: Sequence[Path],
    assignments: Sequence[str],
    split: Split | None,
    seed: int,
    say: Callable[[str], None],
) -> TrainingCard:
    everything = read_data(paths)
    data = trainable(split_data(everything, split, seed)[0] if split else everything, say)
    with replacing(out) as folder, nursery(PRELOADS) as workers:
        (choice,) = choose([name], plugins, assignments, [], workers)
        model = choice.model
        if not (choice.inspection.can_train and choice.inspection.can_store):
            raise InputError(f"{model.label} cannot be trained: that takes the methods fit, save and load")
        try:
            seconds = in_workshop(_fit_and_save, model, data, seed, workers, folder)
        except WorkerFailure as failure:
            raise ModelFailure(f"training {model.label} failed: {failure}. {out} is as it was") from None
        card = TrainingCard(
            model=model.entry.name,
            settings=model.settings,
            data=[path.resolve().name for path in paths],
            data_digest=data_digest(everything),
            devices=sorted({records.device.name for records in data}),
            split=str(split) if split else None,
            seed=seed,
            records=sum(int(np.isfinite(records.seconds).sum()) for records in data),
            seconds=round(seconds, 1),
            tasks=[records.name for records in data],
            operators=sorted({operator_shapes(records.task) for records in data}),
        )
        write_card(folder, card)
    return card
