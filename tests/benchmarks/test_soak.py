"""A long run under seeded kills, interrupts and a full disk must end as an undisturbed one does."""

import os
import random
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from harness.store.reading import read_run
from tests.support.commands import COMMAND, trials_by_cell, write

REPLAY = (
    f"targets: {{replay: shipped/second/test}}\nmodels: [random, analytical]\nbudget: 40\nseeds: {list(range(500))}"
)
LIVE = f"""
networks: {{name: dense, m: 16, n: 32, k: 32}}
models: [random, analytical]
budget: 12
seeds: {list(range(10))}
baselines: []
final_timings: 1
"""
BLOWS = ["worker"] * 5 + ["kill", "interrupt", "disk", "server"]


def strike(run, blow, rng):
    with suppress(psutil.Error, IndexError):
        if blow == "worker":
            rng.choice(run.children()[0].children()).kill()
        elif blow == "server":
            run.children()[0].kill()
        elif blow == "disk":
            # From now on, no file of the run can grow.
            run.rlimit(resource.RLIMIT_FSIZE, (1, 1))
        else:
            run.send_signal(signal.SIGKILL if blow == "kill" else signal.SIGINT)


def disturbed(suite, out, temporary, blows, rng):
    """The same command, until it ends well. A blow falls only once a further cell has started."""
    struck, ends = Counter(), Counter()
    # A shell's background job ignores interrupts, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while not ends[0]:
        command = [*COMMAND, "run", suite, "--out", out]
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        run = psutil.Popen(command, env=os.environ | {"TMPDIR": temporary}, **options)
        next_blow = None
        for line in run.stderr:
            assert "Traceback" not in line
            if blows and (line.startswith(("[", "Finishing"))):
                next_blow = rng.randint(*blows[-1][1]) if next_blow is None else next_blow - 1
                if not next_blow:
                    time.sleep(rng.uniform(0, 0.2))
                    strike(run, blow := blows.pop()[0], rng)
                    struck[blow], next_blow = struck[blow] + 1, None
        ends[run.wait()] += 1
        assert ends.keys() <= {0, 1, 130, -signal.SIGKILL} and ends.total() < 60
    assert ends[130] or not struck["interrupt"]
    return struck, ends


def leftovers(temporary):
    """Every process of a run has its temporary folder, or one within it."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] * process.environ().get("TMPDIR", "").startswith(temporary)
    return found + list(Path(temporary).iterdir())


def require_each_once(out, cells, trials):
    (group,) = read_run(out).groups
    assert len(group.cells) == len(list(out.glob("cells/*"))) == cells and group.is_finished
    assert all(cell.is_ok and len(cell.trials) == trials for cell in group.cells)
    assert not list(out.rglob("*.partial")) and (out / "report.html").exists()


def test_replay_cells(tmp_path, watched, record):
    suite, rng = write(tmp_path / "s.yaml", REPLAY), random.Random(0)
    samples = [size for _, size in watched("run", suite, "--out", tmp_path / "calm")]
    early, late = (statistics.median(samples[len(samples) * n // 10 : len(samples) * (n + 2) // 10]) for n in (2, 6))
    with tempfile.TemporaryDirectory() as temporary:
        blows = [(blow, (10, 60)) for blow in rng.sample(BLOWS * 4, 4 * len(BLOWS))]
        struck, ends = disturbed(suite, tmp_path / "rough", temporary, blows, rng)
        assert not leftovers(temporary)
    require_each_once(tmp_path / "rough", 1000, 40)
    calm, rough = (
        {
            cell: [(trial.task, trial.sketch, trial.decisions, trial.seconds) for trial in trials]
            for cell, trials in run.items()
        }
        for run in (trials_by_cell(tmp_path / "calm"), trials_by_cell(tmp_path / "rough"))
    )
    assert calm == rough
    record(blows=dict(struck), exit_statuses=dict(ends), megabytes_early=early / 1e6, megabytes_late=late / 1e6)


def test_live_cells(tmp_path, record):
    suite, rng = write(tmp_path / "s.yaml", LIVE), random.Random(1)
    with tempfile.TemporaryDirectory() as temporary:
        blows = [(blow, (1, 3)) for blow in rng.sample(BLOWS * 2, 2 * len(BLOWS))]
        struck, ends = disturbed(suite, tmp_path / "rough", temporary, blows, rng)
        assert not leftovers(temporary)
    require_each_once(tmp_path / "rough", 20, 12)
    assert not [
        trial.error for trials in trials_by_cell(tmp_path / "rough").values() for trial in trials if trial.error
    ]
    record(blows=dict(struck), exit_statuses=dict(ends))
