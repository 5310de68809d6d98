"""The finish stage of one group: its leading programs, then its whole networks, timed afresh on one machine."""

from collections.abc import Callable
from dataclasses import dataclass

from cost_models import Task
from harness.errors import ModelFailure
from harness.measure.supervisor import ATTEMPTS, Emit, JobFailure, JobKilled, supervise
from harness.networks.loading import preload_sources
from harness.runtimes.base import Deployment
from harness.runtimes.planning import Baseline
from harness.store.final_timings import Finish
from harness.store.outcomes import Trial
from harness.suite.targets import TargetSpec
from harness.system.load import LoadMeter
from harness.system.workers import ForkServer


@dataclass(frozen=True)
class FinishJob:
    network: str
    target: TargetSpec
    deployment: Deployment
    tasks: list[Task]
    baselines: list[Baseline]
    leaders: dict[str, list[Trial]]
    """For each cell, the trials that ever led their task."""

    def __str__(self) -> str:
        return f"{self.network} / {self.target.name}"


def _time_afresh(emit: Emit[str], job: FinishJob, finish: Finish, workers: ForkServer) -> Finish:
    from harness.jobs.run.finish.networks import time_networks
    from harness.jobs.run.finish.programs import time_leaders

    leaders = {trial.module: trial for trials in job.leaders.values() for trial in trials}
    emit(f"timing {len(leaders)} leading programs again")
    finish.programs = time_leaders(list(leaders.values()), job.tasks, job.deployment, workers)
    finish.skipped = {own.name: own.skip_reason for own in job.baselines if own.skip_reason}
    time_networks(job, finish, workers, emit)
    return finish


def run_finish(job: FinishJob, draft: Finish, workers: ForkServer, say: Callable[[str], None]) -> Finish:
    """`draft` has the search's own timings. The least of many noisy ones flatters, so they are not kept."""
    preload_sources([job.deployment.network.spec], workers)
    workers.preload("harness.jobs.run.finish.networks", "harness.jobs.run.finish.programs")
    for _ in range(ATTEMPTS):
        load = LoadMeter()
        try:
            finish = supervise(
                workers, _time_afresh, job, draft, workers, on_event=lambda step: say(f"Finishing {job}: {step}")
            )
            return finish.model_copy(update={"other_load": load.share()})
        except JobFailure as failure:
            problem = f"{job}: {failure}. The same command carries on"
            if not isinstance(failure, JobKilled):
                break
    raise ModelFailure(problem)
