import errno
import os
import subprocess
import time

import psutil
import pytest

from harness.workers import ObjectWorker, Pool, Worker, WorkerCrash, WorkerFailure, WorkerTimeout, fork_server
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
