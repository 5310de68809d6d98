"""Checks compiled networks, and times them in short, shuffled turns until their errors are tight."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from harness.analysis.latency import TIGHT_ERROR, latencies_in_turns
from harness.errors import InputError
from harness.measure.networks import LoadedNetworks
from harness.measure.turns import as_turns, deal, take_turns, timings_of
from harness.networks.imported import ImportedNetwork
from harness.runtimes.base import Runtime
from harness.store.final_timings import COPY, NetworkTiming, Turns
from harness.system.workers import WorkerFailure, WorkerKilled

# So many are in memory at once, however many cells there are.
MOST_TOGETHER = 8
_ROUNDS = 6
# A slow network sits out the rounds after it has had this long, and one whose call takes longer still is timed once.
_SECONDS_A_PROCESS = 0.4
_ONE_CALL_SECONDS = 2
# Fewer processes say too little of their spread to stop on.
_LEAST_TO_EXTEND = 4


@dataclass(frozen=True)
class Timed:
    """A network to time, and the record that gets its timings."""

    create: Callable[[], Runtime]
    timing: NetworkTiming = field(default_factory=NetworkTiming)
    is_baseline: bool = False

    @property
    def wants_turns(self) -> bool:
        return self.timing.status == "ok" and min(self.timing.seconds, default=0) < _ONE_CALL_SECONDS

    @contextmanager
    def attempt(self, step: str) -> Iterator[None]:
        try:
            yield
        except (WorkerFailure, InputError) as failure:
            # A baseline that exhausts the memory must not keep the models from their result.
            if isinstance(failure, WorkerKilled) and not self.is_baseline:
                raise
            self.timing.status, self.timing.error = "failed", f"{step}: {failure}"


@dataclass(frozen=True)
class TurnTimer:
    networks: Mapping[str, Timed]
    source: ImportedNetwork
    open: Callable[[], LoadedNetworks]

    def run(self, processes: int) -> list[Turns]:
        """Each gets that many fresh processes. While their errors are wide, the tuned ones get as many again."""
        turns = [part for _ in range(processes) for part in self._time_each_once(list(self.networks))]
        tuned = [name for name, network in self.networks.items() if not network.is_baseline]
        for _ in range(processes if processes >= _LEAST_TO_EXTEND else 0):
            if self._is_tight(tuned, turns):
                break
            turns += self._time_each_once(tuned)
        return turns

    def _is_tight(self, names: list[str], turns: list[Turns]) -> bool:
        found = latencies_in_turns(turns)
        return all((found[name].error or 0) <= TIGHT_ERROR for name in names if self.networks[name].wants_turns)

    def _time_each_once(self, names: list[str]) -> list[Turns]:
        parts = deal([name for name in names if self.networks[name].wants_turns], MOST_TOGETHER)
        return [self._time_together(part) for part in parts]

    def _time_together(self, names: list[str]) -> Turns:
        spent = dict.fromkeys(names, 0.0)

        def turn(name: str) -> float | None:
            seconds, started = None, time.monotonic()
            if self.networks[name].timing.status == "ok" and spent[name] < _SECONDS_A_PROCESS:
                with self.networks[name].attempt("run"):
                    seconds = loaded.turn(name)
                spent[name] += time.monotonic() - started
            return seconds

        with self.open() as loaded:
            very_slow = {name: first for name in names if (first := self._load(name, loaded)) > _ONE_CALL_SECONDS}
            spent |= very_slow
            rounds = take_turns(names, turn, _ROUNDS)
        rounds[0] |= very_slow
        for name in names:
            if timings := timings_of(name, rounds):
                self.networks[name].timing.seconds.append(statistics.median(timings))
        return as_turns(names, rounds)

    def _load(self, name: str, loaded: LoadedNetworks) -> float:
        """Checks the outputs of a first call, and returns its seconds. A tuned library meets every probe once."""
        network, timing = self.networks[name], self.networks[name].timing
        with network.attempt("run"):
            outputs, seconds = loaded.load(name, network.create)
            error, mismatch = self.source.mismatch(outputs)
            if not (mismatch or network.is_baseline or timing.seconds or name == COPY):
                error, mismatch = self.source.mismatch_on_all(partial(loaded.run, name))
            timing.relative_error = None if error is None else max(error, timing.relative_error or 0)
            if mismatch:
                timing.status, timing.error = "incorrect", mismatch
            return seconds
        return 0
