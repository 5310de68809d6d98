"""Decides which task gets the next batch, and who proposes it. It keeps no state but the records' own counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.datasets.shards import IN_TURNS, RANDOM, REPEAT, Record
from harness.suite import CollectSpec

# Past these, a task is given up: nothing of it runs, or its space holds nothing new.
_MOST_FAILURES = 16
_MOST_EMPTY_BATCHES = 2


@dataclass
class Tally:
    held_out: bool
    proposers: Counter[str] = field(default_factory=Counter)
    valid: int = 0
    empty_batches: int = 0

    @property
    def programs(self) -> int:
        return self.proposers.total() - self.proposers[REPEAT]

    @property
    def is_open(self) -> bool:
        return self.empty_batches < _MOST_EMPTY_BATCHES and (self.valid > 0 or self.programs < _MOST_FAILURES)


class Passes:
    """The task furthest behind its share goes next, so that any prefix covers all tasks alike."""

    def __init__(self, held_out: Sequence[bool], searchers: Sequence[str], settings: CollectSpec) -> None:
        self.tallies = [Tally(flag) for flag in held_out]
        self._searchers, self._settings = searchers, settings
        self._shares = {True: settings.held_out_share, False: 1 - settings.held_out_share}
        self._proposers: Counter[str] = Counter()

    @property
    def programs(self) -> int:
        return self._proposers.total() - self._proposers[REPEAT]

    def record(self, index: int, records: Sequence[Record]) -> None:
        tally = self.tallies[index]
        proposers = [record.proposer for record in records if record.proposer != IN_TURNS]
        tally.proposers.update(proposers)
        self._proposers.update(proposers)
        tally.valid += sum(record.seconds is not None and not record.is_repeat for record in records)

    def note_empty(self, index: int) -> None:
        self.tallies[index].empty_batches += 1

    def next_task(self) -> int | None:
        leads = {
            side: sum(tally.programs for tally in self.tallies if tally.held_out == side) / share
            for side, share in self._shares.items()
        }
        waiting = [index for index, tally in enumerate(self.tallies) if tally.is_open]
        return min(waiting, key=lambda i: (leads[self.tallies[i].held_out], self.tallies[i].programs), default=None)

    def quota(self, index: int, budget: int) -> int:
        """A task's programs, if all tasks of a side get as many."""
        side = self.tallies[index].held_out
        peers = sum(tally.held_out == side for tally in self.tallies)
        share = 1 if peers == len(self.tallies) else self._shares[side]
        return max(round(budget * share / peers), 1)

    def next_proposer(self, index: int) -> str:
        tally = self.tallies[index]
        if not self._searchers or tally.proposers[RANDOM] <= self._settings.random_share * tally.programs:
            return RANDOM
        return min(self._searchers, key=lambda name: (tally.proposers[name], self._proposers[name]))

    def wants_repeat(self, index: int, count: int) -> bool:
        """Whether `count` earlier programs of this task should now be timed again."""
        tally = self.tallies[index]
        is_due = self._proposers[REPEAT] + count <= self._settings.repeat_share * self.programs
        return is_due and tally.valid - tally.proposers[REPEAT] >= count
