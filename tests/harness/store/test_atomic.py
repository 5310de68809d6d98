import os
from itertools import count

import pytest

from harness.errors import InputError
from harness.store.atomic import recover, replacing_folder, write_atomically
from tests.support.faults import contents, full_disk, was_killed

USERS = {"notes.txt": b"mine", "more/card": b"mine too"}
OLD = {"card": b"old", "stale": b"old", "parts/a": b"old"}
NEW = {"card": b"new", "parts/b": b"new" * 100}


def fill(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def names(folder):
    return [path.name for path in folder.iterdir()]


def replace(folder):
    with replacing_folder(folder, outdated=["card", "stale", "parts"]) as new:
        fill(new, NEW)


@pytest.fixture
def umask():
    before = os.umask(0o027)
    yield
    os.umask(before)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_folder_is_old_or_new_wherever_its_writer_is_killed(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        # A C library without renameat2.
        monkeypatch.setattr("ctypes.CDLL", lambda _: object())
    for step in count():
        folder = fill(tmp_path / str(step) / "out", OLD | USERS)
        if not was_killed(step, lambda folder=folder: replace(folder)):
            break
        if not can_exchange:
            recover(folder)
        assert contents(folder) in (OLD | USERS, NEW | USERS)
        replace(folder)
        assert contents(folder) == NEW | USERS and names(folder.parent) == ["out"]
    assert step > 10


def test_the_working_folder_is_filled_where_it_is(tmp_path, monkeypatch):
    for step in count():
        monkeypatch.chdir(folder := fill(tmp_path / str(step), OLD | USERS))
        if not was_killed(step, lambda folder=folder: replace(folder)):
            break
        recover(folder)
        assert contents(folder) in (OLD | USERS, NEW | USERS, NEW | USERS | {"stale": b"old"})
    assert contents(folder) == NEW | USERS and folder.samefile(".")


def test_what_a_killed_writer_left_goes_when_a_neighbour_is_written(tmp_path):
    assert was_killed(5, lambda: replace(tmp_path / "first")) and names(tmp_path)
    replace(tmp_path / "second")
    assert names(tmp_path) == ["second"]


def test_a_writer_at_work_is_left_alone(tmp_path):
    with replacing_folder(tmp_path / "out") as new:
        fill(new, NEW)
        with pytest.raises(InputError, match="another command is writing"):
            replace(tmp_path / "out")
        replace(tmp_path / "neighbour")
    assert contents(tmp_path / "out") == NEW


def test_a_full_disk_changes_nothing(tmp_path):
    folder = fill(tmp_path / "out", OLD | USERS)
    with pytest.raises(OSError, match="too large"), full_disk(100):
        replace(folder)
    with pytest.raises(OSError, match="too large"), full_disk(100):
        write_atomically(folder / "card", bytes(200))
    assert contents(folder) == OLD | USERS and names(tmp_path) == ["out"]


def test_a_file_is_old_or_new_wherever_its_writer_is_killed(tmp_path):
    for step in count():
        write_atomically(tmp_path / "file", b"old")
        assert contents(tmp_path) == {"file": b"old"}
        if not was_killed(step, lambda: write_atomically(tmp_path / "file", b"newer")):
            break
        assert (tmp_path / "file").read_bytes() == b"old"
    assert step > 2 and contents(tmp_path) == {"file": b"newer"}


def test_new_files_follow_the_umask_and_a_chosen_mode_stays(tmp_path, umask):
    def mode(name):
        return (tmp_path / name).stat().st_mode & 0o777

    with replacing_folder(tmp_path / "out") as new:
        (new / "weights").touch(0o600)
    write_atomically(tmp_path / "page", b"")
    assert (mode("out"), mode("out/weights"), mode("page")) == (0o750, 0o640, 0o640)
    (tmp_path / "out").chmod(0o700)
    (tmp_path / "page").chmod(0o600)
    replace(tmp_path / "out")
    write_atomically(tmp_path / "page", b"")
    assert (mode("out"), mode("page")) == (0o700, 0o600)


def test_a_link_to_the_folder_stays_a_link(tmp_path):
    (tmp_path / "latest").symlink_to(fill(tmp_path / "out", OLD))
    replace(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and contents(tmp_path / "out") == NEW
