"""Imports logs into a data set: all of them, or nothing."""

import hashlib
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from cost_models import Device
from cost_models.programs.gpu_blocks import is_ansor_gpu
from harness.datasets.catalogue import FILE, SIDES, Catalogue
from harness.datasets.locking import locked
from harness.datasets.logs import LOG_FORMATS
from harness.datasets.logs.detection import DAMAGE, Formats, LineReader, cause_of, find_logs
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.lines import read_lines
from harness.datasets.logs.staging import StagedDevice, Staging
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


def _hardware(target: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(target.get(key)) for key in ("kind", "mcpu", "arch", "mtriple"))


def _device(name: str, record: UnplacedRecord) -> Device:
    target = record.target
    has_computation = record.workload.definition or record.workload.recipe
    if has_computation and target["kind"] in ("llvm", "cuda") and not is_ansor_gpu(target):
        from cost_models.programs.targets import describe_target

        with suppress(RuntimeError, ValueError):
            return describe_target(name, target)
    threads = max(target.get("num-cores", 1), 1)
    vector_bytes = target.get("vector_bytes", 0)
    return Device(name=name, target=target, threads=threads, vector_bytes=vector_bytes, vector_registers=0)


class _Importer:
    def __init__(self, staging: Staging, name: str) -> None:
        self._staging, self._name = staging, name
        catalogues = [Catalogue.read(path.parent) for path in staging.out.glob(f"*/*/{FILE}")]
        self._earlier_hashes = {log_hash for catalogue in catalogues for log_hash in catalogue.sources}
        self._devices: dict[tuple[str, ...], StagedDevice] = {}
        self.totals = Imported()

    def read(self, path: Path, formats: Formats, as_logged: bool) -> None:
        reader = LineReader(path, earlier_log_hash(path, self._earlier_hashes) or _log_hash(path), formats)
        say, totals = self._staging.say, self.totals
        records = added = skipped = 0
        for place, parse in reader.parsers():
            try:
                if (record := parse()) is None:
                    continue
                if as_logged:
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
            for side in staged.sides.values():
                side.finish()
        return self.totals

    def _staged(self, record: UnplacedRecord) -> StagedDevice:
        """Records for different targets are never pooled: each further one gets a numbered name."""
        hardware = _hardware(record.target)
        if hardware not in self._devices:
            names = (f"{self._name}-{number}" if number > 1 else self._name for number in count(1))
            name = next(name for name in names if name not in self.totals.devices and self._fits(name, hardware))
            self._devices[hardware] = StagedDevice(self._staging, _device(name, record))
            self.totals.devices.append(name)
            if name != self._name:
                words = " ".join(word for word in hardware if word != "None")
                self._staging.say(f"Records for {words} become the device {name}, as {self._name} has another target")
        return self._devices[hardware]

    def _fits(self, name: str, hardware: tuple[str, ...]) -> bool:
        stored = self._staging.stored_catalogues(name).values()
        return all(side.machine is None and _hardware(side.device.target) == hardware for side in stored)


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
    name: str,
    out: Path,
    hold_out: float,
    say: Callable[[str], None],
    formats: Formats | None = None,
    as_logged: bool = False,
    progress: Callable[[Collection[Path]], Iterable[Path]] = iter,
) -> Imported:
    """By default, logs of all known formats are read, and their records are lifted where they can be."""
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise InputError(f"--device: {name!r} cannot name a folder; use letters, digits, '-', '_' and '.'")
    formats = formats or {entry.name: LOG_FORMATS.load(entry) for entry in LOG_FORMATS.entries()}
    files = {log.resolve(): log for path in paths for log in find_logs(path, formats, say)}.values()
    with locked(out), replacing_folder(out) as copy:
        _copy_sides(out, copy)
        importer = _Importer(Staging(out, copy, hold_out, say), name)
        for path in progress(files):
            importer.read(path, formats, as_logged)
        if not importer.totals.records:
            raise InputError(f"there is no record in {', '.join(map(str, paths))}, so {out} is as it was")
        return importer.finish()
