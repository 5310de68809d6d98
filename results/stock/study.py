"""Sets the runs of `papers/stock-…` beside stock MetaSchedule: python -m results.stock.study WORK

Both runs must be in results/papers, and from this machine. Stock tunes into WORK, unless it has ended there. All
networks are then timed in turns, and figures.json beside this file gets the outcome.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cost_models import Task
from harness.analysis.cells import CellResult, cell_results
from harness.jobs.export.exporting import best_programs, import_again
from harness.runtimes.base import Deployment, Runtime
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.folder import RunFolder
from harness.store.reading import StoredRun, read_run
from harness.system.machine import this_machine
from harness.system.workers import fork_server
from results.markdown import Rows, markdown
from results.papers.figures import FOLDER
from results.stock.tuner import COST
from results.turns import time_in_turns

FIGURES = Path(__file__).with_name("figures.json")
RUNS = {"Like for like": FOLDER / "stock-like-for-like", "Our defaults": FOLDER / "stock-defaults"}
_TRIALS = 1024
_STOCK = "stock"


class StockLibrary(TvmLibrary):
    def __init__(self, deployment: Deployment, folder: Path, tasks: Sequence[Task], work: Path) -> None:
        super().__init__(deployment, folder)
        self._searched, self._work = [task for task in tasks if task.sketches[0].instructions], work

    def scheduled(self, module: Any) -> Any:
        import tvm
        from tvm.s_tir import meta_schedule as ms

        from harness.compiler import graph

        database = ms.database.JSONDatabase(work_dir=str(self._work), allow_missing=False)

        def always_failed(task: Task) -> bool:
            kernel = tvm.ir.load_json(task.definition)
            return database.has_workload(kernel) and not database.get_top_k(database.commit_workload(kernel), 1)

        # Stock leaves such a kernel unscheduled. Its runner crashes on a look-up, to which it gives random indices.
        tuned = [task for task in self._searched if not always_failed(task)]
        return graph.apply_database(module, database, tuned, self.deployment.device)


def _cells(run: StoredRun) -> list[CellResult]:
    (group,) = run.groups
    return cell_results(run, group)


def measure(paths: Sequence[Path], trials: int, work: Path) -> dict[str, Any]:
    """Stock tunes the tasks of the first run."""
    runs = [read_run(path) for path in paths]
    if any(run.manifest.machine != this_machine() for run in runs):
        sys.exit("the runs are from another machine; make them again on this one")
    if not (work / COST).exists():
        command = [sys.executable, "-m", "results.stock.tuner", str(paths[0]), str(trials), str(work)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    libraries: dict[str, Callable[[], Runtime]] = {}
    with fork_server() as workers:
        for run in runs:
            (group,) = run.groups
            tasks = RunFolder(run.path).tasks(group.plan.key).tasks
            deployment = Deployment(import_again(run, group, workers), group.plan.device)
            libraries.setdefault(_STOCK, partial(StockLibrary, deployment, work / _STOCK, tasks, work))
            for cell in _cells(run):
                best = best_programs(run, group, cell)
                libraries[cell.plan.key] = partial(TvmLibrary, deployment, work / cell.plan.key, tasks, best)
        latencies = time_in_turns(libraries, workers)
    timed = {name: {"ms": 1e3 * own.seconds, "error": own.error} for name, own in latencies.items()}
    return json.loads((work / COST).read_text()) | {"networks": timed}


def _median_and_range(values: np.ndarray, form: str) -> str:
    words = ["never" if np.isinf(own) else format(own, form) for own in (np.median(values), min(values), max(values))]
    return "{} ({} to {})".format(*words)


def _rows() -> Rows:
    stock = json.loads(FIGURES.read_text())
    shares = ["Share of stock's time", "Without its imports"]
    yield ["`footprint`", "Search, s", "Final latency over stock's", "Seconds to stock's latency", "Trials", *shares]
    for title, path in RUNS.items():
        cells = _cells(read_run(path))
        ratios = np.array([stock["networks"][cell.plan.key]["ms"] for cell in cells]) / stock["networks"][_STOCK]["ms"]
        # The machine's speed may have moved since a curve was timed, so only the ratio is carried over.
        firsts = [cell.curve.first_at(cell.curve.ms[-1] / ratio) for cell, ratio in zip(cells, ratios, strict=True)]
        seconds, trials = np.array([own or (np.inf, np.inf) for own in firsts]).T
        yield [
            title,
            f"{np.median([cell.search_seconds for cell in cells]):.0f}",
            *(_median_and_range(*own) for own in ((ratios, ".2f"), (seconds, ".0f"), (trials, ".0f"))),
            _median_and_range(seconds / stock["seconds"], ".1%"),
            _median_and_range(seconds / (stock["seconds"] - stock["import_seconds"]), ".1%"),
        ]


def table() -> str:
    return markdown(_rows())


if __name__ == "__main__":
    FIGURES.write_text(json.dumps(measure(list(RUNS.values()), _TRIALS, Path(sys.argv[1])), indent=1) + "\n")
    print(table())
