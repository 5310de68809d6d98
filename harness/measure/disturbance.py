"""Tells from a reference kernel's timings when something else is using the machine."""

from collections import deque
from collections.abc import Callable

import numpy as np

TOLERANCE = 1.25
_MEMORY = 64


class DisturbanceDetector:
    def __init__(self, read: Callable[[], float]) -> None:
        self._read = read
        self._readings = deque((read() for _ in range(3)), maxlen=_MEMORY)

    def slowdown(self) -> float:
        """A new reading, over the usual one."""
        # A low quantile of recent readings, so that a lasting change becomes the new normal.
        usual = float(np.quantile(self._readings, 0.25))
        self._readings.append(self._read())
        return self._readings[-1] / usual
