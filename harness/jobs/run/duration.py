"""Rules of thumb for how long a live run takes on this machine."""

import math
from collections.abc import Iterable
from functools import cache

from harness.suite import NetworkSpec, Suite
from harness.suite.networks import OPERATORS
from harness.system.machine import this_machine

# Round figures in core-seconds that fit results/nightly, for planning only. They never enter a result.
_BUILD = 0.4
_TIMING = 0.03
_COSTLY_CANDIDATE = 0.035
_CHEAP_CANDIDATE = 2e-5
_LEADERS_A_TASK = 4
_USUAL_TASKS = 24
_COMPILE_A_TASK = 0.8
_TURNS_A_PROCESS = 0.6
_BASELINE = 11


@cache
def _cores() -> int:
    return this_machine().cores


def usual_tasks(network: NetworkSpec) -> int:
    """A guess, for a network that has not been imported."""
    return 1 if network.source is None and network.name in OPERATORS else _USUAL_TASKS


def cell_seconds(suite: Suite, is_costly: bool) -> float:
    cores = _cores()
    candidate = _COSTLY_CANDIDATE / cores if is_costly else _CHEAP_CANDIDATE
    search = suite.search.seconds_per_trial or candidate * (suite.search.candidates_per_trial or 0)
    trial = _BUILD / cores + _TIMING + search
    return min((suite.budget.trials or math.inf) * trial, suite.budget.seconds or math.inf) + 2


def finish_seconds(suite: Suite, tasks: int, cells: int) -> float:
    if not cells:
        return 0
    timing, cores = _TURNS_A_PROCESS * suite.final_timings, _cores()
    # Most trials never lead their task, and a network's kernels compile faster together than alone.
    leaders = min(_LEADERS_A_TASK * tasks, (suite.budget.trials or math.inf) / 2)
    each = leaders * (_BUILD / cores + _TIMING) + _COMPILE_A_TASK / 2 * tasks / cores + timing
    return cells * each + (_BASELINE + timing) * len(suite.baselines) * min(1, 0.4 + tasks / _USUAL_TASKS)


def import_seconds(tasks: Iterable[int]) -> float:
    return 10 + sum(2 + _COMPILE_A_TASK * count for count in tasks)
