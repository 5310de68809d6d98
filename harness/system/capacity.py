"""How many workers this machine has room for just now."""

import math
import re
import resource
from collections.abc import Iterator

import psutil

from harness.system.topology import Read, cgroup_folders, read_file

BUILDER_BYTES = 512 << 20
"""What a builder is allowed, with the tensors that it times a kernel on."""
_FILES_A_WORKER, _OTHER_FILES = 3, 64
# Half of the process numbers that Linux has by default.
_MOST_THREADS = 16384
_OTHER_THREADS = 256


def _room_in_cgroups(read: Read, controller: str, limit_files: tuple[str, ...], use_file: str, use: str) -> float:
    """The least that any of the process's cgroups has left. `use` finds the number in its file."""

    def rooms() -> Iterator[float]:
        for folder in cgroup_folders(read, controller):
            limit = "".join(read(f"{folder}/{name}") for name in limit_files).strip()
            used = re.findall(use, read(f"{folder}/{use_file}"), re.MULTILINE)
            if limit.isdigit():
                yield int(limit) - sum(map(int, used))

    return min(rooms(), default=math.inf)


def _limit(kind: int) -> float:
    """A fork server raises its soft limits to these."""
    _, hard = resource.getrlimit(kind)
    return math.inf if hard == resource.RLIM_INFINITY else hard


def workers_that_fit(
    wanted: int, bytes_each: int = BUILDER_BYTES, threads_each: int = 1, read: Read = read_file
) -> int:
    """Fewer than `wanted` are a power of two, so that the count does not follow every change in the free memory."""
    # A cgroup's cache of files gives way, so only its other memory counts as used.
    limits, anonymous = ("memory.max", "memory.limit_in_bytes"), r"^(?:anon|total_rss) (\d+)"
    memory = min(psutil.virtual_memory().available, _room_in_cgroups(read, "memory", limits, "memory.stat", anonymous))
    tasks = _room_in_cgroups(read, "pids", ("pids.max",), "pids.current", r"^(\d+)")
    threads = min(tasks, _limit(resource.RLIMIT_NPROC), _MOST_THREADS) - _OTHER_THREADS
    files = _limit(resource.RLIMIT_NOFILE) - _OTHER_FILES
    # Each worker also has a thread that waits for it.
    room = min(memory / bytes_each, threads / (threads_each + 1), files / _FILES_A_WORKER)
    return wanted if room >= wanted else 2 ** int(math.log2(max(room, 1)))
