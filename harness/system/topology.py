"""Which CPUs a process may use, and in which order. It reads Linux's files, which may be a remote device's."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

CPUS = "/sys/devices/system/cpu"
Read = Callable[[str], str]
"""A file's text; empty if there is none."""
# Favoured cores are a few per cent faster than the rest, and efficiency cores slower by a quarter or more.
_LEAST_SPEED = 0.76


@dataclass(frozen=True)
class Topology:
    order: tuple[int, ...]
    """One CPU of each core, with fast cores first and a socket's together; then their siblings."""
    cores: int
    """How many can work at once, within the affinity mask and the cgroup's quota."""
    fast_cores: int
    """The same without efficiency cores. TVM gives each thread an equal share, so the slowest sets the pace."""


def read_file(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _listed(text: str) -> set[int]:
    """The CPUs in a list such as 0-3,8."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _number(text: str) -> int:
    return int(text) if text.strip().isdigit() else 0


def cgroup_folders(read: Read, controller: str) -> Iterator[str]:
    """The folders of the process's cgroup and of those above it, in either version."""
    for controllers, group in re.findall(r"^\d+:([^:]*):(.*)$", read("/proc/self/cgroup"), re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            for path in (PurePosixPath(group), *PurePosixPath(group).parents):
                yield str(PurePosixPath("/sys/fs/cgroup", controllers, *path.parts[1:]))


def _quota(read: Read) -> float:
    """The tightest limit of the process's cgroups, in CPUs."""
    shares = [math.inf]
    for folder in cgroup_folders(read, "cpu"):
        limit, _, period = read(f"{folder}/cpu.max").partition(" ")
        if not limit:
            limit, period = read(f"{folder}/cpu.cfs_quota_us"), read(f"{folder}/cpu.cfs_period_us")
        if _number(limit) and _number(period):
            shares.append(_number(limit) / _number(period))
    return min(shares)


def read_topology(read: Read) -> Topology:
    online = _listed(read(f"{CPUS}/online")) or {0}
    mask = re.search(r"^Cpus_allowed_list:(.*)$", read("/proc/self/status"), re.MULTILINE)
    allowed = (mask and online & _listed(mask[1])) or online
    first = {
        cpu: min(_listed(read(f"{CPUS}/cpu{cpu}/topology/thread_siblings_list")) & allowed | {cpu}) for cpu in allowed
    }
    cores = set(first.values())
    speeds = {cpu: _number(read(f"{CPUS}/cpu{cpu}/cpu_capacity")) for cpu in cores}
    # Where the capacities differ they know best, since a little core is slower at the same frequency too.
    if len(set(speeds.values())) == 1:
        speeds = {cpu: _number(read(f"{CPUS}/cpu{cpu}/cpufreq/cpuinfo_max_freq")) for cpu in cores}
    atoms = _listed(read("/sys/devices/cpu_atom/cpus"))
    fast = {cpu for cpu in cores - atoms if speeds[cpu] >= _LEAST_SPEED * max(speeds.values())} or cores
    sockets = {cpu: _number(read(f"{CPUS}/cpu{cpu}/topology/physical_package_id")) for cpu in cores}
    order = sorted(allowed, key=lambda cpu: (cpu not in cores, first[cpu] not in fast, sockets[first[cpu]], cpu))
    most = max(int(min(_quota(read), len(cores))), 1)
    return Topology(tuple(order), most, min(most, len(fast)))


def this_topology() -> Topology:
    if not read_file(f"{CPUS}/online"):
        logical = os.cpu_count() or 1
        cores = psutil.cpu_count(logical=False) or logical
        return Topology(tuple(range(logical)), cores, cores)
    return read_topology(read_file)


def pin(cpus: Collection[int]) -> None:
    """Pins the calling thread, and what it starts from now on. Only Linux can."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)


def allowed_cpus(thread: int = 0) -> set[int]:
    return os.sched_getaffinity(thread) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@contextmanager
def pinned(cpus: Collection[int]) -> Iterator[None]:
    before = allowed_cpus()
    pin(cpus)
    try:
        yield
    finally:
        pin(before)
