"""Starting workers, and calling functions in them."""

import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self

import cloudpickle

from harness.errors import InputError

Function = Callable[..., Any] | str
"""A function, or its `module:name` where the caller must not import it."""
# Compiling churns through small objects, and glibc by default keeps only seven of each size at hand.
_ALLOCATOR = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=2048"}


class WorkerFailure(Exception):
    """The function raised."""


class WorkerCrash(WorkerFailure):
    """The worker died."""


class WorkerTimeout(WorkerCrash):
    """The worker did not answer in time, and was killed."""


@dataclass(frozen=True)
class ForkServer:
    """A handle that any process can use to start workers. `scratch` is removed when the fork server ends."""

    scratch: Path

    @property
    def address(self) -> str:
        return str(self.scratch / "socket")

    def call(self, function: Function, *arguments: Any, timeout: float | None = None) -> Any:
        """Call a function in a fresh process."""
        with Worker(self) as worker:
            return worker.call(function, *arguments, timeout=timeout)


@contextmanager
def fork_server(preload: Sequence[str] = (), log: Path | None = None) -> Iterator[ForkServer]:
    """Workers start in milliseconds, with `preload` imported. What they print goes to `log`."""
    handle = ForkServer(Path(tempfile.mkdtemp(prefix="tunebench-")))
    with socket.socket(socket.AF_UNIX) as listener, Path(log or os.devnull).open("ab") as output:
        listener.bind(handle.address)
        listener.listen(1024)
        command = [sys.executable, "-P", "-m", "harness.workers.server", str(listener.fileno())]
        path = os.pathsep.join(filter(None, sys.path))
        process = subprocess.Popen(
            [*command, str(handle.scratch), *preload],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            env=_ALLOCATOR | os.environ | {"PYTHONPATH": path, "PYTHONFAULTHANDLER": "1"},
            # Ctrl-C reaches only the main process, which then stops the rest in order.
            start_new_session=True,
        )
    try:
        yield handle
    finally:
        process.terminate()
        process.communicate()


class Worker:
    """One process. After a crash or a timeout it is gone, and `alive` is False."""

    def __init__(self, source: ForkServer) -> None:
        self._control = socket.socket(socket.AF_UNIX)
        try:
            self._control.connect(source.address)
            pid, (descriptor,), *_ = socket.recv_fds(self._control, 32, 1)
        except (OSError, ValueError) as error:
            self._control.close()
            raise OSError(errno.ECHILD, "no worker can be started; try `python -c 'import tvm'`") from error
        self.pid = int(pid)
        self.alive = True
        self._connection = Connection(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, function: Function, *arguments: Any, timeout: float | None = None) -> Any:
        self._send(function, arguments, emits=False)
        return self._receive(timeout)[1]

    def stream(self, function: Function, *arguments: Any, timeout: Callable[[], float | None]) -> Iterator[Any]:
        """Call `function(emit, *arguments)` and yield what it emits. `timeout` is asked before each wait."""
        self._send(function, arguments, emits=True)
        while (message := self._receive(timeout()))[0] == "event":
            yield message[1]

    def stop(self) -> str:
        """Kill the process, wait until it is gone, and say how it ended."""
        if not self.alive:
            return "was stopped"
        self.alive = False
        status = b""
        with self._control, self._connection, suppress(OSError):
            with suppress(OSError):
                self._control.shutdown(socket.SHUT_WR)
            status = self._control.recv(32)
        if not status:
            return "was lost"
        return f"died of {signal.Signals(-int(status)).name}" if int(status) < 0 else f"exited ({int(status)})"

    def _send(self, function: Function, arguments: tuple[Any, ...], emits: bool) -> None:
        request = cloudpickle.dumps((function, arguments, emits))
        try:
            self._connection.send_bytes(request)
        except OSError:
            raise WorkerCrash(f"the process {self.stop()}") from None

    def _receive(self, timeout: float | None) -> tuple[str, Any]:
        if not wait([self._connection, self._control], timeout):
            self.stop()
            raise WorkerTimeout(f"no answer within {timeout:.3g} s")
        try:
            # A dead worker's own children may hold its connection open, so silence counts as death here.
            if not self._connection.poll():
                raise EOFError
            kind, value = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerCrash(f"the process {self.stop()}") from None
        if kind == "input":
            raise InputError(value)
        if kind == "error":
            message, number = value
            if number in (errno.ENOSPC, errno.EDQUOT) or os.strerror(errno.ENOSPC) in message:
                # A full disk is not the fault of the work, so it must not be recorded as its failure.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            raise WorkerFailure(message)
        return kind, value
