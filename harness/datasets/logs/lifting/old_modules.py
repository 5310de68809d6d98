"""Rebuilds a kernel from the JSON that TVM 0.13 to 0.17 wrote, which today's cannot load."""

import json
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import te, tirx

from cost_models.programs.nests import REDUCTION_AXIS
from harness.datasets.logs.lifting import NotLifted

_BINARY = {"Add", "Sub", "Mul", "Div", "FloorDiv", "FloorMod", "Min", "Max", "And", "Or"}
_BINARY |= {"EQ", "NE", "LT", "LE", "GT", "GE"}
_CALLS = {"exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh", "erf", "if_then_else"}
_REDUCERS = {"Add": te.sum, "Max": te.max, "Min": te.min}


@dataclass(frozen=True)
class _Node:
    nodes: list[Any]
    number: int

    @property
    def kind(self) -> str:
        return self.nodes[self.number]["type_key"].removeprefix("tir.")

    @property
    def text(self) -> str:
        return self.nodes[self.number].get("repr_str", "")

    @property
    def items(self) -> list["_Node"]:
        return [_Node(self.nodes, number) for number in self.nodes[self.number].get("data", ())]

    @property
    def names(self) -> list[str]:
        return self.nodes[self.number].get("keys", [])

    def literal(self, name: str) -> str:
        return self.nodes[self.number]["attrs"][name]

    def __getitem__(self, name: str) -> "_Node":
        return _Node(self.nodes, int(self.literal(name)))


class _Kernel:
    """Each nest of loops becomes the tensor expression that it was once made from."""

    def __init__(self) -> None:
        self._tensors: dict[int, Any] = {}
        self._variables: dict[int, Any] = {}

    def tensor(self, buffer: _Node) -> Any:
        """The tensor of a buffer. One that no nest has written is an input."""
        if buffer.number not in self._tensors:
            self._tensors[buffer.number] = te.placeholder(self._shape(buffer), buffer.literal("dtype"))
        return self._tensors[buffer.number]

    def add(self, nest: _Node) -> None:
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
            self._variables |= zip(spatial, indices, strict=True)
            return self._reduced(store["value"], axes[len(spatial) :])

        # A trace may remove the name of the rule that made it. Today's TVM has other rules.
        rules = {name: "None" for name in block["annotations"].names if name == "schedule_rule"}
        made = te.compute(self._shape(store["buffer"]), element, block["name_hint"].text, attrs=rules)
        self._tensors[store["buffer"].number] = made

    def _shape(self, buffer: _Node) -> list[Any]:
        if any(size.kind != "IntImm" for size in buffer["shape"].items):
            raise NotLifted("its shapes are not fixed")
        return [self._value(size) for size in buffer["shape"].items]

    def _reduced(self, value: _Node, axes: list[_Node]) -> Any:
        if not axes:
            return self._value(value)
        made = [te.reduce_axis([self._value(axis["dom"][end]) for end in ("min", "extent")]) for axis in axes]
        self._variables |= {axis["var"].number: new.var for axis, new in zip(axes, made, strict=True)}
        return _REDUCERS[value.kind](self._value(value["b"]), made)

    def _value(self, node: _Node) -> Any:
        match node.kind:
            case "Var":
                return self._variables[node.number]
            case "IntImm":
                return tirx.const(int(node.literal("value")), node.literal("dtype"))
            case "FloatImm":
                return tirx.const(float(node.literal("value")), node.literal("dtype"))
            case "BufferLoad":
                return self.tensor(node["buffer"])(*map(self._value, node["indices"].items))
            case "Cast":
                return tirx.Cast(node.literal("dtype"), self._value(node["value"]))
            case "Select":
                return tirx.Select(*(self._value(node[part]) for part in ("condition", "true_value", "false_value")))
            case "Call" if (name := node["op"].text.removeprefix("tir.")) in _CALLS:
                return getattr(tirx, name)(*map(self._value, node["args"].items))
            case kind if kind in _BINARY:
                return getattr(tirx, kind)(self._value(node["a"]), self._value(node["b"]))
        raise NotLifted(f"it uses {node['op'].text if node.kind == 'Call' else node.kind}")


def old_module(text: str) -> tvm.IRModule:
    graph = json.loads(text)
    kernel = _Kernel()
    _, function = _Node(graph["nodes"], graph["root"])["functions"].items
    body = function["body"]["block"]["body"]
    for nest in body["seq"].items if body.kind == "SeqStmt" else [body]:
        kernel.add(nest)
    pairs = function["buffer_map"].items
    buffers = {handle.number: buffer for handle, buffer in zip(pairs[::2], pairs[1::2], strict=True)}
    arguments = [kernel.tensor(buffers[handle.number]) for handle in function["params"].items]
    return tvm.IRModule({"main": te.create_prim_func(arguments)})
