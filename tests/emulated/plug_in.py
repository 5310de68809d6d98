"""A fork server that already has TVM imports this, and is then as if it had started with the emulated GPU."""

import ctypes
import os
from pathlib import Path

import tvm

from harness.measure.worker import compiling

# The kernel that watches a GPU's load takes microseconds there, and would take minutes here.
compiling.REFERENCE_DEPTH, compiling.GPU_PRODUCTS = 2, 1

if (driver := os.environ["EMULATED_DRIVER"]) == os.environ.get("LD_LIBRARY_PATH"):
    for name in ("libcuda.so.1", "libcudart.so.13"):
        ctypes.CDLL(str(Path(driver, name)))
    ctypes.CDLL(str(Path(tvm.__file__).parent / "lib/libtvm_runtime_cuda.so"))
