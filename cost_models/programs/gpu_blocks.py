"""A GPU tiling in closed form: its blocks and threads, whether they fit the device, and a rough time."""

from dataclasses import dataclass

import numpy as np

from cost_models.programs.task import Sketch, Task
from cost_models.programs.tiles import Tiles, make_tiles

# MetaSchedule binds the first three levels of SSSRRSRS, and stages the operands inside the fourth.
LEVELS = "SSSRRSRS"
_STAGED_LEVEL = 4
# Round figures for a recent GPU, for one multiprocessor. The trees correct them from measurements.
_MULTIPROCESSORS = 100
_WARP = 32
_LANES = 128
_THREADS_TO_FILL = 512
_SHARED_LOADS_PER_CYCLE = 32
_GLOBAL_BYTES_PER_CYCLE = 32
_REGISTERS = 200
_BARRIER_CYCLES = 300


@dataclass(frozen=True)
class Blocks:
    count: np.ndarray
    virtual_threads: np.ndarray
    threads: np.ndarray
    shared_bytes: np.ndarray


def blocks_of(tiles: Tiles) -> Blocks:
    staged = tiles.sizes[:, 1].copy()
    reduces = np.array(tiles.nest.reduces)
    staged[:, reduces] = tiles.sizes[:, _STAGED_LEVEL][:, reduces]
    shared = sum((tiles.touched(read, staged) * read.item_bytes for read in tiles.nest.reads), np.zeros(len(staged)))
    count, virtual_threads, threads = tiles.factors[:, :3].prod(axis=2).T
    return Blocks(count, virtual_threads, threads, shared)


def _pipeline_copies(sketch: Sketch) -> int:
    """A software pipeline keeps a copy of the operands for each of its stages."""
    stages = [inputs[1] for _, inputs, name, _ in sketch.instructions if name == ["software_pipeline_stage"]]
    return 1 + max(stages[0]) if stages else 1


def fits(task: Task, sketches: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """TVM has the last word when a program is built. This spares the search most of what it would reject."""
    if (limits := task.limits) is None or task.nest.levels != LEVELS:
        return np.ones(len(sketches), dtype=bool)
    tiles = make_tiles(task, sketches, decisions)
    blocks, copies = blocks_of(tiles), np.array([_pipeline_copies(sketch) for sketch in task.sketches])[sketches]
    has_threads = (blocks.threads >= limits.least_threads) & (blocks.threads <= limits.most_threads)
    return ~tiles.tiled | (has_threads & (copies * blocks.shared_bytes <= limits.shared_bytes))


def gpu_features(tiles: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """A row of features for each program, and a rough count of cycles for each step of its main block."""
    nest, blocks = tiles.nest, blocks_of(tiles)
    spatial, work = ~np.array(nest.reduces), float(np.prod(nest.extents, dtype=np.float64))
    own_tile = np.where(spatial, tiles.factors[:, 1] * tiles.sizes[:, _STAGED_LEVEL], 1)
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
