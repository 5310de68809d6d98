"""Features that measure a tiling by its CPU, so that what trees learn on one CPU holds on another."""

import numpy as np

from cost_models.features.footprints import cache_sizes, lanes_of, three_buffers
from cost_models.programs.task import Access, Device
from cost_models.programs.tiles import Tiles

WIDTH = 28


def _one_threads_share(tiles: Tiles, threads: int) -> np.ndarray:
    """(programs, axes): how much of each axis a thread covers. Threads divide the outermost loops."""
    nest, loops = tiles.nest, tiles.loops
    sizes = np.tile(np.array(nest.extents, dtype=np.float64), (len(loops), 1))
    left = np.where(tiles.parallel_limit > 0, float(threads), 1)
    for place, (level, axis) in enumerate(nest.loops):
        if level < nest.levels.index("R"):
            parts = np.minimum(loops[:, place], left)
            sizes[:, axis], left = sizes[:, axis] / parts, left / parts
    return sizes


def _uses(tiles: Tiles, buffer: Access) -> np.ndarray:
    """How often the innermost tiles pass over a piece of a buffer before they move on to another."""
    nest, loops = tiles.nest, tiles.loops
    order = nest.loops
    outside = [place for place, (level, _) in enumerate(order) if level < nest.levels.rindex("R")][::-1]
    is_indexed = [any(slopes[order[place][1]] for slopes in buffer.slopes) for place in outside]
    moves = np.array(is_indexed, dtype=bool) & (loops[:, outside] > 1)
    return np.where(np.cumsum(moves, axis=1) == 0, loops[:, outside], 1).prod(axis=1)


def device_fit_features(tiles: Tiles, device: Device) -> np.ndarray:
    """A row a program, which on a GPU is all NaN."""
    nest, count = tiles.nest, len(tiles.tiled)
    if device.is_gpu:
        return np.full((count, WIDTH), np.nan, dtype=np.float32)
    lanes = lanes_of(tiles, device)
    first_cache, second_cache = cache_sizes(device)
    buffers, sizes = three_buffers(tiles), tiles.sizes
    last = max(nest.reduces.count(False) - 1, 0)
    columns = tiles.factors[:, -1, last]
    vectors = columns // np.gcd(columns, lanes)
    rows = tiles.factors[:, -1].prod(axis=1) // columns
    held = tiles.bytes_touched(buffers, sizes)
    share = _one_threads_share(tiles, device.threads)
    shared = tiles.bytes_touched(buffers, share)
    uses = [_uses(tiles, buffer) for buffer in buffers]
    found = [
        tiles.in_whole_vectors,
        np.full(count, lanes),
        vectors,
        rows,
        rows / vectors,
        (rows * vectors + np.minimum(rows, vectors) + 1) / device.vector_registers,
        (rows + vectors) / (rows * vectors),
        held[:, 2:5].sum(axis=2) / first_cache,
        held[:, 0:3].sum(axis=2) / second_cache,
        held[:, -2] / first_cache,
        shared / held[:, 0],
        shared.sum(axis=1) / share.prod(axis=1),
        share.prod(axis=1) / lanes,
        tiles.factors[:, nest.levels.rindex("R"), -1] / nest.extents[-1],
        *uses,
        # How many times each sum is loaded and stored again.
        tiles.factors[:, nest.levels.index("R")].prod(axis=1) / uses[2],
        columns * nest.write.item_bytes / 64,
        sizes[:, 1, last] / nest.extents[last],
    ]
    return np.column_stack(found).astype(np.float32)
