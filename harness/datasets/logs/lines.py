"""Reads a plain or compressed file, within limits on its size."""

import codecs
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from harness.errors import InputError

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}
_BAD_ARCHIVE = (EOFError, lzma.LZMAError, gzip.BadGzipFile, zlib.error)
_MOST_LINE_BYTES = 64 << 20
_MOST_FILE_BYTES = 16 << 30
# Logs shrink by a factor of up to about 100. A small one may shrink as it likes.
_MOST_EXPANSION, _SMALL_BYTES = 400, 4 << 20
_HEAD_BYTES = 64 << 10
# A whole document is in memory, several times over.
_MOST_DOCUMENT_BYTES = 512 << 20


class TooLarge(InputError):
    pass


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The file as it is, and unpacked."""
    try:
        raw = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with raw, _OPENERS.get(raw.peek(2)[:2], nullcontext)(raw) as file:
        yield raw, file


def read_lines(path: Path) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines, without comments and blank ones. None stands for the rest of a damaged archive."""
    number = size = 0
    with _opened(path) as (raw, file):
        try:
            while line := file.readline(_MOST_LINE_BYTES + 1):
                number, size = number + 1, size + len(line)
                if len(line) > _MOST_LINE_BYTES:
                    raise TooLarge(f"{path}, line {number}: a line may have at most 64 MiB")
                if size > _SMALL_BYTES and size > _MOST_EXPANSION * raw.tell():
                    raise TooLarge(f"{path} expands more than {_MOST_EXPANSION} times; if it is a log, unpack it first")
                if size > _MOST_FILE_BYTES or (number == 1 and path.stat().st_size > _MOST_FILE_BYTES):
                    raise TooLarge(f"{path} holds more than 16 GiB, the limit for one log; split it")
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                if text and not text.startswith(b"#"):
                    yield number, text
        except _BAD_ARCHIVE:
            yield number + 1, None


def read_head(path: Path) -> bytes:
    head = b""
    for _, text in read_lines(path):
        if len(head := head + (text or b"")) > _HEAD_BYTES:
            break
    return head[:_HEAD_BYTES]


def read_whole(path: Path) -> str:
    """The text of a file that is one document."""
    text = bytearray()
    for _, line in read_lines(path):
        if line is None:
            raise InputError(f"{path} is an archive that is cut or damaged")
        text += line
        if len(text) > _MOST_DOCUMENT_BYTES:
            raise TooLarge(f"{path} holds more than 512 MiB, the limit for a log that is one document")
    return text.decode()


def read_bytes(path: Path) -> bytes:
    with _opened(path) as (_, file):
        try:
            content = file.read(_MOST_DOCUMENT_BYTES + 1)
        except _BAD_ARCHIVE:
            raise InputError(f"{path} is an archive that is cut or damaged") from None
    if len(content) > _MOST_DOCUMENT_BYTES:
        raise TooLarge(f"{path} holds more than 512 MiB, the limit for a task file")
    return content
