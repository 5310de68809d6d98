"""Has CUDA kernels compiled where they are built. Left as source, they are compiled by the device at each load."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import tvm
from tvm.support import nvcc

from harness.errors import summary

_CREATE = "ffi.Module.create.cuda"
_COMPILER = "TVM_CUDA_COMPILE_MODE"
_EMPTY_KERNEL = '#include <cuda_fp16.h>\nextern "C" __global__ void nothing() {}'


def _choose_compiler() -> None:
    # TVM's default, NVRTC, needs a further package as well as the toolkit's headers.
    if shutil.which("nvcc"):
        os.environ.setdefault(_COMPILER, "nvcc")


@cache
def _load_stub_driver() -> None:
    """TVM compiles only if its CUDA runtime is loaded. That needs a driver, for which a toolkit has a stand-in."""
    if tvm.get_global_func(_CREATE, allow_missing=True) or not shutil.which("nvcc"):
        return
    # TVM takes the folder above nvcc for the toolkit, which is wrong where nvcc is a wrapper.
    toolkits = (Path(nvcc.find_cuda_path()), Path("/usr/local/cuda"))
    folders = [path for toolkit in toolkits for name in ("lib*", "targets/*/lib") for path in toolkit.glob(name)]
    for folder in folders:
        libraries = [folder / "stubs/libcuda.so", folder / "libcudart.so.13"]
        if all(path.exists() for path in libraries):
            for path in (*libraries, Path(tvm.__file__).parent / "lib/libtvm_runtime_cuda.so"):
                ctypes.CDLL(str(path))
            return


@contextmanager
def building_for(options: dict[str, Any]) -> Iterator[tvm.target.Target]:
    target = tvm.target.Target(options)
    if options["kind"] == "cuda":
        _choose_compiler()
        _load_stub_driver()
    # TVM reads the architecture from the current target, and otherwise asks this machine's GPU.
    with target:
        yield target


def toolkit_problem(arch: str = "sm_80") -> str | None:
    """Why this machine cannot compile a CUDA kernel."""
    _choose_compiler()
    try:
        with tvm.target.Target({"kind": "cuda", "arch": arch}):
            tvm.get_global_func("tvm_callback_cuda_compile")(_EMPTY_KERNEL)
    except Exception as error:
        cause = str(error).partition("Compilation error:")[2].strip().partition("\n")[0] or summary(error)
        found = cause if shutil.which("nvcc") else f"nvcc is not on PATH, and NVRTC fails: {cause}"
        return f"this machine cannot compile CUDA kernels: {found}. Install the CUDA 13 toolkit and a C++ compiler"
    return None
