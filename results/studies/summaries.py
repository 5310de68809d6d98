"""The boards' rows, as stored for the pages. They are read from files, since a GPU's tables need a download."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.datasets.reading import TaskRecords
from harness.jobs.rank.ranking import board_of
from harness.jobs.rank.stored import Leaderboard
from harness.report.standings import Board
from harness.store.folder import write_atomically
from results.studies import RESULTS


def _file(name: str) -> Path:
    return RESULTS / f"leaderboard/{name}.json"


def summary(stored: Leaderboard, data: Sequence[TaskRecords]) -> Board:
    board = board_of(stored, data, {})
    for row in board.ranking:
        row.by_task.clear()
    return board


def write_summary(name: str, stored: Leaderboard, data: Sequence[TaskRecords]) -> None:
    write_atomically(_file(name), summary(stored, data).model_dump_json(indent=1).encode())


@cache
def standings(name: str) -> Board:
    return Board.model_validate_json(_file(name).read_bytes())
