"""Features of a sketch that tiles nothing, as for pooling or softmax: how it splits reductions and places blocks."""

import numpy as np

from cost_models.programs.batch import Programs
from cost_models.programs.task import INLINE, ROOT, Sketch

_SPLITS = 2
_PLACEMENTS = 6
WIDTH = 3 * _SPLITS + 2 * _PLACEMENTS + 6


def _last(columns: list[np.ndarray], count: int, rows: int) -> list[np.ndarray]:
    return [*[np.full(rows, np.nan)] * count, *columns][-count:]


def _splits(sketch: Sketch, decisions: np.ndarray) -> list[np.ndarray]:
    """Each split reduction's two factors, and which of them became a spatial loop."""
    columns = []
    for knob in (knob for knob in sketch.knobs if knob.kind == "tile"):
        following = sketch.instructions[knob.instruction + 1 : knob.instruction + 3]
        is_inner = len(following) == 2 and following[1][1][:1] == following[0][3][-1:]
        columns += [decisions[:, knob.column], decisions[:, knob.column + knob.width - 1]]
        columns.append(np.full(len(decisions), is_inner))
    return columns


def _sketch_features(sketch: Sketch, decisions: np.ndarray, spatial_loops: int) -> np.ndarray:
    knobs, rows = [knob for knob in sketch.knobs if knob.kind == "placement"], len(decisions)
    places = decisions[:, [knob.column for knob in knobs]]
    # A block that is placed inside a reduction may be computed again for each of its steps.
    depths = np.where(places > ROOT, places + 1 - spatial_loops, np.nan)
    columns = [
        *_last(_splits(sketch, decisions), 3 * _SPLITS, rows),
        *_last(list(np.minimum(places, 0).T), _PLACEMENTS, rows),
        *_last(list(depths.T), _PLACEMENTS, rows),
        np.full(rows, len(knobs)),
        np.full(rows, sum(knob.kind == "tile" for knob in sketch.knobs)),
        (places == INLINE).sum(axis=1),
        (places == ROOT).sum(axis=1),
        (depths > 0).sum(axis=1),
        places.max(axis=1, initial=INLINE) + 1 - spatial_loops,
    ]
    return np.column_stack(columns)


def placement_features(programs: Programs) -> np.ndarray:
    """A row a program, in which a column means the same for every sketch. A tiled program's is NaN."""
    values, task = np.full((len(programs), WIDTH), np.nan, dtype=np.float32), programs.task
    for number, sketch in enumerate(task.sketches):
        if not sketch.axis_columns and (rows := programs.sketches == number).any():
            values[rows] = _sketch_features(sketch, programs.decisions[rows], task.nest.reduces.count(False))
    return values
