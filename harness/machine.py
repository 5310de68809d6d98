"""What this machine is, and which versions run on it."""

import os
import platform
from importlib import metadata
from pathlib import Path

import psutil
from pydantic import BaseModel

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


def cpu_info() -> dict[str, str]:
    """Linux's description of the first CPU; empty elsewhere."""
    try:
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:
        return {}
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}


def _cache_bytes() -> tuple[int, ...]:
    try:
        return tuple(
            int((index / "size").read_text().strip().removesuffix("K")) << 10
            for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
            if (index / "type").read_text().strip() != "Instruction"
        )
    except (OSError, ValueError):
        return ()


def this_machine() -> Machine:
    info = cpu_info()
    cpu = info.get("model name") or info.get("CPU part") or platform.processor() or "unknown CPU"
    # Virtual machines give several generations one name.
    if "cpu family" in info:
        cpu += f" (family {info['cpu family']}, model {info.get('model')})"
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Machine(
        cpu=cpu,
        architecture=platform.machine(),
        system=platform.system(),
        cores=min(psutil.cpu_count(logical=False) or logical, logical),
        logical_cores=logical,
        cache_bytes=_cache_bytes(),
    )


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found
