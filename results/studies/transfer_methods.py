"""What the transfer study compares, and how one method is trained and scored."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cost_models import Context
from cost_models.resolve import Resolver
from harness.analysis.accuracy import METRICS
from harness.datasets.reading import TaskRecords, read_data
from harness.datasets.thinning import random_share
from harness.jobs.offline.selection import Selection
from results.studies.scores import METRIC_TITLES, Row, fit, score, with_programs

SOURCES = {"v100": "k80", "mi50": "v100"}
"""For each target, the device that models come from."""
SEEDS = (0, 1, 2)
SHARE = 0.07
OTHER_SHARES = (0.25, 1)
PRUNED = (0.2, 0.45, 0.7, 0.9, 0.97)
SUBSAMPLE = 0.15
"""Of each device's training records, so that TLP trains in minutes. The target's share is a share of these."""

_TLP = {"rows": 49}
_KNOBS = {"view": "knobs"}
_PLAIN = {"transferable": 1, "adversarial": 0}
# On validation tasks, TLP gains nothing from the source after a few passes.
_SOURCE_EPOCHS, _TARGET_EPOCHS = {"epochs": 6}, {"epochs": 12}
_SMALL_MODEL_EPOCHS = {"epochs": 10}


@dataclass(frozen=True)
class Method:
    model: str
    method: str
    settings: dict[str, Any]
    target: str
    seed: int
    source: str | None = None
    """The device whose records it trains on, other than the target."""
    share: float = 0
    start: "Method | None" = None
    subsample: float = SUBSAMPLE
    pruned: float = 0

    @property
    def label(self) -> str:
        return f"{self.model}[knobs]" if self.settings.get("view") else self.model

    @property
    def title(self) -> str:
        return f"{self.label}, {self.method}"

    @property
    def name(self) -> str:
        parts = (self.target, self.model, self.method, self.share, self.pruned, self.seed)
        return "_".join(map(str, parts)).replace(",", "").replace(" ", "-")


def transfers(source: str, target: str, seed: int, share: float) -> Iterator[Method]:
    """Each comes after the method that it starts from. Only Moses has a learning curve."""
    tlp = Method("tlp", "source only", _TLP | _SOURCE_EPOCHS, target, seed, source)
    moses = Method("moses", "source only", _KNOBS, target, seed, source)
    on_target: dict[str, Any] = {"source": None, "share": share}
    yield moses
    yield replace(moses, method="target share only", **on_target)
    yield replace(moses, method="fine-tuned", settings=_KNOBS | _PLAIN, start=moses, **on_target)
    yield replace(moses, method="adapted", start=moses, **on_target)
    if share == SHARE:
        yield tlp
        yield replace(tlp, method="target share only", settings=_TLP | _TARGET_EPOCHS, **on_target)
        yield replace(tlp, method="fine-tuned", settings=_TLP | _TARGET_EPOCHS, start=tlp, **on_target)
        yield replace(tlp, model="mtl-tlp", method="joint", share=share)
        yield Method("hw-attention", "joint", _SMALL_MODEL_EPOCHS, target, seed, source, share)
        yield Method("xgboost", "no transfer, all of the target", _KNOBS, target, seed, share=1)


def prunings(seed: int) -> Iterator[Method]:
    whole = Method("tenset-mlp", "whole", _KNOBS | _SMALL_MODEL_EPOCHS, "v100", seed, share=1, subsample=1)
    yield whole
    yield from (replace(whole, method=by, pruned=share) for share in PRUNED for by in ("importance", "random"))


@cache
def _records(work: Path, side: str, device: str) -> list[TaskRecords]:
    return read_data([work / "data" / side / device])


def _training_records(method: Method, work: Path) -> list[TaskRecords]:
    data = []
    for device in filter(None, [method.source, method.target if method.share else None]):
        data += random_share(_records(work, "train", device), method.subsample, np.random.default_rng([method.seed, 3]))
    selection = Selection(data[-1].device.name, method.share or 1, method.pruned, method.method == "random")
    return selection.select(data, 1, method.seed, lambda _: None)[0]


def train_and_score(method: Method, work: Path) -> Row:
    """As `tunebench train` and `evaluate` do, but in this process and on one thread."""
    started = time.perf_counter()
    data = _training_records(method, work)
    start = str(work / "weights" / method.start.name) if method.start else "none"
    resolved = Resolver().resolve(method.model, method.settings, start)
    model = resolved.create(Context(method.seed, data[-1].device, threads=1))
    fit(model, data, method.seed)
    (folder := work / "weights" / method.name).mkdir(parents=True, exist_ok=True)
    model.save(folder)

    valid = [records.valid() for records in _records(work, "test", method.target)]
    test = score(model, with_programs(records for records in valid if len(records) > 1))
    return {
        "name": method.name,
        "model": method.label,
        "settings": json.dumps(method.settings),
        **{key: getattr(method, key) for key in ("method", "target", "share", "pruned", "seed")},
        "records": sum(map(len, data)),
        "seconds": round(time.perf_counter() - started),
        "test_tasks": len(test),
        "test_records": sum(len(task.seconds) for task in test),
        **{metric: METRICS[metric].over_seeds([test]).value for metric in METRIC_TITLES},
    }
