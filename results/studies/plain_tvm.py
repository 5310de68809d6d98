"""Our models inside plain TVM, against its default: python -m results.studies.plain_tvm WORK [WORKLOAD ...]"""

import random
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from harness.analysis.cells import CellResult
from harness.analysis.curves import UNITS
from harness.analysis.verdicts import costs
from harness.suite.load import load_suite
from results.studies.gains import gain_in
from results.studies.markdown import Rows
from results.studies.plain_tvm_searches import FOLDER, read_cell, tune_missing, workloads
from results.studies.plain_tvm_setups import DEFAULT, OURS

_SUITE = "papers/metaschedule"
_MODELS = (*OURS, DEFAULT)
_SEEDS = range(3)


def _log(workload: str, model: str, seed: int) -> Path:
    return FOLDER / workload / f"{model}-{seed}.csv.gz"


@cache
def _cells(workload: str, model: str) -> list[CellResult]:
    return [read_cell(_log(workload, model, seed), model, seed) for seed in _SEEDS]


def gains() -> Rows:
    yield ["Workload", "Model", "Times sooner", "Times fewer trials", "Final estimate, ms"]
    for workload, model in product((network.label for network in load_suite(_SUITE).suite.networks), _MODELS):
        cells = _cells(workload, model)
        found = [costs([(cells, _cells(workload, DEFAULT))], unit) for unit in UNITS]
        ratios = [str(gain_in(each)) if each and model != DEFAULT else "" for each in found]
        yield [f"`{workload}`", f"`{model}`", *ratios, f"{np.median([cell.curve.ms[-1] for cell in cells]):.3g}"]


def main(work: Path, names: Annotated[list[str] | None, typer.Argument(metavar="WORKLOAD")] = None) -> None:
    """Runs the searches that have no log yet, seed by seed, in shuffled order."""
    work.mkdir(parents=True, exist_ok=True)
    searches = workloads(_SUITE, work)
    for seed in _SEEDS:
        pairs = list(product(names or searches, _MODELS))
        for workload, model in random.Random(seed).sample(pairs, len(pairs)):
            tune_missing(searches[workload], model, seed, _log(workload, model, seed))


if __name__ == "__main__":
    typer.run(main)
