"""What this machine is, and which versions run on it."""

import os
import platform
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil
from pydantic import BaseModel

BUSY_LOAD = 0.1
"""A machine is busy if other work takes more than this share of its cores."""
_CPUS = "/sys/devices/system/cpu"
_MOST_CACHES = 5
_PACKAGES = (
    "tunebench",
    "apache-tvm",
    "apache-tvm-ffi",
    "torch",
    "transformers",
    "onnxruntime",
    "xgboost",
    "xgboost-cpu",
    "lightgbm",
    "numpy",
)


class Machine(BaseModel):
    cpu: str
    architecture: str
    system: str
    cores: int
    """Physical cores that this process may use."""
    logical_cores: int
    cache_bytes: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.cpu}, {self.cores} cores, {self.system} {self.architecture}"


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def parse_cpu_info(text: str) -> dict[str, str]:
    """Linux's description of the first CPU."""
    lines = text.partition("\n\n")[0].splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def cpu_info() -> dict[str, str]:
    """Empty on other systems than Linux."""
    return parse_cpu_info(_read("/proc/cpuinfo"))


def _cache_bytes(read: Callable[[str], str]) -> tuple[int, ...]:
    folders = [f"{_CPUS}/cpu0/cache/index{index}" for index in range(_MOST_CACHES)]
    sizes = [read(f"{path}/size").strip() for path in folders if read(f"{path}/type").strip() != "Instruction"]
    return tuple(int(size[:-1]) << 10 for size in sizes if size.endswith("K") and size[:-1].isdigit())


def _count(cpus: str) -> int:
    """Of a list such as 0-3,8."""
    return sum(int(last or first) - int(first) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", cpus))


def describe_linux(read: Callable[[str], str], architecture: str, fallback_cpu: str = "") -> Machine:
    """From its own files, which `read` may fetch from afar."""
    info = parse_cpu_info(read("/proc/cpuinfo"))
    cpu = info.get("model name") or info.get("CPU part") or fallback_cpu or "unknown CPU"
    # Virtual machines give several generations one name.
    if "cpu family" in info:
        cpu += f" (family {info['cpu family']}, model {info.get('model')})"
    logical = _count(read(f"{_CPUS}/online")) or 1
    return Machine(
        cpu=cpu,
        architecture=architecture,
        system="Linux",
        cores=logical // (_count(read(f"{_CPUS}/cpu0/topology/thread_siblings_list")) or 1) or 1,
        logical_cores=logical,
        cache_bytes=_cache_bytes(read),
    )


def this_machine() -> Machine:
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    usable = {"cores": min(psutil.cpu_count(logical=False) or logical, logical), "logical_cores": logical}
    found = describe_linux(_read, platform.machine(), platform.processor())
    return found.model_copy(update=usable | {"system": platform.system()})


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found


def library_versions(modules: Iterable[str], known: Mapping[str, str]) -> dict[str, str]:
    """Of Python and the packages that hold these modules. `known` has those of the machine that will run them."""
    packages = {package for module in modules for package in _packages_by_module().get(module, ())}
    return {package: known.get(package) or metadata.version(package) for package in packages} | {
        "python": known.get("python", "")
    }


_packages_by_module = cache(metadata.packages_distributions)
