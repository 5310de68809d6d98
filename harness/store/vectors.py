"""Measured programs as arrays, whether they are a run's trials or a data set's records."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from cost_models import Task


class MeasuredProgram(Protocol):
    @property
    def sketch(self) -> int: ...

    @property
    def decisions(self) -> list[int]: ...

    @property
    def seconds(self) -> float | None: ...


def vectors_and_seconds(programs: Sequence[MeasuredProgram], task: Task) -> tuple[np.ndarray, np.ndarray]:
    """A row a program, of its sketch's number and its decisions; and its time, infinite for a failure."""
    vectors = np.array([[program.sketch, *program.decisions] for program in programs], dtype=np.int64)
    seconds = np.array([math.inf if program.seconds is None else program.seconds for program in programs])
    return vectors.reshape(-1, 1 + task.width), seconds
