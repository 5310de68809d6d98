"""Compiles and checks the whole networks of a group, and times them and the baselines in short, shuffled turns."""

import math
import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from harness.analysis.latency import TIGHT_ERROR, latencies_in_turns
from harness.errors import InputError
from harness.machine import this_machine
from harness.measure.clock import Clock
from harness.measure.networks import DeviceNetworks, LoadedNetworks, LocalNetworks
from harness.measure.remote import make_link
from harness.run.finish.stage import FinishJob
from harness.runtimes.base import Runtime
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.records import COPY, Finish, NetworkTiming, Turns
from harness.store.trials import fastest
from harness.workers import ForkServer, WorkerFailure

_COMPILE_SECONDS = 3600
# So many are in memory at once, however many cells there are.
_MOST_TOGETHER = 8
_ROUNDS = 6
# A slow network sits out the rounds after it has had this long, and one whose call takes longer still is timed once.
_SECONDS_A_PROCESS = 0.4
_ONE_CALL_SECONDS = 2
# Fewer processes say too little of their spread to stop on.
_LEAST_TO_EXTEND = 4


def _prepare(create: Callable[[], Runtime]) -> None:
    create().prepare()


class NetworkTimer:
    """It fills in `finish`."""

    def __init__(self, job: FinishJob, finish: Finish, workers: ForkServer) -> None:
        self._deployment, self._finish, self._workers = job.deployment, finish, workers
        self._folder = workers.scratch / "finish"
        self._create: dict[str, Callable[[], Runtime]] = {
            key: partial(TvmLibrary, job.deployment, self._folder / key, job.tasks, fastest(trials, finish.programs))
            for key, trials in job.leaders.items()
        }
        for number, baseline in enumerate(own for own in job.baselines if not own.skip_reason):
            self._create[baseline.name] = partial(baseline.create, job.deployment, self._folder / f"baseline-{number}")
            finish.baselines[baseline.name] = NetworkTiming()
        self._timings = finish.networks | finish.baselines

    def run(self, say: Callable[[str], None]) -> None:
        try:
            say(f"compiling {len(self._create)} networks")
            with ThreadPoolExecutor(this_machine().cores) as threads:
                list(threads.map(self._compile, self._create))
            say("timing them in turns")
            self._add_copy()
            self._time_until_tight()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def _attempt(self, name: str, step: str) -> Iterator[None]:
        try:
            yield
        except (WorkerFailure, InputError) as failure:
            self._timings[name].status, self._timings[name].error = "failed", f"{step}: {failure}"

    def _compile(self, name: str) -> None:
        with self._attempt(name, "compile"):
            self._workers.call(_prepare, self._create[name], timeout=_COMPILE_SECONDS)

    def _add_copy(self) -> None:
        """A file of its own, so that its weights lie elsewhere in memory, as any other library's do."""
        if key := next((key for key, own in self._finish.networks.items() if own.status == "ok"), None):
            folder = shutil.copytree(self._folder / key, self._folder / "copy")
            self._create[COPY], self._timings[COPY] = partial(TvmLibrary, self._deployment, folder), NetworkTiming()
            self._finish.copy_of = key

    def _time_until_tight(self) -> None:
        """Every network gets `visits` fresh processes. The tuned ones then get more, while their errors are wide."""
        least, started = self._finish.visits, time.monotonic()
        for _ in range(least):
            self._time_each_once(list(self._create))
        stop_at = time.monotonic() + (time.monotonic() - started) * (least >= _LEAST_TO_EXTEND)
        tuned = [name for name in self._create if name not in self._finish.baselines]
        while time.monotonic() < stop_at and not self._is_tight(tuned):
            self._time_each_once(tuned)

    def _is_tight(self, names: list[str]) -> bool:
        found = latencies_in_turns(self._finish.turns)
        return all((found[name].error or 0) <= TIGHT_ERROR for name in self._wanting_turns(names))

    def _wanting_turns(self, names: list[str]) -> list[str]:
        timings = {name: self._timings[name] for name in names}
        return [
            n for n, own in timings.items() if own.status == "ok" and min(own.seconds, default=0) < _ONE_CALL_SECONDS
        ]

    def _time_each_once(self, names: list[str]) -> None:
        names = self._wanting_turns(names)
        random.shuffle(names)
        parts = math.ceil(len(names) / _MOST_TOGETHER)
        for part in range(parts):
            with self._open() as loaded:
                self._time_together(names[part::parts], loaded)

    def _open(self) -> LoadedNetworks:
        own = self._deployment
        if not (own.rpc or own.device.is_gpu):
            return LocalNetworks(self._workers)
        link = make_link(self._workers, own.device, own.rpc, own.network.source.suite.timeouts, Clock())
        return DeviceNetworks(link, own.network)

    def _time_together(self, names: list[str], loaded: LoadedNetworks) -> None:
        rounds: list[dict[str, float]] = [{} for _ in range(_ROUNDS)]
        spent = dict.fromkeys(names, 0.0)
        for name in names:
            if (first := self._load(name, loaded)) > _ONE_CALL_SECONDS:
                rounds[0][name], spent[name] = first, math.inf
        for seconds in rounds:
            for name in random.sample(names, len(names)):
                if self._timings[name].status == "ok" and spent[name] < _SECONDS_A_PROCESS:
                    started = time.monotonic()
                    with self._attempt(name, "run"):
                        seconds[name] = loaded.turn(name)
                    spent[name] += time.monotonic() - started
        self._finish.turns.append(Turns(names=names, seconds=[[own.get(name) for name in names] for own in rounds]))
        for name in names:
            if times := [own[name] for own in rounds if name in own]:
                self._timings[name].seconds.append(statistics.median(times))

    def _load(self, name: str, loaded: LoadedNetworks) -> float:
        """Checks the outputs of a first call, and returns its seconds."""
        timing = self._timings[name]
        with self._attempt(name, "run"):
            outputs, seconds = loaded.load(name, self._create[name])
            timing.relative_error, mismatch = self._deployment.network.mismatch(outputs)
            if mismatch:
                timing.status, timing.error = "incorrect", mismatch
            return seconds
        return 0
