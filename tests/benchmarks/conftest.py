"""Benchmarks record figures and assert only correctness. `docs/performance.md` holds their results."""

import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.commands import COMMAND


@pytest.fixture
def record(benchmark, capsys):
    def _record(**figures):
        benchmark.extra_info.update(figures)
        with capsys.disabled():
            for name, value in figures.items():
                print(f"\n  {name}: {value:.4g}" if isinstance(value, float) else f"\n  {name}: {value}", end="")

    return _record


@pytest.fixture
def watched():
    """Runs the command line, and returns (time, bytes) samples of all its processes together."""

    def _watched(*arguments, interval=2.0, measure="pss"):
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
        samples = []
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                samples.append((time.time(), sum(getattr(p.memory_full_info(), measure) for p in family)))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(interval)
        assert process.returncode == 0
        return samples

    return _watched
