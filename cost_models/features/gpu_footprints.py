"""Closed-form features of a GPU tiling, and a rough time."""

import numpy as np

from cost_models.programs.gpu_blocks import STAGED_LEVEL, blocks_of
from cost_models.programs.tiles import Tiles

# Round figures for a recent GPU, for one multiprocessor. The trees correct them from measurements.
_MULTIPROCESSORS = 100
_WARP = 32
_LANES = 128
_THREADS_TO_FILL = 512
_SHARED_LOADS_PER_CYCLE = 32
_GLOBAL_BYTES_PER_CYCLE = 32
_REGISTERS = 200
_BARRIER_CYCLES = 300


def gpu_features(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """A row of features for each program, and a rough count of cycles for each step of its main block."""
    nest, blocks = tiles.nest, blocks_of(tiles)
    spatial, work = ~np.array(nest.reduces), float(np.prod(nest.extents, dtype=np.float64))
    own_tile = np.where(spatial, tiles.factors[:, 1] * tiles.sizes[:, STAGED_LEVEL], 1)
    accumulators = own_tile.prod(axis=1)
    loads = sum((tiles.touched(read, own_tile) for read in nest.reads), np.zeros(len(own_tile)))
    stages = tiles.factors[:, 3].prod(axis=1)
    idle_lanes = np.ceil(blocks.threads / _WARP) * _WARP / blocks.threads
    waves = np.ceil(blocks.count / _MULTIPROCESSORS)
    occupancy = np.minimum(waves * blocks.threads / _THREADS_TO_FILL, 1)
    spilling = np.maximum((accumulators + loads) / _REGISTERS, 1)
    compute = np.maximum(1 / _LANES, loads / accumulators / _SHARED_LOADS_PER_CYCLE) * idle_lanes * spilling
    memory = blocks.count * stages * (blocks.shared_bytes / _GLOBAL_BYTES_PER_CYCLE + _BARRIER_CYCLES / waves) / work
    cycles = np.where(tiles.tiled, np.maximum(compute / occupancy, memory) * waves / blocks.count, 1.0)
    innermost = tiles.factors[:, :, np.flatnonzero(spatial)[-1] if spatial.any() else 0]
    columns = [cycles, compute, memory, *vars(blocks).values(), accumulators, loads, stages, idle_lanes, occupancy]
    columns += [tiles.unroll, innermost, tiles.factors.prod(axis=2), np.full(len(cycles), work)]
    return np.column_stack(columns).astype(np.float32), cycles
