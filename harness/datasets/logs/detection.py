"""Finds the logs among files, and reads each in whichever format it has."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from harness.datasets.logs.base import DocumentFormat, LogFormat
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.lines import TooLarge, read_head, read_lines, read_whole
from harness.datasets.logs.task_files import PICKLE_NAME, is_task_file
from harness.errors import InputError

Formats = Mapping[str, type[LogFormat]]
DAMAGE = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, RecursionError)
LOG_NAME = re.compile(r".*\.(log|jsonl?)(\.gz|\.xz)?$", re.IGNORECASE)
_LINES_TO_DETECT = 200


class LineReader:
    """Reads one file as a document, or else each of its lines in whichever format that has."""

    def __init__(self, path: Path, file_hash: str, formats: Formats) -> None:
        self._formats = [kind(name, path, file_hash) for name, kind in formats.items() if not kind.skip_reason(path)]
        self._path = path

    def is_log(self) -> bool:
        """An empty file counts as a log, since a tuner that has measured nothing leaves it so."""
        is_empty = True
        for _, text in islice(read_lines(self._path), _LINES_TO_DETECT):
            is_empty = False
            with suppress(*DAMAGE):
                return bool(self.match(text))
        return is_empty or self._document_format() is not None

    def parsers(self) -> Iterator[tuple[str, Callable[[], UnplacedRecord | None]]]:
        """For each line, or each entry of a document: its place in words, and a function that reads it."""
        if (found := self._document_format()) is None:
            for number, text in read_lines(self._path):
                yield f"line {number}", partial(self._parse, text)
            return
        try:
            entries = list(found.entries(read_whole(self._path)))
        except DAMAGE as error:
            raise InputError(f"{self._path} cannot be read as a {found.name} file, as {cause_of(error)}") from None
        for number, entry in enumerate(entries, 1):
            yield f"entry {number}", partial(_parse_storable, found, entry)

    def match(self, text: bytes | None) -> tuple[LogFormat, Any]:
        """The format of a line, and the line as that format decodes it."""
        if text is None:
            raise ValueError("the archive is cut or damaged from here on")
        decoded, errors = {}, []
        for candidate in self._formats:
            try:
                if candidate.decode not in decoded:
                    decoded[candidate.decode] = candidate.decode(text)
                if candidate.matches(decoded[candidate.decode]):
                    return candidate, decoded[candidate.decode]
            except DAMAGE as error:
                errors.append(error)
        raise errors[0] if errors else ValueError("it is not a record")

    def _document_format(self) -> DocumentFormat | None:
        head = read_head(self._path)
        candidates = (candidate for candidate in self._formats if isinstance(candidate, DocumentFormat))
        return next((candidate for candidate in candidates if head[:1] == b"{" and candidate.starts(head)), None)

    def _parse(self, text: bytes | None) -> UnplacedRecord | None:
        found, line = self.match(text)
        return _parse_storable(found, line) if b"\\u" in (text or b"") else found.parse(line)


def _parse_storable(log_format: LogFormat, line: Any) -> UnplacedRecord | None:
    """JSON can spell half of a surrogate pair, which no file can store."""
    if record := log_format.parse(line):
        texts = [vars(record.workload), record.target, record.trace.instructions, record.failure]
        json.dumps(texts, ensure_ascii=False).encode()
    return record


def cause_of(error: Exception) -> str:
    """Why a line or a document is damaged, as a clause that follows "as"."""
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return "it is not whole JSON"
    if isinstance(error, UnicodeEncodeError):
        return "it holds half of a surrogate pair"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    text = str(error).partition("\n")[0]
    return text if text.startswith(("it", "a ", "the ")) else f"a field is missing or wrong ({text})"


def find_logs(named: Path, formats: Formats, say: Callable[[str], None]) -> tuple[list[Path], list[Path]]:
    """The logs and the task files at a path. In a folder, any file that is named like a log must be one."""
    if not named.exists():
        raise InputError(f"{named}: no such file or folder")
    files = [path for path in sorted(named.rglob("[!.]*")) if path.is_file()] if named.is_dir() else [named]
    logs, task_files = [], list(filter(is_task_file, files))
    for path in (path for path in files if not PICKLE_NAME.match(path.name)):
        must_be_log = path == named or LOG_NAME.match(path.name)
        try:
            if LineReader(path, "", formats).is_log():
                logs.append(path)
                continue
        except TooLarge:
            # A folder may hold other large files, such as weights.
            if must_be_log:
                raise
        if must_be_log:
            known = [f"{name} ({why})" if (why := kind.skip_reason(path)) else name for name, kind in formats.items()]
            raise InputError(f"{path} is in no known format. The known ones are UTF-8 text: {', '.join(known)}")
        say(f"Passing over {path}, which is not a log")
    if not (logs or task_files):
        raise InputError(f"{named} holds no log")
    return logs, task_files
