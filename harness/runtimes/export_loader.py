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


def call(**inputs: Any) -> dict[str, np.ndarray]:
    """From NumPy arrays by name to NumPy arrays by name."""
    arrays = [np.asarray(inputs[own["name"]], own["dtype"], order="C") for own in CARD["inputs"]]
    results = MAIN(*(tvm.runtime.tensor(array, DEVICE) for array in arrays))
    results = [results] if hasattr(results, "numpy") else results
    return {own["name"]: result.numpy() for own, result in zip(CARD["outputs"], results, strict=True)}


if __name__ == "__main__":
    example = np.load(FOLDER / "inputs.npz")
    for name, array in call(**{own["name"]: example[f"arr_{n}"] for n, own in enumerate(CARD["inputs"])}).items():
        print(name, array.dtype, array.shape)
