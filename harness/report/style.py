"""How figures look: one colour, dash and marker for a model everywhere."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, then Paul Tol's. So many cannot all be told apart by hue, so dashes and markers differ too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#000000", "#117733", "#AA4499"),
    *("#44AA99", "#CC6677", "#997700"),
)
_DASHES = ((), (5, 1.5), (1.2, 1.2), (5, 1.2, 1.2, 1.2), (2.5, 1.2))
_MARKERS = "osD^vPX<>p*hdH8"
GREY = "#666666"
_WIDTH = 4.8
_MODELS_A_PANEL = 4

Lines = Mapping[str, tuple[Any, Any]]
"""Each model's x and y."""


class Looks:
    def __init__(self, models: Sequence[str]) -> None:
        self.colours = dict(zip(models, cycle(COLOURS)))
        self.dashes = dict(zip(models, cycle(_DASHES)))
        self.markers = dict(zip(models, cycle(_MARKERS)))

    def draw(self, axes: Any, lines: Lines, **options: Any) -> dict[str, Line2D]:
        """Draws a line for each model, and returns the entries of their legend."""
        x, y, models = long_form(lines)
        options |= {"palette": self.colours, "dashes": self.dashes, "markers": self.markers, "markeredgewidth": 0}
        sns.lineplot(x=x, y=y, hue=models, style=models, estimator=None, sort=False, legend=False, ax=axes, **options)
        return {m: Line2D([], [], color=self.colours[m], dashes=self.dashes[m], marker=self.markers[m]) for m in lines}


def long_form(lines: Lines) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The x, y and model of every point, as seaborn takes them."""
    x, y = map(np.concatenate, zip(*lines.values(), strict=True))
    return x, y, [model for model, (points, _) in lines.items() for _ in points]


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Figure

    @property
    def is_wide(self) -> bool:
        return bool(self.figure.get_figwidth() > _WIDTH)

    def render(self, extension: str) -> bytes:
        output = io.BytesIO()
        with styled():
            metadata = {"Date" if extension == "svg" else "CreationDate": None, "Creator": "tunebench"}
            self.figure.savefig(output, format=extension, metadata=metadata)
        return output.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    theme = sns.axes_style("whitegrid", {"font.family": "DejaVu Sans", "grid.color": "#E6E6E6"})
    # A $ in a label is text, not the start of a formula.
    settings = {"text.parse_math": False, "lines.markersize": 6, "svg.hashsalt": "tunebench", "pdf.fonttype": 42}
    with matplotlib.rc_context(theme | settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(height: float = 3.2, legend_entries: int = 0) -> Any:
    return Figure(figsize=(_WIDTH, height + 0.2 * ((legend_entries + 2) // 3)), layout="constrained").subplots()


def new_panels(models: Sequence[str]) -> list[tuple[Any, Sequence[str]]]:
    """Axes with shared scales, and the few models that each shows. More lines than that cannot be told apart."""
    size = math.ceil(len(models) / math.ceil(len(models) / _MODELS_A_PANEL))
    groups = [models[start : start + size] for start in range(0, len(models), size)]
    columns = min(len(groups), 2)
    rows = math.ceil(len(groups) / columns)
    figure = Figure(figsize=(_WIDTH * columns, 3.4 * rows))
    # Fixed margins, since finding them takes as long as the drawing.
    margins = {"left": 0.17 / columns, "right": 1 - 0.04 / columns, "bottom": 0.15 / rows, "top": 1 - 0.15 / rows}
    grid = figure.add_gridspec(rows, columns, wspace=0.22, hspace=0.45, **margins)
    first = figure.add_subplot(grid[0])
    others = [figure.add_subplot(grid[index], sharex=first, sharey=first) for index in range(1, len(groups))]
    return list(zip([first, *others], groups, strict=True))


def short(label: str, width: int = 18) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder="...")


def label_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set(ylabel="", ylim=(len(names) - 0.5, -0.5))


def _legend(owner: Any, entries: Mapping[str, Any], width: int, **options: Any) -> None:
    """The labels are set afterwards, or matplotlib would hide those that start with `_`."""
    options |= {"frameon": False, "fontsize": 9, "handlelength": 2.6, "columnspacing": 1}
    legend = owner.legend(list(entries.values()), ["x"] * len(entries), **options)
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(short(label, width))


def add_legend(axes: Any, entries: Mapping[str, Any]) -> None:
    _legend(axes.figure, entries, 15, loc="outside lower center", ncols=3)


def add_panel_legend(axes: Any, entries: Mapping[str, Any]) -> None:
    """A legend above the panel, in two rows of one line each."""
    shortened = {f"{name[:9]}...{name[-9:]}" if len(name) > 21 else name: line for name, line in entries.items()}
    distinct = shortened if len(shortened) == len(entries) else entries
    _legend(axes, distinct, 21, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2)


def plain_log(axis: Any, unit: str = "") -> None:
    """Tick a logarithmic axis with plain numbers, about as densely whatever its span."""
    low, high = axis.get_view_interval()
    if high / low < 5:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 150 else (1,), numticks=12))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,.10g}{unit}"))
