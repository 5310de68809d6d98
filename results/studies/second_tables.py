"""Ranks the models of `tvm-cpu` on tables that were collected later: python -m results.studies.second_tables WORK"""

from pathlib import Path

import typer

from cost_models.models import BUILT_IN
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, read_data
from harness.errors import complain
from harness.jobs.rank.replaying import replay
from harness.jobs.rank.stored import Leaderboard, Searches
from harness.jobs.rank.tables import read_tables
from harness.system.workers import fork_server
from results.studies import RESULTS
from results.studies.summaries import write_summary
from results.studies.trainings import trainings_of

NAME = "second-tables"
_RECORDS = RESULTS / "leaderboard" / NAME


def unseen_tables() -> list[TaskRecords]:
    """Without those whose shape the training data or the board's own tables have."""
    training = read_data([Path(name) for name in Leaderboard.read("tvm-cpu").training_data])
    seen = {operator_shapes(records.task) for records in (*training, *read_tables("tvm-cpu"))}
    return [table for table in read_data([_RECORDS]) if operator_shapes(table.task) not in seen]


def main(work: Path) -> None:
    """WORK has the further trainings, from the study `trainings`."""
    tables, stored = unseen_tables(), Leaderboard.read("tvm-cpu")
    with fork_server() as workers:
        for name in BUILT_IN:
            trainings = trainings_of(name, "tvm-cpu", work)
            replayed = replay(trainings, "tvm-cpu", tables, stored.protocol, workers, complain)
            stored.models[name] = Searches.of(replayed, trainings)
    write_summary(NAME, stored, tables)


if __name__ == "__main__":
    typer.run(main)
