"""Features with a varying number of rows a program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

STATEMENT_WIDTH = 164
FEATURELESS_SCORE = -1e9
"""The score of a program without rows, which TVM rejects."""


def rounded_log2(values: np.ndarray) -> np.ndarray:
    """NumPy's own in 32 bits has another last digit with AVX-512, and XGBoost splits exactly at a value it has seen."""
    return np.log2(values, dtype=np.float64, out=np.empty(values.shape, np.result_type(values, np.float32)))


def signed_log(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * rounded_log2(1 + np.abs(values))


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
    def of(cls, features: "Rows | np.ndarray") -> "Rows":
        """An array has one row a program."""
        if isinstance(features, Rows):
            return cls(features.values.astype(np.float32, copy=False), features.counts)
        return cls(np.asarray(features, dtype=np.float32), np.ones(len(features), dtype=np.int64))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        values = np.concatenate([part.values for part in parts])
        return cls(values, np.concatenate([part.counts for part in parts]))

    @property
    def owners(self) -> np.ndarray:
        """The program that each row belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def take(self, programs: np.ndarray) -> "Rows":
        counts = self.counts[programs]
        shifts = self.starts[programs] - (np.cumsum(counts) - counts)
        return Rows(self.values[np.repeat(shifts, counts) + np.arange(counts.sum())], counts)

    def sum(self, row_values: np.ndarray) -> np.ndarray:
        """Add one number a row up to one number a program."""
        return np.bincount(self.owners, weights=row_values, minlength=len(self)).astype(np.float64)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, program: int) -> np.ndarray:
        return self.values[self.starts[program] : self.starts[program] + self.counts[program]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[program] for program in range(len(self)))
