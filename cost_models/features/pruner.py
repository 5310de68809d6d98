"""What Pruner reads: its draft analyser's time for a GPU tiling, and how data flows through that tiling."""

import math

import numpy as np

from cost_models.programs.gpu_blocks import blocks_of
from cost_models.programs.rows import Rows
from cost_models.programs.tiles import Tiles

_WARP, _SCHEDULERS, _REGISTERS = 32, 4, 128
# Columns of the `statements` view. Each buffer's start with flags for read, written, and both.
_OPERATIONS, _BUFFERS, _ALLOCATION = slice(0, 7), slice(57, 147), 157
_BUFFER_WIDTH = 18
_COPY, _PRODUCT = (1, 1, 0), (2, 0, 1)
# The accumulator starts, two operands go from global to shared memory, and their product is accumulated. Each access
# has its statement, its place among that statement's buffers, and its scope.
_STATEMENTS, _PLACES, _SCOPES = (2, 0, 0, 1, 1, 2, 2, 2), (2, 0, 1, 0, 1, 0, 1, 2), (0, 2, 1, 2, 1, 1, 1, 0)
ACCESSES, ACCESS_WIDTH = len(_SCOPES), 1 + 3 + _BUFFER_WIDTH + 1


def draft_seconds(tiles: Tiles, multiprocessors: int, operations_a_second: float, bandwidth: float) -> np.ndarray:
    """As in the authors' code, the bandwidth is applied to values, not bytes."""
    nest, blocks = tiles.nest, blocks_of(tiles)
    spatial, work = ~np.array(nest.reduces), 2 * nest.steps
    thread_loops = np.array(nest.extents) / (tiles.factors[:, 0] * tiles.factors[:, 2])
    indexing = [np.any(access.slopes, axis=0) for access in (*nest.reads, nest.write) if access.slopes]
    accessed = sum(thread_loops[:, axes].prod(axis=1) for axes in indexing)
    registers = sum(thread_loops[:, axes & spatial].prod(axis=1) for axes in indexing)
    warps = np.ceil(blocks.threads / _WARP)
    is_full = blocks.count >= multiprocessors
    used = np.where(is_full, blocks.count, blocks.count * np.minimum(warps, _SCHEDULERS))
    units = np.where(is_full, multiprocessors, _SCHEDULERS * multiprocessors)
    efficiency = used / (units * np.ceil(used / units)) * blocks.threads / (_WARP * warps)
    reuse = 1 + 1 / (1 + work / (blocks.count * blocks.threads) / accessed)
    compute = work * reuse * np.maximum(registers / _REGISTERS, 1) / (operations_a_second * efficiency)
    fetched = blocks.count * tiles.factors[:, 3].prod(axis=1) * blocks.shared_bytes / nest.write.item_bytes
    return compute + (fetched + math.prod(nest.write.shape)) / bandwidth


def dataflow(statements: Rows) -> np.ndarray:
    """(programs, accesses, values), from the first two copies that a product follows. Without those, zeros."""
    values, owners = statements.values, statements.owners
    buffers = values[:, _BUFFERS].reshape(len(values), 5, _BUFFER_WIDTH)
    is_copy, is_product = ((buffers[..., :3].sum(axis=1) == flags).all(axis=1) for flags in (_COPY, _PRODUCT))
    starts = np.flatnonzero(is_copy[:-2] & is_copy[1:-1] & is_product[2:] & (owners[:-2] == owners[2:]))
    programs, firsts = np.unique(owners[starts], return_index=True)
    rows = starts[firsts, None] + _STATEMENTS
    # Those that are read come first, and unused places last.
    places = np.argsort(-(buffers[..., :3] @ (3, 2, 1)), axis=1, kind="stable")[rows, _PLACES]
    operations = np.log2(1 + (2 ** values[:, _OPERATIONS] - 1).sum(axis=1))
    scopes = np.broadcast_to(np.eye(3)[list(_SCOPES)], (len(rows), ACCESSES, 3))
    flows = np.zeros((len(statements), ACCESSES, ACCESS_WIDTH), np.float32)
    flows[programs] = np.dstack([operations[rows], scopes, buffers[rows, places], values[rows, _ALLOCATION]])
    return flows
