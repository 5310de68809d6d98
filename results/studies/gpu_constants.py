"""Fits the GPU constants of `analytical` and `footprint`: python -m results.studies.gpu_constants"""

from dataclasses import replace

import numpy as np
import typer
from scipy.optimize import differential_evolution

import harness
from cost_models.features.gpu_footprints import ROUND, GpuConstants, gpu_features
from cost_models.programs.tiles import Tiles
from harness.analysis.accuracy import METRICS, Scored, pairwise_accuracy
from results.studies import RESULTS
from results.studies.markdown import Rows, stored_interval
from results.studies.scores import ScoreFile, interval_columns

SCORES = ScoreFile(RESULTS / "gpu_constants/scores.csv", ["device", "constants"])
# Only the constants' ratios to the lanes bear on an order, so the lanes stay as they are.
_FREE = [name for name in vars(ROUND) if name != "lanes"]
_WIDEST_FACTOR = 16
_PROGRAMS_A_TASK = 200
_METRIC = "pairwise_accuracy"
TiledTasks = list[tuple[Tiles, np.ndarray]]


def _tasks(data: str, most: int | None = None) -> TiledTasks:
    rng = np.random.default_rng(0)
    tasks = []
    for programs, seconds in harness.load_data(data):
        rows = rng.permutation(np.flatnonzero(np.isfinite(seconds)))[:most]
        if len(rows) > 1:
            tasks.append((programs[rows].tiles, seconds[rows]))
    return tasks


def _scored(tasks: TiledTasks, constants: GpuConstants) -> list[Scored]:
    return [Scored(-gpu_features(tiles, constants)[1], seconds) for tiles, seconds in tasks]


def _constants(logarithms: np.ndarray) -> GpuConstants:
    factors = zip(_FREE, np.exp(logarithms), strict=True)
    return replace(ROUND, **{name: float(f"{getattr(ROUND, name) * factor:.2g}") for name, factor in factors})


def _fit(tasks: TiledTasks) -> GpuConstants:
    def loss(logarithms: np.ndarray) -> float:
        return -(pairwise_accuracy(_scored(tasks, _constants(logarithms))) or 0)

    reach = np.log(_WIDEST_FACTOR)
    bounds = [(-reach, reach)] * len(_FREE)
    return _constants(differential_evolution(loss, bounds, maxiter=25, popsize=5, tol=0, polish=False, rng=0).x)


def _accuracy() -> Rows:
    yield ["Ansor's builds on", "Tasks", "Round figures", "Fitted"]
    for device, scores in SCORES.read().groupby("device", sort=False):
        rows = scores.set_index("constants").to_dict("index")
        figures = [stored_interval(rows[constants], _METRIC) for constants in ("round", "fitted")]
        yield [device.upper(), str(rows["fitted"]["tasks"]), *figures]


def tables() -> dict[str, Rows]:
    return {"accuracy": _accuracy()}


def main() -> None:
    """Prints the constants that order the V100's training tasks best, and scores them on three GPUs."""
    fitted = _fit(_tasks("public/v100/train", _PROGRAMS_A_TASK))
    print(fitted)
    for device in ("v100", "k80", "mi50"):
        tasks = _tasks(f"public/{device}/test")
        for name, constants in (("round", ROUND), ("fitted", fitted)):
            figures = interval_columns(_METRIC, *METRICS[_METRIC].over_seeds([_scored(tasks, constants)]))
            SCORES.store([{"device": device, "constants": name, "tasks": len(tasks)} | figures])


if __name__ == "__main__":
    typer.run(main)
