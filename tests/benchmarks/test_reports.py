"""Reports at scale, on made-up records of the real size. The peer is parsing the same files with `json`."""

import json
import os
import shutil
import time
from datetime import timedelta
from pathlib import Path

import numpy as np

from harness.analysis.inference import pooled_spread
from harness.analysis.study import make_study
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from tests.support.simulation import verdict_rate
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
    """Each night has the 60 cells of the bundled nightly suite."""
    first = make_run(tmp_path / "first", stories(4, 512, np.random.default_rng(0)), networks="abc", tasks=40)
    manifest = RunFolder(first).manifest()
    for night in range(365):
        copy = RunFolder(shutil.copytree(first, tmp_path / "year" / f"night-{night:03}", copy_function=os.link))
        copy.write_manifest(manifest.model_copy(update={"started": manifest.started + timedelta(days=night)}))
    memory = benchmark.pedantic(watched, ("history", tmp_path / "year"), {"interval": 0.25, "measure": "rss"}, rounds=1)
    assert "365 nights" in (tmp_path / "year" / "history.html").read_text()
    peer, _ = json_seconds((tmp_path / "year").glob("*/finish/*/*.json"))
    record(seconds=benchmark.stats["mean"], json_seconds=peer, peak_gb=max(size for _, size in memory) / 1e9)


def test_power_of_the_verdict(benchmark, record):
    """Simulated: 5 seeds, a fifth of the cells censored, 2,000 comparisons each. One spread is from a live run."""
    (contest,) = make_study([read_run(Path(__file__).parents[2] / "results/twins")]).boards[0].contests
    # The other models nearly always missed, and misses have no spread.
    live = round(
        pooled_spread([np.log(contest.times(model, "seconds").restricted) for model in ("footprint", "twin")]), 2
    )

    def rates(spread, networks):
        return [verdict_rate(ratio, spread, networks=networks) for ratio in (1, 2, 5, 10)]

    cases = [(0.3, 1), (live, 1), (live, 3)]
    found = benchmark.pedantic(lambda: {f"spread {s}, {n} network(s)": rates(s, n) for s, n in cases}, rounds=1)
    assert all(own[0] < own[-1] for own in found.values())
    record(**found)
