"""Runs cells on this machine, one at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby

from harness.jobs.run.cell import run_cell
from harness.jobs.run.finish.stage import FinishJob, run_finish
from harness.jobs.run.plan.groups import Survey
from harness.jobs.run.queue import CellQueue
from harness.measure.supervisor import DeadlineReached
from harness.measure.survey import Site
from harness.store.final_timings import Finish
from harness.suite import Suite
from harness.suite.targets import TargetSpec
from harness.system.load import LoadMeter
from harness.system.machine import BUSY_LOAD
from harness.system.workers import ForkServer


class LocalBackend:
    def __init__(self, suite: Suite, workers: ForkServer, say: Callable[[str], None], carries_on: bool = False) -> None:
        self._suite, self._workers, self._say, self._load = suite, workers, say, LoadMeter()
        self._carries_on = carries_on

    def find_site(self, target: TargetSpec, survey: Survey) -> Site:
        return survey(target, self._suite.timeouts.device, self._workers)

    def run_cells(self, queue: CellQueue) -> None:
        """A block, which is every model at one seed of one group, starts only if it fits."""
        if (load := self._load.share() or 0) > BUSY_LOAD:
            self._say(f"warning: this machine is busy: other work takes {load:.0%} of its cores, and disturbs timings")
        with suppress(DeadlineReached):
            for _, members in groupby(list(queue.waiting), key=lambda cell: (cell.record.group, cell.record.seed)):
                stop_at = queue.stop_at(block := list(members))
                if stop_at is not None and time.monotonic() + queue.expected_seconds(block) > stop_at:
                    return
                for cell in block:
                    show = queue.follow(cell)
                    outcome = run_cell(cell, queue.suite, queue.folder, self._workers, show, stop_at, self._carries_on)
                    queue.end(cell, outcome)

    def finish(self, job: FinishJob, draft: Finish) -> Finish:
        return run_finish(job, draft, self._workers, self._say)
