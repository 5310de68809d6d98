"""The finish stage of one group, off the clock: its leading programs, then its whole networks, timed afresh."""

import random
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.measure.interface import Measurement
from harness.measure.local import Job, LocalMeasurer
from harness.run.plan import Plan, PlannedGroup
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell
from harness.store.records import Finish, NetworkTiming, Trial, now
from harness.store.trials import read_records
from harness.workers import Nursery, WorkerFailure

_RUNTIMES = "harness.networks.runtimes:"
_PROGRAMS_A_BATCH = 32
_PROGRAM_PASSES = 7
_PASSES_FOR_ALL = 2
# A busy host can halve a program's speed for seconds, so one is far behind only beyond that.
_CONTENTION = 2.5
_ONE_VISIT_SECONDS = 2
_STEP_SECONDS = 3600


@dataclass
class _Contender:
    """A whole network in one runtime. `prepare` and `visit` are a function of `runtimes` and its arguments."""

    prepare: tuple[Any, ...] | None
    visit: tuple[Any, ...]
    timing: NetworkTiming = field(default_factory=NetworkTiming)

    def attempt(self, step: tuple[Any, ...], nursery: Nursery) -> Any:
        try:
            return nursery.call(_RUNTIMES + step[0], *step[1:], timeout=_STEP_SECONDS)
        except WorkerFailure as failure:
            self.timing.status, self.timing.error = "failed", f"{step[0].replace('_', ' ')}: {failure}"
            return None

    @property
    def wants_a_visit(self) -> bool:
        return self.timing.status == "ok" and min(self.timing.seconds, default=0) < _ONE_VISIT_SECONDS


def baselines_of(group: PlannedGroup, plan: Plan) -> list[str]:
    # An ONNX file has no PyTorch form.
    return [name for name in plan.manifest.suite.baselines if not (name == "torch" and group.spec.onnx)]


class FinishStage:
    def __init__(self, group: PlannedGroup, plan: Plan, nursery: Nursery, say: Callable[[str], None]) -> None:
        self._group, self._plan, self._nursery = group, plan, nursery
        self._device, self._cores = group.record.device, plan.manifest.machine.cores
        self._scratch = nursery.scratch / "finish"
        self._say = lambda step: say(f"Finishing {group.record.network} / {group.record.target}: {step}")
        self._shuffler = random.Random()
        self._disturbed = 0

    def run(self, folder: RunFolder, cells: list[StoredCell]) -> Finish:
        started = time.monotonic()
        columns = {cell.plan.key: cell.trials.leaders() for cell in cells}
        leaders = {}
        for key, own in columns.items():
            records = read_records(folder.trials_path(key))
            leaders[key] = [records[index] for index in own.trial]
        programs = self._time_programs({trial.module: trial for trials in leaders.values() for trial in trials})
        try:
            tuned = {key: self._tuned(key, _fastest(trials, programs)) for key, trials in leaders.items()}
            baselines = {name: self._baseline(name) for name in baselines_of(self._group, self._plan)}
            self._time_networks([*tuned.values(), *baselines.values()])
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
        return Finish(
            covers={cell.plan.key: cell.outcome.finished for cell in cells if cell.outcome},
            leaders=columns,
            programs=programs,
            networks={key: contender.timing for key, contender in tuned.items()},
            baselines={name: contender.timing for name, contender in baselines.items()},
            visits=self._plan.manifest.suite.final_timings,
            disturbed_batches=self._disturbed,
            wall_seconds=time.monotonic() - started,
            finished=now(),
        )

    def _time_programs(self, leaders: dict[str, Trial]) -> dict[str, float | None]:
        """The least of many noisy timings flatters, so the search's own figures are not kept."""
        self._say(f"timing {len(leaders)} leading programs again")
        # A task's rivals stay close in time, so that a slow spell of the machine falls on all of them.
        turns = self._shuffler.sample(range(len(self._group.tasks)), len(self._group.tasks))
        order = sorted(leaders, key=lambda module: (turns[leaders[module].task], self._shuffler.random()))
        samples: dict[str, list[float]] = {module: [] for module in order}
        with LocalMeasurer(self._nursery, self._device, self._cores, self._plan.manifest.suite.timeouts) as measurer:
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

    def _tuned(self, name: str, best: list[Trial]) -> _Contender:
        library: Path = self._scratch / name / "network.so"
        library.parent.mkdir(parents=True)
        choices = [(self._group.tasks[trial.task], trial.sketch, trial.decisions) for trial in best]
        network = self._group.network
        return _Contender(
            ("build_library", network, choices, self._device, library),
            ("time_library", network, library, self._device.threads),
        )

    def _baseline(self, runtime: str) -> _Contender:
        network, threads = self._group.network, self._device.threads
        origin = (self._group.spec, self._plan.source)
        if runtime == "untuned":
            return self._tuned(runtime, [])
        if runtime == "torch":
            return _Contender(None, ("time_torch", network, *origin, threads))
        export = None if network.onnx.exists() else ("export_onnx", network, *origin)
        return _Contender(export, ("time_onnxruntime", network, threads))

    def _time_networks(self, contenders: list[_Contender]) -> None:
        self._say(f"compiling {len(contenders)} networks")
        threads = ThreadPoolExecutor(self._cores)
        try:
            list(threads.map(lambda c: c.prepare and c.attempt(c.prepare, self._nursery), contenders))
        finally:
            # After Ctrl-C, nothing may wait for a compile; the nursery's end stops it.
            threads.shutdown(wait=False, cancel_futures=True)
        self._say("timing them in turn")
        for _ in range(self._plan.manifest.suite.final_timings):
            for contender in self._shuffler.sample(contenders, len(contenders)):
                if contender.wants_a_visit and (visit := contender.attempt(contender.visit, self._nursery)):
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


def _fastest(leaders: list[Trial], seconds: dict[str, float | None]) -> list[Trial]:
    """Each task's best program by the new timings. One that failed this time is left out."""
    timed = [trial for trial in leaders if seconds[trial.module] is not None]
    return list({trial.task: trial for trial in sorted(timed, key=lambda t: -(seconds[t.module] or 0))}.values())
