"""Times all programs of a task in shuffled turns. Timed batch by batch, they would carry each minute's speed."""

import math
import random
from collections.abc import Mapping
from typing import Any

from harness.analysis.latency import latencies_in_turns
from harness.measure.building import BuildingMeasurer, Job
from harness.store.final_timings import Turns

MOST_PROGRAMS = 2000
"""Of one task. Each holds about 2 MB while it is built."""
# So many timings take a fraction of a second, and count as having met one speed of the machine.
_ROUND = 24
# The share of the fastest that go on, and their turns in multiples of those that all get. The leaders matter most.
_STAGES = ((1, 1), (1 / 3, 1), (1 / 10, 2))
_FEWEST_LEADERS = 4


def time_in_turns(measurer: BuildingMeasurer[Any], jobs: Mapping[str, Job], count: int) -> dict[str, float]:
    """Seconds by module, with the machine's changes of speed taken out. A program that fails is left out."""
    turns, fastest, best = Turns(names=list(jobs), seconds=[]), list(jobs), math.inf
    seconds: dict[str, float] = {}
    for share, multiple in _STAGES:
        if not (names := fastest[: max(round(share * len(jobs)), _FEWEST_LEADERS)]):
            break
        for _ in range(count * multiple):
            random.shuffle(names)
            rounds = math.ceil(len(names) / _ROUND)
            for part in (names[start::rounds] for start in range(rounds)):
                for name in part:
                    measurer.time_one(jobs[name], best)
                    best = min(best, jobs[name].result.seconds or math.inf)
                timed = {name: jobs[name].result.seconds for name in part}
                turns.seconds.append([timed.get(name) for name in turns.names])
        seconds = {
            name: own.seconds for name, own in latencies_in_turns([turns]).items() if not jobs[name].result.error
        }
        fastest = sorted(seconds, key=seconds.__getitem__)
    return seconds
