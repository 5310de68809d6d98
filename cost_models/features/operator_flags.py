"""As in TenSet, a flag for each kind of operator, added to every row."""

from typing import get_args

import numpy as np

from cost_models.programs.rows import STATEMENT_WIDTH, Rows
from cost_models.programs.task import Task, TaskKind

FLAGS = len(get_args(TaskKind))
FLAGGED_WIDTH = STATEMENT_WIDTH + FLAGS


def flagged(rows: Rows, task: Task) -> Rows:
    flags = np.tile([kind == task.kind for kind in get_args(TaskKind)], (len(rows.values), 1))
    return Rows(np.hstack([rows.values, flags]), rows.counts)
