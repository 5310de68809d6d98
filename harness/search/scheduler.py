"""Decides which task gets the next round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

FIRST_ROUND = 2
# Past these, a task is given up: nothing of it runs, or its space holds nothing new.
_MOST_FAILURES = 16
_MOST_EMPTY_ROUNDS = 3
# As in Ansor's gradient rule: the share of the expected gain that rests on the last round's.
_HINDSIGHT = 0.2


@dataclass
class TaskProgress:
    weight: int
    trials: int = 0
    best: float = math.inf
    last_gain: float = 0.0
    """Seconds gained for each trial of the last round."""
    empty_rounds: int = 0
    retired: bool = False

    @property
    def is_tuned(self) -> bool:
        return math.isfinite(self.best)

    @property
    def expected_gain(self) -> float:
        return self.weight * (_HINDSIGHT * self.last_gain + (1 - _HINDSIGHT) * self.best / self.trials)


class TaskScheduler:
    """Every task gets a valid program first. Then trials go where the network stands to gain most."""

    def __init__(self, weights: Sequence[int], round_size: int) -> None:
        self.tasks = [TaskProgress(weight) for weight in weights]
        self._round_size = round_size

    @property
    def estimate(self) -> float:
        """The network's latency as the weighted sum of its best programs; infinite until all have one."""
        return sum(task.weight * task.best for task in self.tasks)

    def next_round(self, trials_left: float) -> tuple[int, int] | None:
        """A task and its number of trials; None when there is nothing left to try."""
        active = {index: task for index, task in enumerate(self.tasks) if not task.retired}
        if not active or trials_left < 1:
            return None
        if waiting := [index for index, task in active.items() if not task.is_tuned]:
            share = max(min(trials_left / len(waiting), FIRST_ROUND), 1)
            return min(waiting, key=lambda index: active[index].trials), int(share)
        return max(active, key=lambda index: active[index].expected_gain), int(min(self._round_size, trials_left))

    def record(self, index: int, seconds: Sequence[float]) -> None:
        """A round's times; `inf` is a failure."""
        task = self.tasks[index]
        best = min([task.best, *seconds])
        task.last_gain = (task.best - best) / len(seconds) if seconds and task.is_tuned else 0.0
        task.best, task.trials = best, task.trials + len(seconds)
        task.empty_rounds = 0 if seconds else task.empty_rounds + 1
        if task.empty_rounds >= _MOST_EMPTY_ROUNDS or (not task.is_tuned and task.trials >= _MOST_FAILURES):
            task.retired = True
