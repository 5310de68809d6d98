"""Reads the JSON in which TVM wrote its objects up to 0.17, and rebuilds their expressions in today's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import te, tirx

from harness.datasets.logs.lifting import NotLifted

_BINARY = {"Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max", "And", "Or"}
_BINARY |= {"EQ", "NE", "LT", "LE", "GT", "GE"}
_CALLS = {"exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh", "erf", "floor", "ceil", "round", "if_then_else"}
_REDUCERS = {"Add": te.sum, "Max": te.max, "Min": te.min}
# Nodes can be shared, so a small file can stand for an expression of any size.
_MOST_TERMS = 200_000


@dataclass(frozen=True)
class Node:
    nodes: list[Any]
    number: int

    @property
    def kind(self) -> str:
        return self.nodes[self.number]["type_key"].removeprefix("tir.")

    @property
    def text(self) -> str:
        return self.nodes[self.number].get("repr_str", "")

    @property
    def items(self) -> list["Node"]:
        return [Node(self.nodes, number) for number in self.nodes[self.number].get("data", ())]

    @property
    def names(self) -> list[str]:
        return self.nodes[self.number].get("keys", [])

    def literal(self, name: str) -> str:
        return self.nodes[self.number]["attrs"][name]

    def __getitem__(self, name: str) -> "Node":
        return Node(self.nodes, int(self.literal(name)))


class Expressions(ABC):
    def __init__(self) -> None:
        self.variables: dict[int, Any] = {}
        self._terms = 0

    @abstractmethod
    def tensor(self, node: Node) -> Any:
        """The tensor that a load reads."""

    def shape(self, node: Node) -> list[Any]:
        if any(size.kind != "IntImm" for size in node["shape"].items):
            raise NotLifted("its shapes are not fixed")
        return [self.value(size) for size in node["shape"].items]

    def reduction(self, combiner: Node, source: Node, axes: list[Node]) -> Any:
        if combiner.kind not in _REDUCERS:
            raise NotLifted("it has a reduction other than a sum, a maximum or a minimum")
        made = [te.reduce_axis([self.value(axis["dom"][end]) for end in ("min", "extent")]) for axis in axes]
        self.variables |= {axis["var"].number: new.var for axis, new in zip(axes, made, strict=True)}
        return _REDUCERS[combiner.kind](self.value(source), made)

    def value(self, node: Node) -> Any:
        self._terms += 1
        if self._terms > _MOST_TERMS:
            raise NotLifted(f"it has over {_MOST_TERMS:,} terms")
        match node.kind:
            case "Var":
                return self.variables[node.number]
            case "IntImm":
                return tirx.const(int(node.literal("value")), node.literal("dtype"))
            case "FloatImm":
                # Printed with 16 digits, the lowest float32 lies just outside its type.
                number, dtype = float(node.literal("value")), node.literal("dtype")
                return tirx.const(float(np.float32(number)) if dtype == "float32" else number, dtype)
            case "BufferLoad":
                return self.tensor(node["buffer"])(*map(self.value, node["indices"].items))
            case "ProducerLoad":
                return self.tensor(node["producer"])(*map(self.value, node["indices"].items))
            case "Cast":
                return tirx.Cast(node.literal("dtype"), self.value(node["value"]))
            case "Not":
                return tirx.Not(self.value(node["a"]))
            case "Select":
                return tirx.Select(*(self.value(node[part]) for part in ("condition", "true_value", "false_value")))
            case "Call" if (name := node["op"].text.removeprefix("tir.")) in _CALLS:
                return getattr(tirx, name)(*map(self.value, node["args"].items))
            case kind if kind in _BINARY:
                return getattr(tirx, kind)(self.value(node["a"]), self.value(node["b"]))
        raise NotLifted(f"it uses {node['op'].text if node.kind == 'Call' else node.kind}")
