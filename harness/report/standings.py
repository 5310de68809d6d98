"""What `rank` shows: its JSON, its table and its picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel

from cost_models.tracks import Track
from harness.analysis.decisions import Contrast, Differing, Program
from harness.analysis.standings import RankComparison, Standing
from harness.report.picks import worst_task_tables
from harness.report.style import COLOURS, GREY, Chart, new_axes, plain_log, short, styled
from harness.report.tables import NONE, Table, figure, one_line, with_interval

RANK_FORMAT = 1


class TableResult(BaseModel):
    """How a model did on one table. Only a model that was asked about has a `first_pick`, as the others are not run."""

    task: str
    key: str
    device: str
    score: float
    trials: float
    """The geometric mean of its trials to the targets."""
    slowdown: float | None
    """How much slower than the best on offer its median search ended; None if that found no valid program."""
    first_pick: Program | None = None
    """The program that it scores highest in the whole table."""
    best: Program | None = None
    tied: int | None = None
    differences: list[Differing] = []


@dataclass(frozen=True)
class Row(Standing):
    scoring_ms: float
    """What scoring one candidate takes on one core, with its views."""
    trainings: int
    """How many trainings its seeds had between them."""
    training_seconds: float | None
    by_task: list[TableResult]
    """The table with the lowest score comes first."""
    seen_shapes: int = 0
    """The tables whose shapes it was trained on. With any, it has no rank."""
    other_data: bool = False
    """Whether it may have learnt from records beyond the board's `training_data`."""
    scores_after_search: bool = False
    """Whether its first picks are those after a search, because it starts out guessing."""


class Board(BaseModel):
    track: Track
    version: int
    """Scores compare only within one version of a track's board."""
    models: list[str] = []
    """Those that were asked about."""
    ranking: list[Row]
    """In order of score."""
    comparisons: list[RankComparison] = []
    """Each of the others that were asked about, against the first."""
    resolved: float
    """The share of all pairs of models in which one is shown to be better."""
    tables: int
    programs: int
    devices: list[str]
    trials: int
    """For each table and seed."""
    seeds: int
    training_data: list[str]
    """What a model may be trained on."""
    machine: str
    """The CPU on which the built-in models' scoring was timed."""

    def row(self, model: str) -> Row:
        return next(row for row in self.ranking if row.model == model)

    @property
    def title(self) -> str:
        return f"Trials saved on {self.track}, board {self.version} (replay)"

    @property
    def caption(self) -> str:
        return (
            f"A score is how many times fewer trials a model needs than random picks, on {self.tables} tables. The 95% "
            f"intervals are over the tables and {self.seeds} seeds."
        )


class Ranked(Board):
    """The first track's board, with those of all tracks."""

    format: int = RANK_FORMAT
    mode: Literal["replay"] = "replay"
    model: str
    """The first that was asked about."""
    seen_shapes: int
    """Those of `model`."""
    tracks: dict[Track, Board]

    @classmethod
    def of(cls, boards: Sequence[Board]) -> Self:
        first, tracks = boards[0].row(boards[0].models[0]), {board.track: board for board in boards}
        return cls(**dict(boards[0]), model=first.model, seen_shapes=first.seen_shapes, tracks=tracks)


def rank_text(row: Row) -> str:
    if row.rank is None:
        return "none"
    ends = str(row.rank) if row.rank == row.worst_rank else f"{row.rank}-{row.worst_rank}"
    return ends if row.beats_random else f"{ends}?"


def _notes(board: Board) -> str:
    notes = (
        "A rank has both ends that the evidence allows, corrected for all pairs, and ? marks a model that is not shown "
        "to beat random picks. Regret is how much slower than the fastest the best of 1 or 10 measured programs is. "
        f"Scoring is per candidate; the built-in models' was timed on {board.machine}."
    )
    if any(row.other_data for row in board.ranking):
        notes += f" A model with * learnt from other data than {', '.join(board.training_data)}."
    for row in (row for row in board.ranking if row.seen_shapes):
        notes += (
            f" {row.model} has no rank: it was trained on the shapes of {row.seen_shapes} of the tables, "
            "and no built-in model was."
        )
    return notes


def standings_table(board: Board) -> Table:
    rows = [
        [
            row.model + "*" * row.other_data + "  <--" * (row.model in board.models),
            rank_text(row),
            figure(row.score),
            f"{figure(row.low)} to {figure(row.high)}",
            f"{row.regret_1:.0%}, {row.regret_10:.0%}",
            f"{row.scoring_ms:.3f}" if row.scoring_ms < 1 else figure(row.scoring_ms),
            NONE if row.training_seconds is None else f"{row.training_seconds:,.0f}",
        ]
        for row in board.ranking
    ]
    columns = ["Model", "Rank", "Score", "Interval", "Regret", "Scoring, ms", "Training, s"]
    return Table(board.title, columns, rows, f"{board.caption} {_notes(board)}")


def variants_table(board: Board) -> Table:
    rows = [[pair.model, pair.verdict, with_interval(pair.gain, (pair.low, pair.high))] for pair in board.comparisons]
    caption = "How many times fewer trials each needs, paired by table, with 95% intervals."
    return Table(
        f"Against {board.models[0]} on {board.track} (replay)",
        ["Model", "Verdict", "Gain"],
        rows,
        caption,
        text_columns=2,
    )


def worst_tables(board: Board) -> list[Table]:
    asked = [row for row in board.ranking if row.model in board.models]
    models = {
        row.model: [
            (f"{table.task}, score {figure(table.score)}", Contrast.model_validate(dict(table)))
            for table in row.by_task
        ]
        for row in asked
    }
    caption = "A first pick is the program with the highest score in the whole table."
    if learners := [row.model for row in asked if row.scores_after_search]:
        caption += f" The scores of {', '.join(learners)} are those after a search."
    return worst_task_tables(models, caption)


def _chart_label(standing: Standing) -> str:
    name = short(one_line(standing.model), 24)
    return name if standing.rank else f"{name} (no rank)"


def standings_chart(board: Board) -> Chart:
    with styled():
        axes = new_axes(1 + 0.22 * len(board.ranking))
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set_yticks(range(len(board.ranking)), [_chart_label(standing) for standing in board.ranking])
        for row, (standing, label) in enumerate(zip(board.ranking, axes.get_yticklabels(), strict=True)):
            colour, marker = COLOURS[0], "o"
            if standing.model in board.models:
                colour, marker = COLOURS[1], "D"
                label.set_fontweight("bold")
            reach = [[standing.score - standing.low], [standing.high - standing.score]]
            axes.errorbar(standing.score, row, xerr=reach, color=colour, marker=marker)
        axes.set(xscale="log", ylim=(len(board.ranking) - 0.5, -0.5))
        axes.set_xlabel("Times fewer trials than random picks\n(replay; 95% intervals)")
        plain_log(axes.xaxis)
    return Chart("rank", board.title, board.caption, axes.figure)
