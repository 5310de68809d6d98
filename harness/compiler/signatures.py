"""What a compiled network may take and give."""

from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]
TYPES = (
    *("float16", "bfloat16", "float32", "float64", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
"""Those that a network may take and give."""


@dataclass(frozen=True)
class IndexRange:
    """What an input may hold, both ends included. Each end has the input's shape, or broadcasts to it."""

    low: np.ndarray
    high: np.ndarray
