"""`import`."""

import codecs
import hashlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from cost_models import Device
from cost_models.programs.gpu_blocks import is_ansor_gpu
from harness.datasets.catalogue import FILE, SIDES, Catalogue
from harness.datasets.locking import locked
from harness.datasets.logs import LOG_FORMATS
from harness.datasets.logs.base import LogFormat
from harness.datasets.logs.documents import DocumentFormat, head_of
from harness.datasets.logs.entries import LogRecord, bare_device
from harness.datasets.logs.lines import TooLarge, read_lines
from harness.datasets.logs.staging import StagedDevice, stored_catalogues
from harness.datasets.logs.workloads import Fidelity
from harness.errors import InputError
from harness.store.atomic import replacing_folder

_LOG_NAME = re.compile(r".*\.(log|jsonl?|pkl)(\.gz|\.xz)?$", re.IGNORECASE)
_LINES_TO_DETECT = 200
_NAMED_A_FILE = 20
_DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, RecursionError)


@dataclass
class Imported:
    records: int = 0
    valid: int = 0
    added: int = 0
    """The records that the data set did not hold yet."""
    skipped_lines: int = 0
    workloads: set[str] = field(default_factory=set)
    """Those with a valid record."""
    devices: list[str] = field(default_factory=list)
    fidelity: Fidelity = field(default_factory=Fidelity)


class LineReader:
    """Reads one file as a document, or else each of its lines in whichever format that has."""

    def __init__(self, path: Path, file_hash: str, formats: Mapping[str, type[LogFormat]]) -> None:
        self._formats = [kind(name, path, file_hash) for name, kind in formats.items() if not kind.skip_reason(path)]
        self._path = path

    def document_format(self) -> DocumentFormat | None:
        head = head_of(self._path)
        found = (own for own in self._formats if isinstance(own, DocumentFormat) and head[:1] == b"{")
        return next((own for own in found if own.starts(head)), None)

    def parsers(self) -> Iterator[tuple[str, Callable[[], LogRecord | None]]]:
        """For each line, or each entry of a document: its place in words, and a function that reads it."""
        if (own := self.document_format()) is None:
            yield from ((f"line {number}", partial(self.parse, text)) for number, text in read_lines(self._path))
            return
        try:
            entries = list(own.entries(own.document()))
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{self._path} cannot be read as a {own.name} file, as {_cause(error)}") from None
        for number, entry in enumerate(entries, 1):
            yield f"entry {number}", partial(lambda given: _storable(own.parse(given)), entry)

    def match(self, text: bytes | None) -> tuple[LogFormat, Any]:
        if text is None:
            raise ValueError("the archive is cut or damaged from here on")
        decoded, errors = {}, []
        for own in self._formats:
            try:
                if own.decode not in decoded:
                    decoded[own.decode] = own.decode(text)
                if own.matches(decoded[own.decode]):
                    return own, decoded[own.decode]
            except _DAMAGE as error:
                errors.append(error)
        raise errors[0] if errors else ValueError("it is not a record")

    def parse(self, text: bytes | None) -> LogRecord | None:
        own, line = self.match(text)
        return _storable(own.parse(line)) if b"\\u" in (text or b"") else own.parse(line)


def _storable(entry: LogRecord | None) -> LogRecord | None:
    """JSON can spell half of a surrogate pair, which no file can store."""
    if entry:
        texts = [vars(entry.workload), entry.target, entry.instructions, entry.result.error]
        json.dumps(texts, ensure_ascii=False).encode()
    return entry


def _is_log(path: Path, formats: Mapping[str, type[LogFormat]], is_meant: bool) -> bool:
    """An empty file is one: a tuner that has measured nothing leaves it so."""
    reader, is_empty = LineReader(path, "", formats), True
    # A folder may hold other large files, such as weights.
    with suppress(*() if is_meant else (TooLarge,)):
        for _, text in islice(read_lines(path), _LINES_TO_DETECT):
            is_empty = False
            if is_meant and text and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError(f"{path} is UTF-16 or UTF-32 text; save it as UTF-8")
            with suppress(*_DAMAGE):
                return bool(reader.match(text))
        return is_empty or reader.document_format() is not None
    return False


def _log_files(
    paths: Sequence[Path], formats: Mapping[str, type[LogFormat]], say: Callable[[str], None]
) -> Iterator[Path]:
    for named in paths:
        if not named.exists():
            raise InputError(f"{named}: no such file or folder")
        inside = [path for path in sorted(named.rglob("[!.]*")) if path.is_file()] if named.is_dir() else [named]
        meant = {path for path in inside if path == named or _LOG_NAME.match(path.name)}
        logs = [path for path in inside if _is_log(path, formats, path in meant)]
        for path in sorted(set(inside) - set(logs)):
            if path in meant:
                known = [f"{name} ({why})" if (why := own.skip_reason(path)) else name for name, own in formats.items()]
                raise InputError(
                    f"{path} is in no known format. The known ones are UTF-8 text: {', '.join(known)}. "
                    "Pickles are never opened"
                )
            say(f"Passing over {path}, which is not a log")
        if not logs:
            raise InputError(f"{named} holds no log")
        yield from logs


def _hardware(target: dict[str, Any]) -> tuple[str, ...]:
    return tuple(str(target.get(key)) for key in ("kind", "mcpu", "arch", "mtriple"))


def _device(name: str, entry: LogRecord) -> Device:
    has_computation = entry.workload.definition or entry.workload.recipe
    if has_computation and entry.target["kind"] in ("llvm", "cuda") and not is_ansor_gpu(entry.target):
        from cost_models.programs.targets import describe_target

        with suppress(RuntimeError, ValueError):
            return describe_target(name, entry.target)
    return bare_device(name, entry.target)


class _Importer:
    def __init__(self, out: Path, staging: Path, name: str, hold_out: float, say: Callable[[str], None]) -> None:
        self._out, self._staging, self._name, self._hold_out, self._say = out, staging, name, hold_out, say
        self.devices: dict[tuple[str, ...], StagedDevice] = {}
        self.totals = Imported()
        self._whole_hashes = {own for path in out.glob(f"*/*/{FILE}") for own in Catalogue.read(path.parent).sources}

    def _log_hash(self, path: Path) -> str:
        """Of its first line, which a copy, an archive and a longer version of the log share."""
        if self._whole_hashes:
            # Release 0.1.0 named a log's workloads after the whole file.
            with path.open("rb") as file:
                if (whole := hashlib.file_digest(file, "sha256").hexdigest()[:16]) in self._whole_hashes:
                    return whole
        return hashlib.sha256(next((text for _, text in read_lines(path)), None) or b"").hexdigest()[:16]

    def read(self, path: Path, formats: Mapping[str, type[LogFormat]], as_logged: bool) -> None:
        reader, totals = LineReader(path, self._log_hash(path), formats), self.totals
        records = added = skipped = 0
        for place, parse in reader.parsers():
            try:
                if (entry := parse()) is None:
                    continue
                if as_logged:
                    entry = replace(entry, workload=replace(entry.workload, recipe=""))
                added += self._staged(entry).add(entry, totals.fidelity)
            except _DAMAGE as error:
                skipped += 1
                if skipped <= _NAMED_A_FILE:
                    self._say(f"warning: {path}, {place}: skipped, as {_cause(error)}")
                continue
            records += 1
            if entry.result.seconds is not None:
                totals.valid += 1
                totals.workloads.add(entry.workload.identity)
        totals.records, totals.added = totals.records + records, totals.added + added
        totals.skipped_lines += skipped
        if skipped > _NAMED_A_FILE:
            self._say(f"warning: {path}: {skipped - _NAMED_A_FILE} more lines skipped")
        if skipped and not records:
            raise InputError(f"{path} has no readable record, so nothing was imported")
        if records and not added:
            self._say(f"{path} was imported before, and adds nothing")
        elif added < records:
            self._say(f"{path}: {records - added} of its {records} records were there already")

    def _staged(self, entry: LogRecord) -> StagedDevice:
        """Records for different targets are never pooled: each further one gets a numbered name."""
        hardware = _hardware(entry.target)
        if hardware not in self.devices:
            taken = {staged.device.name for staged in self.devices.values()}
            names = (f"{self._name}-{number}" if number > 1 else self._name for number in count(1))
            name = next(name for name in names if name not in taken and self._fits(name, hardware))
            self.devices[hardware] = StagedDevice(
                self._out, self._staging, _device(name, entry), self._hold_out, self._say
            )
            if name != self._name:
                words = " ".join(word for word in hardware if word != "None")
                self._say(f"Records for {words} become the device {name}, as {self._name} has another target")
        return self.devices[hardware]

    def _fits(self, name: str, hardware: tuple[str, ...]) -> bool:
        stored = stored_catalogues(self._out, name).values()
        return all(own.machine is None and _hardware(own.device.target) == hardware for own in stored)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return "it is not whole JSON"
    if isinstance(error, UnicodeEncodeError):
        return "it holds half of a surrogate pair"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    text = str(error).partition("\n")[0]
    return text if text.startswith(("it", "a ", "the ")) else f"a field is missing or wrong ({text})"


def _copy_sides(out: Path, staging: Path) -> None:
    """File by file, since `copytree` would hide a full disk in an error of its own."""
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
    formats: Mapping[str, type[LogFormat]] | None = None,
    as_logged: bool = False,
    progress: Callable[[Collection[Path]], Iterable[Path]] = iter,
) -> Imported:
    """By default, in all formats that are known, and lifted where they can be."""
    if not re.fullmatch(r"\w[\w.+ -]{0,99}", name):
        raise InputError(f"--device: {name!r} cannot name a folder; use letters, digits, '-', '_' and '.'")
    formats = formats or {entry.name: LOG_FORMATS.load(entry) for entry in LOG_FORMATS.entries()}
    files = {path.resolve(): path for path in _log_files(paths, formats, say)}.values()
    with locked(out), replacing_folder(out) as staging:
        _copy_sides(out, staging)
        importer = _Importer(out, staging, name, hold_out, say)
        for path in progress(files):
            importer.read(path, formats, as_logged)
        if not importer.totals.records:
            raise InputError(f"there is no record in {', '.join(map(str, paths))}, so {out} is as it was")
        for staged in importer.devices.values():
            staged.finish()
    importer.totals.devices = [staged.device.name for staged in importer.devices.values()]
    return importer.totals
