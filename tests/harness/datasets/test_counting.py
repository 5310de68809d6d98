"""An import counts each record once, and refuses what it cannot read."""

import gzip
import shutil

import numpy as np
import pytest

from harness import InputError
from harness.datasets.catalogue import Catalogue
from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import read_data
from tests.support import logs
from tests.support.commands import tunebench

LINES = {
    "ansor": [logs.ansor(n * 1e-3, lengths=(n, 1, 1, 1), inline=n > 2) for n in (1, 2, 4)],
    "metaschedule": [logs.metaschedule(n * 1e-3, workload=n // 2, choice=n % 2) for n in (1, 2, 3)],
}


def add(folder, name, content):
    (folder / name).write_bytes(content)
    return import_logs([folder / name], "gpu", folder / "data", 0, print)


def stored(folder):
    data = read_data([folder / "data"])
    assert all(np.isnan(records.repeated_seconds).all() for records in data)
    return sorted(seconds for records in data for seconds in records.seconds), len(data)


@pytest.mark.parametrize("kind", LINES)
def test_a_copy_an_archive_and_a_grown_log_add_only_what_is_new(tmp_path, kind):
    start, whole = ("\n".join(LINES[kind][:count]).encode() for count in (2, 3))
    assert add(tmp_path, "a.json", start).added == 2
    assert add(tmp_path, "b.json.gz", gzip.compress(start)).added == 0
    assert add(tmp_path, "c.json", b"\xef\xbb\xbf" + start.replace(b"\n", b"\r\n\r\n")).added == 0
    assert add(tmp_path, "a.json", whole + b"\n" + whole).added == 1
    assert len(stored(tmp_path)[0]) == 3 and stored(tmp_path)[1] == (1 if kind == "ansor" else 2)


def test_doubles_that_the_first_release_stored_are_named_and_count_once(tmp_path, capsys):
    add(tmp_path, "a.json", "\n".join(LINES["ansor"]).encode())
    folder = tmp_path / "data/train/gpu"
    shutil.copy(folder / "shard-0001.parquet", folder / "shard-0002.parquet")
    Catalogue.read(folder).model_copy(update={"sources": ["0123", "4567"], "shards": []}).write(folder)
    assert stored(tmp_path)[0] == [1e-3, 2e-3, 4e-3] and "holds 3 records twice" in capsys.readouterr().err


def test_a_gap_shows_a_lost_shard_where_the_first_release_listed_none(tmp_path):
    add(tmp_path, "a.json", "\n".join(LINES["ansor"]).encode())
    folder = tmp_path / "data/train/gpu"
    (folder / "shard-0001.parquet").rename(folder / "shard-0002.parquet")
    Catalogue.read(folder).model_copy(update={"shards": []}).write(folder)
    with pytest.raises(InputError, match=r"has lost shard-0001\.parquet"):
        read_data([folder])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n".join(LINES["ansor"]).encode("utf-16"), "known ones are UTF-8"),
        ("\n".join(LINES["ansor"]).encode("utf-16-be"), "known ones are UTF-8"),
        (LINES["ansor"][0].replace('"SP"', '"??"').encode(), "no readable record"),
        (LINES["ansor"][0].replace("local", "\\ud800").encode(), "no readable record"),
        (LINES["ansor"][0].replace('"SP", 2, 5, 32', '"SP", 2, 5, true').encode(), "no readable record"),
        (b"# nothing yet\n", "there is no record"),
        (b"[" * 100_000, "no known format"),
        (gzip.compress(LINES["ansor"][0].encode() + b"\n#" + b" " * (9 << 20)), "expands more than 400 times"),
        (None, "line 1: a line may have at most 64 MiB"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_an_unreadable_log_is_refused_by_name(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        add(tmp_path, "a.json", b"7" * (65 << 20) if content is None else content)
    assert not (tmp_path / "data/train").exists()


def test_the_command_fails_without_a_record(tmp_path):
    (tmp_path / "a.log").touch()
    tunebench("import", tmp_path / "a.log", "--device", "gpu", "--out", tmp_path / "data", status=2)
