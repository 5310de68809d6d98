"""`train`."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, data_digest, read_data
from harness.datasets.splits import Split, split_data
from harness.errors import InputError, ModelFailure
from harness.machine import this_machine
from harness.models.planning import IMPORT_SECONDS, try_weights
from harness.offline.choices import choose
from harness.offline.model import OfflineModel, preloads, run_offline, trainable
from harness.offline.selection import Selection
from harness.store.weights import TrainingCard, replacing, write_card
from harness.workers import WorkerFailure, fork_server


def _fit_and_save(offline: OfflineModel, data: list[TaskRecords], folder: Path) -> tuple[float, str]:
    started = time.perf_counter()
    offline.fit(data)
    seconds = time.perf_counter() - started
    offline.model.save(folder)
    torch = sys.modules.get("torch")
    return seconds, torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else str(this_machine())


def train(
    name: str,
    paths: Sequence[Path],
    out: Path,
    plugins: Sequence[Path],
    assignments: Sequence[str],
    start: str | None,
    split: Split | None,
    selection: Selection,
    seed: int,
    say: Callable[[str], None],
) -> TrainingCard:
    everything = read_data(paths)
    offered = trainable(split_data(everything, split, seed)[0] if split else everything, say)
    with replacing(out) as folder, fork_server(preloads(offered)) as workers:
        (choice,) = choose([name], plugins, assignments, [f"{name}={start}"] if start else [], workers, shipped=False)
        model = choice.model
        if not (choice.inspection.can_train and choice.inspection.can_store):
            raise InputError(f"{model.label} cannot be trained: that takes the methods fit, save and load")
        if obstacle := model.lacking_view([records.task for records in offered], ", ".join(map(str, paths))):
            raise InputError(f"{model.label} cannot be trained: {obstacle}")
        data, target, share = selection.select(offered, choice.inspection.target_share, seed, say)
        device = next(records.device for records in data if records.device.name == target)
        try:
            if model.weights and (damage := workers.call(try_weights, model, device, timeout=IMPORT_SECONDS)):
                raise InputError(damage)
            seconds, hardware = run_offline(_fit_and_save, model, data, device, seed, workers, folder)
        except WorkerFailure as failure:
            raise ModelFailure(f"training {model.label} failed: {failure}. {out} is as it was") from None
        taught = {records.name for records in data}
        card = TrainingCard(
            model=model.entry.name,
            settings=model.settings,
            data=[_short(path) for path in paths],
            data_digest=data_digest(everything),
            devices=sorted({records.device.name for records in data}),
            split=str(split) if split else None,
            seed=seed,
            records=sum(int(np.isfinite(records.seconds).sum()) for records in data),
            seconds=round(seconds, 1),
            tasks=sorted(taught),
            operators=sorted({operator_shapes(records.task) for records in data}),
            fingerprints=sorted(records.fingerprint for records in everything if records.name in taught),
            syllabus=vars(replace(selection, target=target, target_share=share)),
            trained_on=hardware,
        )
        card = card.after(model.card) if model.card else card
        write_card(folder, card)
    return card


def _short(path: Path) -> str:
    return path.as_posix() if not path.exists() else path.resolve().name
