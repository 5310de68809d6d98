"""Decides which task gets the next round."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

# For a task that has no valid program yet.
_SMALL_ROUND = 2
# Past these, a task is given up: nothing of it runs, or its space holds nothing new.
_MOST_FAILURES = 16
_MOST_EMPTY_ROUNDS = 3
# As in Ansor's gradient rule: the share of the expected gain that rests on the last round's.
_HINDSIGHT = 0.2
# A task that is a fifth behind its alternative gets half as many trials, and one that is twice as slow a sixteenth.
_BEHIND_POWER = 4
_UNTRIED_CHANCE = 0.25
# Idle builders are no reason to spend trials on a task that promises less than this share of the best one's gain.
_LEAST_GAIN_BESIDE = 0.25


@dataclass
class TaskProgress:
    weight: int
    trials: int = 0
    best: float = math.inf
    last_gain: float = 0.0
    """Seconds gained for each trial of the last round."""
    empty_rounds: int = 0
    retired: bool = False
    """It gets no more rounds, so the others share its trials."""
    is_declined: bool = False
    """The model wants no more measurements of it. Its rounds still count against the budget, which saves their time."""

    @property
    def is_tuned(self) -> bool:
        return math.isfinite(self.best)


def _expected_gain(task: TaskProgress, best: float) -> float:
    """`best` is the least time of the task and of those that it competes with."""
    if not task.is_tuned:
        return task.weight * best / (task.trials + _SMALL_ROUND) * _UNTRIED_CHANCE
    chance = (best / task.best) ** _BEHIND_POWER
    return task.weight * chance * (_HINDSIGHT * task.last_gain + (1 - _HINDSIGHT) * best / task.trials)


class TaskScheduler:
    """Every kernel gets a valid program first. Then trials go where the network stands to gain most."""

    def __init__(self, weights: Sequence[int], round_size: int, kernels: Sequence[int] | None = None) -> None:
        """`kernels` has the same number for tasks that replace each other."""
        self.tasks = [TaskProgress(weight) for weight in weights]
        self._round_size, self._kernels = round_size, kernels or range(len(weights))
        self._skipped_trials = 0

    @property
    def estimate(self) -> float:
        """The network's latency as the weighted sum of its best programs; infinite until all have one."""
        return sum(self.tasks[kernel].weight * best for kernel, best in self._bests().items())

    def _bests(self) -> dict[int, float]:
        bests = dict.fromkeys(self._kernels, math.inf)
        for kernel, task in zip(self._kernels, self.tasks, strict=True):
            bests[kernel] = min(bests[kernel], task.best)
        return bests

    def first_trials(self) -> list[int]:
        """A task for each kernel that has had no trial. An alternative is likely to win, so it is that task."""
        tried = {kernel for kernel, task in zip(self._kernels, self.tasks, strict=True) if task.trials}
        firsts: dict[int, int] = {}
        for index, (kernel, task) in enumerate(zip(self._kernels, self.tasks, strict=True)):
            if not task.retired and kernel not in tried and firsts.get(kernel, kernel) == kernel:
                firsts[kernel] = index
        return list(firsts.values())

    def next_round(self, trials_left: float, besides: Collection[int] = ()) -> tuple[int, int] | None:
        """A task and its number of trials; None when there is nothing left to try beside the tasks `besides`."""
        while turn := self._most_promising(trials_left - self._skipped_trials, besides):
            index, count = turn
            task = self.tasks[index]
            if not task.is_declined:
                return turn
            task.trials, task.last_gain = task.trials + count, 0.0
            self._skipped_trials += count
            # Without a limit of trials, there is no share to keep.
            task.retired = math.isinf(trials_left)
        return None

    def _most_promising(self, trials_left: float, besides: Collection[int]) -> tuple[int, int] | None:
        active = {index: task for index, task in enumerate(self.tasks) if not task.retired}
        bests = self._bests()
        if all(task.is_declined for task in active.values()) or trials_left < 1:
            return None
        if waiting := [index for index in active if math.isinf(bests[self._kernels[index]])]:
            share = max(min(trials_left / len({self._kernels[index] for index in waiting}), _SMALL_ROUND), 1)
            free = [index for index in waiting if index not in besides]
            return (min(free, key=lambda index: active[index].trials), int(share)) if free else None
        gains = {index: _expected_gain(task, bests[self._kernels[index]]) for index, task in active.items()}
        least = _LEAST_GAIN_BESIDE * max(gains.values())
        if not (free := [index for index in active if index not in besides and gains[index] >= least]):
            return None
        index = max(free, key=lambda index: gains[index])
        return index, int(min(self._round_size if active[index].is_tuned else _SMALL_ROUND, trials_left))

    def next_rounds(self, trials_left: float, most: int) -> dict[int, int]:
        """The numbers of trials of up to `most` tasks, whose rounds may be measured together."""
        counts: dict[int, int] = {}
        while len(counts) < most and (turn := self.next_round(trials_left - sum(counts.values()), counts)):
            index, count = turn
            counts[index] = count
        return counts

    def record(self, index: int, seconds: Sequence[float]) -> None:
        """`seconds` has a round's times, with `inf` for a failure."""
        task = self.tasks[index]
        best = min([task.best, *seconds])
        task.last_gain = (task.best - best) / len(seconds) if seconds and task.is_tuned else 0.0
        task.best, task.trials = best, task.trials + len(seconds)
        task.empty_rounds = 0 if seconds else task.empty_rounds + 1
        if task.empty_rounds >= _MOST_EMPTY_ROUNDS or (not task.is_tuned and task.trials >= _MOST_FAILURES):
            task.retired = True
