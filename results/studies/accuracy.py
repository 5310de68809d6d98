"""Every model's accuracy on held-out records: python -m results.studies.accuracy SET [MODEL ...] [--work WORK]"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cost_models import Context, CostModel
from cost_models.models import BUILT_IN
from cost_models.programs.batch import Executor
from cost_models.tracks import TRACKS, Track, track_named
from harness.analysis.accuracy import METRICS, Scored, best_of_top
from harness.datasets.reading import TaskRecords, read_data, track_of
from harness.jobs.rank.replaying import by_device
from harness.jobs.rank.table_views import TableViews
from harness.jobs.rank.tables import read_tables
from harness.scoring.inspection import InspectedModel
from results.studies import RESULTS
from results.studies.markdown import Rows, stored_interval
from results.studies.scores import METRIC_TITLES, Row, ScoreFile, Tasks, interval_columns, score, with_programs
from results.studies.second_tables import unseen_tables
from results.studies.trainings import trainings_of

SCORES = ScoreFile(RESULTS / "accuracy/scores.csv", ["model", "data"])
_ZEN_3 = "zen3"
# Each track's tables, and records of three CPUs that the weights have not seen.
_SETS: dict[str, str] = {track.replace("-", "_"): track for track in TRACKS}
_SETS |= {_ZEN_3: _ZEN_3, "icelake": "shipped/test", "skylake": "shipped/skylake"}
_LEARN_ONLY_IN_A_SEARCH = ("smac", "lfbo")


def _zen_3_tables() -> list[TaskRecords]:
    return [table for table in unseen_tables() if table.device.name.startswith("znver3")]


def valid_tasks(name: str) -> tuple[Track, list[Tasks]]:
    """The valid programs, device by device."""
    if name not in TRACKS:
        data = _zen_3_tables() if name == _ZEN_3 else read_data([Path(name)])
        return track_of(data), [with_programs(map(TaskRecords.valid, data))]
    track, devices = track_named(name), []
    for tables in by_device(read_tables(track)):
        views = TableViews(track, tables, Executor())
        devices.append([(table.valid(), table.valid().programs(views)) for table in tables])
    return track, devices


def weighted_scores(model: CostModel, tasks: Tasks) -> list[Scored]:
    """Each task counts as often as its networks call it."""
    weights = [sum(records.networks.values()) for records, _ in tasks]
    return [replace(task, weight=weight) for task, weight in zip(score(model, tasks), weights, strict=True)]


def figures(scored: list[list[Scored]]) -> Row:
    """From each training's scores."""
    row: Row = {"worst_pick": max(best_of_top(task, 1) / task.seconds.min() for tasks in scored for task in tasks)}
    for metric in METRIC_TITLES:
        row |= interval_columns(metric, *METRICS[metric].over_seeds(scored))
    return row


def _scored(training: InspectedModel, devices: list[Tasks]) -> list[Scored]:
    models = [training.create(Context(0, tasks[0][0].device, 1)) for tasks in devices]
    return [task for pair in zip(models, devices, strict=True) for task in weighted_scores(*pair)]


def _table(data: str) -> Rows:
    scores = SCORES.read()
    ordered = scores[scores.data == data].sort_values("pairwise_accuracy", ascending=False, kind="stable")
    yield ["Model", "Trainings", *METRIC_TITLES.values(), "Worst first pick"]
    for row in ordered.to_dict("records"):
        intervals = [stored_interval(row, key) for key in METRIC_TITLES]
        yield [f"`{row['model']}`", str(row["seeds"] or ""), *intervals, f"{row['worst_pick']:.1f}"]


def tables() -> dict[str, Rows]:
    return {name: _table(data) for name, data in _SETS.items()}


def main(data: str, models: Annotated[list[str] | None, typer.Argument()] = None, work: Path | None = None) -> None:
    """SET is a track, a data set or `zen3`. WORK has further trainings, from the study `trainings`."""
    track, devices = valid_tasks(data)
    for model in models or [model for model in BUILT_IN if model not in _LEARN_ONLY_IN_A_SEARCH]:
        trainings = trainings_of(model, track, work)
        facts = {"model": model, "data": data, "seeds": sum(bool(training.weights_name) for training in trainings)}
        SCORES.store([facts | figures([_scored(training, devices) for training in trainings])])


if __name__ == "__main__":
    typer.run(main)
