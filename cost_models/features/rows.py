"""Features with a varying number of rows a program."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rows:
    """`values` holds all programs' rows in order; `counts` says how many belong to each program."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def pack(cls, matrices: Sequence[np.ndarray], width: int) -> "Rows":
        values = np.concatenate([np.empty((0, width)), *matrices], dtype=np.float32)
        return cls(values, np.array([len(matrix) for matrix in matrices], dtype=np.int64))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(np.concatenate([p.values for p in parts]), np.concatenate([p.counts for p in parts]))

    @property
    def owners(self) -> np.ndarray:
        """The program that each row belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    def sum(self, row_values: np.ndarray) -> np.ndarray:
        """Add one number a row up to one number a program."""
        return np.bincount(self.owners, weights=row_values, minlength=len(self)).astype(np.float64)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, program: int) -> np.ndarray:
        count, start = self.counts[program], self.counts[:program].sum()
        return self.values[start : start + count]
