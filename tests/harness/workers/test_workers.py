import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import psutil
import pytest

from harness import InputError
from harness.system.workers import ObjectWorker, Pool, Worker, WorkerCrash, WorkerFailure, WorkerTimeout, fork_server
from tests.support.rpc import wait_until


@pytest.fixture(scope="module")
def light():
    with fork_server() as handle:
        yield handle


def is_gone(pid):
    try:
        return (
            psutil.Process(pid).status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([psutil.Process(pid)], 5)[1]
        )
    except psutil.NoSuchProcess:
        return True


def test_an_exception_leaves_the_worker_usable(light):
    with Worker(light) as worker:
        with pytest.raises(WorkerFailure, match="ZeroDivisionError"):
            worker.call(lambda: 1 / 0)
        assert worker.call(os.getpid) == worker.pid != os.getpid()


def test_a_crash_names_its_signal(light):
    with pytest.raises(WorkerCrash, match="SIGSEGV"):
        light.call(lambda address: __import__("ctypes").string_at(address), 0)
    with pytest.raises(WorkerCrash, match=r"exited \(7\)"):
        light.call(os._exit, 7)


def test_a_hang_ends_the_worker_with_all_it_started(light):
    worker = Worker(light)
    child = worker.call(lambda: subprocess.Popen(["sleep", "60"]).pid)
    with pytest.raises(WorkerTimeout):
        worker.call(time.sleep, 60, timeout=0.1)
    assert is_gone(worker.pid) and is_gone(child)


def test_a_full_disk_is_not_the_works_failure(light):
    def fill():
        raise OSError(errno.ENOSPC, "full")

    with pytest.raises(OSError, match="No space left"):
        light.call(fill)


def test_a_pool_keeps_order_and_replaces_the_dead(light):
    with Pool(2, lambda: Worker(light)) as pool:
        with pytest.raises(WorkerCrash):
            pool.run([os.abort], before=lambda _: None)
        assert pool.run([lambda n=n: n * n for n in range(9)], before=lambda _: None) == [n * n for n in range(9)]


def test_the_fork_servers_end_takes_workers_and_scratch_along():
    with fork_server() as handle:
        worker = Worker(handle)
    assert is_gone(worker.pid) and not handle.scratch.exists()
    worker.stop()


def test_each_worker_holds_an_object_of_its_own(light):
    with ObjectWorker(light, list) as first, ObjectWorker(light, list) as second:
        first.ask(list.append, 1)
        assert (first.ask(list.copy), second.ask(list.copy)) == ([1], [])
    with pytest.raises(WorkerFailure, match="ZeroDivisionError"):
        ObjectWorker(light, lambda: 1 / 0)


def test_a_worker_stands_still_outside_its_turn(light):
    with Worker(light) as worker:
        for _ in range(2):
            with worker.resumed():
                assert worker.call(os.getpid, timeout=30) == worker.pid
            wait_until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
    assert is_gone(worker.pid)


def test_a_child_in_a_session_of_its_own_ends_with_its_worker_and_no_sooner(light):
    def daemon():
        return int(subprocess.check_output("setsid sh -c 'setsid sleep 60 >/dev/null & echo $!'", shell=True))

    with Worker(light) as worker:
        child = worker.call(daemon)
        light.call(os.getpid)
        assert psutil.Process(child).status() != psutil.STATUS_ZOMBIE
    assert not psutil.pid_exists(child)


def test_a_full_disk_is_found_deep_in_a_compilers_message(light):
    def link():
        try:
            raise RuntimeError("Compilation error:\nfirst\nld: final link failed: No space left on device\nmore\nlast")
        except RuntimeError as error:
            raise InputError("the network is at fault") from error

    with pytest.raises(OSError, match="No space left"):
        light.call(link)


def test_a_crash_on_a_full_disk_is_the_disks_fault(light, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    with pytest.raises(OSError, match="No space left"):
        light.call(os.abort)


def test_a_long_temporary_path_works_and_is_left_empty(tmp_path, monkeypatch):
    (folder := tmp_path / ("long " * 40)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (folder / "tunebench-killed").mkdir()
    (folder / "tunebench-killed/.held").touch()
    with fork_server() as first, fork_server():
        made = first.call(tempfile.mkdtemp)
        assert made.startswith(str(folder)) and len(list(folder.iterdir())) == 2
    assert not list(folder.iterdir())


def test_the_loss_of_the_fork_server_is_not_the_works_failure():
    with fork_server() as handle, Worker(handle) as worker, pytest.raises(OSError, match="starts workers has ended"):
        worker.call(lambda: os.kill(os.getppid(), signal.SIGKILL) or time.sleep(30))


# PyTorch's own check, as a build for CUDA would run it when TVM is imported.
ASKS_FOR_A_GPU = """
import torch
from tvm_ffi._optional_torch_c_dlpack import patch_torch_cuda_stream_protocol

started = []
torch.cuda._is_compiled = lambda: True
torch.cuda._raw_device_count_nvml = lambda: -1
torch._C._cuda_getDeviceCount = lambda: started.append("driver") or 1
patch_torch_cuda_stream_protocol()
"""


@pytest.mark.parametrize("visible", ["MIG-7f3a", None], ids=["MIG", "no NVML"])
def test_the_fork_server_leaves_the_gpus_driver_to_its_workers(workers, visible, tmp_path, monkeypatch):
    (tmp_path / "asks.py").write_text(ASKS_FOR_A_GPU)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with fork_server() as server:
        server.preload("asks")
        assert server.call(lambda: sys.modules["asks"].started) == []
        assert server.call(os.getenv, "CUDA_VISIBLE_DEVICES") == visible


def test_a_launchers_settings_do_not_reach_a_worker():
    # The first four are those of Dask's nanny.
    names = "MALLOC_TRIM_THRESHOLD_ OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS OMP_PROC_BIND".split()
    script = (
        "import os\nfrom harness.system.workers import fork_server\n"
        "with fork_server() as server: print(server.call(lambda: open('/proc/self/environ').read()))"
    )
    env = os.environ | dict.fromkeys(names, "1") | {"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=1", "MINE": "1"}
    said = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    found = dict(entry.split("=", 1) for entry in said.split("\0") if "=" in entry)
    assert not found.keys() & names and "trim" not in found["GLIBC_TUNABLES"] and found["MINE"] == "1"
