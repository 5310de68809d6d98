"""What `check` finds out about a suite without running it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.machine import this_machine
from harness.measure.survey import target_threads
from harness.models.planning import PlannedModel, plan_models
from harness.run import duration
from harness.run.plan.cells import make_plan, preloads
from harness.suite import Suite, load_suite
from harness.workers import fork_server


@dataclass(frozen=True)
class Preview:
    suite: Suite
    models: list[PlannedModel]
    threads: list[int | None]
    """None where it is for a device to tell."""
    tasks: dict[str, int]
    """For each network that was imported."""
    seconds: float


def preview(named: str, deep: bool, say: Callable[[str], None]) -> Preview:
    source, machine = load_suite(named), this_machine()
    suite, threads, tasks = source.suite, [], {}
    for index, target in enumerate(suite.targets):
        with source.blaming(("targets", index)):
            is_own_cpu = not (target.rpc or target.replay) and (not target.tvm or target.tvm.get("kind") == "llvm")
            threads.append(target_threads(target, machine) if is_own_cpu else target.threads)
    with fork_server(preloads(suite) if deep else ()) as workers:
        models = plan_models(source, workers, deep=False)
        if deep:
            tasks = {group.record.network: len(group.tasks) for group in make_plan(source, named, workers, say).groups}
    counts = [tasks.get(network.label) or duration.usual_tasks(network) for network in suite.networks]
    searching = len(suite.seeds) * sum(duration.cell_seconds(suite, model.views, machine.cores) for model in models)
    finishing = sum(duration.finish_seconds(suite, n, len(models) * len(suite.seeds), machine.cores) for n in counts)
    replays = sum(target.replay is not None for target in suite.targets)
    live = len(suite.targets) - replays
    seconds = duration.import_seconds(counts if live else []) + live * (len(counts) * searching + finishing)
    seconds += replays * max(len(counts), 1) * len(suite.seeds) * len(models) * duration.REPLAY_CELL_SECONDS
    return Preview(suite, models, threads, tasks, seconds)
