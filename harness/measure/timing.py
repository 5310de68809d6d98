"""How often a program is timed, and on what. The rule is the same on every device."""

import math

import numpy as np

_SLOW_RATIO = 4
# A first call pays for page faults and for waking threads, which the system may hold back for a few of its ticks.
_LONGEST_STALL_SECONDS = 0.015
_SAMPLE_SECONDS = 5e-4
_SAMPLES = (3, 7)
_TIMING_SECONDS = 0.02
# By default TVM's idle threads spin for about 0.1 s, and would disturb the next timing.
SPIN_COUNT = 2000
# After a rest, a core takes about this long to reach its speed.
WARM_UP_SECONDS = 3e-3
Arguments = list[tuple[tuple[int, ...], str]]
"""The shape and type of each of a kernel's tensors."""


def needs_one_timing(first: float, best: float, allowed: float) -> bool:
    return first > _SLOW_RATIO * best + _LONGEST_STALL_SECONDS or first > allowed


def calls_and_samples(warm: float) -> tuple[int, int]:
    """For a program that takes `warm` seconds: the calls in one sample, and how many samples."""
    calls = math.ceil(_SAMPLE_SECONDS / max(warm, 1e-7))
    return calls, int(np.clip(_TIMING_SECONDS / max(warm * calls, _SAMPLE_SECONDS), *_SAMPLES))


def filler(position: int, size: int, dtype: str) -> np.ndarray:
    if not dtype.startswith(("float", "bfloat")):
        # Integers may be indices, and only zero is always in range.
        return np.zeros(size, dtype)
    return np.resize(np.random.default_rng(position).uniform(0.1, 1, 4099).astype(dtype), size)
