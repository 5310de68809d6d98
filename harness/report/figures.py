"""The figures of a report."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.cells import CellResult
from harness.analysis.curves import Unit
from harness.analysis.study import Study
from harness.analysis.survival import LEAST_TIME, horizon, share_at_target, spent
from harness.report.evaluation import Accuracy
from harness.report.leaderboard import baseline_latencies
from harness.report.style import (
    GREY,
    Chart,
    Look,
    add_legend,
    add_panel_legend,
    looks,
    new_axes,
    new_panels,
    plain_log,
    short,
    styled,
)
from harness.report.tables import figure
from harness.store.outcomes import PHASES
from harness.suite import match_label

_GRID_POINTS = 120
# In per cent. Less is below the timings' noise, and the first estimates can be far more.
_LEAST_REGRET, _MOST_REGRET = 0.5, 1000
_UNIT_LABELS: dict[Unit, str] = {"seconds": "Search seconds", "trials": "Trials"}
_FAINT = "#D0D0D0"


def _draw_panels(lines: dict[str, tuple[np.ndarray, np.ndarray]], look: dict[str, Look], **labels: str) -> list[Any]:
    """A step line for each model, in its own panel and faintly in the others. Returns each model's axes."""
    homes = []
    for axes, own in new_panels(list(lines)):
        for model in (model for model in lines if model not in own):
            axes.step(*lines[model], where="post", color=_FAINT, linewidth=0.7, zorder=1)
        drawn = {model: axes.step(*lines[model], where="post", markevery=[-1], **look[model].line)[0] for model in own}
        add_panel_legend(axes, drawn)
        axes.set(**labels)
        homes += [axes] * len(own)
    return homes


def _regret_curves(network: NetworkResults, order: list[str], unit: Unit, look: dict[str, Look]) -> Chart | None:
    shown = {}
    for model in dict.fromkeys([*order, *network.models]):
        cells = network.models.get(model, [])
        # A cell under way is drawn only while its model has no finished one.
        own = [c for c in cells if c.is_ok] or [c for c in cells if c.status == "pending" and len(c.curve.ms)]
        if any(len(cell.curve.ms) for cell in own):
            shown[model] = own
    if not shown:
        return None
    replay = network.group.replay
    best = replay.optimum_ms if replay else min(c.curve.final_ms or np.inf for own in shown.values() for c in own)

    def regret(ms: np.ndarray | float) -> np.ndarray:
        return np.where(np.isfinite(ms), np.maximum(100 * (ms / best - 1), _LEAST_REGRET), np.nan)

    bands = {}
    for model, cells in shown.items():
        start = max(min(getattr(cell.curve, unit)[0] for cell in cells if len(cell.curve.ms)), LEAST_TIME)
        grid = np.geomspace(start, max(start, *(spent(cell, unit) for cell in cells)), _GRID_POINTS)
        # A cell without an estimate yet counts as infinitely slow.
        ms = np.sort([cell.curve.ms_at(grid, unit) for cell in cells], axis=0)
        quarter = (len(cells) - 1) // 4
        bands[model] = grid, regret(ms[quarter]), regret(np.median(ms, axis=0)), regret(ms[-1 - quarter])
    lines = {model: (grid, middle) for model, (grid, _, middle, _) in bands.items()}
    homes = _draw_panels(lines, look, xlabel=_UNIT_LABELS[unit], ylabel="Regret", xscale="log", yscale="log")
    for axes, (model, (grid, low, _, high)) in zip(homes, bands.items(), strict=True):
        axes.fill_between(grid, low, high, step="post", color=look[model].colour, alpha=0.15, linewidth=0)
    target = [float(regret(network.target_ms))] if network.target_ms else []
    bottom = np.nanmin(np.concatenate([target, *(low for _, low, _, _ in bands.values())]))
    top = np.nanmax(np.concatenate([target, [bottom], *(middle for _, middle in lines.values())]))
    homes[0].set_ylim(bottom / 1.3, 1.5 * min(top, max(_MOST_REGRET, *(middle[-1] for _, middle in lines.values()))))
    for axes in dict.fromkeys(homes):
        for level in target:
            axes.axhline(level, color=GREY, linewidth=1)
        plain_log(axes.xaxis)
        plain_log(axes.yaxis, "%")
    caption = (
        f"Regret is how far the sum of kernels is above {'the optimum' if replay else 'the best of any cell'}, "
        f"{figure(best, ' ms')}; lower is better. A line is the median, and its band holds the middle half of the "
        "seeds or more. The level line is the target."
    )
    return Chart(unit, f"{network.title}: regret against {unit}", caption, homes[0].figure)


def _dots(values: dict[str, list[float]], look: dict[str, Look], label: str) -> Figure:
    """A row a name, with a dot a cell and a bar at the median."""
    axes = new_axes(height=0.9 + 0.33 * len(values))
    for row, (name, own) in enumerate(values.items()):
        colour, marker = (look[name].colour, look[name].marker) if name in look else (GREY, "o")
        offsets = np.linspace(-0.15, 0.15, len(own)) if len(own) > 1 else 0
        axes.plot(own, np.full(len(own), row) + offsets, color=colour, marker=marker, markersize=5, linestyle="")
        if len(own) > 1:
            axes.vlines(np.median(own), row - 0.35, row + 0.35, color=colour)
    axes.set_yticks(range(len(values)), [short(name) for name in values])
    axes.set(xlabel=label, ylabel="", ylim=(len(values) - 0.5, -0.5))
    return axes.figure


def _final_latency(network: NetworkResults, order: list[str], look: dict[str, Look]) -> Chart | None:
    values = {model: network.latencies(model) for model in order if model in network.ranked} | baseline_latencies(
        network
    )
    if not (values := {name: own for name, own in values.items() if own}):
        return None
    drawn = _dots(values, look, "End-to-end latency, ms")
    (axes,) = drawn.axes
    every = np.concatenate(list(values.values()))
    axes.set(xscale="log", xlim=(every.min() / 1.3, every.max() * 1.3))
    plain_log(axes.xaxis)
    caption = "The whole network, timed end to end. A dot is a seed, and a bar the median; grey dots are baselines."
    return Chart("final-latency", f"{network.title}: final latency", caption, drawn)


def _finished_cells(board: Board, order: list[str]) -> dict[str, list[CellResult]]:
    cells = [cell for network in board.networks for cell in network.cells if cell.is_ok]
    return {model: [cell for cell in cells if cell.model == model] for model in order}


def _share_reached(board: Board, order: list[str], look: dict[str, Look]) -> Chart | None:
    networks = [network for network in board.networks if network.target_ms is not None and network.ranked]
    if not networks:
        return None
    end = max(horizon(network.cells, "seconds") for network in networks)
    lines = {
        model: share_at_target(parts, end)
        for model in order
        if (parts := [network.times(model, "seconds") for network in networks if model in network.ranked])
    }
    axes = _draw_panels(lines, look, xlabel="Search seconds", ylabel="Cells at the target")[0]
    axes.set(ylim=(-0.04, 1.04), xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "The share of all of a model's cells, over networks and seeds, with those that missed or failed."
    return Chart("reached", "Share of cells at the target", caption, axes.figure)


def _phases(models: dict[str, list[CellResult]]) -> Chart | None:
    if not models:
        return None
    axes, entries = new_axes(0.9 + 0.33 * len(models), len(PHASES)), {}
    left = np.zeros(len(models))
    # Phases are not models, so they get a scale of their own, ordered by lightness.
    for phase, colour in zip(PHASES, colormaps["cividis"](np.linspace(0.1, 0.9, len(PHASES))), strict=True):
        widths = [np.mean([cell.phases.get(phase, 0) for cell in cells]) for cells in models.values()]
        hatch = "////" if phase in ("features", "updating") else None
        entries[phase] = axes.barh(
            range(len(models)), widths, left=left, color=colour, hatch=hatch, edgecolor="white", linewidth=0.5
        )
        left += widths
    axes.set_yticks(range(len(models)), [short(model) for model in models])
    axes.set(xlabel="Mean seconds a cell", ylim=(len(models) - 0.5, -0.5))
    axes.grid(False, axis="y")
    add_legend(axes, entries)
    caption = "Loading, features, predicting and updating are the model's own cost."
    return Chart("phases", "Where the seconds went", caption, axes.figure)


def _ranking(models: dict[str, list[CellResult]], look: dict[str, Look]) -> Chart | None:
    values = {
        model: own
        for model, cells in models.items()
        if (own := [cell.ranking_accuracy for cell in cells if cell.ranking_accuracy is not None])
    }
    if not values:
        return None
    drawn = _dots(values, look, "Pairs ranked correctly")
    drawn.axes[0].axvline(0.5, color=GREY, linewidth=1)
    drawn.axes[0].xaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1))
    caption = (
        "A dot is a cell, and the line is chance. Values near it are normal, and do not mean that a model is no "
        "better than random: it is judged here only on the favourites that it chose for one round, which are hard "
        "to order. Its gain lies in the slow programs that it left out, which tunebench evaluate measures."
    )
    return Chart("ranking", "How well each model ordered its own favourites", caption, drawn)


def _offline(study: Study, board: Board, accuracies: list[Accuracy], look: dict[str, Look]) -> Chart | None:
    speedups = {c.model: c.speedup_seconds.value for c in study.against_reference(board) if c.speedup_seconds}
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

    order = study.order(board)
    finished = _finished_cells(board, order)

    def charts() -> Iterator[tuple[str, Chart | None]]:
        for network in board.networks:
            for unit in _UNIT_LABELS:
                yield f"{network.title}-", _regret_curves(network, order, unit, look)
            yield f"{network.title}-", _final_latency(network, order, look)
        for chart in (_share_reached(board, order, look), _phases(finished), _ranking(finished, look)):
            yield "", chart
        yield "", _offline(study, board, accuracies, look)

    with styled():
        drawn = [(f"{board.title[:40]}-{prefix[:40]}{chart.name}", chart) for prefix, chart in charts() if chart]
    number = study.boards.index(board) + 1
    return [
        Chart(f"{number}.{index:02}-" + re.sub(r"[^\w-]+", "_", name), chart.title, chart.caption, chart.figure)
        for index, (name, chart) in enumerate(drawn, 1)
    ]
