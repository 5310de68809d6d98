"""One cell. Its search runs in a process of its own and stores nothing; its supervisor writes what it emits."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cost_models import Context
from harness.jobs.run.plan.cells import PlannedCell
from harness.measure.supervisor import ATTEMPTS, Emit, JobFailure, JobHang, JobKilled, supervise
from harness.scoring.planning import preload_libraries
from harness.scoring.watched import WatchedModel
from harness.search.tuning import Round, Tuning
from harness.store.folder import RunFolder
from harness.store.outcomes import Outcome
from harness.store.stamps import now
from harness.store.trials import read_records
from harness.system.load import LoadMeter
from harness.system.workers import ForkServer


def _search(emit: Emit[Round], cell: PlannedCell, workers: ForkServer) -> dict[str, Any]:
    """Returns what the outcome says of a search that ended well."""
    group, seed, suite = cell.group, cell.record.seed, cell.suite
    with group.open_cell(suite, workers) as parts:
        context = Context(seed, group.record.device, parts.model_threads)
        model = WatchedModel(cell.model, context, suite, parts.executor, parts.clock, emit)
        tuning = Tuning(
            group.tasks, model, parts.measurer, parts.make_search, suite.search, suite.budget, seed, parts.clock
        )
        if cell.earlier:
            tuning.carry_on(cell.earlier, emit)
        tuning.run(emit)
    return {"phases": parts.clock.phases, "learning": model.has_updated(), "warm_up_trials": tuning.warm_up_trials}


def run_cell(
    cell: PlannedCell,
    folder: RunFolder,
    workers: ForkServer,
    on_round: Callable[[int, Round], None],
    stop_at: float | None,
    carries_on: bool = False,
) -> Outcome:
    """The cell's outcome, stored. Raises `DeadlineReached` at `stop_at`, on the monotonic clock.

    A search that is killed starts again: with `carries_on` from its trials, and otherwise with none.
    """
    key = cell.record.key
    facts: dict[str, Any]

    def store(latest: Round) -> None:
        folder.append_trials(key, latest.trials)
        facts.update(trials=facts["trials"] + len(latest.trials), phases=latest.phases)
        on_round(facts["trials"], latest)

    for _ in range(ATTEMPTS):
        facts = {"status": "ok", "trials": len(cell.earlier), "phases": {}}
        folder.start_cell(key, cell.earlier)
        cell.group.preload(workers)
        preload_libraries(cell.model, workers)
        started, load = time.monotonic(), LoadMeter()
        try:
            if cell.model.unusable:
                facts.update(status="not_applicable", error=cell.model.unusable)
            else:
                facts.update(supervise(workers, _search, cell, workers, on_event=store, stop_at=stop_at))
        except JobFailure as failure:
            facts.update(status="timeout" if isinstance(failure, JobHang) else "failed", error=str(failure))
            if isinstance(failure, JobKilled):
                if carries_on:
                    cell = replace(cell, earlier=read_records(folder.trials_path(key)))
                continue
        break
    outcome = Outcome(**facts, other_load=load.share(), wall_seconds=time.monotonic() - started, finished=now())
    folder.write_outcome(key, outcome)
    return outcome
