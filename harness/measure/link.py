"""A connection to a device that may drop out. What is lost to an outage is never on the clock."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar, TypeVarTuple

from harness.errors import InputError
from harness.measure.clock import WAITING, Clock
from harness.measure.worker.session import Route, Session
from harness.system.workers import ForkServer, ObjectWorker, WorkerFailure, WorkerTimeout

_RETRY_SECONDS = 0.5
# A device that is back within this time was never away: only its session ended.
_PROMPT_SECONDS = 2
_FAILURES = 2
_GRACE_SECONDS = 2
_ATTEMPTS = 5
_ADVICE = ". TVM's rpc_server hangs after a kernel crashes; start it by the loop in docs/guides/targets.md"
Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class DeviceLost(Exception):
    """The device stayed away."""


class Link(AbstractContextManager["Link"]):
    """The session lives in a worker, which is ended if the device stops answering."""

    def __init__(self, workers: ForkServer, route: Route, patience: float, lease: float, clock: Clock) -> None:
        self._workers, self._route, self._clock = workers, route, clock
        self._patience, self._lease = patience, lease
        self._worker: ObjectWorker[Session] | None = None
        self._expires = 0.0

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def ask(self, method: Callable[[Session, *Arguments], Result], *arguments: *Arguments, timeout: float) -> Result:
        """It fails only if it has failed twice on a device that was there."""
        failures = attempts = 0
        while True:
            if time.monotonic() + timeout > self._expires:
                self.close()
            worker = self._connect(timeout)
            started = time.perf_counter()
            try:
                return worker.ask(method, *arguments, timeout=timeout)
            except WorkerFailure as failure:
                failed = time.perf_counter()
                # A hung kernel can hold the device until the server ends its session.
                held = self._expires + _GRACE_SECONDS - time.monotonic() if isinstance(failure, WorkerTimeout) else 0
                self.close()
                self._connect(timeout)
                attempts += 1
                if time.perf_counter() - failed < max(held, 0) + _PROMPT_SECONDS:
                    failures += 1
                if failures == _FAILURES or attempts == _ATTEMPTS:
                    raise
                self._clock.add(started - failed)

    def _connect(self, timeout: float) -> ObjectWorker[Session]:
        deadline = time.monotonic() + self._patience
        with self._clock.phase(WAITING):
            while self._worker is None:
                seconds, left = self._lease + timeout, max(deadline - time.monotonic(), _PROMPT_SECONDS)
                try:
                    session = partial(Session, self._route, seconds + _GRACE_SECONDS)
                    self._worker = ObjectWorker(self._workers, session, left)
                    self._expires = time.monotonic() + seconds
                except (InputError, WorkerFailure) as error:
                    if time.monotonic() > deadline:
                        raise DeviceLost(
                            f"the device was not available for {self._patience:g} s: {error}{_ADVICE}"
                        ) from None
                    time.sleep(_RETRY_SECONDS)
        return self._worker
