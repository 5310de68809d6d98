"""Decisions joined with the loops and buffers of a task's main block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cost_models.programs.task import ANSOR, Access, Nest, Sketch, Task

NO_PRODUCER = -3


@dataclass(frozen=True)
class Tiles:
    """Each array has one entry a program along its first dimension."""

    nest: Nest
    tiled: np.ndarray
    """False where the sketch leaves the main block's loops whole, as for pooling or softmax."""
    factors: np.ndarray
    """(programs, levels, axes); 1 where a level does not split an axis."""
    unroll: np.ndarray
    """The most steps that may be unrolled."""
    parallel_limit: np.ndarray
    epilogue_level: np.ndarray
    placement: np.ndarray
    """The producer's loop, as an index into `nest.loops`; or -1 root, -2 inline, -3 no producer."""
    in_whole_vectors: np.ndarray
    """True where the innermost loop is cut into equal vectors, whatever its length."""

    @property
    def sizes(self) -> np.ndarray:
        """(programs, levels, axes): the tile that one level and those inside it cover."""
        return np.cumprod(self.factors[:, ::-1], axis=1)[:, ::-1]

    @cached_property
    def loops(self) -> np.ndarray:
        """(programs, loops): the extents of `nest.loops`."""
        return loop_extents(self.nest, self.factors)

    def touched(self, access: Access, sizes: np.ndarray) -> np.ndarray:
        """Elements of a buffer that a tile touches. The last dimension of `sizes` runs over the axes."""
        elements = np.ones(sizes.shape[:-1], dtype=np.float32)
        # Most slopes are zero, so a loop beats a matrix product.
        for length, slopes in zip(access.shape, access.slopes, strict=True):
            if steps := [slope * (sizes[..., axis] - 1) for axis, slope in enumerate(slopes) if slope]:
                elements *= np.minimum(1 + sum(steps), length)
        return elements

    def bytes_touched(self, buffers: list[Access], sizes: np.ndarray) -> np.ndarray:
        """As `touched`, with one more dimension, the last, for the buffers."""
        return np.stack([self.touched(buffer, sizes) * buffer.item_bytes for buffer in buffers], axis=-1)


def tile_factors(nest: Nest, sketch: Sketch, decisions: np.ndarray) -> np.ndarray:
    factors = np.ones((len(decisions), len(nest.levels), len(nest.extents)), dtype=np.int64)
    for axis, reduces in enumerate(nest.reduces):
        levels = [level for level, kind in enumerate(nest.levels) if reduces == (kind == "R")]
        if sketch.axis_columns and sketch.axis_columns[axis] < 0:
            factors[:, levels[1], axis] = nest.extents[axis]
        elif sketch.axis_columns:
            start = sketch.axis_columns[axis]
            factors[:, levels, axis] = decisions[:, start : start + len(levels)]
        else:
            factors[:, levels[-1 if reduces else 0], axis] = nest.extents[axis]
    return factors


def loop_extents(nest: Nest, factors: np.ndarray) -> np.ndarray:
    """(programs, loops), in the order of `nest.loops`."""
    levels, axes = zip(*nest.loops, strict=True)
    return factors[:, levels, axes]


def make_tiles(task: Task, sketches: np.ndarray, decisions: np.ndarray) -> Tiles:
    count, nest = len(sketches), task.nest
    tiles = Tiles(
        nest=nest,
        tiled=np.zeros(count, dtype=bool),
        factors=np.ones((count, len(nest.levels), len(nest.extents)), dtype=np.int64),
        unroll=np.zeros(count, dtype=np.int64),
        parallel_limit=np.zeros(count, dtype=np.int64),
        epilogue_level=np.full(count, -1),
        placement=np.full(count, NO_PRODUCER),
        in_whole_vectors=np.zeros(count, dtype=bool),
    )
    for number, sketch in enumerate(task.sketches):
        if not (rows := sketches == number).any():
            continue
        tiles.tiled[rows] = bool(sketch.axis_columns)
        tiles.factors[rows] = tile_factors(nest, sketch, decisions[rows])
        tiles.epilogue_level[rows] = sketch.epilogue_level
        for knob in sketch.knobs:
            if knob.kind == "parallel":
                tiles.parallel_limit[rows] = decisions[rows, knob.column]
            elif knob.column == sketch.unroll_column:
                decided = decisions[rows, knob.column]
                tiles.unroll[rows] = np.array(knob.values)[decided] if knob.kind == "choice" else decided
            elif knob.column == sketch.placement_column:
                tiles.placement[rows] = decisions[rows, knob.column]
        if sketch.placement is not None:
            tiles.placement[rows] = sketch.placement
        if sketch.form not in ("tvm", ANSOR) and sketch.axis_columns:
            tiles.in_whole_vectors[rows] = True
            innermost = np.delete(tiles.factors[rows, -1], nest.reduces.count(False) - 1, axis=1)
            tiles.unroll[rows] = np.maximum(tiles.unroll[rows], innermost.prod(axis=1))
    return tiles
