"""Runs cells and finish stages on a Dask cluster's workers. Only this process writes the run folder."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from harness.errors import ModelFailure
from harness.jobs.run.backends import dask_jobs
from harness.jobs.run.backends.dask_workers import DaskWorkers, Job
from harness.jobs.run.backends.packed_files import Packed, cell_files, network_files, written_paths
from harness.jobs.run.finish.stage import FinishJob
from harness.jobs.run.plan.cells import PlannedCell
from harness.jobs.run.plan.groups import Survey
from harness.jobs.run.queue import CellQueue
from harness.measure.survey import Site
from harness.store.final_timings import Finish
from harness.store.folder import RunFolder
from harness.store.outcomes import Outcome
from harness.store.stamps import now
from harness.suite import SuiteFile
from harness.suite.targets import TargetSpec

_POLL_SECONDS = 0.2
# A cell that takes its worker down with it must not go through the whole cluster.
_MOST_LOSSES = 3
Running = list[tuple[PlannedCell, Job]]


class ClusterBackend:
    def __init__(self, cluster: DaskWorkers, source: SuiteFile, say: Callable[[str], None]) -> None:
        self._cluster, self._suite, self._say, self._last_work = cluster, source.suite, say, time.monotonic()
        self._losses: Counter[str] = Counter()

    def find_site(self, target: TargetSpec, survey: Survey) -> Site:
        return self._cluster.choose_site(target, survey)

    def run_cells(self, queue: CellQueue) -> None:
        unsent, stop_at, self._last_work = list(queue.waiting), queue.stop_at(queue.waiting), time.monotonic()
        running: Running = []
        while running or (unsent and time.monotonic() < (stop_at or math.inf)):
            self._dispatch(unsent, running, stop_at)
            self._wait(bool(running), unsent[0].group.record.target if unsent else "")
            for cell, job in [pair for pair in running if self._cluster.has_ended(pair[1])]:
                running[:] = [pair for pair in running if pair[1] is not job]
                if (report := self._cluster.result(job) or self._give_up(cell)) is None:
                    unsent.insert(0, cell)
                elif outcome := _store(queue.folder, cell.record.key, report):
                    queue.end(cell, outcome, f" on {job.worker}")

    def finish(self, job: FinishJob, draft: Finish) -> Finish:
        network = job.deployment.network
        source = replace(network.source, places=written_paths(network.spec, network.source))
        job = replace(job, deployment=replace(job.deployment, network=replace(network, source=source)))
        plugins = [file for baseline in job.baselines for file in baseline.source.files]
        packed = Packed.of(job, [network.folder, *network_files(network.spec, source), *plugins])
        for _ in range(_MOST_LOSSES):
            self._last_work = time.monotonic()
            while not (free := self._cluster.workers_for(job.target)):
                self._wait(False, job.target.name)
            self._say(f"Finishing {job} on {free[0]}")
            if finish := self._cluster.result(self._cluster.send(free[0], dask_jobs.finish, packed, draft)):
                return finish
        raise ModelFailure(f"{_MOST_LOSSES} workers were lost while they finished {job}")

    def _dispatch(self, unsent: list[PlannedCell], running: Running, stop_at: float | None) -> None:
        """In the plan's order, and one cell to a machine."""
        full: set[str] = set()
        for cell in list(unsent) if time.monotonic() < (stop_at or math.inf) else []:
            target = cell.group.target
            if target.name in full or not (free := self._cluster.workers_for(target, [j.machine for _, j in running])):
                full.add(target.name)
                continue
            packed, left = Packed.of(cell, cell_files(cell)), stop_at and stop_at - time.monotonic()
            running.append((cell, self._cluster.send(free[0], dask_jobs.cell, packed, self._suite, left)))
            unsent[:] = [other for other in unsent if other is not cell]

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
            self._say(f"{cell} lost its worker, and will run again")
            return None
        error = f"{_MOST_LOSSES} workers were lost while they ran it"
        outcome = Outcome(status="failed", error=error, trials=0, phases={}, wall_seconds=0, finished=now())
        return dask_jobs.CellReport(outcome, b"", b"")


def _store(folder: RunFolder, key: str, report: dask_jobs.CellReport) -> Outcome | None:
    folder.start_cell(key)
    folder.trials_path(key).write_bytes(report.trials)
    with folder.log.open("ab") as log:
        log.write(report.log)
    if report.outcome:
        folder.write_outcome(key, report.outcome)
    return report.outcome
