"""What a run asks of the place where its cells run."""

from typing import Protocol

from harness.measure.survey import Site
from harness.run.finish.stage import FinishJob
from harness.run.plan.groups import Survey
from harness.run.queue import CellQueue
from harness.store.records import Finish
from harness.suite.targets import TargetSpec


class Backend(Protocol):
    def find_site(self, target: TargetSpec, survey: Survey) -> Site:
        """Where all of this target's cells will run."""

    def run_cells(self, queue: CellQueue) -> None:
        """Run and store as many of the waiting cells as the deadline allows."""

    def finish(self, job: FinishJob, draft: Finish) -> Finish:
        """All on one machine."""
