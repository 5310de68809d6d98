"""AutoTVM's features at one length for every task: loop context and relations, from the `loops` view."""

import numpy as np

from cost_models.programs.rows import Rows, rounded_log2, signed_log
from cost_models.views.loops import ACCESS_WIDTH, BUFFERS, COUNT, REUSE, WIDTH, Column

# How many of their innermost loops the three heaviest stores contribute.
_CHAINS = (12, 3, 3)
_THRESHOLDS = np.arange(20)
RELATION_WIDTH = sum(_CHAINS) * (WIDTH - Column.EXTENT) + BUFFERS * 4 * 2 * len(_THRESHOLDS)


def relation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each threshold t, at the last place where the sorted x is at most t: the sorted y, and t - x."""
    x, y = (np.sort(np.append(0, rounded_log2(np.maximum(values, 1)))) for values in (x, y))
    last = np.searchsorted(x, _THRESHOLDS, side="right") - 1
    return np.concatenate([y[last], _THRESHOLDS - x[last]])


def _features(loops: np.ndarray) -> np.ndarray:
    parts = []
    for store, length in enumerate(_CHAINS):
        innermost = loops[loops[:, Column.STORE] == store, Column.EXTENT :][::-1][:length]
        parts += [signed_log(innermost).ravel(), np.zeros((length - len(innermost)) * innermost.shape[1])]
    main = loops[loops[:, Column.STORE] == 0]
    top_down = main[:, Column.TOP_DOWN]
    for start in range(Column.ACCESSES, WIDTH, ACCESS_WIDTH):
        count, reuse = main[:, start + COUNT], main[:, start + REUSE]
        parts += [relation(*pair) for pair in ((count, reuse), (reuse, count), (count, top_down), (top_down, count))]
    return np.concatenate(parts)[None]


def context_and_relations(loops: Rows) -> Rows:
    """One row a program, or none if it has no loops."""
    matrices = [_features(program) if len(program) else np.empty((0, RELATION_WIDTH)) for program in loops]
    return Rows.pack(matrices, RELATION_WIDTH)
