"""The finish stage of one group: its leading programs, then its whole networks, timed afresh on one machine."""

from collections.abc import Callable
from dataclasses import replace

from harness.errors import ModelFailure
from harness.jobs.run.finish.job import FinishJob
from harness.measure.retry import retry
from harness.measure.supervisor import ATTEMPTS, Emit, JobFailure, JobKilled, supervise
from harness.networks.loading import preload_sources
from harness.store.final_timings import Finish
from harness.system.load import LoadMeter
from harness.system.workers import ForkServer


def _time_afresh(emit: Emit[str], job: FinishJob, finish: Finish, workers: ForkServer) -> Finish:
    from harness.jobs.run.finish.networks import time_networks
    from harness.jobs.run.finish.programs import time_leaders

    leaders = {trial.module: trial for trials in job.leaders.values() for trial in trials}
    emit(f"timing {len(leaders)} leading programs again")
    finish.programs = time_leaders(list(leaders.values()), job.tasks, job.deployment, workers)
    if job.deployment.device.is_gpu:
        job = replace(job, baselines=[baseline.on_gpu(workers) for baseline in job.baselines])
    finish.skipped = {baseline.name: baseline.skip_reason for baseline in job.baselines if baseline.skip_reason}
    time_networks(job, finish, workers, emit)
    return finish


def run_finish(job: FinishJob, draft: Finish, workers: ForkServer, say: Callable[[str], None]) -> Finish:
    """`draft` has the search's own timings. The least of many noisy ones flatters, so they are not kept."""

    def attempt() -> Finish:
        load = LoadMeter()
        finish = supervise(
            workers, _time_afresh, job, draft, workers, on_event=lambda step: say(f"Finishing {job}: {step}")
        )
        return finish.model_copy(update={"other_load": load.share()})

    preload_sources([job.deployment.network.spec], workers)
    workers.preload("harness.jobs.run.finish.networks", "harness.jobs.run.finish.programs")
    try:
        return retry(attempt, after=JobKilled, attempts=ATTEMPTS)
    except JobFailure as failure:
        raise ModelFailure(f"{job}: {failure}. The same command carries on") from None
