"""The `primitives` view as a network reads it."""

import numpy as np

from cost_models.features.alignment import COLUMNS_A_SIZE, alignment_columns
from cost_models.programs.batch import Programs
from cost_models.programs.rows import Rows, signed_log
from cost_models.views.primitives import ARGUMENTS, KINDS

# A split's arguments are its loop, the extent, and up to five factors.
_SIZES = 6


def step_width(alignment: bool) -> int:
    return len(KINDS) + ARGUMENTS + alignment * COLUMNS_A_SIZE * _SIZES


def one_hot_steps(programs: Programs, logarithms: bool, alignment: bool) -> Rows:
    rows = programs.primitives
    kinds, arguments = rows.values[:, :1] == np.arange(len(KINDS)), rows.values[:, 1:]
    columns = [kinds, signed_log(arguments) if logarithms else arguments]
    if alignment:
        sizes = arguments[:, 1 : 1 + _SIZES] * kinds[:, [KINDS.index("Split")]]
        columns.append(alignment_columns(sizes, programs.device.lanes))
    return Rows(np.hstack(columns), rows.counts)
