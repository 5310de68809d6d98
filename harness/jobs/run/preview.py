"""What `check` finds out about a suite without running it."""

from collections.abc import Callable
from dataclasses import dataclass

from cost_models.resolve import ResolvedModel
from cost_models.views import VIEWS
from harness.analysis.power import describe_power, power_warning
from harness.jobs.run import duration
from harness.jobs.run.backends.local import LocalBackend
from harness.jobs.run.plan.cells import make_plan, task_sources
from harness.measure.survey import cuda_warnings
from harness.plugin_loading import suite_plugins
from harness.runtimes.planning import find_baselines
from harness.scoring.planning import look_up_model, plan_suite_model
from harness.search.planning import plan_search
from harness.suite import Suite, load_suite
from harness.system.workers import fork_server


@dataclass(frozen=True)
class Preview:
    suite: Suite
    models: dict[str, ResolvedModel]
    """By label."""
    threads: dict[str, int | None]
    """By target. None where it is for a device to tell."""
    tasks: dict[str, int]
    """For each network that was imported."""
    seconds: float
    power: list[str]
    """For live targets and for replays, what the suite can detect."""


def preview(named: str, deep: bool, say: Callable[[str], None]) -> Preview:
    source = load_suite(named)
    suite, sources = source.suite, task_sources(source.suite)
    threads, tasks, models, costly = {}, {}, {}, []
    for own in sources:
        for index, target in own.targets.items():
            with source.errors_at(("targets", index)):
                threads[target.name] = own.threads(target)
    with fork_server() as workers:
        plugins = suite_plugins(source, workers)
        search = plan_search(source, plugins, workers)
        find_baselines(source, plugins)
        for spec in suite.models:
            found = look_up_model(source, spec, plugins)
            # A built-in model without settings has nothing to check, and its libraries take seconds to import.
            if spec.settings or found.entry.origin != "built-in":
                inspected = plan_suite_model(source, spec, plugins, workers)
                found, is_costly = inspected.resolved, inspected.is_costly
            else:
                is_costly = any(VIEWS[view].is_costly for view in found.views)
            models[spec.label] = found
            costly.append(is_costly)
        for problem in cuda_warnings(suite.targets, workers):
            say(f"warning: {problem}")
        if deep:
            plan = make_plan(source, named, LocalBackend(suite, workers, say).find_site, workers, say)
            tasks = {group.record.network: group.record.kernel_count for group in plan.groups}
    counts = [tasks.get(network.label) or duration.usual_tasks(network) for network in suite.networks]
    seconds = sum(own.seconds(suite, costly, counts) for own in sources)
    sizes = len(suite.models), len(suite.networks), len(suite.seeds)
    if warning := power_warning(*sizes):
        say(f"warning: {warning}")
    power = [" ".join(sentences) for own in sources if (sentences := describe_power(*sizes, own.is_replay))]
    return Preview(suite.model_copy(update={"search": search.spec}), models, threads, tasks, seconds, power)
