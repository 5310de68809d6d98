"""Inputs of a network with its source's outputs for them: the example, and the further probes of the check."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ml_dtypes
import numpy as np

from harness.compiler.signatures import Arrays, IndexRange
from harness.errors import InputError

_SIGNATURE = "signature.json"
_PROBES = "probes"
_EXAMPLE = "the example"


@dataclass(frozen=True)
class Probe:
    name: str
    """Says what its inputs are like."""
    inputs: Arrays
    outputs: Arrays

    @property
    def is_example(self) -> bool:
        return self.name == _EXAMPLE

    def save(self, folder: Path) -> None:
        for side, arrays in (("inputs", self.inputs), ("outputs", self.outputs)):
            np.savez(folder / f"{side}.npz", *map(_storable, arrays.values()))


def _storable(array: np.ndarray) -> np.ndarray:
    # NumPy's files do not know bfloat16, and float32 holds it exactly.
    return array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array


def read_signature(folder: Path) -> dict[str, Any]:
    """The name, shape and type of each of the `inputs` and `outputs`, an index's `range`, and the `tolerance`."""
    return json.loads((folder / _SIGNATURE).read_text())


def read_side(folder: Path, side: str, inner: str = "") -> Arrays:
    described = read_signature(folder)[side]
    with np.load(folder / inner / f"{side}.npz") as stored:
        return {
            tensor["name"]: stored[f"arr_{number}"].astype(tensor["dtype"], copy=False)
            for number, tensor in enumerate(described)
        }


def save_probes(probes: Iterable[Probe], folder: Path) -> None:
    for number, probe in enumerate(probes):
        (place := folder / _PROBES / f"{number:03}").mkdir(parents=True)
        probe.save(place)
        (place / "name").write_text(probe.name, encoding="utf-8")


def read_probes(folder: Path) -> Iterator[Probe]:
    for place in sorted(folder.glob(f"{_PROBES}/*")):
        sides = [read_side(folder, side, f"{_PROBES}/{place.name}") for side in ("inputs", "outputs")]
        yield Probe((place / "name").read_text(encoding="utf-8"), *sides)


@dataclass(frozen=True)
class Example:
    inputs: Arrays
    outputs: Arrays
    tolerance: float

    @property
    def probe(self) -> Probe:
        return Probe(_EXAMPLE, self.inputs, self.outputs)

    def save(self, folder: Path, ranges: Mapping[str, IndexRange]) -> None:
        def described(arrays: Arrays) -> list[dict[str, Any]]:
            return [{"name": name, "shape": list(a.shape), "dtype": str(a.dtype)} for name, a in arrays.items()]

        inputs = described(self.inputs)
        for tensor in inputs:
            if bounds := ranges.get(tensor["name"]):
                tensor["range"] = [bounds.low.tolist(), bounds.high.tolist()]
        signature = {"inputs": inputs, "outputs": described(self.outputs), "tolerance": self.tolerance}
        self.probe.save(folder)
        (folder / _SIGNATURE).write_text(json.dumps(signature, indent=2) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(read_side(folder, "inputs"), read_side(folder, "outputs"), read_signature(folder)["tolerance"])

    def require_usable(self, is_generated: bool) -> None:
        """NaN equals NaN, so it would let any kernel pass."""
        if not self.outputs:
            raise InputError("the network returns no tensor")
        for name, array in self.outputs.items():
            values = array.astype(np.float64)
            if values.size and (not np.isfinite(values).any() or (is_generated and np.isnan(values).any())):
                raise InputError(
                    f"the output {name} is {'NaN' if np.isnan(values).any() else 'infinite'} for "
                    f"{'generated' if is_generated else 'the example'} inputs, so a wrong result could not be told "
                    "from a right one; give inputs that suit the network, as in inputs: example.npz"
                )


def flat_arrays(result: Any) -> list[np.ndarray]:
    """The tensors in what a network returned, in order."""
    if isinstance(result, np.ndarray | np.generic):
        return [np.asarray(result)]
    if hasattr(result, "numpy"):
        return [result.numpy()]
    parts = result.values() if isinstance(result, Mapping) else result if isinstance(result, Sequence) else ()
    return [array for part in parts if not isinstance(part, str) for array in flat_arrays(part)]
