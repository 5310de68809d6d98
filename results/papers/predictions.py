"""What `gnn` and `analytical` predict, for the claims of Kaufman et al.: python -m results.papers.predictions [WEIGHTS]

Writes tiles.csv. With the WEIGHTS of a `gnn` that was trained with `--set loss=log-latency`, it writes fusion.csv.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cost_models import Context, CostModel, Programs
from cost_models.resolve import Resolver
from harness.analysis import accuracy
from harness.datasets.reading import read_data
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from results.papers.figures import FOLDER, best_trials

Row = dict[str, object]


def tile_choices() -> Iterator[Row]:
    """For each held-out task that has tiles, how long the program takes that each model puts first."""
    data = [own.valid() for own in read_data([Path("shipped/test")])]
    models = {
        name: Resolver().resolve(name, {}, None).create(Context(0, data[0].device, 1)) for name in ("gnn", "analytical")
    }
    for records in data:
        if (programs := records.programs()).tiles.tiled.all():
            scored = {name: accuracy.Scored(model.predict(programs), records.seconds) for name, model in models.items()}
            picks = {name: accuracy.best_of_top(own, 1) for name, own in scored.items()}
            yield {"task": records.task.key, "best": records.seconds.min(), **picks}


def _predicted_ms(model: CostModel, kernels: list[Programs]) -> float:
    return 1e3 * sum(own.task.weight * float(model.predict_seconds(own)[0]) for own in kernels)


def fusion_depths(weights: str) -> Iterator[Row]:
    """For each cell, the sum of its kernels as each model predicts it, and the network's measured latency."""
    folder, run = RunFolder(FOLDER / "kaufman-fusion"), read_run(FOLDER / "kaufman-fusion")
    for group in run.groups:
        tasks, device = folder.tasks(group.plan.key).tasks, group.plan.device
        makers = {
            "gnn": Resolver().resolve("gnn", {}, weights).create,
            "analytical": Resolver().resolve("analytical", {}, None).create,
        }
        models = {name: make(Context(0, device, 1)) for name, make in makers.items()}
        for cell, best in best_trials(run, group):
            kernels = [Programs(tasks[t.task], device, np.array([t.sketch]), np.array([t.decisions])) for t in best]
            predicted = {name: _predicted_ms(model, kernels) for name, model in models.items()}
            yield {"network": group.plan.network, "seed": cell.plan.seed, "measured": cell.latency_ms, **predicted}


if __name__ == "__main__":
    name, rows = ("fusion", fusion_depths(sys.argv[1])) if sys.argv[1:] else ("tiles", tile_choices())
    pd.DataFrame(rows).to_csv(FOLDER / f"{name}.csv", index=False, float_format="%.6g")
