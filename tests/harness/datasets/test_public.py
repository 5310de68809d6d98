import gzip
import hashlib
import json
import lzma
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import harness
from harness import InputError
from harness.datasets import public
from harness.datasets.public import downloads
from harness.datasets.public.sources import PublicFile, PublicSet, Source, public_sets
from tests.support.ansor_steps import product_search


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up public set, with a server that stands for its repository and for a mirror."""
    files, root = [], tmp_path / "served"
    for rows in (8, 16, 24, 32):
        text = product_search(rows).encode()
        file = PublicFile(f"ansor/{rows}.log.xz", f"logs/{rows}.log.gz", len(text), hashlib.sha256(text).hexdigest())
        for path, pack in ((f"mirror/{file.mirrored}", lzma.compress), (f"lab/logs/abc/{file.path}", gzip.compress)):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(pack(text))
        files.append(file)
    made = PublicSet("public/Toy", Source("lab/logs", "abc", "Made up for a test.", 0.5), files)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(public, "public_sets", lambda: [made])
        monkeypatch.setattr(downloads, "UPSTREAM", address := f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TUNEBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("TUNEBENCH_MIRROR", raising=False)
        yield root, address
        server.shutdown()


@pytest.mark.parametrize("mirror", ["", "{address}/mirror/", "{root}/mirror"], ids=["upstream", "url", "folder"])
def test_a_set_is_fetched_once_with_its_credit_and_split_by_task(served, monkeypatch, capsys, mirror):
    root, address = served
    monkeypatch.setenv("TUNEBENCH_MIRROR", mirror.format(root=root, address=address))
    assert [len(seconds) for _, seconds in harness.load_data("public/Toy")] == [24] * 4
    assert "Made up for a test." in capsys.readouterr().err
    root.rename(root.with_name("gone"))
    train, test = (
        {programs.task.key for programs, _ in harness.load_data(f"public/toy/{side}")} for side in ("train", "test")
    )
    assert len(train | test) == len(train) + len(test) == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "404"), (lzma.compress(b"other"), "not the published file"), (b"<html>", "LZMAError|EOFError")],
    ids=["missing", "changed", "not packed"],
)
def test_a_failed_download_names_the_file_and_the_setting_and_is_carried_on(served, monkeypatch, content, cause):
    root, address = served
    monkeypatch.setenv("TUNEBENCH_MIRROR", f"{address}/mirror")
    (path := root / "mirror/ansor/24.log.xz").rename(kept := root / "kept")
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"ansor/24\.log\.xz: .*({cause}).*TUNEBENCH_MIRROR"):
        harness.load_data("public/toy")
    kept.replace(path)
    (root / "mirror/ansor/8.log.xz").unlink()
    assert len(harness.load_data("public/toy")) == 4


def test_a_replay_takes_the_held_out_side(served, tmp_path):
    suite = {"targets": [{"replay": "public/toy"}], "models": ["random"], "budget": {"trials": 6}}
    (tmp_path / "s.yaml").write_text(json.dumps(suite))
    harness.run_suite(tmp_path / "s.yaml", out=tmp_path / "run")
    (group,) = json.loads((tmp_path / "run/run.json").read_text())["groups"]
    assert len(group["tasks"]) == len(harness.load_data("public/toy/test")) < 4


def test_the_names_are_those_of_the_manual_and_a_wrong_one_gets_the_nearest():
    gpus = [f"kernel-tuner/{name}" for name in ("A100", "A4000", "MI250X", "W6600")]
    assert {found.name for found in public_sets()} == {f"public/{name}" for name in ("v100", "k80", "mi50", *gpus)}
    with pytest.raises(InputError, match="public/v100"):
        harness.load_data("public/v10")
    with pytest.raises(InputError, match="no training and test sides"):
        harness.load_data("public/kernel-tuner/a100/test")
