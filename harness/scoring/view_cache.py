"""Keeps the costly views of recorded programs on disk, so that each is computed once."""

import io
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cost_models import Programs, Rows, ScheduleView, Task, View
from cost_models.programs.batch import Arrays, Executor
from cost_models.views import VIEWS
from harness.digests import digest
from harness.measure.clock import Clock, own_seconds
from harness.sources import joined, member_source, module_source
from harness.store.folder import cache_folder, write_atomically
from harness.system.machine import library_versions, versions


@cache
def _version(kind: type[View]) -> str:
    """It changes with the view's code, and with that which makes its schedules."""
    entry = VIEWS.entry_of(kind)
    source = joined([member_source(entry, kind), module_source([Programs.__module__])])
    return digest(kind.__qualname__, source.digest, library_versions(source.libraries, versions()))


def _path(view: View, *parts: object) -> Path:
    return cache_folder() / "views" / _version(type(view)) / f"{digest(parts)}.npz"


def _read(path: Path) -> Arrays | None:
    try:
        with np.load(path) as arrays:
            return tuple(arrays[f"arr_{index}"] for index in range(len(arrays)))
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error):
        return None


def _write(path: Path, *arrays: np.ndarray) -> None:
    packed = io.BytesIO()
    np.savez_compressed(packed, *arrays)
    # A cache that cannot be written only costs time.
    with suppress(OSError):
        write_atomically(path, packed.getvalue())


def _timed(job: Callable[[], Any]) -> tuple[Any, float]:
    started = own_seconds()
    return job(), own_seconds() - started


def _timed_rows(views: Sequence[ScheduleView], schedule: Any, context: Any) -> list[tuple[Any, float]]:
    return [_timed(partial(view.rows, schedule, context)) for view in views]


def _cheap_beside(view: ScheduleView) -> list[ScheduleView]:
    """Scheduling is most of a view's cost, so a program that is scheduled for a built-in view gives these too."""
    entry = VIEWS.entry_of(type(view))
    views = [VIEWS[name]() for name in ("loops", "paths") if entry.origin == "built-in" and name != entry.name]
    return [own for own in views if isinstance(own, ScheduleView)]


class _Known:
    """What the cache holds of one view of one task."""

    def __init__(self, view: ScheduleView, programs: Programs) -> None:
        task, none = programs.task, view.extract(programs[:0])
        self.view, self._path = view, _path(view, task.key, programs.device.target, task.sketches)
        empty = (programs.vectors[:0], none.values, none.counts, np.empty(0))
        stored: Arrays = _read(self._path) or empty
        self._vectors, values, counts, self._costs = stored
        self._rows = Rows(values, counts)

    def _places(self) -> dict[bytes, int]:
        return {vector.tobytes(): place for place, vector in enumerate(self._vectors)}

    def missing(self, vectors: np.ndarray) -> list[int]:
        places = self._places()
        return [index for index, vector in enumerate(vectors) if vector.tobytes() not in places]

    def add(self, vectors: np.ndarray, rows: Rows, seconds_each: float) -> None:
        if new := self.missing(vectors):
            self._rows = Rows.join([self._rows, rows.take(np.array(new))])
            self._vectors = np.concatenate([self._vectors, vectors[new]])
            self._costs = np.append(self._costs, np.full(len(new), seconds_each))
            _write(self._path, self._vectors, self._rows.values, self._rows.counts, self._costs)

    def of(self, vectors: np.ndarray) -> tuple[Rows, float]:
        """Their rows, and what those cost."""
        places = self._places()
        own = np.array([places[vector.tobytes()] for vector in vectors], dtype=np.int64)
        return self._rows.take(own), float(self._costs[own].sum())


class CachingExecutor(Executor):
    """The clock is charged what a view cost when it was first computed, so the cache makes no cell faster.

    That cost is the workers' own time, shared among `cores`, whatever else the machine was doing.
    """

    def __init__(self, inner: Executor, clock: Clock, cores: int = 1) -> None:
        self._inner, self._clock, self._cores = inner, clock, cores

    def computing_view(self) -> AbstractContextManager[None]:
        return self._clock.phase("features")

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        with self._clock.phase("caching"):
            results = self._inner.run([partial(_timed, job) for job in jobs])
        self._clock.add(sum(seconds for _, seconds in results) / self._cores)
        return [result for result, _ in results]

    def cached_rows(self, view: ScheduleView, programs: Programs) -> Rows:
        with self._clock.phase("caching"):
            rows, seconds = self._look_up(view, programs)
        self._clock.add(seconds / self._cores)
        return rows

    def cached_for_task(self, view: View, task: Task, compute: Callable[[Task], Arrays]) -> Arrays:
        with self._clock.phase("caching"):
            if (found := _read(path := _path(view, task.key))) is None:
                _write(path, *(found := compute(task)))
        return found

    def _look_up(self, view: ScheduleView, programs: Programs) -> tuple[Rows, float]:
        known = _Known(view, programs)
        if missing := known.missing(programs.vectors):
            self._compute(known, programs[missing])
        return known.of(programs.vectors)

    def _compute(self, known: _Known, programs: Programs) -> None:
        """Each view's cost is that of scheduling and of its own rows, as if it had been computed alone."""
        clock, wanted = Clock(own_seconds), [known, *(_Known(own, programs) for own in _cheap_beside(known.view))]
        timed = Programs.of(programs.task, programs.device, programs.vectors, CachingExecutor(self._inner, clock))
        found = timed.map_with_context(partial(_timed_rows, [own.view for own in wanted]))
        by_view = list(zip(*(own or [((), 0.0)] * len(wanted) for own in found), strict=True))
        seconds = [sum(cost for _, cost in own) for own in by_view]
        scheduling = clock.seconds - sum(seconds)
        for own, results, cost in zip(wanted, by_view, seconds, strict=True):
            rows = Rows.pack([np.reshape(rows, (-1, own.view.width)) for rows, _ in results], own.view.width)
            own.add(programs.vectors, rows, (scheduling + cost) / len(programs))
