"""What a folder of records is about: one device, its networks and their tasks."""

import re
from pathlib import Path

from pydantic import BaseModel, Field

from cost_models import Device, Task
from harness.digests import digest
from harness.store.folder import read_record, write_record
from harness.store.stamps import Versioned
from harness.suite import NetworkSpec
from harness.system.machine import Machine

DATA_FORMAT = 2
FILE = "catalogue.json.gz"
SIDES = {False: "train", True: "test"}
"""The folder for a task, by whether it is held out."""


class NetworkEntry(BaseModel):
    weights: dict[str, int]
    """How often each task occurs, by key, heaviest first."""
    identity: str | None = None
    """The digest of a built-in network, which need not be imported again while this stays the same."""
    pipeline: int = 1
    """The version of the graph passes that gave these tasks."""
    task_count: int = 0
    """How many tasks an imported network has in its task file, with records or without."""


class Catalogue(Versioned):
    format: int = DATA_FORMAT
    device: Device
    machine: Machine | None
    """The machine that measured the records, or None for imported logs, which do not tell."""
    hardware: str | None = None
    """The remote device or the GPU that timed them; `machine` then only built them."""
    held_out: bool
    networks: dict[str, NetworkEntry] = Field(default_factory=dict)
    tasks: dict[str, Task] = Field(default_factory=dict)
    """All tasks of the networks, measured or not."""
    sources: list[str] = Field(default_factory=list)
    """Hashes of the logs that release 0.1.0 imported."""
    shards: list[str] = Field(default_factory=list)
    """The files that were written, so that a lost one is noticed. That release did not list them."""
    checksums: dict[str, int] = Field(default_factory=dict)
    """A checksum of each imported shard's records, by which an import knows that it has restored a lost one."""

    @classmethod
    def read(cls, folder: Path) -> "Catalogue":
        return read_record(folder / FILE, cls)

    def write(self, folder: Path) -> None:
        write_record(folder / FILE, self)


def device_name(device: Device, machine: Machine | str | None) -> str:
    """A name that differs with the CPU, its cores or caches, the target or the threads. A remote device is a text."""
    cpu = re.sub(r"[^\w.]+", "_", str(device.target.get("mcpu") or device.target.get("arch") or device.target["kind"]))
    return f"{cpu}-{device.threads}t-{digest(machine, device.target, device.threads)[:8]}"


def network_identity(spec: NetworkSpec, versions: dict[str, str]) -> str | None:
    return None if spec.source else digest(spec.name, spec.variant, versions)


def workload_of(key: str) -> str:
    """What a lifted task's key shares with that of the same task's records that were not lifted."""
    return key[:16]


def operator_shapes(task: Task) -> str:
    """The extents that a task's main operator loops over, as a text. What is fused with it makes no difference."""
    sizes = zip(task.nest.extents, task.nest.reduces, strict=True)
    return " ".join(f"r{extent}" if reduces else str(extent) for extent, reduces in sizes if extent > 1) or task.key
