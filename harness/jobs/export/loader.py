"""Loads the library beside this file, and calls it. It needs only the package apache-tvm."""

import json
import os
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
CARD = json.loads((FOLDER / "export.json").read_text())
os.environ.setdefault("TVM_NUM_THREADS", str(CARD["threads"]))

import numpy as np  # noqa: E402
import tvm  # noqa: E402

DEVICE = tvm.cuda() if CARD["tvm_target"]["kind"] == "cuda" else tvm.cpu()
MAIN = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(FOLDER / CARD["library"])), DEVICE)["main"]


def _checked(wanted: dict[str, Any], value: Any) -> np.ndarray:
    """A float may be rounded to the input's type, and no other value may change."""
    name, given, dtype = wanted["name"], np.asarray(value), np.dtype(wanted["dtype"])
    if given.dtype.kind not in "biuf" and "float" not in given.dtype.name:
        raise TypeError(f"{name} has the type {given.dtype}, where the network takes {dtype}")
    if list(given.shape) != wanted["shape"]:
        raise ValueError(f"{name} has the shape {given.shape}, where the network takes {tuple(wanted['shape'])}")
    array = given
    if given.dtype != dtype:
        with np.errstate(all="ignore"):
            array = given.astype(dtype)
            if "float" in dtype.name and "float" in given.dtype.name:
                is_kept = np.isfinite(array) == np.isfinite(given)
            else:
                is_kept = (array == given) & (array.astype(given.dtype) == given)
        if not is_kept.all():
            raise ValueError(f"{name} holds {given[~is_kept][0]}, which the network's type {dtype} cannot hold")
    if "range" in wanted and (is_outside := (array < wanted["range"][0]) | (array > wanted["range"][1])).any():
        value, low, high = (np.broadcast_to(part, array.shape)[is_outside][0] for part in (array, *wanted["range"]))
        raise ValueError(f"{name} holds the index {value}, outside its table's range of {low} to {high}")
    return np.asarray(array, order="C")


def call(**inputs: Any) -> dict[str, np.ndarray]:
    """From NumPy arrays by name to NumPy arrays by name."""
    names = [wanted["name"] for wanted in CARD["inputs"]]
    if unknown := [name for name in inputs if name not in names]:
        raise TypeError(f"the network has no input {', '.join(unknown)}; it takes {', '.join(names)}")
    if lacking := [name for name in names if name not in inputs]:
        raise TypeError(f"the network also needs the input {', '.join(lacking)}")
    arrays = [_checked(wanted, inputs[wanted["name"]]) for wanted in CARD["inputs"]]
    results = MAIN(*(tvm.runtime.tensor(array, DEVICE) for array in arrays))
    results = [results] if hasattr(results, "numpy") else results
    return {output["name"]: result.numpy() for output, result in zip(CARD["outputs"], results, strict=True)}


if __name__ == "__main__":
    example = np.load(FOLDER / "inputs.npz")
    inputs = {wanted["name"]: example[f"arr_{n}"] for n, wanted in enumerate(CARD["inputs"])}
    for name, array in call(**inputs).items():
        print(name, array.dtype, array.shape)
