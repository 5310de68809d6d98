"""What `rank` shows: its JSON, its table and its picture."""

from typing import Literal

from pydantic import BaseModel

from harness.analysis.standings import Standing
from harness.report.style import COLOURS, GREY, Chart, new_axes, plain_log, short, styled
from harness.report.tables import Table, figure, one_line

RANK_FORMAT = 1
_TITLE = "Trials saved on the dense tables (replay)"


class Ranked(BaseModel):
    format: int = RANK_FORMAT
    mode: Literal["replay"] = "replay"
    model: str | None = None
    """The one that was asked about."""
    ranking: list[Standing]
    tables: int
    programs: int
    trials: int
    """For each table and seed."""
    seeds: int
    seen_shapes: int = 0
    """The tables whose shapes the model was trained on. With any, it has no rank."""

    @property
    def caption(self) -> str:
        caption = (
            f"A score is how many times fewer trials a model needs than random picks, over {self.seeds} seeds of "
            f"{self.trials} trials on each of {self.tables} tables. The 95% intervals are over the tables. A rank is "
            "one more than the number of models that are shown to be better."
        )
        if self.seen_shapes:
            caption += (
                f" {self.model} has no rank: it was trained on the shapes of {self.seen_shapes} of the tables, "
                "and no built-in model was."
            )
        return caption


def standings_table(ranked: Ranked) -> Table:
    rows = [
        [
            f"{standing.model}  <--" if standing.model == ranked.model else standing.model,
            str(standing.rank or "none"),
            figure(standing.score),
            f"{figure(standing.low)} to {figure(standing.high)}",
        ]
        for standing in ranked.ranking
    ]
    return Table(_TITLE, ["Model", "Rank", "Score", "Interval"], rows, ranked.caption)


def _chart_label(standing: Standing) -> str:
    name = short(one_line(standing.model), 24)
    return name if standing.rank else f"{name} (no rank)"


def standings_chart(ranked: Ranked) -> Chart:
    with styled():
        axes = new_axes(1 + 0.22 * len(ranked.ranking))
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set_yticks(range(len(ranked.ranking)), [_chart_label(standing) for standing in ranked.ranking])
        for row, (standing, label) in enumerate(zip(ranked.ranking, axes.get_yticklabels(), strict=True)):
            colour, marker = COLOURS[0], "o"
            if standing.model == ranked.model:
                colour, marker = COLOURS[1], "D"
                label.set_fontweight("bold")
            reach = [[standing.score - standing.low], [standing.high - standing.score]]
            axes.errorbar(standing.score, row, xerr=reach, color=colour, marker=marker)
        axes.set(xscale="log", ylim=(len(ranked.ranking) - 0.5, -0.5))
        axes.set_xlabel("Times fewer trials than random picks\n(replay; 95% intervals)")
        plain_log(axes.xaxis)
    return Chart("rank", _TITLE, ranked.caption, axes.figure)
