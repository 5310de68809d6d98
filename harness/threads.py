"""How many threads TVM's runtime uses, and where they run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import tvm


def use_threads(threads: int) -> None:
    """Call before the process runs its first kernel. Left alone, TVM uses half the cores on x86."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    if (actual := tvm.runtime.num_threads()) != threads:
        raise RuntimeError(f"TVM's runtime has {actual} threads, but the target asks for {threads}")


@contextmanager
def own_core() -> Iterator[None]:
    """Keep the calling thread off the cores that TVM's other threads are bound to.

    TVM leaves it free. It often wakes on one of theirs, and kernels then run at half speed for some 15 ms.
    """
    if not hasattr(os, "sched_getaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    free = set(allowed)
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(ProcessLookupError):
            if len(cores := os.sched_getaffinity(int(thread.name))) == 1:
                free -= cores
    os.sched_setaffinity(0, free or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
