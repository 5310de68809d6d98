"""Where a job's results go."""

import sys
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.store.atomic import write_atomically
from harness.system.progress import PipeSafeConsole

_PIPED_WIDTH = 200


@dataclass(frozen=True)
class FolderResult:
    """A result that stands for its folder wherever a path is expected."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)


def results_console() -> PipeSafeConsole:
    """Results go to stdout, and everything else to stderr."""
    width = None if sys.stdout.isatty() else _PIPED_WIDTH
    return PipeSafeConsole(width=width, markup=False, emoji=False, highlight=False)


def save(path: Path, data: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A pipe or a device must not be replaced.
        else:
            write_atomically(path.resolve(), data)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another path with --out") from None


def default_page(path: Path) -> Path:
    """A page that the user did not name replaces only one of ours."""
    if path.is_file() and b"<title>tunebench: " not in path.read_bytes():
        raise InputError(f"{path} is not a page of tunebench; move it away, or name another with --out")
    return path
