"""The environment of worker processes. Neither a shell nor a cluster's launcher may change what they time."""

import os
import re

STATED = {
    # Compiling churns through small objects, and glibc by default keeps only seven of each size at hand.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=2048",
}
_REMOVED = re.compile(
    r"MALLOC_.*|PYTHONMALLOC|G?OMP_.*|KMP_(AFFINITY|BLOCKTIME|HW_SUBSET)|.*_NUM_THREADS|TVM_BIND_THREADS"
    r"|TVM_THREAD_POOL_SPIN_COUNT|CUDA_LAUNCH_BLOCKING|.*TF32.*_OVERRIDE"
)
# These change timings too, but a library may not work without them.
_KEPT = re.compile(r"LD_PRELOAD|(MKL|OPENBLAS|DNNL|ONEDNN|ATEN|KMP|NVCC|TVM_CUDA)_.*")


def worker_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _REMOVED.fullmatch(name)} | STATED


def timing_variables() -> dict[str, str]:
    """The part of `worker_environment` that bears on timings."""
    variables = sorted(worker_environment().items())
    return {name: value for name, value in variables if name in STATED or _KEPT.fullmatch(name)}
