"""One node of an ONNX graph, as its converter sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from harness.compiler.frontends.refusals import data_dependent, not_honoured


class Attributes(dict[str, Any]):
    """Remembers which were read, so that none is ignored."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.read.add(name)
        return super().pop(name, *default)


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    opset: int
    inputs: list[Any]
    """Values of Relax, and None for one that is left out."""
    arrays: list[np.ndarray | None]
    """The same, for those that are constant."""
    attributes: Attributes
    by_tvm: Callable[[str, list[Any]], Any]
    """Converts an operator by TVM's frontend, with this node's attributes."""

    def operands(self, count: int) -> list[Any]:
        return [*self.inputs, *[None] * count][:count]

    def fixed(self, place: int) -> np.ndarray | None:
        """An input that decides the shape of the result. It is None if it is left out, or empty."""
        if place >= len(self.inputs) or self.inputs[place] is None:
            return None
        if (array := self.arrays[place]) is None:
            raise data_dependent(self.proto.op_type)
        return array if array.size else None

    def integers(self, place: int) -> list[int]:
        array = self.fixed(place)
        return [] if array is None else array.astype(np.int64).ravel().tolist()

    def word(self, name: str, default: str) -> str:
        return self.attributes.get(name, default.encode()).decode()

    def refuse(self, name: str) -> Exception:
        value = self.attributes.get(name)
        return not_honoured(self.proto.op_type, name, value.decode() if isinstance(value, bytes) else value)
