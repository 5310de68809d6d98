"""A batch of programs from one task, and the lazy views that models read."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from cost_models.programs.rows import STATEMENT_WIDTH, Rows
from cost_models.programs.task import Device, Task
from cost_models.programs.tiles import Tiles, make_tiles
from cost_models.views import loops
from cost_models.views.graph import Dataflow, Graph, configurations
from cost_models.views.primitives import make_primitives

# These replay every candidate in TVM, which takes thousands of times longer than the other views.
COSTLY_VIEWS = frozenset({"loops", "statements", "schedules"})
_PROGRAMS_PER_JOB = 8


class MissingView(Exception):
    """The programs came from a log that lacks what the view is made from."""


class Executor:
    """Where views are computed. This one uses the calling process; the harness supplies its workers."""

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        return [job() for job in jobs]

    def computing_view(self) -> AbstractContextManager[None]:
        """Entered while a view is computed, so that its time can be told from the model's."""
        return nullcontext()

    def costly_view(self, name: str, programs: "Programs", compute: Callable[["Programs"], Rows]) -> Rows:
        """Offline, this is where a cache steps in. A search must never have one."""
        return compute(programs)

    def dataflow(self, task: Task) -> Dataflow:
        from cost_models.views.dataflow import read_graph

        return read_graph(task.definition)


class Programs:
    """Programs of one task. A view is computed when first read, so a model pays only for what it reads."""

    def __init__(
        self,
        task: Task,
        device: Device,
        sketches: np.ndarray,
        decisions: np.ndarray,
        executor: Executor | None = None,
    ) -> None:
        self.task = task
        self.device = device
        self.sketches = np.array(sketches, dtype=np.int64)
        self.decisions = np.array(decisions, dtype=np.int64).reshape(len(self.sketches), task.width)
        self.sketches.flags.writeable = self.decisions.flags.writeable = False
        self._executor = executor or Executor()

    def __len__(self) -> int:
        return len(self.sketches)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "Programs":
        """A smaller batch; an integer gives a batch of one."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Programs(self.task, self.device, self.sketches[rows], self.decisions[rows], self._executor)

    def __repr__(self) -> str:
        return f"<{len(self)} programs of {self.task.name}>"

    @cached_property
    def knobs(self) -> np.ndarray:
        """A row a program: its sketch's number, then its decisions. The width depends on the task."""
        return np.column_stack([self.sketches, self.decisions])

    @cached_property
    def tiles(self) -> Tiles:
        """The decisions joined with the loops and buffers of the task's main block."""
        self._require("tiles")
        with self._executor.computing_view():
            return make_tiles(self.task, self.sketches, self.decisions)

    @cached_property
    def primitives(self) -> Rows:
        """A row for each step of the trace: its kind's number, then its arguments. Nothing is replayed."""
        self._require("primitives")
        with self._executor.computing_view():
            return make_primitives(self.task, self.sketches, self.decisions)

    @cached_property
    def graph(self) -> Graph:
        """The kernel's dataflow graph, and a row of tile sizes and other decisions for each program."""
        self._require("graph")
        with self._executor.computing_view():
            return Graph(*self._executor.dataflow(self.task), configurations(self.tiles, self.knobs))

    @cached_property
    def loops(self) -> Rows:
        """A row for each loop of the loop tree, with its context. A program that TVM rejects has no rows."""
        return self._costly("loops", "cost_models.views.loop_trees:extract", loops.WIDTH)

    @cached_property
    def statements(self) -> Rows:
        """TVM's 164 values for each store. A program that TVM rejects has no rows."""
        return self._costly("statements", "cost_models.views.statements:extract", STATEMENT_WIDTH)

    @cached_property
    def schedules(self) -> list[Any]:
        """TVM's postprocessed `Schedule` objects, made in this process; None for a rejected program."""
        self._require("schedules")
        from cost_models.programs.scheduling import apply_to_schedules

        with self._executor.computing_view():
            return apply_to_schedules(lambda s: s, self.task, self.device, self.sketches, self.decisions)

    def map(self, function: Callable[[Any], Any]) -> list[Any]:
        """`function(schedule)` for each program, on all cores; None for a program that TVM rejects."""
        self._require("schedules")
        from cost_models.programs.scheduling import apply_to_schedules

        return self._in_workers(partial(apply_to_schedules, function))

    def _require(self, view: str) -> None:
        if view not in self.task.views:
            raise MissingView(f"{self.task.origin} logs have no {view} view, only {' and '.join(self.task.views)}")

    def _costly(self, view: str, extractor: str, width: int) -> Rows:
        """TVM is imported only if a cache leaves something to compute."""

        def compute(programs: Programs) -> Rows:
            return Rows.pack(programs._in_workers(resolve_name(extractor)) if len(programs) else [], width)

        self._require(view)
        return self._executor.costly_view(view, self, compute)

    def _in_workers(self, function: Callable[..., list[Any]]) -> list[Any]:
        # Small batches are still split, so that they reach several workers.
        size = max(1, min(_PROGRAMS_PER_JOB, len(self) // 4))
        parts = [slice(start, start + size) for start in range(0, len(self), size)]
        jobs = [partial(function, self.task, self.device, self.sketches[p], self.decisions[p]) for p in parts]
        with self._executor.computing_view():
            return [value for part in self._executor.run(jobs) for value in part]
