"""Reads a task's dataflow graph out of TVM's IR, for the `graph` view."""

from typing import NamedTuple

import tvm

from cost_models.programs import blocks
from cost_models.programs.nests import REDUCTION_AXIS, top_blocks


class Node(NamedTuple):
    """An input or a block. `window` has the extents of its reduction, and `operands` the nodes that it reads."""

    name: str
    shape: list[int]
    window: list[int]
    operations: list[int]
    operands: list[int]


def read_nodes(definition: str) -> list[Node]:
    nodes: list[Node] = []
    producers: dict[int, int] = {}
    for block in top_blocks(tvm.ir.load_json(definition)):
        for read in block.reads:
            if blocks.identity(read.source) not in producers:
                producers[blocks.identity(read.source)] = len(nodes)
                nodes.append(Node("parameter", blocks.shape(read), [], [0] * len(blocks.OPERATION_KINDS), []))
        operands = [producers[blocks.identity(read.source)] for read in block.reads]
        window = [blocks.extent(axis.dom) for axis in block.iter_vars if axis.iter_type == REDUCTION_AXIS]
        if block.writes:
            producers |= {blocks.identity(write.source): len(nodes) for write in block.writes}
            shape = blocks.shape(block.writes[0])
            nodes.append(Node(str(block.name_hint), shape, window, blocks.operation_counts(block), operands))
    return nodes
