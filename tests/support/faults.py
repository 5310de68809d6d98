"""Faults for whatever writes files: a kill before a chosen step, and a full disk."""

import os
import resource
import signal
import sys
import traceback
from contextlib import contextmanager

_CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.link", "os.chmod", "os.truncate", "ctypes.dlsym"}


def kill_at(step, below=""):
    """This process is killed just before its change of that number, from 0, to a path that starts with `below`."""
    process, left = os.getpid(), step

    def hook(event, arguments):
        nonlocal left
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if os.getpid() == process and (writes or event in _CHANGES) and str(arguments[0]).startswith(str(below)):
            left -= 1
            if left < 0:
                os.kill(process, signal.SIGKILL)

    sys.addaudithook(hook)


def fill_disk_at(step, below):
    """From when this process opens its file of that number below a folder, no file can grow beyond 64 bytes."""
    left = step

    def hook(event, arguments):
        nonlocal left
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and str(arguments[0]).startswith(str(below)):
            left -= 1
            if left < 0:
                resource.setrlimit(resource.RLIMIT_FSIZE, (64, resource.RLIM_INFINITY))

    sys.addaudithook(hook)


def was_killed(step, function):
    """Call it in a child that `kill_at` ends. False if it had finished by that step."""
    if (child := os.fork()) == 0:
        try:
            kill_at(step)
            function()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@contextmanager
def full_disk(room):
    """No file of this process, or of those that it starts, can grow beyond `room` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    """Every file below it, by its relative path."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
