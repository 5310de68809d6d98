"""What this machine is, and which versions run on it."""

import platform
from contextlib import suppress
from importlib import metadata

from pydantic import BaseModel

from harness.system.topology import CPUS, Read, Topology, read_file, this_topology
from harness.system.tvm_build import tvm_build

BUSY_LOAD = 0.1
"""A machine is busy if other work takes more than this share of its cores."""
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


def parse_cpu_info(text: str) -> dict[str, str]:
    """Linux's description of the first CPU."""
    lines = text.partition("\n\n")[0].splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def cpu_info() -> dict[str, str]:
    """This machine's `parse_cpu_info`, which is empty on other systems than Linux."""
    return parse_cpu_info(read_file("/proc/cpuinfo"))


def _cache_bytes(read: Read, cpu: int) -> tuple[int, ...]:
    folders = [f"{CPUS}/cpu{cpu}/cache/index{index}" for index in range(_MOST_CACHES)]
    sizes = [read(f"{path}/size").strip() for path in folders if read(f"{path}/type").strip() != "Instruction"]
    return tuple(int(size[:-1]) << 10 for size in sizes if size.endswith("K") and size[:-1].isdigit())


def describe_linux(read: Read, topology: Topology, architecture: str, fallback_cpu: str = "") -> Machine:
    """Describes a machine from its own files, which `read` may fetch from afar."""
    info = parse_cpu_info(read("/proc/cpuinfo"))
    cpu = info.get("model name") or info.get("CPU part") or fallback_cpu or "unknown CPU"
    # Virtual machines give several generations one name.
    if "cpu family" in info:
        cpu += f" (family {info['cpu family']}, model {info.get('model')})"
    return Machine(
        cpu=cpu,
        architecture=architecture,
        system="Linux",
        cores=topology.cores,
        logical_cores=len(topology.order),
        cache_bytes=_cache_bytes(read, topology.order[0]),
    )


def this_machine() -> Machine:
    found = describe_linux(read_file, this_topology(), platform.machine(), platform.processor())
    return found.model_copy(update={"system": platform.system()})


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    # What is imported need not be what is installed.
    if build := tvm_build():
        found["apache-tvm"] = build.version
    return found
