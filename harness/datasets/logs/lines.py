"""Streams the lines of a plain or compressed file."""

import gzip
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}
_LONGEST_LINE = 1 << 27


def read_lines(path: Path) -> Iterator[tuple[int, bytes | None]]:
    """Numbered lines, without comments and blank ones. None stands for the rest of a damaged archive."""
    try:
        with path.open("rb") as file:
            opener = _OPENERS.get(file.read(2), open)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    number = 0
    with opener(path, "rb") as file:
        try:
            while line := file.readline(_LONGEST_LINE):
                number += 1
                text = line.removeprefix(b"\xef\xbb\xbf").strip()
                if text and not text.startswith(b"#"):
                    yield number, text
        except (EOFError, lzma.LZMAError, gzip.BadGzipFile, zlib.error):
            yield number + 1, None
