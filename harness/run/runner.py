"""Takes a plan through its cells and finish stages, resuming what the folder already holds."""

import math
import time
from collections.abc import Collection
from itertools import groupby

from harness.errors import ModelFailure
from harness.measure.link import DeviceLost
from harness.progress import Progress
from harness.run import duration
from harness.run.finish.stage import baselines_of, final_timings
from harness.run.plan.cells import Plan, PlannedCell
from harness.run.plan.groups import PlannedGroup
from harness.run.supervise import supervise
from harness.search.tuning import Round
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell, read_cell, read_group
from harness.store.records import Finish, Outcome
from harness.workers import ForkServer

# The finish stage's length is only a guess, and it must end before the deadline.
_FINISH_MARGIN = 1.25


class Runner:
    def __init__(self, plan: Plan, folder: RunFolder, workers: ForkServer, progress: Progress) -> None:
        self._plan, self._folder, self._workers, self._progress = plan, folder, workers, progress
        self._suite, self._cores = plan.manifest.suite, plan.manifest.machine.cores
        self._forecast = duration.Forecast(self._suite, self._cores)
        self._done: list[PlannedCell] = []

    def run(self, models: Collection[str], deadline: float | None) -> None:
        """Run the cells of `models`. `deadline` is on the monotonic clock."""
        waiting = [cell for cell in self._plan.cells if not self._is_kept(cell) and cell.model.label in models]
        if self._done:
            self._progress.say(f"Keeping {len(self._done)} finished cell(s); {len(waiting)} to run")
        ran = self._run_cells(waiting, deadline)
        if ran < len(waiting):
            self._progress.say(f"The deadline leaves {len(waiting) - ran} cell(s) pending")
        for group in self._plan.groups:
            self._finish(group)
        if ran < len(waiting):
            self._folder.write_manifest(self._plan.manifest.model_copy(update={"closed": True}))

    def _is_kept(self, cell: PlannedCell) -> bool:
        stored = read_cell(self._folder, cell.group.record, cell.record)
        if stored.damage:
            self._progress.say(f"{cell} counts as not run: {stored.damage}")
        if stored.outcome and stored.is_ok:
            self._note_done(cell, stored.outcome.wall_seconds)
        return stored.is_ok

    def _note_done(self, cell: PlannedCell, seconds: float) -> None:
        self._done.append(cell)
        self._forecast.learn(cell.record.group, cell.model.label, cell.model.views, seconds)

    def _expected(self, cells: list[PlannedCell]) -> float:
        return sum(self._forecast.cell(cell.record.group, cell.model.label, cell.model.views) for cell in cells)

    def _finish_seconds(self, coming: list[PlannedCell]) -> float:
        groups = [cell.record.group for cell in (*self._done, *coming)]
        return sum(
            duration.finish_seconds(self._suite, len(group.tasks), groups.count(group.record.key), self._cores)
            for group in self._plan.groups
            if group.network
        )

    def _run_cells(self, waiting: list[PlannedCell], deadline: float | None) -> int:
        """How many were run. A block, which is every model at one seed of one group, starts only if it fits."""
        ran = 0
        for _, members in groupby(waiting, key=lambda cell: (cell.record.group, cell.record.seed)):
            block = list(members)
            stop_at = None if deadline is None else deadline - _FINISH_MARGIN * self._finish_seconds(block)
            if stop_at is not None and time.monotonic() + self._expected(block) > stop_at:
                return ran
            for cell in block:
                if not self._run_cell(cell, f"[{ran + 1}/{len(waiting)}] {cell}", waiting[ran:], stop_at):
                    return ran
                ran += 1
        return ran

    def _run_cell(self, cell: PlannedCell, title: str, remaining: list[PlannedCell], stop_at: float | None) -> bool:
        budget, started = self._suite.budget, time.monotonic()
        own, later = self._expected([cell]), self._expected(remaining[1:]) + self._finish_seconds(remaining)
        estimate = math.inf

        def on_round(trials: int, latest: Round) -> None:
            nonlocal estimate
            estimate, elapsed = latest.estimate, time.monotonic() - started
            share = max(
                trials / (budget.trials or math.inf), sum(latest.phases.values()) / (budget.seconds or math.inf)
            )
            # The forecast gives way to the cell's own pace as it advances.
            left = max(1 - share, 0) * ((1 - share) * own + elapsed)
            self._progress.cell(title, trials, budget.trials, estimate, left + later)

        self._progress.cell(title, 0, budget.trials, estimate, own + later)
        outcome = supervise(cell, self._suite, self._folder, self._workers, on_round, stop_at)
        if outcome is None:
            return False
        self._report(cell, title, outcome, estimate)
        return True

    def _report(self, cell: PlannedCell, title: str, outcome: Outcome, estimate: float | None) -> None:
        if outcome.status != "ok":
            self._progress.say(f"{title}: {outcome.status}: {outcome.error} (more in {self._folder.log})")
            return
        self._note_done(cell, outcome.wall_seconds)
        best = ""
        if estimate is not None:
            best = f", best {estimate * 1e3:.4g} ms" if math.isfinite(estimate) else ", some tasks have no program"
        self._progress.say(f"{title}: done, {outcome.trials} trials in {duration.spell(outcome.wall_seconds)}{best}")

    def _finish(self, group: PlannedGroup) -> None:
        stored = read_group(self._folder, self._plan.manifest, group.record)
        cells = [cell for cell in stored.cells if cell.is_ok]
        if not cells:
            return
        if stored.finish and stored.is_finished and stored.finish.visits >= self._suite.final_timings:
            has_baselines = set(baselines_of(group, self._suite)) <= set(stored.finish.baselines)
            if has_baselines and all(stored.finish.networks[cell.plan.key].status != "failed" for cell in cells):
                return
        try:
            self._folder.add_finish(group.record.key, self._final_timings(group, cells))
        except DeviceLost as error:
            raise ModelFailure(f"{group.record.target}: {error}. The same command carries on") from None

    def _final_timings(self, group: PlannedGroup, cells: list[StoredCell]) -> Finish:
        return final_timings(group, self._plan.source, self._folder, cells, self._workers, self._progress.say)
