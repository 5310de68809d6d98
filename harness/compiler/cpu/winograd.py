"""The sketches of a Winograd convolution: a tiled product, between transforms that work on one vector at a time."""

import math

import tvm
from tvm.s_tir import Schedule

from harness.compiler.cpu import loops

TILE_ATTRIBUTE = "tunebench.winograd_tile"
"""On a kernel: the side of the outputs that one transform yields."""
PATCH, HALF_INPUT, INPUT, PRODUCT, HALF_OUTPUT, OUTPUT = (
    f"winograd_{name}" for name in ("patch", "half_input", "input", "product", "half_output", "output")
)
"""Each has the axes: two within a patch, the image, two across patches, and the channel."""
SPATIAL_AXES = 6
_WITHIN_PATCH = 2
_LONGEST_INNERMOST = 64


def tiled(module: tvm.IRModule, shares_input: bool) -> Schedule:
    """Either all threads share one transformed input, or each outermost tile transforms what it needs."""
    schedule = Schedule(module, seed=1)
    product = schedule.get_sblock(PRODUCT)
    schedule.annotate(product, "meta_schedule.tiling_structure", "SSRSRS")
    # The output's transform needs a whole patch, and no operand is shared within one, so those two axes stay whole.
    *spatial, channels = schedule.get_loops(product)[_WITHIN_PATCH:]
    tiles = [schedule.sample_perfect_tile(loop, 4, _LONGEST_INNERMOST) for loop in spatial]
    steps = schedule.sample_perfect_tile(channels, 2, _LONGEST_INNERMOST)

    row, column, *patches = schedule.get_loops(schedule.get_sblock(OUTPUT))
    outer, inner = zip(
        *(schedule.split(loop, [tile[0], None]) for loop, tile in zip(patches, tiles, strict=True)), strict=True
    )
    schedule.reorder(*outer, row, column, *inner)
    for name in (HALF_OUTPUT, PRODUCT) if shares_input else (HALF_OUTPUT, PRODUCT, INPUT):
        schedule.compute_at(schedule.get_sblock(name), outer[-1], preserve_unit_loops=True)

    *spatial, channels = schedule.get_loops(product)[-len(tiles) - 1 :]
    levels = list(
        zip(*(schedule.split(loop, tile[1:]) for loop, tile in zip(spatial, tiles, strict=True)), strict=True)
    )
    first, second = schedule.split(channels, steps)
    schedule.reorder(*levels[0], first, *levels[1], second, *levels[2])
    return schedule


def _transform(schedule: Schedule, names: tuple[str, ...], lanes: int) -> None:
    """The earlier stages move inside the last one's loop over vectors. Each unrolls the axis that it transforms."""
    *earlier, last = names
    row, column, *patches, channels = schedule.get_loops(schedule.get_sblock(last))[-SPATIAL_AXES:]
    vectors, vector = loops.split_vector(schedule, channels, lanes)
    schedule.reorder(*patches, vectors, row, column, vector)
    for name in reversed(earlier):
        schedule.compute_at(block := schedule.get_sblock(name), vectors, preserve_unit_loops=True)
        stage_row, stage_column, *_, stage_vector = schedule.get_loops(block)[-SPATIAL_AXES:]
        if name != PATCH:
            schedule.reorder(stage_column, stage_row)
        loops.unroll(schedule, [stage_column if name == PATCH else stage_row], math.inf)
        schedule.vectorize(stage_vector)
    schedule.unroll(column)
    schedule.vectorize(vector)


def postprocess(schedule: Schedule, lanes: int) -> None:
    _transform(schedule, (PATCH, HALF_INPUT, INPUT), lanes)
    _transform(schedule, (HALF_OUTPUT, OUTPUT), lanes)
