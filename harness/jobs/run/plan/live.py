"""Tasks that come from an imported network, and are measured on a device."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cost_models import Device, Task
from harness.datasets import catalogue
from harness.digests import digest
from harness.errors import InputError
from harness.jobs.run import duration
from harness.jobs.run.finish.stage import FinishJob
from harness.jobs.run.plan.groups import CellParts, PlannedGroup, Planning, TaskSource, group_record
from harness.measure.clock import Clock
from harness.measure.survey import Site, survey, target_threads
from harness.networks.imported import ImportedNetwork, input_digests
from harness.networks.loading import load_network
from harness.plugin_loading import call_safely
from harness.runtimes.base import Deployment
from harness.runtimes.planning import Baseline, inspect_baseline
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.search.planning import PlannedSearch
from harness.sources import module_source
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell
from harness.store.trials import leading_trials
from harness.suite import Suite
from harness.suite.targets import TargetSpec
from harness.system.machine import library_versions, this_machine
from harness.system.topology import this_topology
from harness.system.workers import ForkServer

_MEASURER = "harness.measure.remote"
_EXAMPLE = "(example)"


@dataclass(frozen=True)
class LiveGroup(PlannedGroup):
    search: PlannedSearch
    deployment: Deployment
    baselines: list[Baseline]

    @property
    def device_name(self) -> str:
        return catalogue.device_name(self.record.device, self.record.hardware or self.record.machine)

    def key_inputs(self, suite: Suite) -> dict[str, str]:
        search = self.search.with_effort_of(suite.search)
        return {"search": digest(search.spec), "timeouts": digest(suite.timeouts.build, suite.timeouts.run)}

    def preload(self, workers: ForkServer) -> None:
        workers.preload(_MEASURER)
        preload_scheduling(self.tasks, workers)

    @contextmanager
    def open_cell(self, suite: Suite, workers: ForkServer) -> Iterator[CellParts]:
        from harness.measure.remote import live_measurer

        clock, device, cores = Clock(), self.record.device, this_machine().cores
        search = self.search.with_effort_of(suite.search)
        with live_measurer(workers, device, self.target.rpc, cores, suite.timeouts, clock) as measurer:
            yield CellParts(
                clock,
                measurer,
                PoolExecutor(measurer.pool, clock),
                lambda task, rng: search.create(task, device, rng, lambda: clock.seconds),
                cores,
            )

    def cell_seconds(self, suite: Suite, is_costly: bool) -> float:
        return duration.cell_seconds(suite, is_costly)

    def finish_seconds(self, suite: Suite, cells: int) -> float:
        return duration.finish_seconds(suite, len(self.tasks), cells)

    def finish_job(self, folder: RunFolder, cells: list[StoredCell]) -> FinishJob:
        leaders = {
            own.plan.key: leading_trials(folder.trials_path(own.plan.key), own.trials.leaders()) for own in cells
        }
        return FinishJob(self.record.network, self.target, self.deployment, self.tasks, self.baselines, leaders)

    def baseline_inputs(self) -> dict[str, str]:
        known = self.record.versions or {}
        network = self.deployment.network
        inputs = {
            own.name: digest(own.source.digest, library_versions(own.source.libraries, known)) for own in self.baselines
        }
        if network.spec.inputs or network.spec.tolerance is not None:
            # Other inputs, or another tolerance, need the check again but no new search.
            inputs[_EXAMPLE] = digest(input_digests(network.inputs()), network.spec.tolerance)
        return inputs


def _require_linker() -> None:
    if not any(map(shutil.which, [os.environ.get("CXX", "g++"), "g++", "gcc", "clang++", "clang", "c++", "cc"])):
        raise InputError("TVM needs a C compiler to link a tuned network, and none is on PATH; install gcc or clang")


def _import_all(planning: Planning, devices: list[Device]) -> list[tuple[ImportedNetwork, list[list[Task]]]]:
    """A bad network does not hide what is wrong with the later ones."""
    imported, problems = [], []
    for index, spec in enumerate(planning.source.suite.networks):
        planning.say(f"Importing {spec.label}")
        try:
            network, tasks = load_network(planning.source, index, devices, planning.workers)
        except InputError as error:
            problems.append(str(error))
            continue
        revision = f" at revision {network.recipe.revision}" * bool(network.recipe.revision)
        inputs = f"{network.checked_inputs} inputs" if network.checked_inputs > 1 else "its example alone"
        planning.say(f"{spec.label}{revision} matches its source on {inputs}, with an error of {network.error:.1g}")
        for omission in network.recipe.omissions():
            planning.say(f"warning: {spec.label} goes without these passes, and may be slower: {omission}")
        imported.append((network, tasks))
    if problems:
        raise InputError("\n".join(problems))
    return imported


class LiveTasks(TaskSource):
    is_replay = False
    survey = staticmethod(survey)

    def groups(self, planning: Planning, sites: Mapping[int, Site]) -> Iterator[LiveGroup]:
        _require_linker()
        source, search, workers = planning.source, planning.search, planning.workers
        own_sites = [sites[index] for index in self.targets]
        devices = [site.device for site in own_sites if site.device]
        sources = (search.source, module_source([_MEASURER]))
        for spec, (network, all_tasks) in zip(source.suite.networks, _import_all(planning, devices), strict=True):
            for target, site, device, tasks in zip(self.targets.values(), own_sites, devices, all_tasks, strict=True):
                search.require_fit(tasks, source, workers)
                deployment = Deployment(network, device, target.rpc)
                with source.errors_at(("baselines",)):
                    baselines = [
                        call_safely([entry], workers, inspect_baseline, name, entry, deployment)
                        for name, entry in planning.baselines.items()
                    ]
                record = group_record(
                    source,
                    spec.label,
                    tasks,
                    site,
                    network_digest=network.digest_with(tasks),
                    device=device,
                    recipe=network.recipe,
                )
                yield LiveGroup(record, target, tasks, *sources, search, deployment, baselines)

    def threads(self, target: TargetSpec) -> int | None:
        is_own_cpu = not target.rpc and (not target.tvm or target.tvm.get("kind") == "llvm")
        return target_threads(target, this_topology()) if is_own_cpu else target.threads

    def seconds(self, suite: Suite, costly: Sequence[bool], tasks: Sequence[int]) -> float:
        models = zip(suite.models, costly, strict=True)
        searching = len(suite.seeds) * sum(duration.cell_seconds(suite.for_model(spec), own) for spec, own in models)
        finishing = sum(duration.finish_seconds(suite, count, len(costly) * len(suite.seeds)) for count in tasks)
        return duration.import_seconds(tasks) + len(self.targets) * (len(tasks) * searching + finishing)
