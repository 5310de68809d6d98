"""The `loops` view: the loop tree of a postprocessed program, with AutoTVM's context for each loop."""

from enum import IntEnum
from typing import Any

import numpy as np

from cost_models import ScheduleView

BUFFERS = 3
"""The buffer that a store writes, then the first two that it reads."""


class Column(IntEnum):
    """A row is a loop of more than one step, and rows are in program order."""

    PARENT = 0
    """The row of the enclosing loop, or -1."""
    STORE = 1
    """The rank of the heaviest store under the loop, which the columns from OPERATIONS on describe. 0 is the main."""
    EXTENT = 2
    DEPTH = 3
    TOP_DOWN = 4
    BOTTOM_UP = 5
    UNROLL_LIMIT = 6
    ANNOTATION = 7
    """One-hot: serial, parallel, vectorised, unrolled, bound to threads."""
    OPERATIONS = 12
    """Additions, multiplications, divisions, comparisons and calls in one step of the store."""
    ACCESSES = 17
    """For each of `BUFFERS`: stride, whether the index wraps round, elements touched, and reuse."""


ACCESS_WIDTH = 4
COUNT, REUSE = 2, 3
WIDTH = Column.ACCESSES + BUFFERS * ACCESS_WIDTH


class LoopsView(ScheduleView):
    width = WIDTH

    def rows(self, schedule: Any, context: Any) -> np.ndarray:
        from cost_models.views.loop_trees import loop_rows

        return loop_rows(schedule)
