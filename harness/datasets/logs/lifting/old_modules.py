"""Rebuilds a kernel from the JSON that TVM 0.13 to 0.17 wrote, which today's cannot load."""

import json
from typing import Any

import tvm
from tvm import te

from cost_models.programs.nests import REDUCTION_AXIS
from harness.datasets.logs.lifting import NotLifted
from harness.datasets.logs.lifting.old_graphs import Expressions, Node


class _Kernel(Expressions):
    """Each nest of loops becomes the tensor expression that it was once made from."""

    def __init__(self) -> None:
        super().__init__()
        self._tensors: dict[int, Any] = {}

    def tensor(self, buffer: Node) -> Any:
        """The tensor of a buffer. One that no nest has written is an input."""
        if buffer.number not in self._tensors:
            self._tensors[buffer.number] = te.placeholder(self.shape(buffer), buffer.literal("dtype"))
        return self._tensors[buffer.number]

    def add(self, nest: Node) -> None:
        extents = []
        while nest.kind == "For":
            extents.append(nest["extent"].literal("value"))
            nest = nest["body"]
        block = nest["block"]
        store, axes = block["body"], block["iter_vars"].items
        spatial = [axis["var"].number for axis in axes if int(axis.literal("iter_type")) != REDUCTION_AXIS]
        if (
            store.kind != "BufferStore"
            or store["buffer"].number in self._tensors
            or [index.number for index in store["indices"].items] != spatial
            or extents != [axis["dom"]["extent"].literal("value") for axis in axes]
        ):
            raise NotLifted(f"its block {block['name_hint'].text} is not one plain tensor expression")

        def element(*indices: Any) -> Any:
            self.variables |= zip(spatial, indices, strict=True)
            value, reducing = store["value"], axes[len(spatial) :]
            return self.reduction(value, value["b"], reducing) if reducing else self.value(value)

        # A trace may remove the name of the rule that made it. Today's TVM has other rules.
        rules = {name: "None" for name in block["annotations"].names if name == "schedule_rule"}
        made = te.compute(self.shape(store["buffer"]), element, block["name_hint"].text, attrs=rules)
        self._tensors[store["buffer"].number] = made


def old_module(text: str) -> tvm.IRModule:
    graph = json.loads(text)
    kernel = _Kernel()
    _, function = Node(graph["nodes"], graph["root"])["functions"].items
    body = function["body"]["block"]["body"]
    for nest in body["seq"].items if body.kind == "SeqStmt" else [body]:
        kernel.add(nest)
    pairs = function["buffer_map"].items
    buffers = {handle.number: buffer for handle, buffer in zip(pairs[::2], pairs[1::2], strict=True)}
    arguments = [kernel.tensor(buffers[handle.number]) for handle in function["params"].items]
    return tvm.IRModule({"main": te.create_prim_func(arguments)})
