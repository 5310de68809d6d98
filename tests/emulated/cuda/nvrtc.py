"""Stands in for `cuda.bindings.nvrtc`, with the calls that TVM makes. It hands the work to the stand-in for nvcc."""

import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

nvrtcResult = SimpleNamespace(NVRTC_SUCCESS=0)


def nvrtcVersion():
    return 0, 13, 0


def nvrtcCreateProgram(source, *_):
    # TVM puts a preamble for NVRTC's own headers first, and takes out the header that g++ needs.
    return 0, SimpleNamespace(source=b"#include <cuda.h>\n" + source[source.index(b"#ifdef __CUDACC_RTC__") :])


def nvrtcCompileProgram(program, count, options):
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "source.cu"), Path(folder, "out")
        source.write_bytes(program.source)
        subprocess.run([Path(__file__).with_name("bin") / "nvcc", *options[:count], "-o", out, source], check=True)
        program.binary = out.read_bytes()
    return (0,)


def nvrtcGetCUBINSize(program):
    return 0, len(program.binary)


def nvrtcGetCUBIN(program, buffer):
    buffer[:] = program.binary
    return (0,)


def nvrtcDestroyProgram(program):
    return (0,)
