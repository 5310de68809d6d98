"""Keeps the costly views of recorded programs on disk, so that each is computed once."""

import io
import os
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

import cost_models
from cost_models import Programs, Task
from cost_models.programs.rows import Rows
from cost_models.views.graph import Dataflow
from harness.measure.clock import Clock
from harness.models.executor import PoolExecutor
from harness.store.folder import write_atomically
from harness.store.records import digest
from harness.workers import Pool

# The code that a cached view depends on, within cost_models.
_SOURCES = (
    *("features/statements.py", "features/loops.py", "features/graph.py"),
    *("programs/loop_trees.py", "programs/blocks.py", "programs/dataflow.py"),
)


@cache
def _folder() -> Path:
    sources = [(Path(cost_models.__file__).parent / name).read_text() for name in _SOURCES]
    root = Path(os.environ.get("TUNEBENCH_CACHE") or user_cache_path("tunebench"))
    return root / "views" / digest(metadata.version("apache-tvm"), sources)


def _read(path: Path, count: int) -> tuple[np.ndarray, ...] | None:
    try:
        with np.load(path) as arrays:
            return tuple(arrays[f"arr_{index}"] for index in range(count))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error):
        return None


def _write(path: Path, *arrays: np.ndarray) -> None:
    packed = io.BytesIO()
    np.savez_compressed(packed, *arrays)
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        write_atomically(path, packed.getvalue())


class CachingExecutor(PoolExecutor):
    """The clock is charged what a view cost when it was first computed, so the cache makes no cell faster."""

    def __init__(self, pool: Pool, clock: Clock) -> None:
        super().__init__(pool, clock)
        self._unclocked = PoolExecutor(pool, Clock())

    def costly_view(self, name: str, programs: Programs, compute: Callable[[Programs], Rows]) -> Rows:
        with self._clock.phase("caching"):
            plain = Programs(programs.task, programs.device, programs.sketches, programs.decisions, self._unclocked)
            rows, seconds = _look_up(name, plain, compute)
        with self.computing_view():
            self._clock.add(seconds)
        return rows

    def dataflow(self, task: Task) -> Dataflow:
        with self._clock.phase("caching"):
            path = _folder() / f"graph-{task.key}.npz"
            if (found := _read(path, 3)) is None:
                _write(path, *(found := super().dataflow(task)))
        return found[0], found[1], found[2]


def _look_up(name: str, programs: Programs, compute: Callable[[Programs], Rows]) -> tuple[Rows, float]:
    task = programs.task
    path = _folder() / f"{name}-{task.key}-{digest(programs.device.target, task.sketches)}.npz"
    none = compute(programs[:0])
    vectors, values, counts, costs = _read(path, 4) or (programs.knobs[:0], none.values, none.counts, np.empty(0))
    rows, known = Rows(values, counts), {vector.tobytes() for vector in vectors}
    if missing := [index for index, vector in enumerate(programs.knobs) if vector.tobytes() not in known]:
        started = time.perf_counter()
        rows = Rows.join([rows, compute(programs[missing])])
        costs = np.append(costs, np.full(len(missing), (time.perf_counter() - started) / len(missing)))
        vectors = np.concatenate([vectors, programs.knobs[missing]])
        _write(path, vectors, rows.values, rows.counts, costs)
    places = {vector.tobytes(): place for place, vector in enumerate(vectors)}
    own = np.array([places[vector.tobytes()] for vector in programs.knobs], dtype=np.int64)
    return rows.take(own), float(costs[own].sum())
