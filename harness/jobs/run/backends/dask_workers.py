"""The workers of a Dask cluster: which targets they declare, which machine each is on, and calls to them."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVarTuple

from harness.errors import InputError
from harness.jobs.run.backends import dask_jobs
from harness.jobs.run.backends.packed_files import pieces

_CONNECT_SECONDS = 8
# A worker tells of its pause at once, and of the job that it has begun only with its next heartbeat.
_LONGEST_PAUSE_SECONDS = 6
Arguments = TypeVarTuple("Arguments")


@dataclass(eq=False)
class Job:
    future: Any
    worker: str


class DaskWorkers:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._machines: dict[str, str] = {}
        self._paused_since: dict[str, float] = {}

    def declaring(self, target: str) -> list[str]:
        return sorted(worker for worker, facts in self._workers().items() if target in facts["resources"])

    def machine(self, worker: str) -> str:
        if worker not in self._machines:
            self._machines[worker] = self.result(self.send(worker, dask_jobs.machine_name)) or worker
        return self._machines[worker]

    def send(self, worker: str, function: Callable[[*Arguments], object], *arguments: *Arguments) -> Job:
        """Dask never moves it to another worker, since only we know which are fit for it."""
        # Dask would search plain arguments for tasks of its own, and rebuild every dataclass among them.
        return Job(self._client.submit(partial(function, *arguments), workers=[worker], pure=False), worker)

    def send_with_files(
        self, worker: str, paths: Iterable[Path], function: Callable[[str, *Arguments], object], *arguments: *Arguments
    ) -> Job:
        """The function also gets the name of the files' parcel. A worker that is lost meanwhile gives a lost job."""
        parcel = f"tunebench-{uuid.uuid4().hex}"
        for piece in pieces(paths):
            if not self.result(job := self.send(worker, dask_jobs.receive, parcel, piece)):
                return job
        return self.send(worker, function, parcel, *arguments)

    def pause_note(self) -> str:
        """What to add to a complaint that workers are lacking."""
        paused = ", ".join(self._paused_since)
        return paused and f". Dask has paused {paused} for its memory limit; start workers with --memory-limit 0"

    def has_ended(self, job: Job) -> bool:
        return job.future.done() or job.worker not in self._workers()

    def result(self, job: Job) -> Any:
        """Waits for the job. None if its worker was lost."""
        from distributed import CancelledError, KilledWorker

        while True:
            try:
                return job.future.result(timeout=1)
            except (KilledWorker, CancelledError):
                return None
            except TimeoutError:
                if job.worker not in self._workers():
                    job.future.cancel()
                    return None

    def _workers(self) -> dict[str, Any]:
        """One that stays paused starts no job, so it counts as lost once it has none running."""
        workers, now = self._client.scheduler_info(n_workers=-1)["workers"], time.monotonic()
        self._paused_since = {
            worker: self._paused_since.get(worker, now)
            for worker, facts in workers.items()
            if facts["status"] == "paused" and not facts["metrics"].get("task_counts", {}).get("executing")
        }
        stalled = {worker for worker, since in self._paused_since.items() if now - since > _LONGEST_PAUSE_SECONDS}
        return {worker: facts for worker, facts in workers.items() if worker not in stalled}


@contextmanager
def connect(address: str) -> Iterator[DaskWorkers]:
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install it in a clone with: pip install '.[cluster]'") from None
    # Weights and networks do travel with their jobs, on purpose.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None
        with client:
            yield DaskWorkers(client)
