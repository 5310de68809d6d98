"""The figures of a report."""

import re
from collections.abc import Iterator

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.cells import CellResult
from harness.analysis.curves import Unit
from harness.analysis.study import Study
from harness.analysis.survival import Times, horizon, spent
from harness.report.evaluation import Accuracy
from harness.report.leaderboard import baseline_latencies
from harness.report.style import GREY, Chart, Look, add_legend, looks, new_axes, plain_log, short, styled
from harness.store.records import PHASES
from harness.suite.schema import match_label

_GRID_POINTS = 200
# The first estimates can be a hundred times the last, and would flatten all that matters.
_TALLEST = 8
_UNIT_LABELS = {"seconds": "Search seconds", "trials": "Trials"}


def _quantiles(cells: list[CellResult], unit: Unit, grid: np.ndarray) -> np.ndarray:
    """Lowest, median and highest estimate at each point. A cell without one yet counts as infinitely slow."""
    curves = [np.append(np.inf, c.curve.ms)[np.searchsorted(getattr(c.curve, unit), grid, "right")] for c in cells]
    bands = np.array([np.min(curves, axis=0), np.median(curves, axis=0), np.max(curves, axis=0)])
    return np.where(np.isfinite(bands), bands, np.nan)


def _latency_curves(network: NetworkResults, unit: Unit, look: dict[str, Look]) -> Chart | None:
    shown = {}
    for model, cells in network.models.items():
        # A cell under way is drawn only while its model has no finished one.
        own = [c for c in cells if c.is_ok] or [c for c in cells if c.status == "pending" and len(c.curve.ms)]
        if any(len(cell.curve.ms) for cell in own):
            shown[model] = own
    if not shown:
        return None
    curves = [cell.curve for cells in shown.values() for cell in cells if len(cell.curve.ms)]
    axes, entries = new_axes(legend_entries=len(shown) + 1), {}
    for model, cells in shown.items():
        start = min(getattr(cell.curve, unit)[0] for cell in cells if len(cell.curve.ms))
        grid = np.linspace(start, max(spent(cell, unit) for cell in cells), _GRID_POINTS)
        low, middle, high = _quantiles(cells, unit, grid)
        (entries[model],) = axes.step(grid, middle, where="post", markevery=[-1], **look[model].line)
        axes.fill_between(grid, low, high, step="post", color=look[model].colour, alpha=0.13, linewidth=0)
    finals = [curve.ms[-1] for curve in curves] + ([network.target_ms] if network.target_ms else [])
    if network.target_ms:
        entries["(target)"] = axes.axhline(network.target_ms, color=GREY, linewidth=1)
    top = max(min(max(curve.ms[0] for curve in curves), _TALLEST * min(finals)), 1.15 * max(finals))
    axes.set(xlabel=_UNIT_LABELS[unit], ylabel="Sum of kernels, ms", yscale="log", xlim=(0, None))
    axes.set_ylim(min(finals) / 1.1, top * 1.05)
    plain_log(axes.yaxis)
    add_legend(axes, entries)
    caption = "The median over seeds; a band spans the lowest to the highest seed."
    return Chart(unit, f"{network.title}: best latency against {unit}", caption, axes.figure)


def _dots(values: dict[str, list[float]], look: dict[str, Look], label: str) -> Figure:
    """A row a name, with a dot a cell and a bar at the median."""
    axes = new_axes(height=0.9 + 0.33 * len(values))
    for row, (name, own) in enumerate(values.items()):
        colour, marker = (look[name].colour, look[name].marker) if name in look else (GREY, "o")
        offsets = np.linspace(-0.15, 0.15, len(own)) if len(own) > 1 else 0
        sns.scatterplot(x=own, y=np.full(len(own), row) + offsets, color=colour, marker=marker, s=45, ax=axes)
        if len(own) > 1:
            axes.vlines(np.median(own), row - 0.35, row + 0.35, color=colour)
    axes.set_yticks(range(len(values)), [short(name) for name in values])
    axes.set(xlabel=label, ylabel="", ylim=(len(values) - 0.5, -0.5))
    return axes.figure


def _final_latency(network: NetworkResults, look: dict[str, Look]) -> Chart | None:
    values = {model: network.latencies(model) for model in network.ranked} | baseline_latencies(network)
    if not (values := {name: own for name, own in values.items() if own}):
        return None
    figure = _dots(values, look, "End-to-end latency, ms")
    (axes,) = figure.axes
    every = np.concatenate(list(values.values()))
    axes.set(xscale="log", xlim=(every.min() / 1.3, every.max() * 1.3))
    plain_log(axes.xaxis)
    caption = "The whole network, timed in fresh processes. A dot is a seed; grey dots are baselines."
    return Chart("final-latency", f"{network.title}: final latency", caption, figure)


def _ranked_models(board: Board) -> dict[str, list[CellResult]]:
    cells: dict[str, list[CellResult]] = {}
    for network in board.networks:
        for model in network.ranked:
            cells.setdefault(model, []).extend(cell for cell in network.models[model] if cell.is_ok)
    return cells


def _share_reached(board: Board, look: dict[str, Look]) -> Chart | None:
    networks = [network for network in board.networks if network.target_ms is not None and network.ranked]
    if not networks:
        return None
    models, entries = _ranked_models(board), {}
    axes = new_axes(legend_entries=len(models))
    end = max(horizon(network.cells, "seconds") for network in networks)
    for model in models:
        if parts := [network.times(model, "seconds") for network in networks if model in network.ranked]:
            pooled = Times(np.concatenate([p.values for p in parts]), np.concatenate([p.reached for p in parts]), end)
            times, shares = pooled.share_reached()
            line = ([0, *times, end], [0, *shares, shares[-1]])
            (entries[model],) = axes.step(*line, where="post", markevery=[len(times)], **look[model].line)
    axes.set(xlabel="Search seconds", ylabel="Cells at the target", ylim=(-0.04, 1.04), xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(axes, entries)
    caption = "Kaplan-Meier estimates over all networks and seeds. A marker is a model's last hit or miss."
    return Chart("reached", "Share of cells at the target", caption, axes.figure)


def _phases(board: Board) -> Chart | None:
    if not (models := _ranked_models(board)):
        return None
    axes, entries = new_axes(0.9 + 0.33 * len(models), len(PHASES)), {}
    left = np.zeros(len(models))
    # Phases are not models, so they get a scale of their own, ordered by lightness.
    for phase, colour in zip(PHASES, sns.color_palette("cividis", len(PHASES)), strict=True):
        widths = [np.mean([cell.phases.get(phase, 0) for cell in cells]) for cells in models.values()]
        hatch = "////" if phase in ("features", "updating") else None
        entries[phase] = axes.barh(range(len(models)), widths, left=left, color=colour, hatch=hatch, linewidth=0.5)
        left += widths
    axes.set_yticks(range(len(models)), [short(model) for model in models])
    axes.set(xlabel="Mean seconds a cell", ylim=(len(models) - 0.5, -0.5))
    axes.grid(False, axis="y")
    add_legend(axes, entries)
    caption = "Loading, features, predicting and updating are the model's own cost."
    return Chart("phases", "Where the seconds went", caption, axes.figure)


def _ranking(board: Board, look: dict[str, Look]) -> Chart | None:
    values = {
        model: own
        for model, cells in _ranked_models(board).items()
        if (own := [cell.ranking_accuracy for cell in cells if cell.ranking_accuracy is not None])
    }
    if not values:
        return None
    figure = _dots(values, look, "Pairs ranked correctly")
    figure.axes[0].axvline(0.5, color=GREY, linewidth=1)
    figure.axes[0].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = (
        "Pairs of programs measured in the same round; a dot is a cell, and 50% is chance. These are a model's own "
        "favourites, which are much harder to order than random programs."
    )
    return Chart("ranking", "How well each model ranked what it measured", caption, figure)


def _offline(study: Study, board: Board, accuracies: list[Accuracy], look: dict[str, Look]) -> Chart | None:
    speedups = {c.model: c.speedup_seconds.value for c in study.comparisons if c.target == board.title}
    speedups |= {study.reference: 1.0} if speedups else {}
    points = {
        model: (a.pairwise_accuracy, speedups[model])
        for a in accuracies
        if a.pairwise_accuracy is not None and (model := match_label(a.model, list(speedups)))
    }
    if not points:
        return None
    axes = new_axes(legend_entries=len(points))
    entries = {
        model: axes.scatter(x, y, color=look[model].colour, marker=look[model].marker, s=60, zorder=3)
        for model, (x, y) in points.items()
    }
    axes.axhline(1, color=GREY, linewidth=1)
    axes.set(xlabel="Offline pairwise accuracy", ylabel=f"Speed-up over {short(study.reference)}", yscale="log")
    plain_log(axes.yaxis)
    add_legend(axes, entries)
    caption = "An accurate model can still lose the search, if it is slow to ask."
    return Chart("offline", "Offline accuracy against search outcome", caption, axes.figure)


def board_charts(study: Study, board: Board, accuracies: list[Accuracy]) -> list[Chart]:
    """Each chart's name is unique in the study, and safe as a file name."""
    look = looks(study.models)

    def charts() -> Iterator[tuple[str, Chart | None]]:
        for network in board.networks:
            for chart in (_latency_curves(network, "seconds", look), _latency_curves(network, "trials", look)):
                yield f"{network.title}-", chart
            yield f"{network.title}-", _final_latency(network, look)
        for chart in (_share_reached(board, look), _phases(board), _ranking(board, look)):
            yield "", chart
        yield "", _offline(study, board, accuracies, look)

    with styled():
        drawn = [(f"{board.title[:40]}-{prefix[:40]}{chart.name}", chart) for prefix, chart in charts() if chart]
    number = study.boards.index(board) + 1
    return [
        Chart(f"{number}.{index:02}-" + re.sub(r"[^\w-]+", "_", name), chart.title, chart.caption, chart.figure)
        for index, (name, chart) in enumerate(drawn, 1)
    ]
