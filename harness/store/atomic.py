"""Writes a file or a folder beside its place, and swaps it in when it is complete."""

import ctypes
import fcntl
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harness.errors import InputError

_WORK = ".tunebench-work"
"""How the name of a folder ends that holds a writer's lock and its new folder."""
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[BinaryIO]:
    """The file, locked. A lock ends with its process, which tells a killed writer from one at work."""
    while True:
        with path.open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The writer before us may have renamed or removed the file that we opened.
            if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                yield file
                return


def write_atomically(path: Path, data: bytes) -> None:
    """Readers find the old file or the new one, never a part. What a killed writer left is written over."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with _locked(partial, wait=True) as file:
        try:
            if path.is_file():
                partial.chmod(path.stat().st_mode | 0o200)
            partial.write_bytes(data)
            os.fsync(file.fileno())
        except BaseException:
            partial.unlink()
            raise
        partial.replace(path)


def recover(folder: Path) -> None:
    """Clear up after the writers that were killed at `folder` or beside it. Call it before judging what is there."""
    folder = folder.expanduser().resolve()
    for work in [*folder.parent.glob(f".*{_WORK}"), *folder.glob(f".*{_WORK}")]:
        # One that is at work, or is another user's, is left alone.
        with suppress(OSError), _locked(work / "lock", wait=False):
            _clear(work)


@contextmanager
def replacing_folder(folder: Path, outdated: Collection[str] = (), in_place: bool = False) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` once the block has ended well.

    Of what `folder` holds, the names in `outdated` and those written anew go. All else is the user's, and stays.
    With `in_place`, the folder itself is the user's too, and the finished files are moved into it.
    """
    folder = folder.expanduser().resolve()
    recover(folder)
    stays = in_place or _must_stay(folder)
    work = (folder if stays else folder.parent) / f".{folder.name}{_WORK}"
    with ExitStack() as stack:
        try:
            work.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(work / "lock", wait=False))
        except BlockingIOError:
            raise InputError(f"another command is writing {folder}; wait for it, or choose another folder") from None
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(f"cannot write {folder}: {error.strerror}; choose another folder") from None
        stack.callback(_clear, work)
        new = work / "new"
        new.mkdir()
        yield new
        _sync_and_set_modes(new)
        if stays:
            dropped = _names(folder).intersection(outdated) - _names(new)
            _move_in(new.rename(work / "ready"), folder)
            for name in dropped:
                remove(folder / name)
        elif folder.exists():
            _carry_over(folder, new, outdated)
            _swap(new, folder)
        else:
            new.rename(folder)


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def _must_stay(folder: Path) -> bool:
    """A mounted volume cannot be renamed, and the user's shell would be left behind in a working folder that was."""
    if not folder.is_dir():
        return False
    return folder.is_mount() or Path.cwd().is_relative_to(folder) or not os.access(folder.parent, os.W_OK)


def _clear(work: Path) -> None:
    place = work.with_name(work.name.removeprefix(".").removesuffix(_WORK))
    if (work / "old").exists() and (work / "new").exists():
        (work / "old").rename(place)  # The writer was stopped between its two renames.
    if (work / "ready").exists():
        _move_in(work / "ready", work.parent)
    # The lock goes last, so that no other writer starts in a folder that is being removed.
    for name in ("old", "new"):
        shutil.rmtree(work / name, ignore_errors=True)
    shutil.rmtree(work, ignore_errors=True)


def _sync_and_set_modes(new: Path) -> None:
    """Put every file on the disk, with the umask's mode: some libraries write theirs for the owner alone."""
    allowed = new.stat().st_mode & 0o777
    for path in new.rglob("*"):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            path.chmod(allowed if os.access(path, os.X_OK) else allowed & 0o666)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def _carry_over(folder: Path, new: Path, outdated: Collection[str]) -> None:
    """Give `new` the user's files, and the folder's group and mode. `folder` keeps them until the swap."""
    replaced = _names(new).union(outdated)

    def ignored(parent: str, names: list[str]) -> Collection[str]:
        return replaced if Path(parent) == folder else ()

    with suppress(PermissionError):
        os.chown(new, -1, folder.stat().st_gid)
    try:
        shutil.copytree(folder, new, symlinks=True, ignore=ignored, copy_function=_link_or_copy, dirs_exist_ok=True)
    except shutil.Error as error:
        source, _, cause = error.args[0][0]
        raise OSError(f"cannot keep {source}, so {folder} is as it was: {cause}") from None
    os.utime(new)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on NFS."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0


def _swap(new: Path, folder: Path) -> None:
    if not _exchange(new, folder):
        folder.rename(new.with_name("old"))
        new.rename(folder)


def _move_in(ready: Path, folder: Path) -> None:
    """Move the files one by one, which needs no space on the disk."""
    for path in list(ready.iterdir()):
        if path.is_dir():
            remove(folder / path.name)
        path.replace(folder / path.name)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
