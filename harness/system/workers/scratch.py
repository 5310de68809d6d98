"""A fork server's folder, which holds its socket and every temporary file of its workers."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "tunebench-"
_MARK = ".held"
# A socket's address holds about 104 bytes.
_LONGEST_ADDRESS = 100


def _remove_abandoned() -> None:
    """Removes the folders of runs that were killed together with their fork server."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_MARK}"):
        with suppress(OSError), mark.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if mark.stat().st_uid == os.getuid():
                shutil.rmtree(mark.parent)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with (folder / "held").open("wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Only now, or another run could take the folder for abandoned.
            (folder / "held").rename(folder / _MARK)
            yield folder


@contextmanager
def socket_address(folder: Path) -> Iterator[str]:
    """A folder with a long path is reached through a descriptor."""
    if len(os.fsencode(address := str(folder / "socket"))) <= _LONGEST_ADDRESS:
        yield address
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/socket"
    finally:
        os.close(descriptor)
