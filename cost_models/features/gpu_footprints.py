"""Closed-form features of a GPU tiling, and a rough time."""

from dataclasses import dataclass

import numpy as np

from cost_models.programs.gpu_blocks import STAGED_LEVEL, blocks_of
from cost_models.programs.tiles import Tiles

_WARP = 32


@dataclass(frozen=True)
class GpuConstants:
    """A GPU's figures. All but the first are for one multiprocessor."""

    multiprocessors: float
    lanes: float
    threads_to_fill: float
    shared_loads_per_cycle: float
    global_bytes_per_cycle: float
    registers: float
    barrier_cycles: float


ROUND = GpuConstants(100, 128, 512, 32, 32, 200, 300)
"""Round figures for a recent GPU. Weights that store no constants were trained with these."""
FITTED = GpuConstants(310, 128, 390, 27, 2.8, 20, 69)
"""Fitted by `python -m results.studies.gpu_constants`. They order programs well, and describe no real GPU."""


def gpu_features(tiles: Tiles, gpu: GpuConstants = FITTED) -> tuple[np.ndarray, np.ndarray]:
    """A row of features for each program, and a rough count of cycles for each step of its main block."""
    nest, blocks = tiles.nest, blocks_of(tiles)
    spatial = ~np.array(nest.reduces)
    thread_tile = np.where(spatial, tiles.factors[:, 1] * tiles.sizes[:, STAGED_LEVEL], 1)
    accumulators = thread_tile.prod(axis=1)
    loads = sum((tiles.touched(read, thread_tile) for read in nest.reads), np.zeros(len(thread_tile)))
    stages = tiles.factors[:, 3].prod(axis=1)
    idle_lanes = np.ceil(blocks.threads / _WARP) * _WARP / blocks.threads
    waves = np.ceil(blocks.count / gpu.multiprocessors)
    occupancy = np.minimum(waves * blocks.threads / gpu.threads_to_fill, 1)
    spilling = np.maximum((accumulators + loads) / gpu.registers, 1)
    compute = np.maximum(1 / gpu.lanes, loads / accumulators / gpu.shared_loads_per_cycle) * idle_lanes * spilling
    fetch = blocks.shared_bytes / gpu.global_bytes_per_cycle + gpu.barrier_cycles / waves
    memory = blocks.count * stages * fetch / nest.steps
    cycles = np.where(tiles.tiled, np.maximum(compute / occupancy, memory) * waves / blocks.count, 1.0)
    innermost = tiles.factors[:, :, np.flatnonzero(spatial)[-1] if spatial.any() else 0]
    columns = [cycles, compute, memory, *vars(blocks).values(), accumulators, loads, stages, idle_lanes, occupancy]
    columns += [tiles.unroll, innermost, tiles.factors.prod(axis=2), np.full(len(cycles), nest.steps)]
    return np.column_stack(columns).astype(np.float32), cycles
