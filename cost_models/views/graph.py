"""The `graph` view: a kernel's dataflow graph, with each program's sketch and decisions."""

from dataclasses import dataclass

import numpy as np

from cost_models import Programs, Task, View
from cost_models.programs.tiles import Tiles, make_tiles

# A block gets the first of these that its name holds.
OPCODES = (
    *("parameter", "pad", "depthwise", "group_conv", "conv", "matmul", "pool", "softmax_max", "softmax_expsum"),
    *("softmax_exp", "softmax", "norm", "red", "sum", "add", "subtract", "multiply", "divide", "max", "min"),
    *("transpose", "reshape", "take", "concat", "compute", "other"),
)
OPERANDS = 5
NODE_WIDTH = 19
_LEVELS = 6
_AXES = 4
_RAW_KNOBS = 12
CONFIGURATION_WIDTH = _LEVELS * (_AXES + 2) + 6 + _RAW_KNOBS
Dataflow = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The part of `Graph` that all programs of a task share: opcodes, features and operands."""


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


def _configurations(tiles: Tiles, knobs: np.ndarray) -> np.ndarray:
    nest, count, all_sizes = tiles.nest, len(knobs), tiles.sizes
    levels = np.zeros((count, _LEVELS, _AXES + 2))
    for level, kind in enumerate(nest.levels[-_LEVELS:], max(len(nest.levels) - _LEVELS, 0)):
        sizes = all_sizes[:, level, np.array(nest.reduces) == (kind == "R")]
        last = np.pad(sizes, ((0, 0), (_AXES, 0)))[:, -_AXES:]
        levels[:, level % _LEVELS] = np.column_stack([last, sizes.sum(axis=1), sizes.prod(axis=1)])
    # Where nothing is tiled, the raw decisions are all that tells programs apart.
    raw = np.pad(knobs[:, 1:], ((0, 0), (0, _RAW_KNOBS)))[:, :_RAW_KNOBS] * ~tiles.tiled[:, None]
    others = [knobs[:, 0], tiles.tiled, tiles.unroll, tiles.parallel_limit, tiles.epilogue_level, tiles.placement]
    return np.column_stack([levels.reshape(count, _LEVELS * (_AXES + 2)), *others, raw]).astype(np.float32)


def _dataflow(task: Task) -> Dataflow:
    from cost_models.views.dataflow import read_graph

    return read_graph(task.definition)


class GraphView(View):
    def compute(self, programs: Programs) -> Graph:
        opcodes, features, operands = programs.executor.cached_for_task(self, programs.task, _dataflow)
        tiles = make_tiles(programs.task, programs.sketches, programs.decisions)
        return Graph(opcodes, features, operands, _configurations(tiles, programs.vectors))
