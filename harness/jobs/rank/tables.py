"""Each track's tables: held-out tasks, with the times of random programs."""

from pathlib import Path

import numpy as np

from cost_models.tracks import Track
from harness.datasets.reading import TaskRecords, named_data, read_data

SOURCES: dict[Track, tuple[str, ...]] = {
    "tvm-cpu": ("shipped/tvm-cpu/test", "shipped/tvm-networks/test"),
    "tunebench-cpu": ("shipped/tunebench-cpu/test",),
    "gpu": ("public/v100/test", "public/k80/test", "public/mi50/test"),
}
SHIPPED_TRACKS: tuple[Track, ...] = ("tvm-cpu", "tunebench-cpu")
"""The others' tables are downloaded."""
# Ansor picks so many programs of a task at random, before its model has enough to train on.
_UNGUIDED = 128


def _unguided(logs: list[TaskRecords]) -> list[TaskRecords]:
    """A table is left out if most of its programs failed."""
    tables = [log.take(np.arange(_UNGUIDED)) for log in logs if log.task.definition and len(log) >= _UNGUIDED]
    return [table for table in tables if np.isfinite(np.median(table.seconds))]


def read_tables(track: Track) -> list[TaskRecords]:
    # A folder of the user's with the same name must not stand in for them.
    data = read_data([named_data(Path(name)) or Path(name) for name in SOURCES[track]])
    return _unguided(data) if track == "gpu" else data
