"""How figures look: one colour, dash and marker for a model everywhere."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import seaborn as sns
from matplotlib import ticker
from matplotlib.figure import Figure

# Okabe and Ito's colours, then Paul Tol's. Twelve cannot all be told apart by hue, so dashes and markers differ too.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#000000", "#117733", "#AA4499"),
)
_DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)), (0, (2.5, 1.2)))
_MARKERS = "osD^vPX<>p*h"
GREY = "#666666"
_WIDTH = 4.8


@dataclass(frozen=True)
class Look:
    colour: str
    dash: Any
    marker: str

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dash, "marker": self.marker, "markersize": 5}


def looks(models: Sequence[str]) -> dict[str, Look]:
    return {
        model: Look(COLOURS[i % len(COLOURS)], _DASHES[i % len(_DASHES)], _MARKERS[i % len(_MARKERS)])
        for i, model in enumerate(models)
    }


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    figure: Figure

    def render(self, extension: str) -> bytes:
        output = io.BytesIO()
        with styled():
            metadata = {"Date" if extension == "svg" else "CreationDate": None, "Creator": "tunebench"}
            self.figure.savefig(output, format=extension, metadata=metadata)
        return output.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    settings = {
        # A $ in a label is text, not the start of a formula.
        "text.parse_math": False,
        "font.size": 10,
        "font.family": "DejaVu Sans",
        "grid.color": "#E6E6E6",
        "svg.hashsalt": "tunebench",
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(sns.axes_style("whitegrid") | settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(height: float = 3.2, legend_entries: int = 0) -> Any:
    return Figure(figsize=(_WIDTH, height + 0.2 * ((legend_entries + 2) // 3)), layout="constrained").subplots()


def short(label: str, width: int = 18) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder="...")


def add_legend(axes: Any, entries: dict[str, Any]) -> None:
    """Labels are passed apart from their lines, or matplotlib would hide those that start with `_`."""
    if entries:
        legend = axes.figure.legend(
            list(entries.values()),
            ["x"] * len(entries),
            loc="outside lower center",
            ncols=3,
            frameon=False,
            fontsize=9,
            handlelength=2.6,
            columnspacing=1,
        )
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(short(label, 15))


def plain_log(axis: Any) -> None:
    """Tick a logarithmic axis with plain numbers, about as densely whatever its span."""
    low, high = axis.get_view_interval()
    if high / low < 5:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 150 else (1,), numticks=12))
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,.10g}"))
