"""What `check` finds out about a suite without running it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.machine import this_machine
from harness.run import duration
from harness.run.models import PlannedModel, plan_models
from harness.run.plan import make_plan, preloads, target_threads
from harness.suite import Suite, load_suite
from harness.workers import nursery


@dataclass(frozen=True)
class Preview:
    suite: Suite
    models: list[PlannedModel]
    threads: list[int]
    tasks: dict[str, int]
    """For each network that was imported."""
    seconds: float


def preview(named: str, deep: bool, say: Callable[[str], None]) -> Preview:
    source, machine = load_suite(named), this_machine()
    suite, threads, tasks = source.suite, [], {}
    for index, target in enumerate(suite.targets):
        with source.blaming(("targets", index)):
            threads.append(target_threads(target, machine))
    with nursery(preloads(suite) if deep else ()) as workers:
        models = plan_models(source, workers, deep=False)
        if deep:
            tasks = {group.spec.label: len(group.tasks) for group in make_plan(source, named, workers, say).groups}
    counts = [tasks.get(network.label) or duration.usual_tasks(network) for network in suite.networks]
    searching = len(suite.seeds) * sum(duration.cell_seconds(suite, model.views, machine.cores) for model in models)
    finishing = sum(duration.finish_seconds(suite, n, len(models) * len(suite.seeds), machine.cores) for n in counts)
    seconds = duration.import_seconds(counts) + len(suite.targets) * (len(counts) * searching + finishing)
    return Preview(suite, models, threads, tasks, seconds)
