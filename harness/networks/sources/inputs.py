"""Example inputs: the user's own, or generated ones."""

import math
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError, suggest, summary
from harness.networks.check.comparing import is_float
from harness.networks.sources.dimensions import Dimensions
from harness.suite.networks import oversize

ASK_FOR_INPUTS = "; if it needs particular inputs, give them, as in inputs: example.npz"


def make_input(name: str, shape: Sequence[int], dtype: Any, rng: np.random.Generator, rows: int | None) -> np.ndarray:
    """`rows` is the size of the table that the input indexes, if it is known to."""
    if problem := oversize(math.prod(shape) * np.dtype(dtype).itemsize):
        raise InputError(f"the input {name}: {problem}")
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    if np.dtype(dtype).itemsize == 1 and np.dtype(dtype) != bool and rows is None:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    # Other integers may be indices too, and 0 and 1 are valid in nearly every table.
    return np.asarray(rng.integers(rows or 2, size=shape), dtype)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if problem := oversize(max((entry.file_size for entry in archive.infolist()), default=0)):
                    raise InputError(f"inputs: {path.name}: {problem}")
        stored = np.load(path)
        return {"arr_0": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except (ValueError, EOFError, zipfile.BadZipFile, MemoryError) as error:
        cause = "it holds Python objects, or is no NumPy file" if "pickle" in str(error) else summary(error)
        raise InputError(f"inputs: cannot read {path.name}: {cause}; write it with numpy.savez") from None


def _converted(name: str, array: np.ndarray, sizes: Dimensions, dtype: Any) -> np.ndarray:
    fits = len(sizes) == array.ndim and all(
        not isinstance(size, int) or size == actual for size, actual in zip(sizes, array.shape, strict=True)
    )
    if not fits:
        wanted = ", ".join(str(size or "any") for size in sizes)
        raise InputError(f"inputs: {name} has the shape {array.shape}, but the network takes ({wanted})")
    if array.dtype.kind not in "biuf":
        raise InputError(f"inputs: {name} has the type {array.dtype}; save it as numbers, and bfloat16 as float32")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = np.asarray(array.astype(dtype), order="C")
    if not is_float(dtype) and not np.array_equal(converted, array):
        raise InputError(f"inputs: {name} has values that {np.dtype(dtype)}, the network's type, cannot hold")
    return converted


def given_inputs(path: Path, declared: Mapping[str, tuple[Dimensions, Any]]) -> dict[str, np.ndarray]:
    """The file's arrays, by name or else by position, in the network's order and types."""
    arrays, places = read_arrays(path), [f"arr_{index}" for index in range(len(declared))]
    if arrays.keys() == set(places):
        arrays = {name: arrays[place] for name, place in zip(declared, places, strict=True)}
    for name in arrays:
        if name not in declared:
            raise InputError(f"inputs: the network has no input {name!r}; {suggest(name, declared)}")
    if lacking := [name for name in declared if name not in arrays]:
        raise InputError(f"inputs: {path.name} lacks {', '.join(lacking)}")
    return {name: _converted(name, arrays[name], *wanted) for name, wanted in declared.items()}
