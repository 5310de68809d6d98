"""How many threads TVM's runtime uses, and where they run."""

import os
from contextlib import suppress
from pathlib import Path

import tvm

from harness.system.topology import allowed_cpus, pinned, this_topology

_ONE_CPU_A_THREAD = -2


def use_threads(threads: int) -> tuple[int, ...]:
    """Call before the process runs its first kernel. Returns the threads' CPUs, the calling thread's first.

    Left alone, TVM uses half the cores on x86, or only the fastest, whatever the affinity mask and the siblings are.
    """
    cpus = this_topology().order[:threads]
    os.environ["TVM_NUM_THREADS"] = str(threads)
    # TVM also narrows the calling thread to these, and every builder would then share them.
    with pinned(allowed_cpus()):
        tvm.get_global_func("runtime.config_threadpool")(_ONE_CPU_A_THREAD, threads, [str(cpu) for cpu in cpus])
    if (actual := tvm.runtime.num_threads()) != threads:
        raise RuntimeError(f"TVM's runtime has {actual} threads, but the target asks for {threads}")
    return cpus


def free_cpus() -> set[int]:
    """The CPUs that no thread of this process is bound to, for the calling thread to run on.

    TVM leaves it free. It often wakes on another thread's CPU, and kernels then run at half speed for some 15 ms.
    """
    free = allowed_cpus()
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(ProcessLookupError):
            if len(cpus := allowed_cpus(int(thread.name))) == 1:
                free -= cpus
    return free or allowed_cpus()
