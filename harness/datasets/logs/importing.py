"""Imports logs into a data set: all of them, or nothing."""

import hashlib
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from harness.datasets.catalogue import FILE, SIDES, Catalogue
from harness.datasets.locking import locked
from harness.datasets.logs import LOG_FORMATS
from harness.datasets.logs.detection import DAMAGE, Formats, LineReader, cause_of, find_logs
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.lines import read_lines
from harness.datasets.logs.machines import Hardware, device_of, hardware_of, in_words, model_of
from harness.datasets.logs.staging import StagedDevice, Staging
from harness.datasets.logs.task_files import read_task_files
from harness.datasets.logs.workloads import Fidelity
from harness.errors import InputError
from harness.store.atomic import replacing_folder
from harness.store.migrations import earlier_log_hash

_MOST_WARNINGS_A_FILE = 20


@dataclass
class Imported:
    records: int = 0
    valid: int = 0
    added: int = 0
    """The records that the data set did not hold yet."""
    skipped_lines: int = 0
    workloads: set[str] = field(default_factory=set)
    """The workloads that have a valid record."""
    devices: list[str] = field(default_factory=list)
    fidelity: Fidelity = field(default_factory=Fidelity)

    def include(self, other: "Imported") -> None:
        self.records += other.records
        self.valid += other.valid
        self.added += other.added
        self.skipped_lines += other.skipped_lines
        self.workloads |= other.workloads
        self.devices += [name for name in other.devices if name not in self.devices]
        self.fidelity.include(other.fidelity)


def require_folder_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise InputError(f"--device: {name!r} cannot name a folder; use letters, digits, '-', '_' and '.'")


class Importer:
    def __init__(self, staging: Staging, name: str | None) -> None:
        """Without a name, each machine has the one in its target."""
        self._staging, self._name = staging, name
        catalogues = [Catalogue.read(path.parent) for path in staging.out.glob(f"*/*/{FILE}")]
        self._earlier_hashes = {log_hash for catalogue in catalogues for log_hash in catalogue.sources}
        self._devices: dict[Hardware, StagedDevice] = {}
        self.totals = Imported()

    def read(self, path: Path, formats: Formats) -> None:
        reader = LineReader(path, earlier_log_hash(path, self._earlier_hashes) or _log_hash(path), formats)
        say, totals = self._staging.say, self.totals
        records = added = skipped = 0
        for place, parse in reader.parsers():
            try:
                if (record := parse()) is None:
                    continue
                if self._staging.as_logged:
                    record.workload = replace(record.workload, recipe="")
                added += self._staged(record).add(record, totals.fidelity)
            except DAMAGE as error:
                skipped += 1
                if skipped <= _MOST_WARNINGS_A_FILE:
                    say(f"warning: {path}, {place}: skipped, as {cause_of(error)}")
                continue
            records += 1
            if record.is_valid:
                totals.valid += 1
                totals.workloads.add(record.workload.identity)
        totals.records += records
        totals.added += added
        totals.skipped_lines += skipped
        if skipped > _MOST_WARNINGS_A_FILE:
            say(f"warning: {path}: {skipped - _MOST_WARNINGS_A_FILE} more lines skipped")
        if skipped and not records:
            raise InputError(f"{path} has no readable record, so nothing was imported")
        if records and not added:
            say(f"{path} was imported before, and adds nothing")
        elif added < records:
            say(f"{path}: {records - added} of its {records} records were there already")

    def finish(self) -> Imported:
        for staged in self._devices.values():
            staged.finish()
        return self.totals

    def _staged(self, record: UnplacedRecord) -> StagedDevice:
        """Records for different targets are never pooled: each further one gets a numbered name."""
        hardware, staging = hardware_of(record.target), self._staging
        if hardware not in self._devices:
            if (first := self._name or model_of(record.target)) is None:
                raise InputError("these logs do not name their machine; give it a name with --device")
            require_folder_name(first)
            names = (f"{first}-{number}" if number > 1 else first for number in count(1))
            name = next(name for name in names if name not in self.totals.devices and staging.fits(name, hardware))
            self._devices[hardware] = StagedDevice(staging, device_of(name, record, is_tenset=bool(staging.part)))
            self.totals.devices.append(name)
            if name != first:
                staging.say(f"Records for {in_words(hardware)} become the device {name}, as {first} has another target")
        return self._devices[hardware]


def _log_hash(path: Path) -> str:
    """A hash of the log's first line, which a copy, an archive and a longer version of it share."""
    return hashlib.sha256(next((text for _, text in read_lines(path)), None) or b"").hexdigest()[:16]


def _copy_sides(out: Path, staging: Path) -> None:
    """Copy file by file, since `copytree` would hide a full disk in an error of its own."""
    for side in SIDES.values():
        for path in (out / side).rglob("*"):
            copy = staging / path.relative_to(out)
            if path.is_symlink() or path.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy, follow_symlinks=False)


def import_logs(
    paths: Sequence[Path],
    name: str | None,
    out: Path,
    hold_out: float,
    say: Callable[[str], None],
    formats: Formats | None = None,
    as_logged: bool = False,
    progress: Callable[[Collection[Path]], Iterable[Path]] = iter,
) -> Imported:
    """By default, logs of all known formats are read, and their records are lifted where they can be."""
    if name is not None:
        require_folder_name(name)
    formats = formats or {entry.name: LOG_FORMATS.load(entry) for entry in LOG_FORMATS.entries()}
    found = [find_logs(path, formats, say) for path in paths]
    files = {log.resolve(): log for logs, _ in found for log in logs}.values()
    tasks = read_task_files(file for _, task_files in found for file in task_files)
    with locked(out), replacing_folder(out) as copy:
        _copy_sides(out, copy)
        importer = Importer(Staging(out, copy, hold_out, say, tasks, as_logged), name)
        for path in progress(files):
            importer.read(path, formats)
        if not importer.totals.records:
            raise InputError(f"there is no record in {', '.join(map(str, paths))}, so {out} is as it was")
        return importer.finish()
