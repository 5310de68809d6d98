"""Where the public records come from. `files.csv` has each file's size and checksum when it is unpacked."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    credit: str
    hold_out: float


@dataclass(frozen=True)
class PublicFile:
    mirrored: str
    """Its path in a mirror."""
    path: str
    """Its path in the repository."""
    size: int
    sha256: str


@dataclass(frozen=True)
class PublicSet:
    name: str
    source: Source
    files: list[PublicFile]


_SOURCES = {
    "ansor": Source(
        "microsoft/nnfusion",
        "a87b05c80c834db06aaa890d2ed4e364bc62eba4",
        "Ansor logs from the artifact of the Roller paper (Zhu et al. 2022), microsoft/nnfusion, MIT licence.",
        hold_out=0.3,
    ),
    "kernel-tuner": Source(
        "AutoTuningAssociation/benchmark_hub",
        "8eeb99e7179e6838af95d392ac6c60cebfd8c434",
        "Whole search spaces from AutoTuningAssociation/benchmark_hub, DOI 10.5281/zenodo.15364124, MIT licence.",
        hold_out=0,
    ),
}


def public_sets() -> list[PublicSet]:
    files = defaultdict(list)
    with Path(__file__).with_name("files.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            files[row["set"]].append(PublicFile(row["mirrored"], row["path"], int(row["size"]), row["sha256"]))
    return [
        PublicSet(name, _SOURCES[members[0].mirrored.partition("/")[0]], members) for name, members in files.items()
    ]
