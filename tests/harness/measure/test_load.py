"""Telling other work on the machine from a run's own."""

import os
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from harness.measure.clock import own_seconds
from harness.system.load import LoadMeter
from tests.support.commands import report_of, tunebench, write
from tests.support.other_work import other_work

pytestmark = pytest.mark.skipif(not Path("/proc/thread-self/schedstat").exists(), reason="needs the kernel's counts")


def spin(seconds):
    """Returns what passed on our own clock, on the wall, and on the CPU."""
    clocks = (own_seconds, time.perf_counter, time.thread_time)
    before = [clock() for clock in clocks]
    while time.thread_time() < before[2] + seconds:
        pass
    return [clock() - start for clock, start in zip(clocks, before, strict=True)]


def share_a_core_with(process):
    for pid in (0, process):
        os.sched_setaffinity(pid, {min(os.sched_getaffinity(process))})
    load, before = LoadMeter(), sum(psutil.Process(process).cpu_times()[:2])
    ours, wall, cpu = spin(0.5)
    return ours, wall, cpu, load.share(), sum(psutil.Process(process).cpu_times()[:2]) - before


def test_other_work_is_seen_and_is_not_on_a_replays_clock(workers):
    with other_work() as process:
        ours, wall, cpu, share, theirs = workers.call(share_a_core_with, process)
    assert ours - cpu < (wall - cpu) / 2 and ours >= 0.95 * cpu
    assert theirs / wall - 0.1 <= share <= 1 - cpu / wall + 0.1


def test_too_short_a_span_tells_nothing(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 5.0)
    assert LoadMeter().share() is None


def test_a_live_run_on_a_busy_machine_says_so_at_the_start_and_in_its_report(tmp_path):
    suite = "{networks: {name: dense, m: 8, n: 16, k: 16}, models: random, budget: 2, baselines: [], final_timings: 1}"
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.enter_context(other_work())
        done = tunebench("run", write(tmp_path / "s.yaml", suite), "--out", tmp_path / "run")
    assert 0 <= done.stderr.find("warning: this machine is busy") < done.stderr.find("0/2 trials")
    assert any(note.startswith("The machine was busy") for note in report_of(tmp_path / "run")["notes"])
