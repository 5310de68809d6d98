"""A run whose cells and finish stages go to a cluster's workers. Only this process writes the run folder."""

import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness.errors import ModelFailure
from harness.progress import Progress
from harness.run.backends import dask_jobs
from harness.run.backends.dask_workers import DaskWorkers, Job
from harness.run.backends.packed_files import PackedFiles, network_files, written_paths
from harness.run.plan.cells import Plan, PlannedCell
from harness.run.plan.groups import PlannedGroup
from harness.run.runner import Runner
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell
from harness.store.records import Finish, Outcome, now
from harness.workers import ForkServer

_POLL_SECONDS = 0.2
# A cell that takes its worker down with it must not go through the whole cluster.
_MOST_LOSSES = 3


class ClusterRunner(Runner):
    def __init__(
        self, plan: Plan, folder: RunFolder, workers: ForkServer, progress: Progress, cluster: DaskWorkers
    ) -> None:
        super().__init__(plan, folder, workers, progress)
        self._cluster, self._last_work = cluster, time.monotonic()
        self._losses: Counter[str] = Counter()

    def _run_cells(self, waiting: list[PlannedCell], deadline: float | None) -> int:
        queue, ran = list(waiting), 0
        running: list[tuple[PlannedCell, Job]] = []
        stop_at = None if deadline is None else deadline - self._finish_seconds(waiting)
        self._last_work = time.monotonic()
        while running or (queue and time.monotonic() < (stop_at or math.inf)):
            self._dispatch(queue, running, stop_at)
            self._wait(bool(running), queue[0].group.record.target if queue else "")
            for cell, job in [pair for pair in running if self._cluster.has_ended(pair[1])]:
                running[:] = [pair for pair in running if pair[1] is not job]
                if (report := self._cluster.result(job) or self._give_up(cell)) is None:
                    queue.insert(0, cell)
                elif outcome := self._store(cell, report):
                    ran += 1
                    self._report(cell, f"[{ran}/{len(waiting)}] {cell} on {job.worker}", outcome, None)
        return ran

    def _dispatch(
        self, queue: list[PlannedCell], running: list[tuple[PlannedCell, Job]], stop_at: float | None
    ) -> None:
        """In the plan's order, and one cell to a machine."""
        full: set[str] = set()
        for cell in list(queue) if time.monotonic() < (stop_at or math.inf) else []:
            target, model = cell.group.target, cell.model
            if target.name in full or not (free := self._cluster.workers_for(target, [e.machine for _, e in running])):
                full.add(target.name)
                continue
            model = model.relocated(Path.resolve)
            packed = PackedFiles.of([*model.files, *model.weight_folders])
            arguments = (replace(cell, model=model), self._suite, packed, stop_at and stop_at - time.monotonic())
            running.append((cell, self._cluster.send(free[0], dask_jobs.run_cell, *arguments)))
            queue[:] = [other for other in queue if other is not cell]

    def _wait(self, is_working: bool, target: str) -> None:
        if is_working:
            self._last_work = time.monotonic()
        elif time.monotonic() - self._last_work > self._suite.timeouts.device:
            raise ModelFailure(
                f"{target} has had no worker for {self._suite.timeouts.device:g} s. The same command carries on"
            )
        time.sleep(_POLL_SECONDS)

    def _give_up(self, cell: PlannedCell) -> dask_jobs.CellReport | None:
        self._losses[cell.record.key] += 1
        if self._losses[cell.record.key] < _MOST_LOSSES:
            self._progress.say(f"{cell} lost its worker, and will run again")
            return None
        error = f"{_MOST_LOSSES} workers were lost while they ran it"
        outcome = Outcome(status="failed", error=error, trials=0, phases={}, wall_seconds=0, finished=now())
        return dask_jobs.CellReport(outcome, b"", b"")

    def _store(self, cell: PlannedCell, report: dask_jobs.CellReport) -> Outcome | None:
        self._folder.start_cell(cell.record.key)
        self._folder.trials_path(cell.record.key).write_bytes(report.trials)
        with self._folder.log.open("ab") as log:
            log.write(report.log)
        if report.outcome:
            self._folder.write_outcome(cell.record.key, report.outcome)
        return report.outcome

    def _final_timings(self, group: PlannedGroup, cells: list[StoredCell]) -> Finish:
        if group.spec is None or group.network is None:
            return super()._final_timings(group, cells)
        source, folder = self._plan.source, RunFolder(self._folder.path.resolve())
        logs = [folder.trials_path(cell.plan.key).parent for cell in cells]
        packed = PackedFiles.of([group.network.folder, *network_files(group.spec, source), *logs])
        source = replace(source, folder=source.folder.resolve(), places=written_paths(group.spec, source))
        for _ in range(_MOST_LOSSES):
            self._last_work = time.monotonic()
            while not (free := self._cluster.workers_for(group.target)):
                self._wait(False, group.record.target)
            self._progress.say(f"Finishing {group.record.network} / {group.record.target} on {free[0]}")
            job = self._cluster.send(free[0], dask_jobs.finish_group, group, source, folder, cells, packed)
            if finish := self._cluster.result(job):
                return finish
        raise ModelFailure(f"{_MOST_LOSSES} workers were lost while they finished {group.record.network}")
