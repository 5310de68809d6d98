"""The records of a run folder."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from cost_models.programs.task import Device, Task
from harness.machine import Machine
from harness.suite import Suite
from harness.suite.schema import LatencyTarget

ACCEPTANCE_FORMAT = 1
RUN_FORMAT = 2
GRAPH_PIPELINE = 4
"""Raised whenever the frontends or the graph passes come to give other kernels."""
PHASES = ("loading", "proposing", "features", "predicting", "updating", "building", "measuring")
COPY = "(copy)"
"""In the final timings, the name of a second copy of one tuned library."""


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def now() -> datetime:
    return datetime.now().astimezone()


class Versioned(BaseModel):
    format: int = RUN_FORMAT


class TaskSummary(BaseModel):
    name: str
    kind: str
    weight: int
    replaces: str | None = None


def kernels_of(tasks: Sequence[Task | TaskSummary]) -> list[int]:
    """For each task, the index of the one that it replaces, or else its own. Those that replace one come last."""
    places = {task.name: index for index, task in enumerate(tasks)}
    return [places.get(task.replaces or "", index) for index, task in enumerate(tasks)]


class WholeSpace(BaseModel):
    """What scoring a search needs to know of a task whose every program was measured."""

    places: list[int]
    """Some of the valid programs, counted from the fastest, which is 0. The slowest is among them."""
    ms: list[float]
    draw_seconds: float
    """What a random search spends for each valid program."""
    window_seconds: tuple[float, float]


class Replay(BaseModel):
    data: str
    device: str
    records: int
    optimum_ms: float
    """The weighted sum of each task's best record."""
    origins: list[str] = []
    """The kinds of log that the records were imported from."""
    whole_space: WholeSpace | None = None


class Recipe(BaseModel):
    """How a network became kernels, so that it can be done again."""

    pipeline: int = GRAPH_PIPELINE
    frontend: str = "own"
    """`tvm` for TVM's frontend by itself."""
    omitted: dict[str, str] = {}
    """The passes that were left out, each with its reason."""
    revision: str | None = None
    """The commit of a published model."""
    is_guarded: bool = False
    """Asks for `guards_indices` with the passes of an earlier version, as TVM's own are."""

    @property
    def guards_indices(self) -> bool:
        return self.is_guarded or self.pipeline > 3

    def without(self, passes: list[str], reason: str) -> Self:
        return self.model_copy(update={"omitted": self.omitted | dict.fromkeys(passes, reason)})

    def omissions(self) -> list[str]:
        """In words."""
        reasons = dict.fromkeys(self.omitted.values())
        passes = [[name for name, own in self.omitted.items() if own == reason] for reason in reasons]
        return [f"{', '.join(names)} ({reason})" for names, reason in zip(passes, reasons, strict=True)]


class Group(BaseModel):
    """One network on one target: the cells that are finished and compared together."""

    key: str
    network: str
    target: str
    network_digest: str
    device: Device
    latency_target: LatencyTarget
    tasks: list[TaskSummary]
    machine: Machine | None = None
    """Where its cells ran, which on a cluster is not where the run was started."""
    versions: dict[str, str] | None = None
    hardware: str | None = None
    """The remote device or the GPU that programs were timed on."""
    cpus: tuple[int, ...] | None = None
    """Otherwise, the CPUs of `machine` that they were timed on."""
    replay: Replay | None = None
    recipe: Recipe = Recipe(pipeline=1, frontend="tvm")

    @property
    def kernel_count(self) -> int:
        return sum(not task.replaces for task in self.tasks)


class TaskFile(Versioned):
    tasks: list[Task]


class Pretraining(BaseModel):
    """What a cell's model had learnt from before the clock started."""

    data: list[str]
    records: int
    seconds: float
    seen_tasks: int
    """How many of this network's tasks share their main operator's shapes with a training task."""
    other_device: bool


class Cell(BaseModel):
    key: str
    group: str
    model: str
    seed: int
    weights: str | None
    pretraining: Pretraining | None = None
    settings: dict[str, Any] | None = None
    """The value of each of the model's settings, defaults included. Format 1 lacks them."""
    caveat: str | None = None
    """What the model says of itself on these tasks."""
    effort: str | None = None
    """The model's own effort a trial, in words, where it replaces the search's."""
    inputs: dict[str, str]
    """A digest of each thing that the result depends on. The key is made from these."""


class Manifest(Versioned):
    suite: Suite
    suite_source: str
    """The suite as the user named it."""
    suite_folder: str | None = None
    """Where the files of its networks are, if it has any."""
    started: datetime
    machine: Machine
    versions: dict[str, str]
    groups: list[Group]
    cells: list[Cell]
    closed: bool = False
    """A deadline ended the run, so it is resumed only when its folder is named."""

    @model_validator(mode="after")
    def _from_format_1(self) -> Self:
        if self.format == 1 and self.suite.search.space is None:
            self.suite.search.space = "tvm" if self.suite.search.name == "metaschedule" else "default"
        return self


class Trial(BaseModel):
    task: int
    round: int
    sketch: int
    decisions: list[int]
    module: str
    seconds: float | None
    """None for a failure."""
    timings: int
    error: str | None
    score: float | None
    explored: bool
    """Chosen at random, not by the model."""
    disturbed: bool
    clock: float
    """Search seconds when its round had been measured."""
    build_seconds: float
    run_seconds: float


class Outcome(Versioned):
    """Written when a cell ends. A cell without one is pending."""

    status: Literal["ok", "failed", "timeout", "not_applicable"]
    error: str | None = None
    trials: int
    phases: dict[str, float]
    wall_seconds: float
    finished: datetime
    learning: bool | None = None
    """Whether the model changed during the search. Format 1 lacks this and the rest."""
    warm_up_trials: int | None = None
    """Trials that were chosen while the model still answered at random."""
    other_load: float | None = None
    """The share of the machine's cores that other work took meanwhile."""


class Leaders(BaseModel):
    """The trials of a cell that were their task's best when they were measured, as columns."""

    trial: list[int]
    task: list[int]
    clock: list[float]
    module: list[str]
    seconds: list[float]


class NetworkTiming(BaseModel):
    seconds: list[float] = []
    """The median call in each of several fresh processes."""
    relative_error: float | None = None
    status: Literal["ok", "failed", "incorrect"] = "ok"
    error: str | None = None
    fallbacks: list[str] = []
    """The kernels of which a leading program was wrong, and was left out."""


class Turns(BaseModel):
    """Networks that were timed together, each in one process of its own."""

    names: list[str]
    """Cells' keys, baselines' names, or `COPY`."""
    seconds: list[list[float | None]]
    """A row a round, and a column a name: the median call of that turn, or None if it sat the round out."""


class Finish(Versioned):
    """One complete set of final timings for a group."""

    covers: dict[str, datetime]
    """The cells it was made for, and when each ended."""
    leaders: dict[str, Leaders]
    programs: dict[str, float | None]
    """Seconds for every program that ever led a task, by module."""
    networks: dict[str, NetworkTiming]
    baselines: dict[str, NetworkTiming]
    visits: int = 7
    """How many fresh processes each network was to be timed in."""
    disturbed_batches: int = 0
    wall_seconds: float
    finished: datetime
    turns: list[Turns] = []
    """Format 1 lacks these and the rest: it timed each network apart from the others."""
    copy_of: str | None = None
    """The cell whose library was also timed as `COPY`."""
    wrong_programs: list[str] = []
    """The modules that made a network wrong. They have no time in `programs`."""
    skipped: dict[str, str] = {}
    """Why each baseline that does not apply was left out."""
    baseline_inputs: dict[str, str] = {}
    """For each baseline, a digest of its source and of its libraries' versions."""
    other_load: float | None = None
    """The share of the machine's cores that other work took meanwhile."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.covers.keys() == self.leaders.keys() == self.networks.keys():
            raise ValueError("it lacks the timings of some of its cells")
        return self


class Acceptance(Versioned):
    """Someone's word that the change which a night brought was meant."""

    format: int = ACCEPTANCE_FORMAT
    reason: str
    model: str | None
    """None for all of the run's models."""
    cells: list[str]
    """With `run_started`, this ties it to the results that were seen, and not to others that take their folder."""
    run_started: datetime
    written: datetime


class KernelProfile(BaseModel):
    """Times are for all of a kernel's calls in one run of its network."""

    kernel: str
    kind: str
    count: int
    inside_ms: float
    alone_ms: float | None
    share: float
    gflops: float | None
    tuned: bool


class Profile(Versioned):
    """Where one cell's network spends its time. The slowest kernel is first."""

    network: str
    target: str
    model: str
    seed: int
    latency_ms: float
    peak_gflops: float
    kernels: list[KernelProfile]
