"""Runs a long job in a worker, and ends it if its model hangs or the deadline comes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar, TypeVarTuple

from harness.errors import InputError
from harness.system.workers import ForkServer, Worker, WorkerCrash, WorkerFailure, WorkerKilled, WorkerTimeout

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")
Event = TypeVar("Event", contravariant=True)
ATTEMPTS = 3
"""How often a job is started while something outside keeps killing it."""


@dataclass(frozen=True)
class Watch:
    """`model` is in `call`, and hangs unless another event comes within `seconds`. None: no model is."""

    model: str | None = None
    call: str | None = None
    seconds: float | None = None


class Emit(Protocol[Event]):
    """How a job tells its supervisor of its progress."""

    def __call__(self, event: Event | Watch, /) -> None: ...


class JobFailure(Exception):
    """The job raised or crashed. The message says whose fault that was."""


class JobHang(JobFailure):
    pass


class JobKilled(JobFailure):
    """Something outside ended one of its processes."""


class DeadlineReached(Exception):
    pass


def supervise(
    workers: ForkServer,
    job: Callable[[Emit[Event], *Arguments], Result],
    *arguments: *Arguments,
    on_event: Callable[[Event], None],
    stop_at: float | None = None,
) -> Result:
    """The result of `job(emit, *arguments)`. `stop_at` is on the monotonic clock."""
    watch = Watch()

    def patience() -> float | None:
        limits = [watch.seconds, None if stop_at is None else max(stop_at - time.monotonic(), 0)]
        return min((limit for limit in limits if limit is not None), default=None)

    def receive(event: Event | Watch) -> None:
        nonlocal watch
        if isinstance(event, Watch):
            watch = event
        else:
            on_event(event)

    try:
        with Worker(workers) as worker:
            return worker.stream(job, *arguments, on_event=receive, timeout=patience)
    except WorkerTimeout as failure:
        if stop_at is not None and time.monotonic() >= stop_at:
            raise DeadlineReached from None
        raise JobHang(f"model {watch.model!r} hung in {watch.call}: {failure}; timeouts.model sets the limit") from None
    except WorkerKilled as failure:
        raise JobKilled(f"{str(failure).removeprefix('WorkerKilled: ')}, perhaps for want of memory") from None
    except (WorkerFailure, InputError) as failure:
        if isinstance(failure, WorkerCrash) and watch.call:
            raise JobFailure(f"model {watch.model!r} crashed in {watch.call}: {failure}") from None
        raise JobFailure(str(failure).removeprefix("ModelError: ").removeprefix("DeviceLost: ")) from None
