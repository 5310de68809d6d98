"""The searches that a suite can name."""

import numpy as np

from cost_models import Device, Task
from harness.search.annealing import Annealing
from harness.search.base import Now, Search
from harness.search.evolution import Evolution
from harness.suite.schema import SearchSpec


def make_search(task: Task, settings: SearchSpec, rng: np.random.Generator, now: Now, device: Device) -> Search:
    if settings.name == "metaschedule":
        from harness.search.metaschedule import MetaSchedule

        return MetaSchedule(task, settings, rng, now, device)
    return (Annealing if settings.name == "annealing" else Evolution)(task, settings, rng, now)
