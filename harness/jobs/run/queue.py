"""The cells that a run has still to do, and how long they should take. A back end takes its work from here."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable

from harness.jobs.run.plan.cells import Plan, PlannedCell
from harness.search.tuning import Round
from harness.store.folder import RunFolder
from harness.store.outcomes import Outcome
from harness.system.progress import Progress, format_duration

# The finish stage's length is only a guess, and it must end before the deadline.
_FINISH_MARGIN = 1.5


class CellQueue:
    def __init__(self, plan: Plan, folder: RunFolder, progress: Progress, deadline: float | None) -> None:
        """`deadline` is on the monotonic clock."""
        self.suite, self.folder, self.say = plan.manifest.suite, folder, progress.say
        self.waiting: list[PlannedCell] = []
        self._groups, self._progress, self._deadline = plan.groups, progress, deadline
        self._done: list[PlannedCell] = []
        self._taken: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self._ratios: list[float] = []
        self._ended, self._estimate = 0, math.nan

    def note_done(self, cell: PlannedCell, seconds: float) -> None:
        self._done.append(cell)
        self._taken[cell.record.group, cell.model.label].append(seconds)
        self._ratios.append(seconds / cell.usual_seconds(self.suite))

    def expected_seconds(self, cells: list[PlannedCell]) -> float:
        """By a rule of thumb at first, and then by what this run's own cells took."""
        scale, most = statistics.median(self._ratios or [1]), (self.suite.budget.seconds or math.inf) + 2

        def expected(cell: PlannedCell) -> float:
            if taken := self._taken[cell.record.group, cell.model.label]:
                return statistics.fmean(taken)
            return min(scale * cell.usual_seconds(self.suite), most)

        return sum(map(expected, cells))

    def stop_at(self, coming: list[PlannedCell]) -> float | None:
        """When these cells must have ended, if their finish stages are to meet the deadline."""
        return None if self._deadline is None else self._deadline - _FINISH_MARGIN * self._finish_seconds(coming)

    def follow(self, cell: PlannedCell) -> Callable[[int, Round], None]:
        """Shows that the cell starts, and returns what shows each of its rounds."""
        budget, started, title = self.suite.budget, time.monotonic(), self._title(cell)
        own = self.expected_seconds([cell])
        later = self.expected_seconds(self.waiting) - own + self._finish_seconds(self.waiting)

        def on_round(trials: int, latest: Round) -> None:
            self._estimate, seconds = latest.estimate, sum(latest.phases.values())
            share = max(trials / (budget.trials or math.inf), seconds / (budget.seconds or math.inf))
            # The forecast gives way to the cell's own pace as it advances.
            left = max(1 - share, 0) * ((1 - share) * own + time.monotonic() - started)
            self._progress.cell(title, trials, budget.trials, self._estimate, left + later)

        self._estimate = math.inf
        self._progress.cell(title, 0, budget.trials, math.inf, own + later)
        return on_round

    def end(self, cell: PlannedCell, outcome: Outcome, where: str = "") -> None:
        title = self._title(cell) + where
        self.waiting = [other for other in self.waiting if other is not cell]
        self._ended += 1
        if outcome.status != "ok":
            self.say(f"{title}: {outcome.status}: {outcome.error} (more in {self.folder.log})")
            return
        self.note_done(cell, outcome.wall_seconds)
        best = f", best {self._estimate * 1e3:.4g} ms" if math.isfinite(self._estimate) else ""
        lacking = ", some tasks have no program" * math.isinf(self._estimate)
        self.say(f"{title}: done, {outcome.trials} trials in {format_duration(outcome.wall_seconds)}{best}{lacking}")

    def _title(self, cell: PlannedCell) -> str:
        return f"[{self._ended + 1}/{self._ended + len(self.waiting)}] {cell}"

    def _finish_seconds(self, coming: list[PlannedCell]) -> float:
        groups = [cell.record.group for cell in (*self._done, *coming)]
        return sum(group.finish_seconds(self.suite, groups.count(group.record.key)) for group in self._groups)
