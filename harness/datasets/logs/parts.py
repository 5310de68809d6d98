"""Imports TenSet's download on all cores. Each task of a machine is a part of the data set, kept once it is whole."""

import math
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.datasets.catalogue import FILE
from harness.datasets.locking import locked
from harness.datasets.logs.ansor import AnsorLog
from harness.datasets.logs.detection import DAMAGE, LineReader
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.importing import Imported, Importer, require_folder_name
from harness.datasets.logs.lines import read_lines
from harness.datasets.logs.machines import Hardware, hardware_of, in_words, model_of
from harness.datasets.logs.staging import Staging
from harness.datasets.logs.task_files import TaskFiles, read_task_files
from harness.datasets.logs.tenset import Download
from harness.datasets.shards import list_part
from harness.digests import digest
from harness.errors import InputError
from harness.store.atomic import recover, replacing_folder
from harness.store.folder import DamagedRecord, read_record, write_record
from harness.store.stamps import Versioned
from harness.system.machine import this_machine
from harness.system.workers import ForkServer, WorkerFailure, fork_server

_FORMATS = {"ansor": AnsorLog}
_RECEIPT = "import.json"


class Receipt(Versioned):
    """Says that a part is whole, so that the same import need not read its logs again."""

    format: int = 1
    source: str
    """A digest of the logs' sizes and times, of what the task files say of the task, and of the options."""
    files: list[str]
    totals: Imported


@dataclass
class _Part:
    device: str
    name: str
    tasks: TaskFiles
    as_logged: bool
    logs: list[Path]

    @property
    def size(self) -> int:
        """In kB."""
        return math.ceil(sum(log.stat().st_size for log in self.logs) / 1000)

    @property
    def source(self) -> str:
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, self.logs)]
        return digest(stamps, vars(self.tasks), self.as_logged)


def _first_record(log: Path) -> UnplacedRecord | None:
    for _, parse in LineReader(log, "", _FORMATS).parsers():
        with suppress(*DAMAGE):
            return parse()
    if any(read_lines(log)):
        raise InputError(f"{log} has no readable record, so nothing was imported")
    return None


def _plan(download: Download, name: str | None, staging: Staging) -> list[_Part]:
    parts: dict[tuple[str, str], _Part] = {}
    machines: dict[str, Hardware] = {}
    for log in download.logs:
        if (record := _first_record(log)) is None:
            continue
        device, hardware = name or model_of(record.target) or log.parent.name, hardware_of(record.target)
        if device not in machines:
            require_folder_name(device)
            if not staging.fits(device, hardware):
                raise InputError(f"{staging.out} has another machine under the name {device}; choose another --out")
        if machines.setdefault(device, hardware) != hardware:
            advice = "leave --device out" if name else "import it by itself, with a --device"
            raise InputError(
                f"{log} is for {in_words(hardware)}, and {device} is {in_words(machines[device])}; {advice}"
            )
        identity = record.workload.identity
        # A file that is not named after its first task may hold others.
        tasks = staging.tasks.only(identity) if record.workload.name.partition("_")[0] in log.name else staging.tasks
        part = _Part(device, digest(identity), tasks, staging.as_logged, [])
        parts.setdefault((device, part.name), part).logs.append(log)
    return list(parts.values())


def _earlier_totals(part: _Part, out: Path) -> Imported | None:
    """What the same import found before, if all that it wrote is still there."""
    for path in out.glob(f"*/{part.device}/{part.name}/{_RECEIPT}"):
        with suppress(DamagedRecord):
            receipt = read_record(path, Receipt)
            if receipt.source == part.source and all((out / file).is_file() for file in receipt.files):
                return replace(receipt.totals, added=0)
    return None


def _read_part(part: _Part, out: Path, copy: Path, hold_out: float) -> tuple[Imported, list[str]]:
    """Writes what is new to `copy`. Returns the totals, and what there is to say."""
    said: list[str] = []
    importer = Importer(Staging(out, copy, hold_out, said.append, part.tasks, part.as_logged, part.name), part.device)
    for log in part.logs:
        importer.read(log, _FORMATS)
    return importer.finish(), said


def _keep(part: _Part, copy: Path, out: Path, totals: Imported) -> None:
    """The receipt comes last, and lists the files of every side."""
    for written in copy.glob(f"*/*/{part.name}"):
        with replacing_folder(out / written.relative_to(copy)) as new:
            for file in written.iterdir():
                shutil.move(file, new)
    shutil.rmtree(copy)
    folders = [path.parent for device in totals.devices for path in out.glob(f"*/{device}/{part.name}/{FILE}")]
    files = [str(file.relative_to(out)) for folder in folders for file in folder.iterdir() if file.name != _RECEIPT]
    for folder in folders:
        list_part(folder)
    write_record(folders[0] / _RECEIPT, Receipt(source=part.source, files=sorted(files), totals=totals))


def _import_parts(
    parts: list[_Part], staging: Staging, workers: ForkServer, advance: Callable[[int, int], None]
) -> Imported:
    totals, failures, done, size = Imported(), [], 0, sum(part.size for part in parts)
    workers.preload(__name__, "harness.datasets.logs.lifting.ansor", "cost_models.programs.targets")
    threads = ThreadPoolExecutor(this_machine().cores)
    try:
        jobs = {}
        for part in parts:
            copy = Path(tempfile.mkdtemp(dir=workers.scratch))
            jobs[threads.submit(workers.call, _read_part, part, staging.out, copy, staging.hold_out)] = part, copy
        for job in as_completed(jobs):
            part, copy = jobs[job]
            try:
                found, said = job.result()
            except (InputError, WorkerFailure) as error:
                failures.append(f"{part.logs[0]}: {error}")
                continue
            _keep(part, copy, staging.out, found)
            totals.include(found)
            for message in said:
                staging.say(message)
            done += part.size
            advance(done, size)
    finally:
        threads.shutdown(cancel_futures=True)
    if failures:
        raise InputError(f"{len(failures)} file(s) were not imported, and all others were. {min(failures)}")
    return totals


def import_download(
    download: Download,
    name: str | None,
    out: Path,
    hold_out: float,
    as_logged: bool,
    say: Callable[[str], None],
    advance: Callable[[int, int], None],
) -> Imported:
    """`advance` hears how many kB are done, and how many there are."""
    staging = Staging(out.absolute(), out, hold_out, say, read_task_files(download.task_files), as_logged)
    if not (parts := _plan(download, name, staging)):
        raise InputError(f"there is no record in {download.logs[0].parent}, so {out} is as it was")
    if download.others:
        say(f"Passing over {len(download.others)} file(s) outside TenSet's layout, such as {download.others[0]}")
    if not download.task_files:
        say("No task file was found, so these records cannot be lifted; name TenSet's network_info too")
    totals, waiting = Imported(), []
    with locked(out):
        for folder in out.glob("*/*/"):
            recover(folder)
        for part in parts:
            if earlier := _earlier_totals(part, out):
                totals.include(earlier)
            else:
                waiting.append(part)
        size = sum(part.size for part in waiting) / 1000
        say(f"{len(waiting)} task(s) to read, {size:,.0f} MB; {len(parts) - len(waiting)} were imported before")
        if waiting:
            with fork_server() as workers:
                totals.include(_import_parts(waiting, staging, workers, advance))
    totals.devices.sort()
    return totals
