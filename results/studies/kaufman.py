"""What `gnn` and `analytical` predict, for Kaufman et al.'s claims: python -m results.studies.kaufman tiles|fusion"""

from pathlib import Path

import numpy as np
import typer

from cost_models import Context, CostModel, Device, Programs
from cost_models.resolve import Resolver
from harness.analysis.accuracy import Scored, best_of_top
from harness.datasets.reading import read_data
from harness.store.folder import RunFolder
from results.studies import RESULTS
from results.studies.gains import best_trials, stored_run
from results.studies.scores import ScoreFile, with_programs

TILES = ScoreFile(RESULTS / "papers/tiles.csv", ["task"])
FUSION = ScoreFile(RESULTS / "papers/fusion.csv", ["network", "seed"])

app = typer.Typer(add_completion=False)


def _models(device: Device, gnn_weights: str | None = None) -> dict[str, CostModel]:
    weights = {"gnn": gnn_weights, "analytical": None}
    return {name: Resolver().resolve(name, {}, weights[name]).create(Context(0, device, 1)) for name in weights}


@app.command()
def tiles() -> None:
    """For each held-out task that has tiles, how long the program takes that each model puts first."""
    tasks = with_programs(records.valid() for records in read_data([Path("shipped/test")]))
    models = _models(tasks[0][0].device)
    for records, programs in tasks:
        if programs.tiles.tiled.all():
            scored = {name: Scored(model.predict(programs), records.seconds) for name, model in models.items()}
            picks = {name: best_of_top(task, 1) for name, task in scored.items()}
            TILES.store([{"task": records.task.key, "best": records.seconds.min(), **picks}])


def _predicted_ms(model: CostModel, kernels: list[Programs]) -> float:
    total = 0.0
    for kernel in kernels:
        seconds = model.predict_seconds(kernel)
        if seconds is None:
            raise typer.BadParameter("these weights predict no latency; train them with --set loss=log-latency")
        total += kernel.task.weight * float(seconds[0])
    return 1e3 * total


@app.command()
def fusion(weights: str) -> None:
    """For each cell, the predicted sum of its kernels and its measured latency. WEIGHTS have loss=log-latency."""
    run = stored_run("papers/kaufman-fusion")
    for group in run.groups:
        tasks, device = RunFolder(run.path).tasks(group.plan.key).tasks, group.plan.device
        models = _models(device, weights)
        for cell, best in best_trials(run, group):
            kernels = [
                Programs(tasks[trial.task], device, np.array([trial.sketch]), np.array([trial.decisions]))
                for trial in best
            ]
            facts = {"network": group.plan.network, "seed": cell.plan.seed, "measured": cell.latency_ms}
            FUSION.store([facts | {name: _predicted_ms(model, kernels) for name, model in models.items()}])


if __name__ == "__main__":
    app()
