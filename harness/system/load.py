"""How much of this machine other work takes."""

import time
from contextlib import suppress

import psutil

from harness.system.topology import allowed_cpus

_IDLE_STATES = ("idle", "iowait", "guest", "guest_nice")
# The kernel counts in hundredths of a second, so a shorter span tells nothing.
_LEAST_SECONDS = 0.25


def _others_seconds(cores: list[int]) -> float:
    """All that the cores have done, with what their host kept from them, less this process and its descendants."""
    times = psutil.cpu_times(percpu=True)
    busy = sum(
        seconds for core in cores for state, seconds in times[core]._asdict().items() if state not in _IDLE_STATES
    )
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            busy -= sum(process.cpu_times()[:4])
    return busy


class LoadMeter:
    """A meter starts when it is made."""

    def __init__(self) -> None:
        everything = range(len(psutil.cpu_times(percpu=True)))
        usable = allowed_cpus()
        self._cores = [core for core in everything if core in usable] or list(everything)
        self._started, self._before = time.monotonic(), _others_seconds(self._cores)

    def share(self) -> float | None:
        """The share of this process's cores that others took since the start. None if that was too short to tell."""
        if (seconds := time.monotonic() - self._started) < _LEAST_SECONDS:
            return None
        share = (_others_seconds(self._cores) - self._before) / (seconds * len(self._cores))
        return round(min(max(share, 0), 1), 3)
