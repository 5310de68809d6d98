"""Runs a cell's process, writes its trials, and ends it if its model hangs."""

import time
from collections.abc import Callable
from typing import Literal

from harness.machine import this_machine
from harness.models.watched import Watch, blame
from harness.run.cell import Done, run_cell
from harness.run.plan.cells import PlannedCell
from harness.search.tuning import Round
from harness.store.folder import RunFolder
from harness.store.records import Outcome, now
from harness.suite import Suite
from harness.workers import ForkServer, Worker, WorkerFailure, WorkerTimeout


def supervise(
    cell: PlannedCell,
    suite: Suite,
    folder: RunFolder,
    workers: ForkServer,
    on_round: Callable[[int, Round], None],
    stop_at: float | None,
) -> Outcome | None:
    """The cell's outcome, stored; or None if `stop_at`, on the monotonic clock, came first."""
    key, started = cell.record.key, time.monotonic()
    watch, trials = Watch(), 0
    phases: dict[str, float] = {}
    status: Literal["ok", "failed", "timeout"] = "ok"
    error = None

    def patience() -> float | None:
        limits = [watch.seconds, None if stop_at is None else max(stop_at - time.monotonic(), 0)]
        return min((limit for limit in limits if limit is not None), default=None)

    folder.start_cell(key)
    if cell.model.unusable:
        outcome = Outcome(
            status="not_applicable", error=cell.model.unusable, trials=0, phases={}, wall_seconds=0, finished=now()
        )
        folder.write_outcome(key, outcome)
        return outcome
    arguments = (suite, cell.group, cell.model, cell.record.seed, this_machine().cores)
    try:
        with Worker(workers) as worker:
            for event in worker.stream(run_cell, workers, *arguments, timeout=patience):
                if isinstance(event, Watch):
                    watch = event
                    continue
                phases = event.phases
                if not isinstance(event, Done):
                    folder.append_trials(key, event.trials)
                    trials += len(event.trials)
                    on_round(trials, event)
    except WorkerFailure as failure:
        is_hang = isinstance(failure, WorkerTimeout)
        if is_hang and stop_at is not None and time.monotonic() >= stop_at:
            return None
        status, error = "timeout" if is_hang else "failed", blame(failure, watch)
    outcome = Outcome(
        status=status,
        error=error,
        trials=trials,
        phases=phases,
        wall_seconds=time.monotonic() - started,
        finished=now(),
    )
    folder.write_outcome(key, outcome)
    return outcome
