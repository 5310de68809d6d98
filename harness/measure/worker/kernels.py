"""A worker's side of measuring on its own CPU: it keeps the programs it has built, and times them when asked."""

import math
import os
import statistics
import time
from functools import lru_cache
from typing import Any

import tvm

from cost_models.programs.task import Device
from harness.measure import timing
from harness.measure.worker.compiling import Kernel, compile_replayed, reference_kernel
from harness.threads import own_core, use_threads

_kernels: dict[str, Kernel] = {}


def start(device: Device) -> None:
    os.environ["TVM_THREAD_POOL_SPIN_COUNT"] = str(timing.SPIN_COUNT)
    use_threads(device.threads)


def build(key: str, device: Device) -> None:
    """Build the module that was replayed last."""
    _kernels[key] = compile_replayed(key, device)
    # Machine code is made on the first fetch, which must not fall into a timing.
    _kernels[key].library.get_function("main")


def forget() -> None:
    _kernels.clear()


@lru_cache(maxsize=24)
def _storage(position: int, size: int, dtype: str) -> Any:
    return tvm.runtime.tensor(timing.filler(position, size, dtype))


def _tensors(kernel: Kernel) -> list[Any]:
    return [
        _storage(position, math.prod(shape), dtype)._create_view(shape)
        for position, (shape, dtype) in enumerate(kernel.arguments)
    ]


@own_core()
def _samples(kernel: Kernel, best: float, allowed: float) -> list[float]:
    function, tensors = kernel.library["main"], _tensors(kernel)

    def sample(calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            function(*tensors)
        return (time.perf_counter() - started) / calls

    warm_at = time.perf_counter() + timing.WARM_UP_SECONDS
    first = sample(1)
    if timing.needs_one_timing(first, best, allowed):
        return [first]
    while time.perf_counter() < warm_at:
        sample(1)
    warm = sample(1)
    calls, count = timing.calls_and_samples(warm)
    return [warm, *(sample(calls) for _ in range(count - 1))] if calls == 1 else [sample(calls) for _ in range(count)]


def time_program(key: str, best: float, allowed: float) -> tuple[float, int]:
    """The median time, and of how many timings. One much slower than `best`, or over `allowed`, gets one."""
    samples = _samples(_kernels[key], best, allowed)
    return statistics.median(samples), len(samples)


def time_reference(device: Device) -> float:
    return statistics.median(_samples(reference_kernel(device.model_dump_json()), math.inf, math.inf))
