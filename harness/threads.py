"""The number of threads that TVM's runtime uses."""

import os

import tvm


def use_threads(threads: int) -> None:
    """Call before the process runs its first kernel. Left alone, TVM uses half the cores on x86."""
    os.environ["TVM_NUM_THREADS"] = str(threads)
    if (actual := tvm.runtime.num_threads()) != threads:
        raise RuntimeError(f"TVM's runtime has {actual} threads, but the target asks for {threads}")
