"""Long-lived workers, one a core, replaced when they die."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

from harness.system.workers.client import Worker

Kind = TypeVar("Kind", bound=Worker)


class Pool(Generic[Kind]):
    def __init__(self, size: int, start: Callable[[], Kind]) -> None:
        self.size, self._start = size, start
        self._threads = ThreadPoolExecutor(size)
        self._workers = [self._start() for _ in range(size)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()

    def worker(self, slot: int) -> Kind:
        if not self._workers[slot].alive:
            self._workers[slot] = self._start()
        return self._workers[slot]

    def on_every_slot(self, drive: Callable[[int], None]) -> None:
        """Run `drive(slot)` for all slots at once, and return when every worker rests."""
        futures = [self._threads.submit(drive, slot) for slot in range(self.size)]
        for error in [future.exception() for future in futures]:
            if error:
                raise error

    def run(self, jobs: Sequence[Callable[[], Any]], before: Callable[[Worker], object]) -> list[Any]:
        """The results of `jobs`, in order; `before` readies each worker. The first failure is raised."""
        waiting = deque(enumerate(jobs))
        results: list[Any] = [None] * len(jobs)

        def drive(slot: int) -> None:
            before(self.worker(slot))
            while True:
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[index] = self.worker(slot).call(job)
                except BaseException:
                    waiting.clear()
                    raise

        self.on_every_slot(drive)
        return results
