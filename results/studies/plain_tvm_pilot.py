"""Looks for the best set-up of TVM's default model: python -m results.studies.plain_tvm_pilot WORK"""

import random
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import typer
import yaml
from scipy.stats import gmean

from results.studies.markdown import Rows
from results.studies.plain_tvm_searches import FOLDER, read_cell, tune_missing, workloads
from results.studies.plain_tvm_setups import DEFAULT

# No kernel of this size is in the comparison.
_SUITE = {
    "networks": [{"name": "resnet18", "size": 96, "passes": "zero"}],
    "models": ["random"],
    "budget": {"trials": 1},
}
_SETUPS = list(product((4, 8, 16), (16, 100)))
_SEEDS = range(2)
_TRIALS = 384


def _log(trials_per_round: int, warm_up: int, seed: int) -> Path:
    return FOLDER / "pilot" / f"round-{trials_per_round}-warm-up-{warm_up}-{seed}.csv.gz"


def table() -> Rows:
    yield ["Trials a round", "Warm-up", "Final estimate, ms", "Seconds"]
    for setup in _SETUPS:
        cells = [read_cell(_log(*setup, seed), DEFAULT, seed) for seed in _SEEDS]
        finals, seconds = [cell.curve.final_ms for cell in cells], [cell.search_seconds for cell in cells]
        yield [*map(str, setup), f"{gmean(finals):.2f}", f"{np.mean(seconds):.0f}"]


def main(work: Path) -> None:
    """Runs the searches that have no log yet, seed by seed, in shuffled order."""
    work.mkdir(parents=True, exist_ok=True)
    (suite := work / "pilot.yaml").write_text(yaml.safe_dump(_SUITE))
    (search,) = workloads(str(suite), work).values()
    for seed in _SEEDS:
        for trials_per_round, warm_up in random.Random(seed).sample(_SETUPS, len(_SETUPS)):
            setup = replace(search, trials=_TRIALS, trials_per_round=trials_per_round, warm_up=warm_up)
            tune_missing(setup, DEFAULT, seed, _log(trials_per_round, warm_up, seed))


if __name__ == "__main__":
    typer.run(main)
