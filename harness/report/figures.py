"""The figures of a report."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.cells import CellResult
from harness.analysis.curves import Unit
from harness.analysis.study import Study
from harness.analysis.survival import LEAST_TIME, horizon, share_at_target
from harness.report import style
from harness.report.evaluation import Accuracy
from harness.report.leaderboard import baseline_latencies
from harness.report.style import GREY, Chart, Lines, Looks, plain_log
from harness.report.tables import figure
from harness.store.outcomes import PHASES
from harness.suite import match_label

_GRID_POINTS = 120
# In per cent. Less is below the timings' noise, and the first estimates can be far more.
_LEAST_REGRET, _MOST_REGRET = 0.5, 1000
_UNIT_LABELS: dict[Unit, str] = {"seconds": "Search seconds", "trials": "Trials"}
_FAINT = "#D0D0D0"


def _panels(lines: Lines, looks: Looks, **labels: str) -> dict[str, Any]:
    """A step line for each model, in its own panel and faintly in the others. Returns each model's axes."""
    homes: dict[str, Any] = {}
    for axes, models in style.new_panels(list(lines)):
        for model in lines:
            if model not in models:
                axes.step(*lines[model], where="post", color=_FAINT, linewidth=0.7, zorder=1)
        entries = looks.draw(axes, {model: lines[model] for model in models}, drawstyle="steps-post", markevery=[-1])
        style.add_panel_legend(axes, entries)
        axes.set(**labels)
        homes |= dict.fromkeys(models, axes)
    return homes


def _regret_curves(network: NetworkResults, order: list[str], unit: Unit, looks: Looks) -> Chart | None:
    shown = {}
    for model in dict.fromkeys([*order, *network.models]):
        # A cell under way is drawn only while its model has no finished one.
        under_way = [cell for cell in network.models.get(model, []) if cell.status == "pending" and len(cell.curve.ms)]
        cells = network.finished(model) or under_way
        if any(len(cell.curve.ms) for cell in cells):
            shown[model] = cells
    if not shown:
        return None
    replay = network.group.replay
    best = replay.optimum_ms if replay else min(c.curve.final_ms or np.inf for cells in shown.values() for c in cells)

    def regret(ms: np.ndarray | float) -> np.ndarray:
        return np.where(np.isfinite(ms), np.maximum(100 * (ms / best - 1), _LEAST_REGRET), np.nan)

    bands = {}
    for model, cells in shown.items():
        start = max(min(getattr(cell.curve, unit)[0] for cell in cells if len(cell.curve.ms)), LEAST_TIME)
        grid = np.geomspace(start, max(start, *(cell.spent(unit) for cell in cells)), _GRID_POINTS)
        # A cell without an estimate yet counts as infinitely slow.
        ms = np.sort([cell.curve.ms_at(grid, unit) for cell in cells], axis=0)
        quarter = (len(cells) - 1) // 4
        bands[model] = grid, regret(ms[quarter]), regret(np.median(ms, axis=0)), regret(ms[-1 - quarter])
    lines = {model: (grid, middle) for model, (grid, _, middle, _) in bands.items()}
    homes = _panels(lines, looks, xlabel=_UNIT_LABELS[unit], ylabel="Regret", xscale="log", yscale="log")
    for model, (grid, low, _, high) in bands.items():
        homes[model].fill_between(grid, low, high, step="post", color=looks.colours[model], alpha=0.15, linewidth=0)
    target = [float(regret(network.target_ms))] if network.target_ms else []
    bottom = np.nanmin(np.concatenate([target, *(low for _, low, _, _ in bands.values())]))
    top = np.nanmax(np.concatenate([target, [bottom], *(middle for _, middle in lines.values())]))
    top = min(top, max(_MOST_REGRET, *(middle[-1] for _, middle in lines.values())))
    for axes in dict.fromkeys(homes.values()):
        axes.set_ylim(bottom / 1.3, 1.5 * top)
        for level in target:
            axes.axhline(level, color=GREY, linewidth=1)
        plain_log(axes.xaxis)
        plain_log(axes.yaxis, "%")
    caption = (
        f"Regret is how far the sum of kernels is above {'the optimum' if replay else 'the best of any cell'}, "
        f"{figure(best, ' ms')}; lower is better. A line is the median, and its band holds the middle half of the "
        "seeds or more. The level line is the target."
    )
    return Chart(f"{network.title[:40]}-{unit}", f"{network.title}: regret against {unit}", caption, axes.figure)


def _dots(values: dict[str, list[float]], looks: Looks, label: str) -> Any:
    """Axes with a row a name, a dot a cell and a bar at the median."""
    axes = style.new_axes(height=0.9 + 0.33 * len(values))
    palette = [looks.colours.get(name, GREY) for name in values]
    sns.swarmplot(values, orient="y", palette=palette, size=4.5, warn_thresh=1, ax=axes)
    bar = {"marker": "|", "markersize": 16, "markeredgewidth": 1.5, "linestyle": ""}
    sns.pointplot(values, orient="y", palette=palette, estimator="median", errorbar=None, ax=axes, **bar)
    style.label_rows(axes, list(values))
    axes.set_xlabel(label)
    return axes


def _final_latency(network: NetworkResults, order: list[str], looks: Looks) -> Chart | None:
    values = {model: network.latencies(model) for model in order} | baseline_latencies(network)
    if not (values := {name: latencies for name, latencies in values.items() if latencies}):
        return None
    axes = _dots(values, looks, "End-to-end latency, ms")
    every = np.concatenate(list(values.values()))
    axes.set(xscale="log", xlim=(every.min() / 1.3, every.max() * 1.3))
    plain_log(axes.xaxis)
    caption = "The whole network, timed end to end. A dot is a seed, and a bar the median; grey dots are baselines."
    return Chart(f"{network.title[:40]}-final-latency", f"{network.title}: final latency", caption, axes.figure)


def _share_reached(board: Board, order: list[str], looks: Looks) -> Chart | None:
    if not (networks := [network for network in board.networks if network.target_ms is not None and network.ranked]):
        return None
    end = max(horizon(network.cells, "seconds") for network in networks)
    lines = {
        model: share_at_target(parts, end)
        for model in order
        if (parts := [network.times(model, "seconds") for network in networks if model in network.ranked])
    }
    axes, *_ = _panels(lines, looks, xlabel="Search seconds", ylabel="Cells at the target").values()
    axes.set(ylim=(-0.04, 1.04), xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "The share of all of a model's cells, over networks and seeds, with those that missed or failed."
    return Chart("reached", "Share of cells at the target", caption, axes.figure)


def _phases(models: dict[str, list[CellResult]]) -> Chart | None:
    if not models:
        return None
    axes = style.new_axes(0.9 + 0.33 * len(models), len(PHASES))
    means = {
        model: (PHASES, [np.mean([cell.phases.get(phase, 0) for cell in cells]) for phase in PHASES])
        for model, cells in models.items()
    }
    phases, seconds, names = style.long_form(means)
    # Phases are not models, so they get a scale of their own, ordered by lightness. seaborn stacks the last hue first.
    stack = {"multiple": "stack", "hue_order": PHASES[::-1], "palette": "cividis_r", "shrink": 0.8, "alpha": 1}
    sns.histplot(y=names, hue=phases, weights=seconds, linewidth=0.5, legend=False, ax=axes, **stack)
    entries = dict(zip(PHASES, axes.containers, strict=True))
    for bar in (*entries["features"], *entries["updating"]):
        bar.set_hatch("////")
    style.label_rows(axes, list(models))
    style.add_legend(axes, entries)
    axes.set_xlabel("Mean seconds a cell")
    axes.grid(False, axis="y")
    caption = "Loading, features, predicting and updating are the model's own cost."
    return Chart("phases", "Where the seconds went", caption, axes.figure)


def _ranking(models: dict[str, list[CellResult]], looks: Looks) -> Chart | None:
    values = {
        model: shares
        for model, cells in models.items()
        if (shares := [cell.ranking_accuracy for cell in cells if cell.ranking_accuracy is not None])
    }
    if not values:
        return None
    axes = _dots(values, looks, "Pairs ranked correctly")
    axes.axvline(0.5, color=GREY, linewidth=1)
    axes.xaxis.set(major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1))
    caption = (
        "A dot is a cell, and the line is chance. Values near it are normal, and do not mean that a model is no "
        "better than random: it is judged here only on the favourites that it chose for one round, which are hard "
        "to order. Its gain lies in the slow programs that it left out, which tunebench evaluate measures."
    )
    return Chart("ranking", "How well each model ordered its own favourites", caption, axes.figure)


def _offline(study: Study, board: Board, accuracies: list[Accuracy], looks: Looks) -> Chart | None:
    speedups = {c.model: c.speedup_seconds.value for c in study.against(board, study.reference) if c.speedup_seconds}
    speedups |= {study.reference: 1.0} if speedups else {}
    points = {
        model: ([a.pairwise_accuracy], [speedups[model]])
        for a in accuracies
        if a.pairwise_accuracy is not None and (model := match_label(a.model, list(speedups)))
    }
    if not points:
        return None
    axes = style.new_axes(legend_entries=len(points))
    style.add_legend(axes, looks.draw(axes, points, markersize=9, zorder=3))
    axes.axhline(1, color=GREY, linewidth=1)
    axes.set(xlabel="Offline pairwise accuracy", ylabel=f"Speed-up over {style.short(study.reference)}", yscale="log")
    plain_log(axes.yaxis)
    caption = "An accurate model can still lose the search, if it is slow to ask."
    return Chart("offline", "Offline accuracy against search outcome", caption, axes.figure)


def board_charts(study: Study, board: Board, accuracies: list[Accuracy]) -> list[Chart]:
    """Each chart's name is unique in the study, and safe as a file name."""
    looks, order = Looks(study.models), study.order(board)
    finished = {model: [cell for network in board.networks for cell in network.finished(model)] for model in order}
    charts = []
    with style.styled():
        for network in board.networks:
            charts += [_regret_curves(network, order, unit, looks) for unit in _UNIT_LABELS]
            charts.append(_final_latency(network, order, looks))
        charts += [_share_reached(board, order, looks), _phases(finished), _ranking(finished, looks)]
        charts.append(_offline(study, board, accuracies, looks))
    number = study.boards.index(board) + 1
    return [
        replace(chart, name=f"{number}.{index:02}-" + re.sub(r"[^\w-]+", "_", f"{board.title[:40]}-{chart.name}"))
        for index, chart in enumerate(filter(None, charts), 1)
    ]
