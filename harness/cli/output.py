"""Results go to stdout, everything else to stderr."""

import sys
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError, complain

if TYPE_CHECKING:
    from rich.console import Console

__all__ = ["Exit", "complain", "results_console", "save"]
_PIPED_WIDTH = 200


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    REGRESSION = 3
    UNDECIDED = 4
    INTERRUPTED = 130


def results_console() -> "Console":
    from harness.system.progress import PipeSafeConsole

    return PipeSafeConsole(
        width=None if sys.stdout.isatty() else _PIPED_WIDTH, markup=False, emoji=False, highlight=False
    )


def save(path: Path, data: bytes) -> None:
    from harness.store.atomic import write_atomically

    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device must not be replaced.
        else:
            write_atomically(path.resolve(), data)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path with --out") from None
