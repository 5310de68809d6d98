"""Finds the programs that make a tuned network wrong, so that it can go without them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from cost_models import Task
from harness.store.outcomes import Trial
from harness.store.trials import fastest

IsRight = Callable[[Sequence[Trial]], bool]
"""Whether the network gives the right outputs with these programs, and its other kernels untuned."""


def wrong_programs(
    leaders: list[Trial], seconds: dict[str, float | None], tasks: Sequence[Task], is_right: IsRight
) -> list[Trial]:
    """Each one's task falls back to its next best leader, or with none left to the untuned kernel.

    The list is empty if the network is wrong even without any program.
    """
    found: list[Trial] = []
    while not is_right(best := fastest(leaders, seconds | {trial.module: None for trial in found}, tasks)):
        # The shortest run of programs that is wrong ends with a culprit.
        length = bisect_left(range(len(best)), True, key=lambda count: not is_right(best[:count]))
        if not length:
            return []
        culprit = best[length - 1]
        if tasks[culprit.task].replaces:
            # Where another way to compute a kernel rounds too coarsely, it does so in every program.
            found += [trial for trial in leaders if trial.task == culprit.task]
        else:
            found.append(culprit)
    return found
