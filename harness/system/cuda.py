"""Has CUDA kernels compiled where they are built, and with exact arithmetic.

TVM asks for fast math, in which a power of a negative number is NaN. So no kernel may leave here as source, which
whoever loads it would compile in that way.
"""

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm.support import cc, nvcc

from harness.errors import summary

_COMPILER = "TVM_CUDA_COMPILE_MODE"
_NO_FAST_MATH = "TVM_CUDA_NVCC_NO_FAST_MATH"
_EMPTY_KERNEL = '#include <cuda_fp16.h>\nextern "C" __global__ void nothing() {}'
# All that TVM calls while it only compiles. The number is CUDA's for "no device".
_PLACEHOLDER = 'extern "C" int cudaGetDeviceCount(int* count) { return 100; }'
_OLDEST_OF_CUDA_13 = 75
_TEGRAS = (53, 62, 72, 87, 101, 110)


def _generation(arch: str) -> int:
    return int("".join(filter(str.isdigit, arch)) or 0)


def runs_on(arch: str, gpu_arch: str) -> bool:
    """Whether a binary loads. TVM adds no PTX, from which a driver could make another."""
    built, offered = _generation(arch), _generation(gpu_arch)
    if arch.endswith("a") or built in _TEGRAS or offered in _TEGRAS:
        return built == offered
    return built // 10 == offered // 10 and built <= offered


def _uses_nvcc() -> bool:
    # TVM's default, NVRTC, needs a further package as well as the toolkit's headers.
    return os.environ.setdefault(_COMPILER, "nvcc" if shutil.which("nvcc") else "nvrtc").lower() == "nvcc"


def _turn_off_fast_math() -> None:
    if _uses_nvcc():
        if _NO_FAST_MATH not in Path(nvcc.__file__).read_text():
            raise RuntimeError(f"this TVM lacks {_NO_FAST_MATH}, without which nvcc's arithmetic is wrong")
        os.environ[_NO_FAST_MATH] = "1"
        return
    from cuda.bindings import nvrtc

    # For NVRTC, TVM has no switch, and no later option undoes that one.
    compile_program = nvrtc.nvrtcCompileProgram

    def compile_exactly(program: Any, _: int, options: list[bytes]) -> Any:
        kept = [option for option in options if option != b"--use_fast_math"]
        return compile_program(program, len(kept), kept)

    nvrtc.nvrtcCompileProgram = compile_exactly


def _load_or_replace(library: str) -> None:
    with suppress(OSError):
        ctypes.CDLL(library)
        return
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "placeholder.cc"), str(Path(folder, library))
        source.write_text(_PLACEHOLDER)
        cc.create_shared(built, [str(source)], options=[f"-Wl,-soname,{library},--default-symver"])
        ctypes.CDLL(built)


@cache
def _prepare() -> None:
    _turn_off_fast_math()
    # TVM compiles only if its CUDA runtime is loaded, which needs libraries that a machine without a GPU lacks.
    if not tvm.runtime.enabled("cuda"):
        _load_or_replace("libcuda.so.1")
        _load_or_replace("libcudart.so.13")
        tvm_ffi.load_module(Path(tvm.libinfo.find_libtvm_runtime()).with_name("libtvm_runtime_cuda.so"))


@contextmanager
def building_for(options: dict[str, Any]) -> Iterator[tvm.target.Target]:
    target = tvm.target.Target(options)
    if options["kind"] == "cuda":
        _prepare()
    # TVM reads the architecture from the current target, and otherwise asks this machine's GPU.
    with target:
        yield target


def toolkit_problem(arch: str) -> str | None:
    """Why this machine cannot compile a CUDA kernel."""
    try:
        with building_for({"kind": "cuda", "arch": arch}):
            tvm.get_global_func("tvm_callback_cuda_compile")(_EMPTY_KERNEL)
    except Exception as error:
        cause = str(error).partition("Compilation error:")[2].strip().partition("\n")[0] or summary(error)
        found = cause if _uses_nvcc() else f"nvcc is not in use, and NVRTC fails: {cause}"
        advice = "Install the CUDA 13 toolkit and a C++ compiler"
        if _generation(arch) < _OLDEST_OF_CUDA_13:
            advice = (
                f"TVM's wheel is made for CUDA 13, which dropped every GPU before sm_{_OLDEST_OF_CUDA_13}. "
                f"For {arch}, replay records, or use a build of TVM for CUDA 12"
            )
        return f"this machine cannot compile CUDA kernels: {found}. {advice}"
    return None


def compiler_version() -> str:
    if _uses_nvcc():
        said = subprocess.check_output(["nvcc", "--version"], text=True)
        return " ".join(["nvcc", *re.findall(r", V(\S+)", said)])
    from cuda.bindings import nvrtc

    _, major, minor = nvrtc.nvrtcVersion()
    return f"NVRTC {major}.{minor}"
