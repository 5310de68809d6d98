"""A network after import: its files, in a scratch folder, and how outputs are checked against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TOLERANCE = 1e-3
"""The largest error allowed, as a share of the largest expected value."""


@dataclass(frozen=True)
class Visit:
    """One process's timing of a network."""

    seconds: float
    """The median call."""
    error: float | None
    mismatch: str | None


@dataclass(frozen=True)
class ImportedNetwork:
    folder: Path
    digest: str
    """Changes with the graph and with the weights."""

    @property
    def module(self) -> Path:
        return self.folder / "module.json"

    @property
    def onnx(self) -> Path:
        return self.folder / "network.onnx"

    def save_example(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        np.savez(self.folder / "inputs.npz", *inputs)
        np.savez(self.folder / "outputs.npz", *outputs)

    def inputs(self) -> list[np.ndarray]:
        return self._arrays("inputs.npz")

    def mismatch(self, outputs: Sequence[np.ndarray]) -> tuple[float | None, str | None]:
        """The relative error against the source framework, and what is wrong if it is too large."""
        return compare_outputs(outputs, self._arrays("outputs.npz"))

    def _arrays(self, name: str) -> list[np.ndarray]:
        with np.load(self.folder / name) as arrays:
            return [arrays[f"arr_{index}"] for index in range(len(arrays))]


def compare_outputs(outputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> tuple[float | None, str | None]:
    shapes, wanted = [array.shape for array in outputs], [array.shape for array in expected]
    if shapes != wanted:
        return None, f"the outputs have shapes {shapes}, where the source framework gives {wanted}"
    worst = 0.0
    for got, want in zip(outputs, expected, strict=True):
        got, want = got.astype(np.float64), want.astype(np.float64)
        finite = np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
            return None, "the output has NaN or infinity in other places than the source framework's"
        scale = max(np.abs(want[finite]).max(initial=0), np.finfo(np.float32).tiny)
        worst = max(worst, float(np.abs(got[finite] - want[finite]).max(initial=0) / scale))
    if worst > TOLERANCE:
        return worst, f"the output is off by {worst:.2g} of its largest value; at most {TOLERANCE:g} is allowed"
    return worst, None
