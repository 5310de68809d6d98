"""The `graph` view: a kernel's dataflow graph, with each program's sketch and decisions."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cost_models import Programs, View
from cost_models.programs.batch import Arrays
from cost_models.programs.tiles import Tiles, make_tiles

OPCODES = (
    *("parameter", "pad", "depthwise", "group_conv", "conv", "matmul", "pool", "softmax_max", "softmax_expsum"),
    *("softmax_exp", "softmax", "norm", "red", "sum", "add", "subtract", "multiply", "divide", "max", "min"),
    *("transpose", "reshape", "take", "concat", "compute", "other"),
)
OPERANDS = 5
NODE_WIDTH = 19
_SHAPE_SLOTS = 6
_WINDOW_SLOTS = 4
_LEVELS = 6
_AXES = 4
_RAW_KNOBS = 12
TILE_SIZES = _LEVELS * _AXES
CONFIGURATION_WIDTH = _LEVELS * (_AXES + 2) + 6 + _RAW_KNOBS


@dataclass(frozen=True)
class Graph:
    """Nodes are in topological order, and the same for all programs of a task."""

    opcodes: np.ndarray
    """(nodes,): indices into `OPCODES`."""
    features: np.ndarray
    """(nodes, 19): the output's shape and the reduction's window, each with sum and product; operation counts."""
    operands: np.ndarray
    """(nodes, 5): the nodes that each one reads, padded with -1."""
    configurations: np.ndarray
    """A row a program: tile sizes at each level with their sum and product, then its other decisions."""

    @property
    def tile_sizes(self) -> np.ndarray:
        """(programs, 24): the sizes among `configurations`."""
        levels = self.configurations[:, : _LEVELS * (_AXES + 2)].reshape(-1, _LEVELS, _AXES + 2)
        return levels[..., :_AXES].reshape(-1, TILE_SIZES)


def opcode(block_name: str) -> int:
    """The first of `OPCODES` that the name holds."""
    return next((code for code, word in enumerate(OPCODES) if word in block_name.lower()), len(OPCODES) - 1)


def _summarised(sizes: list[int], slots: int) -> list[int]:
    """The last sizes, padded on the left, with their sum and product."""
    return [*([0] * slots + sizes)[-slots:], sum(sizes), math.prod(sizes)]


@lru_cache(maxsize=1024)
def _dataflow(definition: str) -> Arrays:
    """The part of `Graph` that all programs of a task share: opcodes, features and operands."""
    from cost_models.views.dataflow import read_nodes

    nodes = read_nodes(definition)
    features = [
        _summarised(node.shape, _SHAPE_SLOTS) + _summarised(node.window, _WINDOW_SLOTS) + node.operations
        for node in nodes
    ]
    return (
        np.array([opcode(node.name) for node in nodes], np.int64),
        np.array(features, np.float32).reshape(-1, NODE_WIDTH),
        np.array([(node.operands + [-1] * OPERANDS)[:OPERANDS] for node in nodes], np.int64).reshape(-1, OPERANDS),
    )


def _configurations(tiles: Tiles, knobs: np.ndarray) -> np.ndarray:
    nest, count = tiles.nest, len(knobs)
    levels = np.zeros((count, _LEVELS, _AXES + 2))
    for level, kind in enumerate(nest.levels[-_LEVELS:], max(len(nest.levels) - _LEVELS, 0)):
        sizes = tiles.sizes[:, level, np.array(nest.reduces) == (kind == "R")]
        last = np.pad(sizes, ((0, 0), (_AXES, 0)))[:, -_AXES:]
        levels[:, level % _LEVELS] = np.column_stack([last, sizes.sum(axis=1), sizes.prod(axis=1)])
    # Where nothing is tiled, the raw decisions are all that tells programs apart.
    raw = np.pad(knobs[:, 1:], ((0, 0), (0, _RAW_KNOBS)))[:, :_RAW_KNOBS] * ~tiles.tiled[:, None]
    others = [knobs[:, 0], tiles.tiled, tiles.unroll, tiles.parallel_limit, tiles.epilogue_level, tiles.placement]
    return np.column_stack([levels.reshape(count, _LEVELS * (_AXES + 2)), *others, raw]).astype(np.float32)


class GraphView(View):
    def compute(self, programs: Programs) -> Graph:
        shared = programs.executor.cached_for_task(self, programs.task, lambda task: _dataflow(task.definition))
        opcodes, features, operands = shared
        tiles = make_tiles(programs.task, programs.sketches, programs.decisions)
        return Graph(opcodes, features, operands, _configurations(tiles, programs.vectors))
