"""A worker's side of measuring: it builds programs in memory, keeps them, and times them when asked."""

import math
import os
import statistics
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import tvm
from tvm import te
from tvm.s_tir import meta_schedule as ms

from cost_models.programs.replay import read_decisions, replayer
from cost_models.programs.sketching import module_key
from cost_models.programs.task import Device, Task
from harness.threads import own_core, use_threads

# By default TVM's idle threads spin for about 0.1 s, and would disturb the next worker's timing.
_SPIN_COUNT = 2000
_SLOW_RATIO = 4
# A first call also pays for waking threads and for page faults.
_FIRST_CALL_SECONDS = 1e-3
# After another worker's turn, a core takes about this long to reach its speed.
_WARM_UP_SECONDS = 3e-3
_SAMPLE_SECONDS = 5e-4
_SAMPLES = (3, 7)
_TIMING_SECONDS = 0.02


@dataclass(frozen=True)
class _Kernel:
    library: Any
    arguments: list[tuple[tuple[int, ...], str]]


_scheduled: dict[str, tvm.IRModule] = {}
_kernels: dict[str, _Kernel] = {}


def start(device: Device) -> None:
    os.environ["TVM_THREAD_POOL_SPIN_COUNT"] = str(_SPIN_COUNT)
    use_threads(device.threads)


def replay(task: Task, device: Device, sketch: int, decisions: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The key of the program's module and its real decisions; None if TVM rejects it."""
    schedule = replayer(task, device).schedule(sketch, decisions)
    if schedule is None:
        return None
    key = module_key(schedule.mod)
    _scheduled.clear()
    _scheduled[key] = schedule.mod
    return key, read_decisions(task.sketches[sketch], decisions, schedule)


def build(key: str, device: Device) -> None:
    """Build the module that was replayed last."""
    _kernels[key] = _compile(_scheduled.pop(key), device)


def forget() -> None:
    _kernels.clear()


def _compile(module: tvm.IRModule, device: Device) -> _Kernel:
    # A network lays its weights out when it is compiled, so that step is not timed.
    arguments = ms.arg_info.ArgInfo.from_entry_func(module, remove_preproc=True)
    module = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    library = tvm.tirx.build(module, tvm.target.Target(device.target))
    # Machine code is made on the first fetch, which must not fall into a timing.
    library.get_function("main")
    return _Kernel(library, [(tuple(map(int, info.shape)), str(info.dtype)) for info in arguments])


@lru_cache(maxsize=24)
def _storage(position: int, size: int, dtype: str) -> Any:
    if not dtype.startswith(("float", "bfloat")):
        # Integers may be indices, and only zero is always in range.
        return tvm.runtime.tensor(np.zeros(size, dtype))
    pattern = np.random.default_rng(position).uniform(0.1, 1, 4099).astype(dtype)
    return tvm.runtime.tensor(np.resize(pattern, size))


def _tensors(kernel: _Kernel) -> list[Any]:
    return [
        _storage(position, math.prod(shape), dtype)._create_view(shape)
        for position, (shape, dtype) in enumerate(kernel.arguments)
    ]


@own_core()
def _samples(kernel: _Kernel, best: float, allowed: float) -> list[float]:
    function, tensors = kernel.library["main"], _tensors(kernel)

    def sample(calls: int) -> float:
        started = time.perf_counter()
        for _ in range(calls):
            function(*tensors)
        return (time.perf_counter() - started) / calls

    warm_at = time.perf_counter() + _WARM_UP_SECONDS
    first = sample(1)
    if first > _SLOW_RATIO * best + _FIRST_CALL_SECONDS or first > allowed:
        return [first]
    while time.perf_counter() < warm_at:
        sample(1)
    warm = sample(1)
    calls = math.ceil(_SAMPLE_SECONDS / warm)
    count = int(np.clip(_TIMING_SECONDS / (warm * calls), *_SAMPLES))
    return [warm, *(sample(calls) for _ in range(count - 1))] if calls == 1 else [sample(calls) for _ in range(count)]


def time_program(key: str, best: float, allowed: float) -> tuple[float, int]:
    """The median time, and of how many timings. One much slower than `best`, or over `allowed`, gets one."""
    samples = _samples(_kernels[key], best, allowed)
    return statistics.median(samples), len(samples)


@cache
def _reference(device_json: str) -> _Kernel:
    """A small matrix product on all of the target's threads."""
    device = Device.model_validate_json(device_json)
    left, right, inner = te.placeholder((32, 128)), te.placeholder((128, 64)), te.reduce_axis((0, 128))
    product = te.compute(
        (device.threads, 32, 64), lambda _, i, j: te.sum(left[i, inner] * right[inner, j], axis=inner), "product"
    )
    schedule = tvm.s_tir.Schedule(te.create_prim_func([left, right, product]))
    schedule.parallel(schedule.get_loops(schedule.get_sblock("product"))[0])
    return _compile(schedule.mod, device)


def time_reference(device: Device) -> float:
    return statistics.median(_samples(_reference(device.model_dump_json()), math.inf, math.inf))
