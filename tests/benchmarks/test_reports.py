"""Reports at scale, on made-up records of the real size. The peer is parsing the same files with `json`."""

import json
import os
import shutil
import time
from datetime import timedelta

import numpy as np

from harness.store.folder import RunFolder
from tests.support.synthetic import Story, make_run


def stories(models, trials, rng):
    return {
        f"model-{n}": [Story(rng.uniform(5, 90), rng.uniform(10, 12), trials=trials) for _ in range(5)]
        for n in range(models)
    }


def json_seconds(paths):
    started = time.perf_counter()
    lines = sum(bool(json.loads(line)) for path in paths for line in path.read_bytes().splitlines())
    return time.perf_counter() - started, lines


def test_report_of_200_cells(benchmark, record, watched, tmp_path):
    run = make_run(tmp_path / "run", stories(10, 2000, np.random.default_rng(0)), networks="abcd", tasks=20)
    memory = benchmark.pedantic(
        watched, ("report", run, "--format", "html"), {"interval": 0.05, "measure": "rss"}, rounds=1
    )
    peer, lines = json_seconds(run.glob("cells/*/trials.jsonl"))
    assert lines == 200 * 2000
    record(
        seconds=benchmark.stats["mean"],
        json_seconds=peer,
        peak_gb=max(size for _, size in memory) / 1e9,
        html_mb=(run / "report.html").stat().st_size / 1e6,
    )


def test_a_year_of_nights(benchmark, record, watched, tmp_path):
    """Each night has 60 cells."""
    first = make_run(tmp_path / "first", stories(4, 512, np.random.default_rng(0)), networks="abc", tasks=40)
    manifest = RunFolder(first).manifest()
    for night in range(365):
        copy = RunFolder(shutil.copytree(first, tmp_path / "year" / f"night-{night:03}", copy_function=os.link))
        copy.write_manifest(manifest.model_copy(update={"started": manifest.started + timedelta(days=night)}))
    memory = benchmark.pedantic(watched, ("history", tmp_path / "year"), {"interval": 0.25, "measure": "rss"}, rounds=1)
    assert "365 nights" in (tmp_path / "year" / "history.html").read_text()
    peer, _ = json_seconds((tmp_path / "year").glob("*/finish/*/*.json"))
    record(seconds=benchmark.stats["mean"], json_seconds=peer, peak_gb=max(size for _, size in memory) / 1e9)
