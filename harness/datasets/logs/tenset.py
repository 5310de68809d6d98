"""Finds the parts of TenSet's download: a file of records for each task and machine, and the task files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.datasets.logs.detection import LOG_NAME
from harness.datasets.logs.task_files import is_task_file
from harness.errors import InputError

_RECORDS = re.compile(r".*\.json(\.gz|\.xz)?$")
_NAMED_BY_KEY = re.compile(r"\(\[.*\], ?'?\w+'?\)\.json")
_UNMEASURED = "to_measure_programs"
_DEPTHS = range(4)


@dataclass(frozen=True)
class Download:
    logs: list[Path]
    task_files: list[Path]
    others: list[Path]
    """Files that are named like logs, and are no part of it."""


def _files(named: Path) -> Iterator[Path]:
    """Unlike `rglob`, this follows links, by which a large download is often spread over disks."""
    found = (
        (path for depth in _DEPTHS for path in named.glob("[!.]*/" * depth + "[!.]*")) if named.is_dir() else [named]
    )
    return (path.absolute() for path in found if path.is_file())


def _holds_records(path: Path) -> bool:
    is_in_place = path.parent.parent.name == "measure_records" and _RECORDS.match(path.name)
    return bool(is_in_place or _NAMED_BY_KEY.match(path.name)) and path.parent.name != _UNMEASURED


def find_download(paths: Sequence[Path]) -> Download | None:
    """None if no path is a part of it. The task files are also found beside a part that is named alone."""
    files = {named: sorted(_files(named)) for named in paths}
    logs = {path.resolve(): path for found in files.values() for path in found if _holds_records(path)}
    if not logs:
        return None
    task_files = set()
    for named, found in files.items():
        if not any(_holds_records(path) or is_task_file(path) for path in found):
            problem = "is no part of TenSet's download; import it by itself" if named.exists() else "does not exist"
            raise InputError(f"{named} {problem}")
        # TenSet's scripts leave other pickles in its folder, such as features and models.
        task_files |= {path for path in found if is_task_file(path) and ("task" in path.name or named.is_file())}
    folders = {path.parent for log, named in logs.items() for path in (log, named)}
    for above in {above for folder in folders for above in folder.parents[:2]}:
        task_files |= set(filter(is_task_file, above.glob("network_info/[!.]*")))
    like_logs = (path for found in files.values() for path in found if LOG_NAME.match(path.name))
    others = [path for path in like_logs if not _holds_records(path) and path.parent.name != _UNMEASURED]
    return Download(list(logs.values()), sorted({path.resolve(): path for path in task_files}.values()), others)
