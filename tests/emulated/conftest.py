"""Stand-ins for a GPU and for an Arm board. They show whether results are right, and their times mean nothing."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock

from harness.system.workers import fork_server
from tests.support.manual import DOCS, blocks

CUDA = Path(__file__).with_name("cuda")


def require(*programs):
    if (lacking := [program for program in programs if not shutil.which(program)]) and not os.environ.get("CI"):
        pytest.skip(f"needs {', '.join(lacking)}")


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """Calls `build(folder)`, unless this or another process of the test session has."""
    base = tmp_path_factory.getbasetemp()
    root = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def once(name, build):
        folder = root / name
        with FileLock(root / f"{name}.lock"):
            if not (folder / "done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                (folder / "done").touch()
        return folder

    return once


@pytest.fixture(scope="session")
def driver(built_once):
    """From a compiler to the folder with the stand-ins for NVIDIA's two libraries. One of them holds everything."""

    def for_compiler(compiler):
        def build(folder):
            for name, source in (("libcuda.so.1", os.devnull), ("libcudart.so.13", CUDA / "driver.cc")):
                options = ["-O1", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", f"-Wl,-soname,{name},--default-symver"]
                subprocess.run([compiler, *options, "-xc++", source, "-o", folder / name], check=True)

        require(compiler)
        return built_once(f"driver-{compiler}", build)

    return for_compiler


@pytest.fixture
def toolkit(driver, monkeypatch):
    """Puts the stand-in for nvcc first, for commands and fork servers that start from now on."""
    monkeypatch.setenv("PATH", f"{CUDA / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("EMULATED_DRIVER", str(driver("g++")))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("TVM_CUDA_COMPILE_MODE", raising=False)


@pytest.fixture
def start_server(workers, toolkit, monkeypatch):
    """Starts a fork server with these further variables. With `has_gpu`, it and all later processes see the GPU."""
    with ExitStack() as stack:

        def start(has_gpu=True, **variables):
            libraries = {"LD_LIBRARY_PATH": os.environ["EMULATED_DRIVER"]} if has_gpu else {}
            for name, value in (libraries | variables).items():
                monkeypatch.setenv(name, str(value))
            server = stack.enter_context(fork_server())
            server.preload("tests.emulated.plug_in")
            return server

        yield start


@pytest.fixture
def gpu(start_server):
    return start_server()


@pytest.fixture
def without_gpu(start_server):
    """A machine that has only the toolkit."""
    return start_server(has_gpu=False)


@pytest.fixture(scope="session")
def board(built_once):
    """The folder that the manual's recipe makes."""

    def build(folder):
        (recipe,) = [block for block in blocks("guides/targets.md", "sh") if "board_server.cc" in block]
        (folder / "harness").symlink_to(DOCS.parent / "harness")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(["sh", "-ec", recipe], cwd=folder, env=os.environ | {"PATH": path}, check=True)
        shutil.rmtree(folder / "wheels")

    require("aarch64-linux-gnu-g++", "qemu-aarch64")
    return built_once("board", build) / "board"
