"""A real RPC tracker and server on 127.0.0.1, each in a process group of its own."""

import os
import signal
import socket
import subprocess
import sys
import time

from harness.errors import InputError
from harness.measure.tracker import look_up

HOST, KEY = "127.0.0.1", "board"
# The states serve from the calling process, which saves importing TVM twice; and TVM has no use for torch here.
_PREFIX = "import sys; sys.modules['torch'] = None; "
_TRACKER = "from tvm.rpc.tracker import PopenTrackerServerState as S; S({host!r}, {port}, {port} + 1).thread.join()"
_SERVER = (
    "from tvm.rpc.server import PopenRPCServerState as S; "
    "S({host!r}, {first}, {first} + 1, tracker_addr=({host!r}, {port}), key={key!r}, silent=True).thread.join()"
)


def free_port():
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return listener.getsockname()[1]


def start(*command, **options):
    return subprocess.Popen([sys.executable, *map(str, command)], start_new_session=True, **options)


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return answer


class Rig:
    def __init__(self, server=None, env=None):
        """`server` gives the command of another server than Python's, from its port and the tracker's."""
        self._command, self._env = server, env

    @property
    def rpc(self):
        return dict(zip(("host", "port", "key"), self.tracker, strict=True))

    def __enter__(self):
        self.tracker = (HOST, free_port(), KEY)
        self._tracker = self._start(_TRACKER)
        try:
            wait_until(lambda: "no device" in self._complaint())
            self.start_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill(getattr(self, "_server", self._tracker))
        kill(self._tracker)

    def start_server(self):
        if self._command:
            self._server = subprocess.Popen(
                self._command(free_port(), self.tracker[1]), start_new_session=True, env=self._env
            )
        else:
            self._server = self._start(_SERVER)
        wait_until(lambda: not self._complaint())

    def kill_server(self):
        kill(self._server)

    def _start(self, script):
        return start(
            "-c", _PREFIX + script.format(host=HOST, port=self.tracker[1], first=free_port(), key=KEY), env=self._env
        )

    def _complaint(self):
        try:
            look_up(*self.tracker)
        except InputError as error:
            return str(error)
        return ""
