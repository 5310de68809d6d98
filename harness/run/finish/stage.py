"""The finish stage of one group, off the clock: its leading programs, then its whole networks, timed afresh."""

import random
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.machine import this_machine
from harness.measure.building import Job
from harness.measure.clock import Clock
from harness.measure.interface import Measurement
from harness.measure.link import Link
from harness.measure.remote import live_measurer, make_link
from harness.networks.imported import ImportedNetwork, Visit
from harness.run.plan.groups import PlannedGroup
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell
from harness.store.records import Finish, Leaders, NetworkTiming, Trial, now
from harness.store.trials import read_records
from harness.suite import Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.workers import ForkServer, WorkerFailure

_RUNTIMES = "harness.networks.runtimes:"
_PROGRAMS_A_BATCH = 32
_PROGRAM_PASSES = 7
_PASSES_FOR_ALL = 2
# A busy host can halve a program's speed for seconds, so one is far behind only beyond that.
_CONTENTION = 2.5
_ONE_VISIT_SECONDS = 2
_STEP_SECONDS = 3600
_VISIT_SECONDS = 300


@dataclass
class _Contender:
    """A whole network in one runtime."""

    prepare: Callable[[], object] | None
    visit: Callable[[], Visit]
    timing: NetworkTiming = field(default_factory=NetworkTiming)

    def attempt(self, name: str, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except WorkerFailure as failure:
            self.timing.status, self.timing.error = "failed", f"{name}: {failure}"
            return None

    @property
    def wants_a_visit(self) -> bool:
        return self.timing.status == "ok" and min(self.timing.seconds, default=0) < _ONE_VISIT_SECONDS


def baselines_of(group: PlannedGroup, suite: Suite) -> list[str]:
    if group.spec is None:
        return []
    if group.record.hardware:
        # The other runtimes would be timed on this machine's CPU, and not on the target.
        return [name for name in suite.baselines if name == "untuned"]
    # An ONNX file has no PyTorch form.
    return [name for name in suite.baselines if not (name == "torch" and group.spec.onnx)]


def library_name(target: TargetSpec) -> str:
    """A remote device links its objects itself, unless there is a linker for it here."""
    return "network.tar" if target.rpc and not target.rpc.linker else "network.so"


def final_timings(
    group: PlannedGroup,
    source: SuiteFile,
    folder: RunFolder,
    cells: list[StoredCell],
    workers: ForkServer,
    say: Callable[[str], None],
) -> Finish:
    """A replay's records stand as they are, and it has no network to time."""
    started = time.monotonic()
    columns = {cell.plan.key: cell.trials.leaders() for cell in cells}
    finish = Finish(
        covers={cell.plan.key: cell.outcome.finished for cell in cells if cell.outcome},
        leaders=columns,
        programs={m: seconds for own in columns.values() for m, seconds in zip(own.module, own.seconds, strict=True)},
        networks={key: NetworkTiming() for key in columns},
        baselines={},
        visits=source.suite.final_timings,
        disturbed_batches=0,
        wall_seconds=0,
        finished=now(),
    )
    if group.network:
        leaders = {key: leading_trials(folder, key, own) for key, own in columns.items()}
        _FinishStage(group, group.network, source, workers, say).run(leaders, finish)
    finish.wall_seconds, finish.finished = time.monotonic() - started, now()
    return finish


def leading_trials(folder: RunFolder, cell: str, leaders: Leaders) -> list[Trial]:
    records = read_records(folder.trials_path(cell))
    return [records[index] for index in leaders.trial]


class _FinishStage:
    def __init__(
        self,
        group: PlannedGroup,
        network: ImportedNetwork,
        source: SuiteFile,
        workers: ForkServer,
        say: Callable[[str], None],
    ) -> None:
        self._group, self._network, self._source, self._suite = group, network, source, source.suite
        self._device, self._rpc, self._cores = group.record.device, group.target.rpc, this_machine().cores
        self._workers = workers
        self._scratch = workers.scratch / "finish"
        self._say = lambda step: say(f"Finishing {group.record.network} / {group.record.target}: {step}")
        self._shuffler = random.Random()
        self._disturbed = 0

    def run(self, leaders: dict[str, list[Trial]], finish: Finish) -> None:
        programs = self._time_programs({trial.module: trial for trials in leaders.values() for trial in trials})
        try:
            tuned = {key: self._tuned(key, fastest(trials, programs)) for key, trials in leaders.items()}
            baselines = {name: self._baseline(name) for name in baselines_of(self._group, self._suite)}
            self._time_networks([*tuned.values(), *baselines.values()])
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
        finish.programs, finish.disturbed_batches = programs, self._disturbed
        finish.networks = {key: contender.timing for key, contender in tuned.items()}
        finish.baselines = {name: contender.timing for name, contender in baselines.items()}

    def _time_programs(self, leaders: dict[str, Trial]) -> dict[str, float | None]:
        """The least of many noisy timings flatters, so the search's own figures are not kept."""
        self._say(f"timing {len(leaders)} leading programs again")
        # A task's rivals stay close in time, so that a slow spell of the machine falls on all of them.
        turns = self._shuffler.sample(range(len(self._group.tasks)), len(self._group.tasks))
        order = sorted(leaders, key=lambda module: (turns[leaders[module].task], self._shuffler.random()))
        samples: dict[str, list[float]] = {module: [] for module in order}
        with live_measurer(
            self._workers, self._device, self._rpc, self._cores, self._suite.timeouts, Clock()
        ) as measurer:
            for start in range(0, len(order), _PROGRAMS_A_BATCH):
                modules = order[start : start + _PROGRAMS_A_BATCH]
                offered = [self._job(index, leaders[module]) for index, module in enumerate(modules)]
                jobs, _ = measurer.build(offered, len(offered), set(), stop=lambda: False)
                for done in range(1, _PROGRAM_PASSES + 1):
                    self._shuffler.shuffle(jobs)
                    self._disturbed += measurer.time(jobs, alone=True)
                    for job in jobs:
                        if job.result.seconds is not None:
                            samples[modules[job.result.index]].append(job.result.seconds)
                    jobs = jobs if done < _PASSES_FOR_ALL else _in_contention(jobs, [samples[m] for m in modules])
        return {module: undisturbed(times) for module, times in samples.items()}

    def _job(self, index: int, trial: Trial) -> Job:
        decisions = np.array(trial.decisions, dtype=np.int64)
        return Job(self._group.tasks[trial.task], trial.sketch, Measurement(index, decisions, module=""))

    def _step(self, function: str, *arguments: Any) -> Callable[[], Any]:
        """A function of `runtimes` on the network, in a fresh process."""
        return partial(self._workers.call, _RUNTIMES + function, self._network, *arguments, timeout=_STEP_SECONDS)

    def _tuned(self, name: str, best: list[Trial]) -> _Contender:
        library: Path = self._scratch / name / library_name(self._group.target)
        choices = [(self._group.tasks[trial.task], trial.sketch, trial.decisions) for trial in best]
        build = self._step("build_library", choices, self._device, library, self._rpc and self._rpc.linker)
        if self._group.record.hardware:
            return _Contender(build, partial(self._visit_device, library))
        return _Contender(build, self._step("time_library", library, self._device.threads))

    @cached_property
    def _link(self) -> Link:
        return make_link(self._workers, self._device, self._rpc, self._suite.timeouts, Clock())

    def _visit_device(self, library: Path) -> Visit:
        # Leaving the block ends the session, so each visit gets a fresh process.
        with self._link as link:
            outputs, seconds = link.call("run_network", library, self._network.inputs(), timeout=_VISIT_SECONDS)
        return Visit(seconds, *self._network.mismatch(outputs))

    def _baseline(self, runtime: str) -> _Contender:
        threads, origin = self._device.threads, (self._group.spec, self._source)
        if runtime == "untuned":
            return self._tuned(runtime, [])
        if runtime == "torch":
            return _Contender(None, self._step("time_torch", *origin, threads))
        export = None if self._network.onnx.exists() else self._step("export_onnx", *origin)
        return _Contender(export, self._step("time_onnxruntime", threads))

    def _time_networks(self, contenders: list[_Contender]) -> None:
        self._say(f"compiling {len(contenders)} networks")
        threads = ThreadPoolExecutor(self._cores)
        try:
            list(threads.map(lambda c: c.prepare and c.attempt("compile", c.prepare), contenders))
        finally:
            # After Ctrl-C, nothing may wait for a compile; the fork server's end stops it.
            threads.shutdown(wait=False, cancel_futures=True)
        self._say("timing them in turn")
        for _ in range(self._suite.final_timings):
            for contender in self._shuffler.sample(contenders, len(contenders)):
                if contender.wants_a_visit and (visit := contender.attempt("run", contender.visit)):
                    contender.timing.seconds.append(visit.seconds)
                    contender.timing.relative_error = visit.error
                    if visit.mismatch:
                        contender.timing.status, contender.timing.error = "incorrect", visit.mismatch


def undisturbed(times: list[float]) -> float | None:
    """The lower quartile. Disturbances only add time, and on a shared machine they hit half of all timings."""
    return float(np.quantile(times, 0.25, method="lower")) if times else None


def _in_contention(jobs: list[Job], samples: list[list[float]]) -> list[Job]:
    """A program far behind its task's best decides neither a target nor a network, so it needs less care."""
    times = [(job, min(samples[job.result.index])) for job in jobs if job.result.seconds is not None]
    return [
        job
        for job, seconds in times
        if all(seconds <= _CONTENTION * rival for other, rival in times if other.task is job.task)
    ]


def fastest(leaders: list[Trial], seconds: dict[str, float | None]) -> list[Trial]:
    """Each task's best program by the new timings. One that failed this time is left out."""
    timed = [trial for trial in leaders if seconds[trial.module] is not None]
    return list({trial.task: trial for trial in sorted(timed, key=lambda t: -(seconds[t.module] or 0))}.values())
