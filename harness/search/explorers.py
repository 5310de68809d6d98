"""The searches that a suite can name."""

import numpy as np

from cost_models import Task
from harness.search.annealing import Annealing
from harness.search.evolution import Evolution
from harness.search.explorer import Explorer
from harness.suite.schema import SearchSpec


def make_explorer(task: Task, settings: SearchSpec, rng: np.random.Generator) -> Explorer:
    return (Annealing if settings.name == "annealing" else Evolution)(task, settings, rng)
