"""A GPU tiling in closed form: its blocks and threads, and whether they fit the device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cost_models.programs.task import Sketch, Task
from cost_models.programs.tiles import Tiles, make_tiles

# MetaSchedule binds the first three levels of SSSRRSRS, and stages the operands inside the fourth.
LEVELS = "SSSRRSRS"
STAGED_LEVEL = 4
BLOCK_LIMITS = ("max_threads_per_block", "max_shared_memory_per_block", "thread_warp_size")


def is_ansor_gpu(target: Mapping[str, Any]) -> bool:
    """Such a target holds the GPU's limits as Ansor logged them, and may be for a maker that this TVM lacks."""
    return target.keys() >= {*BLOCK_LIMITS, "max_vthread_extent"}


@dataclass(frozen=True)
class Blocks:
    count: np.ndarray
    virtual_threads: np.ndarray
    threads: np.ndarray
    shared_bytes: np.ndarray


def blocks_of(tiles: Tiles) -> Blocks:
    staged = tiles.sizes[:, 1].copy()
    reduces = np.array(tiles.nest.reduces)
    staged[:, reduces] = tiles.sizes[:, STAGED_LEVEL][:, reduces]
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
    blocks = blocks_of(tiles)
    copies = np.array([_pipeline_copies(sketch) for sketch in task.sketches])[sketches]
    has_threads = (blocks.threads >= limits.least_threads) & (blocks.threads <= limits.most_threads)
    return ~tiles.tiled | (has_threads & (copies * blocks.shared_bytes <= limits.shared_bytes))
