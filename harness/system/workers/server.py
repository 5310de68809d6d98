"""The fork server's process: it imports what it is asked to once, and forks a worker for each connection.

A worker lives as long as the connection that asked for it, and the fork server as long as its standard input.
So when any process dies, by whatever signal, all that it started is killed.
"""

import contextlib
import ctypes
import errno
import gc
import importlib
import os
import pickle
import resource
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Collection, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import cloudpickle
import psutil

from harness.errors import IdleSetting, InputError, SettingError, summary

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENFILE, errno.ECHILD)


def _tie_to_family(number: int) -> None:
    """Get this signal when the parent dies, and adopt any descendant whose own parent does."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _machine_fault(error: BaseException | None) -> int | None:
    """The errno of a machine's fault, also where it is only quoted from a compiler, or lies behind another."""
    while error:
        for number in _MACHINE_FAULTS:
            if getattr(error, "errno", None) == number or os.strerror(number) in str(error):
                return number
        error = error.__cause__ or error.__context__
    return None


def _kill_adopted(workers: Collection[int]) -> None:
    """Kills what a dead worker started in a session of its own. Killing one hands its children to this process."""
    while adopted := [child.pid for child in psutil.Process().children() if child.pid not in workers]:
        for pid in adopted:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _answer(connection: Connection, request: bytes, held: list[object]) -> None:
    sending = threading.Lock()

    def emit(event: object) -> None:
        with sending:
            connection.send(("event", event))

    try:
        mode, function, arguments = pickle.loads(request)
        if mode == "stream":
            arguments = (emit, *arguments)
        elif mode == "ask":
            arguments = (*held, *arguments)
        result = function(*arguments)
        if mode == "hold":
            held.append(result)
            result = None
        reply = cloudpickle.dumps(("result", result))
    except BaseException as error:
        if isinstance(error, InputError) and not _machine_fault(error):
            # A plugin's own kind of error could not be unpickled where the plugin is not loaded.
            is_plain = type(error) in (SettingError, IdleSetting)
            reply = pickle.dumps(("input", error if is_plain else InputError(str(error))))
        else:
            with contextlib.suppress(OSError):
                traceback.print_exc()
            reply = pickle.dumps(("error", (summary(error), _machine_fault(error))))
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    connection.send_bytes(reply)


def _work(channel: socket.socket) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        _tie_to_family(signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        connection = Connection(channel.detach())
        held: list[object] = []
        while True:
            _answer(connection, connection.recv_bytes(), held)
    finally:
        os._exit(0)


def _kill(pid: int) -> None:
    # A worker leads a process group, which takes along whatever a plugin started.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


@contextlib.contextmanager
def _gpus_hidden() -> Iterator[None]:
    """Importing TVM asks PyTorch for a GPU. That must not start the driver, which no forked child could then use.

    Even PyTorch's careful check does so for a MIG device or where there is no NVML, unless it sees no GPU at all.
    """
    visible = os.environ.get(_VISIBLE_GPUS)
    os.environ.update({_VISIBLE_GPUS: "", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
    yield
    if visible is None:
        del os.environ[_VISIBLE_GPUS]
    else:
        os.environ[_VISIBLE_GPUS] = visible


def _raise_limits() -> None:
    """The usual soft limits on files and threads are too low for a builder on each core of a large machine."""
    for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        with contextlib.suppress(ValueError, OSError):
            _, hard = resource.getrlimit(kind)
            resource.setrlimit(kind, (hard, hard))


def _preload(modules: list[str]) -> None:
    # Collecting while torch and TVM are imported takes seconds, and finds nothing.
    gc.disable()
    for module in modules:
        # A worker that needs the module meets the same error, and reports it.
        with _gpus_hidden(), contextlib.suppress(Exception):
            importlib.import_module(module)
    # Or each worker's garbage collector would walk, and so copy, all that was imported.
    gc.freeze()
    gc.enable()


class _Server:
    def __init__(self, listener: socket.socket, children: dict[int, socket.socket]) -> None:
        self.listener, self.children = listener, children
        self.selector = selectors.DefaultSelector()
        self.woken, self.waker = socket.socketpair()
        self.waker.setblocking(False)
        signal.set_wakeup_fd(self.waker.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for source in (listener, self.woken, sys.stdin):
            self.selector.register(source, selectors.EVENT_READ)

    def serve(self) -> None:
        while True:
            for key, _ in self.selector.select():
                if key.fileobj is sys.stdin:
                    return
                if key.fileobj is self.listener:
                    self._fork()
                elif key.fileobj is self.woken:
                    self.woken.recv(4096)
                else:
                    self.selector.unregister(key.fileobj)
                    _kill(key.data)
            self._reap()

    def _fork(self) -> None:
        control, _ = self.listener.accept()
        with control.makefile() as request:
            _preload(request.readline().split())
        theirs, ours = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            for inherited in (self.listener, self.woken, self.waker, control, theirs, *self.children.values()):
                inherited.close()
            _work(ours)
        os.setpgid(pid, pid)
        self.children[pid] = control
        self.selector.register(control, selectors.EVENT_READ, pid)
        with theirs, ours, contextlib.suppress(OSError):
            socket.send_fds(control, [str(pid).encode()], [theirs.fileno()])

    def _reap(self) -> None:
        while self.children:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            if pid not in self.children:
                continue
            _kill(pid)
            with self.children.pop(pid) as control:
                _kill_adopted(self.children)
                with contextlib.suppress(KeyError):
                    self.selector.unregister(control)
                with contextlib.suppress(OSError):
                    control.send(str(os.waitstatus_to_exitcode(status)).encode())


def main(descriptor: str, scratch: str) -> None:
    children: dict[int, socket.socket] = {}
    try:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        _tie_to_family(signal.SIGTERM)
        # So a killed worker leaves no file behind.
        os.environ["TMPDIR"] = tempfile.tempdir = scratch
        _raise_limits()
        _Server(socket.socket(fileno=int(descriptor)), children).serve()
    except Exception:
        traceback.print_exc()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for pid in children:
            _kill(pid)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        _kill_adopted(())
        shutil.rmtree(Path(scratch), ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
