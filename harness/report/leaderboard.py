"""The tables that follow a report's answer: the ranking of each target, and then its evidence."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.cells import CellResult
from harness.analysis.comparisons import Comparison, Ratio, against
from harness.analysis.inference import ALPHA, SEEDS_FOR_INTERVAL
from harness.analysis.study import Study
from harness.analysis.verdicts import MARGINS, Measure
from harness.report.tables import NONE, Table, figure
from harness.report.whole_spaces import space_table
from harness.runtimes import runtime_title

_SIGNS = {"better": "+", "worse": "-", "same": "=", "inconclusive": "?"}


def ratio_text(ratio: Ratio | None) -> str:
    if ratio is None:
        return NONE
    if ratio.interval:
        return f"{figure(ratio.value)} [{figure(ratio.interval[0])}, {figure(ratio.interval[1])}]"
    if ratio.range:
        return f"{figure(ratio.value)} ({figure(ratio.range[0])} to {figure(ratio.range[1])})"
    return figure(ratio.value)


def _state(cells: Sequence[CellResult]) -> str:
    """What the model started from, and whether it learnt. What a run did not record is left out."""
    words = ["pretrained" if cells[0].is_pretrained else "cold"]
    if known := [cell.learning for cell in cells if cell.learning is not None]:
        words.append("learning" if any(known) else "frozen")
    if warm_up := statistics.median_high([c.warm_up_trials for c in cells if c.warm_up_trials is not None] or [0]):
        words.append(f"{warm_up:,} random trials first")
    return ", ".join(words)


def _ranking_table(study: Study, board: Board) -> Table | None:
    if not (places := [place for place in study.ranking if place.board == board.title]):
        return None
    speedups = {c.model: ratio_text(c.speedup_seconds) for c in study.against_reference(board)}
    counts = {measure: Counter(place.ranks[measure] for place in places) for measure in MARGINS}
    rows, bold = [], set()
    for row, place in enumerate(places):
        networks = [network for network in board.networks if place.model in network.ranked]
        cells = [cell for network in networks for cell in network.models[place.model]]
        reached = [hit for own in networks if own.target_ms for hit in own.times(place.model, "seconds").reached]
        ranks = [f"{rank}{'=' * (counts[measure][rank] > 1)}" for measure, rank in place.ranks.items()]
        hits = f"{sum(reached)} of {len(reached)}" if reached else NONE
        speedup = "reference" if place.model == study.reference else speedups.get(place.model, NONE)
        rows.append([place.model, _state(cells), *ranks, hits, speedup])
        wins = [column for column, (m, rank) in enumerate(place.ranks.items(), 2) if rank == 1 and len(counts[m]) > 1]
        bold |= {(row, column) for column in wins + [0] * (2 in wins)}
    columns = ["Model", "Run as", "Rank in seconds", "In trials", "In latency", "Reached target", "Speed-up to target"]
    caption = (
        "A rank is one more than the number of models that are shown to be better, and = marks a tie. The speed-up "
        f"is over {study.reference}, with a 95% interval in square brackets, or under {SEEDS_FOR_INTERVAL} seeds a "
        "range in round ones; a miss counts as the longest search."
    )
    return Table(f"Ranking on {board.title}", columns, rows, caption, text_columns=2, bold=bold)


def _verdict_text(comparison: Comparison, measure: Measure) -> str:
    verdict, evidence = comparison.verdicts[measure], comparison.evidence[measure]
    if evidence is None:
        return NONE
    mark = "*" * (verdict in ("better", "worse") and evidence.corrected_p_value > ALPHA)
    return f"{verdict}{mark} {ratio_text(Ratio(evidence.gain, evidence.interval, None))}"


def _verdict_table(study: Study, board: Board) -> Table | None:
    if not (own := study.against_reference(board)):
        return None
    rows = [
        [
            c.model,
            *(_verdict_text(c, measure) for measure in MARGINS),
            f"{figure(c.split.choosing)} x {figure(c.split.scoring)}" if c.split else NONE,
            f"{c.seeds}, needs {c.seeds_needed}" if c.seeds_needed else str(c.seeds),
        ]
        for c in own
    ]
    caption = (
        "Gains over the whole curve, with 95% intervals; above 1 favours the model. The gain in seconds is the gain "
        "from choosing better, which would remain if neither model took any time, times that from scoring faster."
    )
    if len(board.networks) > 1:
        caption += f" All are geometric means over {len(board.networks)} networks."
    if any("*" in cell for row in rows for cell in row[1:]):
        caption += " A verdict with * does not survive Holm's correction over all pairs."
    columns = ["Model", "Seconds", "Trials", board.latency_basis.capitalize(), "Choosing x scoring", "Seeds"]
    return Table(f"Against {study.reference} on {board.title}", columns, rows, caption, text_columns=4)


def _pair_table(study: Study, board: Board) -> Table | None:
    if len(order := study.order(board)) < 3:
        return None
    pairs = [pair for pair in study.pairs if pair.target == board.title]
    signs = {
        (c.model, reference): " ".join(_SIGNS[verdict] for verdict in c.verdicts.values())
        for reference in order
        for c in against(pairs, reference)
    }
    rows = [[model, str(n), *(signs.get((model, other), "") for other in order)] for n, model in enumerate(order, 1)]
    caption = (
        f"The row's model against the column's, in seconds, trials and {board.latency_basis}: + is better, - is worse, "
        "= is the same, and ? is inconclusive. Each pair is judged on its own."
    )
    columns = ["Model", "No.", *(row[1] for row in rows)]
    return Table(f"All pairs on {board.title}", columns, rows, caption, is_grid=True)


def _spread(values: Sequence[float], unit: str) -> str:
    """The median, with the range where there are several."""
    if not values:
        return NONE
    middle = figure(statistics.median(values), unit)
    return f"{middle} ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else middle


def _error(errors: Sequence[float | None]) -> str:
    known = [error for error in errors if error is not None]
    return f"{statistics.median(known):.1%}" if known else NONE


def _model_figures(network: NetworkResults, model: str) -> dict[str, tuple[str, float | None]]:
    """The text in each column, and the value by which the lowest of a column is found."""
    if model not in network.ranked:
        return {"Reached": ("not ranked", None)}
    cells, latencies = network.models[model], network.latencies(model)
    estimate = statistics.median(cell.curve.final_ms or math.inf for cell in cells if cell.is_ok)
    found = {
        "Final latency": (_spread(latencies, " ms"), statistics.median(latencies) if latencies else None),
        "Timing error": (_error([cell.latency_error for cell in cells]), None),
        "Sum of kernels": (figure(estimate, " ms"), estimate),
    }
    if network.target_ms is None:
        return found
    seconds, trials = network.times(model, "seconds"), network.times(model, "trials").median
    median, mean = seconds.median, seconds.restricted_mean
    return found | {
        "Reached": (f"{seconds.reached.sum()} of {len(seconds.reached)}", None),
        "Time to target": ("not reached" if median is None else figure(median, " s"), median),
        "Restricted mean": (figure(mean, " s"), mean if seconds.reached.any() else None),
        "Trials": (NONE if trials is None else f"{trials:,.0f}", trials),
    }


def baseline_latencies(network: NetworkResults) -> dict[str, list[float]]:
    latencies: dict[str, list[float]] = {}
    for baseline in network.baselines:
        name = runtime_title(baseline.runtime)
        latencies.setdefault(name, []).extend([baseline.latency_ms] if baseline.latency_ms else [])
    return latencies


def _network_caption(board: Board, network: NetworkResults) -> str:
    suite, replay = board.manifest.suite, network.group.replay
    target = str(network.rule) if network.rule.ms else f"{figure(network.target_ms, ' ms')}, {network.rule}"
    search = str(suite.search).replace(suite.search.name, "a sample of the records", 1) if replay else suite.search
    caption = f"Target: {target}. Budget: {suite.budget}. Search: {search}."
    if efforts := {cell.model: cell.plan.effort for cell in network.cells if cell.plan.effort}:
        caption += f" Effort is not held equal: {'; '.join(f'{model} has {own}' for model, own in efforts.items())}."
    if replay:
        caption += f" Replay of {replay.records:,} records, whose optimum is {figure(replay.optimum_ms, ' ms')}."
    for floor in network.noise_floors.values():
        interval = " [{:.3f}, {:.3f}]".format(*floor.interval) if floor.interval else ""
        caption += f" Noise floor: one library took {floor.ratio:.3f}{interval} times as long as its own copy."
    return caption


def _network_table(study: Study, board: Board, network: NetworkResults) -> Table:
    models = [model for model in dict.fromkeys([*study.order(board), *network.models]) if model in network.models]
    names, figures = [], [_model_figures(network, model) for model in models]
    for model in models:
        others = Counter("left out" if c.status == "ok" else c.status for c in network.models[model] if not c.is_ok)
        names.append(model + (f" ({', '.join(f'{n} {status}' for status, n in others.items())})" if others else ""))
    for name, latencies in baseline_latencies(network).items():
        errors = [b.latency_error for b in network.baselines if runtime_title(b.runtime) == name]
        names.append(name)
        figures.append({"Final latency": (_spread(latencies, " ms"), None), "Timing error": (_error(errors), None)})
    columns = ["Reached", "Time to target", "Restricted mean", "Trials"]
    columns += ["Final latency"] * (not network.group.replay)
    columns += ["Timing error"] * any(cell.latency_error is not None for cell in network.cells) + ["Sum of kernels"]
    bold: set[tuple[int, int]] = set()
    for index, column in enumerate(columns, 1):
        values = {row: value for row, own in enumerate(figures) if (value := own.get(column, (NONE, None))[1])}
        bold |= {
            (row, index) for row, value in values.items() if models[1:] and value == min(values.values()) < math.inf
        }
    rows = [[name, *(own.get(c, (NONE,))[0] for c in columns)] for name, own in zip(names, figures, strict=True)]
    title = f"{network.title} on {board.title}" + " (provisional)" * network.is_provisional
    return Table(title, ["Model", *columns], rows, _network_caption(board, network), bold=bold)


def leaderboard(study: Study, board: Board) -> list[Table]:
    networks = [_network_table(study, board, network) for network in board.networks]
    tables = [_ranking_table(study, board), _verdict_table(study, board), _pair_table(study, board)]
    return list(filter(None, [*tables, space_table(board), *networks]))
