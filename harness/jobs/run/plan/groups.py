"""What a run's cells work on. Live and replay differ only behind these two interfaces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cost_models import Task
from cost_models.programs.batch import Executor
from cost_models.registry import Entry
from harness.datasets.seen import TrainingData
from harness.digests import digest
from harness.jobs.run.finish.stage import FinishJob
from harness.measure.clock import Clock
from harness.measure.interface import Measurer
from harness.measure.survey import Site
from harness.search.base import Search
from harness.search.planning import PlannedSearch
from harness.sources import Source
from harness.store.folder import RunFolder
from harness.store.manifest import Group, TaskSummary
from harness.store.reading import StoredCell
from harness.suite import Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.system.workers import ForkServer

# No task gets its first program built and timed in less.
_LEAST_SECONDS_A_TASK = 0.05
Survey = Callable[[TargetSpec, float, ForkServer], Site]


@dataclass(frozen=True)
class CellParts:
    """All of a cell but its model."""

    clock: Clock
    measurer: Measurer
    executor: Executor
    make_search: Callable[[Task, np.random.Generator], Search]
    model_threads: int


@dataclass(frozen=True)
class PlannedGroup(ABC):
    """One network on one target."""

    record: Group
    target: TargetSpec
    tasks: list[Task]
    search_source: Source
    measuring_source: Source

    @property
    @abstractmethod
    def device_name(self) -> str:
        """As a data set has it."""

    @abstractmethod
    def key_inputs(self, suite: Suite) -> dict[str, str]:
        """Digests of the suite's settings that bear on these cells."""

    @abstractmethod
    def preload(self, workers: ForkServer) -> None:
        """What its cells need, so that no import is on their clock."""

    @abstractmethod
    def open_cell(self, suite: Suite, workers: ForkServer) -> AbstractContextManager[CellParts]: ...

    @abstractmethod
    def cell_seconds(self, suite: Suite, is_costly: bool) -> float:
        """A rule of thumb, as is `finish_seconds`."""

    def finish_seconds(self, suite: Suite, cells: int) -> float:
        return 0

    def finish_job(self, folder: RunFolder, cells: list[StoredCell]) -> FinishJob | None:
        """None if the search's own timings stand."""
        return None

    def baseline_inputs(self) -> dict[str, str]:
        return {}

    def tasks_seen(self, training: TrainingData) -> int:
        """For how many of its tasks a model was trained on the very timings that it would be judged by."""
        return 0


@dataclass(frozen=True)
class Planning:
    """What is known before any network is imported."""

    source: SuiteFile
    search: PlannedSearch
    baselines: dict[str, Entry]
    workers: ForkServer
    say: Callable[[str], None]


@dataclass(frozen=True)
class TaskSource(ABC):
    """Where the tasks of some of a suite's targets come from."""

    targets: dict[int, TargetSpec]
    """By their place in the suite."""
    is_replay: ClassVar[bool]

    @staticmethod
    @abstractmethod
    def survey(target: TargetSpec, patience: float, workers: ForkServer) -> Site: ...

    @abstractmethod
    def groups(self, planning: Planning, sites: Mapping[int, Site]) -> Iterator[PlannedGroup]: ...

    @abstractmethod
    def threads(self, target: TargetSpec) -> int | None:
        """None where it is for a device to tell."""

    @abstractmethod
    def seconds(self, suite: Suite, costly: Sequence[bool], tasks: Sequence[int]) -> float:
        """A rule of thumb for all of its cells, from which models are costly and each network's number of tasks."""


def group_record(source: SuiteFile, label: str, tasks: list[Task], site: Site, **known: Any) -> Group:
    budget, count = source.suite.budget, sum(not task.replaces for task in tasks)
    problem = f"the budget is too small for the {count} tasks of {label}, each of which needs a program"
    if budget.trials is not None and budget.trials < count:
        raise source.error(("budget", "trials"), f"{problem}; raise trials to at least {count}")
    if budget.seconds is not None and budget.seconds < count * _LEAST_SECONDS_A_TASK:
        raise source.error(("budget", "seconds"), f"{problem}; raise seconds to about {2 * count} or more")
    own_rules = [spec.latency_target for spec in source.suite.networks if spec.label == label and spec.latency_target]
    return Group(
        key=digest(label, known["network_digest"], known["device"]),
        network=label,
        target=known["device"].name,
        latency_target=(*own_rules, source.suite.latency_target)[0],
        tasks=[
            TaskSummary(name=task.name, kind=task.kind, weight=task.weight, replaces=task.replaces) for task in tasks
        ],
        machine=site.machine,
        versions=site.versions,
        hardware=site.hardware,
        cpus=site.cpus,
        **known,
    )
