"""What a run asks of the place where its cells run."""

from typing import Protocol

from harness.jobs.run.finish.stage import FinishJob
from harness.jobs.run.plan.groups import Survey
from harness.jobs.run.queue import CellQueue
from harness.measure.survey import Site
from harness.store.final_timings import Finish
from harness.suite.targets import TargetSpec


class Backend(Protocol):
    def find_site(self, target: TargetSpec, survey: Survey) -> Site:
        """Where all of this target's cells will run."""

    def run_cells(self, queue: CellQueue) -> None:
        """Run and store as many of the waiting cells as the deadline allows."""

    def finish(self, job: FinishJob, draft: Finish) -> Finish:
        """All on one machine."""
