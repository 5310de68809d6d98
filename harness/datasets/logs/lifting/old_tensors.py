"""Rebuilds the computation of an Ansor task from the JSON of its tensors, as TVM 0.8 and TenSet wrote it."""

import json
from typing import Any

from tvm import te

from harness.datasets.logs.lifting import NotLifted
from harness.datasets.logs.lifting.old_graphs import Expressions, Node


class _Tensors(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self._made: dict[int, Any] = {}

    def tensor(self, node: Node) -> Any:
        operation = node["op"]
        if operation.number not in self._made:
            if operation.kind == "PlaceholderOp":
                self._made[operation.number] = te.placeholder(self.shape(node), node.literal("dtype"))
            else:
                # Two stages may share an axis, and the reader still needs its own.
                of_reader, self.variables = self.variables, {}
                self._made[operation.number] = self._computed(operation, self.shape(node))
                self.variables = of_reader
        return self._made[operation.number]

    def _computed(self, operation: Node, shape: list[Any]) -> Any:
        if operation.kind != "ComputeOp" or len(operation["body"].items) > 1:
            raise NotLifted("it has a stage that is not one plain tensor expression")
        (body,) = operation["body"].items

        def element(*indices: Any) -> Any:
            self.variables |= zip((axis["var"].number for axis in operation["axis"].items), indices, strict=True)
            return self._reduced(body) if body.kind == "Reduce" else self.value(body)

        name, tag = operation.literal("name"), operation.literal("tag")
        # Views tell the kind of a stage by its name, and these two say nothing.
        return te.compute(shape, element, tag if tag and name in ("tensor", "compute") else name, tag)

    def _reduced(self, body: Node) -> Any:
        axes, condition = body["axis"].items, body["condition"]
        is_whole = condition.kind == "IntImm" and condition.literal("value") == "1"
        if not is_whole or any(axis["dom"]["min"].literal("value") != "0" for axis in axes):
            raise NotLifted("it has a reduction over a part of its axes")
        return self.reduction(body["combiner"]["result"].items[0], body["source"].items[0], axes)


def old_tensors(text: str) -> list[Any]:
    """The task's arguments."""
    graph = json.loads(text)
    return list(map(_Tensors().tensor, Node(graph["nodes"], graph["root"]).items))
