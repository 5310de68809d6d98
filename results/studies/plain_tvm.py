"""Our models inside plain TVM, against its default: python -m results.studies.plain_tvm WORK [WORKLOAD ...]"""

import random
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from harness.analysis.cells import CellResult
from harness.analysis.curves import UNITS, Unit
from harness.analysis.survival import horizon, times_to_target
from harness.analysis.verdicts import Costs, costs
from harness.suite.load import load_suite
from results.studies import plain_tvm_pilot
from results.studies.gains import Gain, gain_in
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
    logs = {seed: _log(workload, model, seed) for seed in _SEEDS}
    return [read_cell(log, model, seed) for seed, log in logs.items() if log.exists()]


def _sides(workload: str, model: str) -> tuple[list[CellResult], list[CellResult]]:
    """The model's searches, and the default's under the same seeds."""
    ours = _cells(workload, model)
    seeds = {cell.plan.seed for cell in ours}
    return ours, [cell for cell in _cells(workload, DEFAULT) if cell.plan.seed in seeds]


def gain_over_curve(workload: str, model: str, unit: Unit) -> Gain:
    found = costs([_sides(workload, model)], unit)
    assert found
    return gain_in(found)


def _final_ms(workload: str, model: str) -> float:
    return float(np.median([cell.curve.final_ms for cell in _cells(workload, model)]))


def gain_to_target(workload: str, model: str, unit: Unit) -> Gain:
    """The target is the default's final estimate."""
    sides, target = _sides(workload, model), _final_ms(workload, DEFAULT)
    limit = horizon([cell for side in sides for cell in side], unit)
    ours, theirs = (np.log(times_to_target(side, target, unit, limit).restricted) for side in sides)
    return gain_in(Costs([ours], [theirs], is_paired=True))


def _workloads() -> list[str]:
    return [network.label for network in load_suite(_SUITE).suite.networks]


def _gains() -> Rows:
    titles = ["Whole curve, seconds", "Whole curve, trials", "Seconds to target", "Trials to target"]
    yield ["Workload", "Model", "Seeds", *titles]
    for workload, model in product(_workloads(), OURS):
        gains = [gain(workload, model, unit) for gain in (gain_over_curve, gain_to_target) for unit in UNITS]
        yield [f"`{workload}`", f"`{model}`", str(len(_cells(workload, model))), *map(str, gains)]


def _ends() -> Rows:
    yield ["Model", *(f"`{workload}`" for workload in _workloads())]
    for model in _MODELS:
        seconds = {each: np.median([cell.search_seconds for cell in _cells(each, model)]) for each in _workloads()}
        yield [f"`{model}`", *(f"{_final_ms(each, model):.3g} ms after {seconds[each]:.0f} s" for each in _workloads())]


def tables() -> dict[str, Rows]:
    return {"gains": _gains(), "ends": _ends(), "setups": plain_tvm_pilot.table()}


def main(work: Path, names: Annotated[list[str] | None, typer.Argument(metavar="WORKLOAD")] = None) -> None:
    """Runs the searches that have no log yet, seed by seed, in shuffled order. Keep a workload on one machine."""
    work.mkdir(parents=True, exist_ok=True)
    searches = workloads(_SUITE, work)
    for seed in _SEEDS:
        pairs = list(product(names or searches, _MODELS))
        for workload, model in random.Random(seed).sample(pairs, len(pairs)):
            tune_missing(searches[workload], model, seed, _log(workload, model, seed))


if __name__ == "__main__":
    typer.run(main)
