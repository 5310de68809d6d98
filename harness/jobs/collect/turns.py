"""Times all programs of a task in shuffled turns. Timed batch by batch, they would carry each minute's speed."""

import math
from collections.abc import Callable, Mapping

from harness.analysis.latency import latencies_in_turns
from harness.measure.building import Job
from harness.measure.turns import as_turns, take_turns

MOST_PROGRAMS = 2000
"""The most programs of one task that can take turns. Each holds about 2 MB while it is built."""
# So many timings take a fraction of a second, and count as having met one speed of the machine.
_ROUND = 24
# The share of the fastest that go on, and their turns in multiples of those that all get. The leaders matter most.
_STAGES = ((1, 1), (1 / 3, 1), (1 / 10, 2))
_FEWEST_LEADERS = 4


def time_in_turns(
    jobs: Mapping[str, Job], time_one: Callable[[Job, float], float | None], count: int
) -> dict[str, float]:
    """Seconds by module, with the machine's changes of speed taken out. A program that fails is left out."""
    best = math.inf

    def turn(module: str) -> float | None:
        nonlocal best
        seconds = time_one(jobs[module], best)
        best = min(best, seconds or math.inf)
        return seconds

    rounds, fastest = [], list(jobs)
    for share, multiple in _STAGES:
        leaders = fastest[: max(round(share * len(jobs)), _FEWEST_LEADERS)]
        if not leaders:
            return {}
        rounds += take_turns(leaders, turn, count * multiple, most=_ROUND)
        latencies = latencies_in_turns([as_turns(jobs, rounds)])
        found = {module: latency.seconds for module, latency in latencies.items() if not jobs[module].error}
        fastest = sorted(found, key=found.__getitem__)
    return found
