"""A network after import: its files, in a scratch folder, and how outputs are checked against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cost_models import Task
from harness.store.records import digest
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec

TOLERANCE = 1e-3
"""The largest error allowed, as a share of the largest expected value."""


@dataclass(frozen=True)
class ImportedNetwork:
    folder: Path
    digest: str
    """Changes with the graph and with the weights."""
    spec: NetworkSpec
    source: SuiteFile

    @property
    def module(self) -> Path:
        return self.folder / "module.json"

    def digest_with(self, tasks: Sequence[Task]) -> str:
        return digest(self.digest, [(task.key, task.weight) for task in tasks])

    def torch_module(self) -> Any:
        """The network as PyTorch runs it. One from an ONNX file has none."""
        from harness.networks.sources.torch_source import load_module

        return load_module(self.spec, self.source, for_export=False)[0]

    def onnx_file(self) -> Path:
        """The network as an ONNX file with fixed shapes, which is written when first asked for."""
        from harness.networks.sources.onnx_source import write_model

        path, done = self.folder / "network.onnx", self.folder / "onnx-is-whole"
        with FileLock(self.folder / "onnx.lock"):
            if not done.exists():
                write_model(self.spec, self.source, path)
                done.touch()
        return path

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


def flat_arrays(result: Any) -> list[np.ndarray]:
    """The tensors in what a network returned, in order."""
    if isinstance(result, np.ndarray | np.generic):
        return [np.asarray(result)]
    if hasattr(result, "numpy"):
        return [result.numpy()]
    parts = result.values() if isinstance(result, Mapping) else result if isinstance(result, Sequence) else ()
    return [array for part in parts if not isinstance(part, str) for array in flat_arrays(part)]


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
