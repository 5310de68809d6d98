"""`train`."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cost_models.resolve import SHIPPED, Resolver
from cost_models.settings import as_json
from harness.datasets.reading import TaskRecords, data_digest, read_data
from harness.datasets.sampling import WHOLE, Sample
from harness.datasets.seen import TrainingData
from harness.datasets.splits import Split, split_data
from harness.digests import digest
from harness.errors import InputError, ModelFailure
from harness.jobs.offline.choices import choose
from harness.jobs.offline.model import OfflineModel, run_offline
from harness.jobs.offline.selection import Selection, readable, trainable
from harness.measure.supervisor import JobFailure
from harness.plugin_loading import find_plugins
from harness.scoring.executor import preload_scheduling
from harness.scoring.planning import damage_to_weights, skip_reason
from harness.store.weights import TrainingCard, packed, replacing, variant_folder, write_card
from harness.system.machine import this_machine
from harness.system.workers import WorkerFailure, fork_server


def _fit_and_save(data: list[TaskRecords], folder: Path, offline: OfflineModel) -> tuple[float, str]:
    started = time.perf_counter()
    offline.fit(data)
    seconds = time.perf_counter() - started
    offline.model.save(folder)
    # On a full disk, some libraries cut their file short and raise nothing.
    offline.model.load(folder)
    torch = sys.modules.get("torch")
    return seconds, torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else str(this_machine())


def _is_for_gpu(data: Sequence[TaskRecords], selection: Selection, start: str | None) -> bool:
    """Shipped weights to start from are those for the target. Any other model must suit every device's records."""
    if start and start.lower() == SHIPPED:
        target = selection.target_among(data)
        data = [records for records in data if records.device.name == target]
    return any(records.device.is_gpu for records in data)


def train(
    name: str,
    paths: Sequence[Path],
    out: Path,
    plugins: Sequence[Path],
    settings: Mapping[str, Any],
    start: str | None,
    split: Split | None,
    selection: Selection,
    seed: int,
    say: Callable[[str], None],
    keep_variants: bool = False,
    sample: Sample = WHOLE,
) -> tuple[Path, TrainingCard]:
    """The folder and its card. With `keep_variants`, other weights in `out` stay, and these get a folder beside it."""
    everything = read_data(paths, sample)
    offered = trainable(split_data(everything, split, seed)[0] if split else everything, say)
    for_gpu = _is_for_gpu(offered, selection, start)
    with fork_server() as workers:
        resolver = Resolver(find_plugins(plugins, workers), unnamed_weights="none", for_gpu=for_gpu)
        (model,) = choose([name], settings, {name: start} if start else {}, resolver, workers)
        if not model.can_train:
            raise InputError(f"{model.label} cannot be trained: that takes the methods fit, save and load")
        offered = readable(offered, [model], workers)
        tasks = [records.task for records in offered]
        code = (model.source.digest, model.view_source.digest, model.settings_digest(), model.weights_digest())
        recipe = digest(code, data_digest(everything), str(split), vars(selection), seed)
        out = variant_folder(out, recipe) if keep_variants else out
        with replacing(out) as folder:
            try:
                if reason := skip_reason(model, tasks, ", ".join(map(str, paths)), workers)[0]:
                    raise InputError(f"{model.label} cannot be trained: {reason}")
                data, target, share = selection.select(offered, model.target_share, seed, say)
                device = next(records.device for records in data if records.device.name == target)
                if damage := damage_to_weights(model, device, workers):
                    raise InputError(damage)
                preload_scheduling(tasks, workers)
                seconds, hardware = run_offline(partial(_fit_and_save, data, folder), model, device, seed, workers)
            except (JobFailure, WorkerFailure) as failure:
                raise ModelFailure(f"training {model.label} failed: {failure}. {out} is as it was") from None
            taught = TrainingData.of(data)
            card = TrainingCard(
                model=model.resolved.entry.name,
                settings=model.resolved.values | as_json(model.resolved.settings),
                data=[path.resolve().name if path.exists() else path.as_posix() for path in paths],
                data_digest=data_digest(everything),
                devices=sorted({records.device.name for records in data}),
                split=str(split) if split else None,
                seed=seed,
                records=sum(int(np.isfinite(records.seconds).sum()) for records in data),
                seconds=round(seconds, 1),
                tasks=sorted(records.name for records in data),
                operators=sorted(taught.shapes),
                marks=packed(taught.marks),
                syllabus=vars(replace(selection, target=target, target_share=share)) | sample.limits,
                trained_on=hardware,
                for_gpu=for_gpu,
                recipe=recipe,
            )
            card = card.after(model.card) if model.card else card
            write_card(folder, card)
    return out, card
