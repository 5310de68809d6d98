"""Programs of a task, for the generic CPU."""

import numpy as np

from cost_models import Programs
from cost_models.programs.task import GENERIC_CPU
from cost_models.spaces.space import Space


def sampled(task, count=6):
    return Space(task, GENERIC_CPU).sample(count, np.random.default_rng(0))


def tiled(task, factors, unroll=0, placement=-1):
    sketch, decisions = task.sketches[0], np.zeros(task.width, dtype=int)
    for column, tile in zip(sketch.axis_columns, factors, strict=True):
        decisions[column : column + len(tile)] = tile
    decisions[next(knob.column for knob in sketch.knobs if knob.kind == "parallel")] = 32
    decisions[sketch.unroll_column] = unroll
    if sketch.placement_column >= 0:
        decisions[sketch.placement_column] = placement
    return Programs(task, GENERIC_CPU, [0], [decisions])
