"""The search clock."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.store.outcomes import PHASES

_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")
_HAS_STATISTICS = _SCHEDULER_STATISTICS.exists()
WAITING = "waiting"
"""The phase of waiting for a device."""


def _queued_seconds() -> float:
    return int(_SCHEDULER_STATISTICS.read_bytes().split()[1]) / 1e9 if _HAS_STATISTICS else 0.0


def own_seconds() -> float:
    """A clock that stands still while this thread waits for a core that other work has."""
    while True:
        queued, now = _queued_seconds(), time.perf_counter()
        if _queued_seconds() == queued:
            return now - queued


class Clock:
    """Each second goes to the innermost phase that is open. Outside `PHASES`, the clock stands still."""

    def __init__(self, now: Callable[[], float] = time.perf_counter) -> None:
        self._now = now
        self._spent: defaultdict[str | None, float] = defaultdict(float)
        self._current: str | None = None
        self._since = self._now()

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def add(self, seconds: float) -> None:
        """To the open phase: a recorded cost, or less than nothing for time that must not count."""
        self._spent[self._current] += seconds

    @property
    def phases(self) -> dict[str, float]:
        running = self._now() - self._since
        return {name: self._spent.get(name, 0) + running * (name == self._current) for name in PHASES}

    @property
    def seconds(self) -> float:
        return sum(self.phases.values())

    @property
    def busy_seconds(self) -> float:
        """On the clock or off it, but without a device's outages."""
        self._switch(self._current)
        return sum(seconds for name, seconds in self._spent.items() if name != WAITING)

    def _switch(self, name: str | None) -> str | None:
        now = self._now()
        self._spent[self._current] += now - self._since
        previous, self._current, self._since = self._current, name, now
        return previous
