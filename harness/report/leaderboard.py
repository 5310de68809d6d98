"""The first screen of a report: the verdict, and the leaderboard of each target."""

import statistics
from collections import Counter
from collections.abc import Sequence

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.comparisons import Comparison, Ratio
from harness.analysis.inference import SEEDS_FOR_INTERVAL
from harness.analysis.study import Study
from harness.report.tables import NONE, Table, figure

RUNTIME_NAMES = {"untuned": "untuned TVM", "torch": "eager PyTorch", "onnxruntime": "ONNX Runtime"}


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _board_verdict(comparisons: list[Comparison], reference: str) -> str:
    better, worse, unclear = (
        sorted((c for c in comparisons if c.verdict == verdict), key=lambda c: -c.speedup_seconds.value)
        for verdict in ("better", "worse", "inconclusive")
    )
    clauses = []
    if better:
        lead = f"{better[0].model} reaches the latency target {figure(better[0].speedup_seconds.value)} times sooner"
        others = f", and {_listed([c.model for c in better[1:]])} sooner too" if better[1:] else ""
        clauses.append(f"{lead} than {reference}{others}")
    if worse:
        names = _listed([c.model for c in worse])
        clauses.append(f"{names} {'are' if worse[1:] else 'is'} slower to the target than {reference}")
    if unclear:
        clause = f"{_listed([c.model for c in unclear])} cannot be told from {reference}"
        if needed := [c.seeds_needed for c in unclear if c.seeds_needed]:
            seeds = min(c.seeds for c in unclear)
            clause += f" with {seeds} seed{'s' * (seeds > 1)} (a verdict would take at least {min(needed)})"
        clauses.append(clause)
    return "; ".join(clauses)


def verdict_sentence(study: Study) -> str:
    sentences = [
        f"On {board.title}: {_board_verdict(own, study.reference)}."
        for board in study.boards
        if (own := [c for c in study.comparisons if c.target == board.title])
    ]
    return " ".join(sentences) or "There is no verdict: it takes two models with results on the same network."


def _spread(values: Sequence[float], unit: str) -> str:
    """The median, with the range where there are several."""
    if not values:
        return NONE
    middle = figure(statistics.median(values), unit)
    return f"{middle} ({figure(min(values))} to {figure(max(values))})" if len(values) > 1 else middle


def _model_row(network: NetworkResults, model: str) -> list[str]:
    cells = network.models[model]
    others = Counter(cell.status for cell in cells if not cell.is_ok)
    name = model + (f" ({', '.join(f'{n} {status}' for status, n in others.items())})" if others else "")
    if model not in network.ranked:
        return [name, "not ranked", *[NONE] * 5]
    seconds, trials = network.times(model, "seconds"), network.times(model, "trials")
    timing = [NONE] * 4
    if network.target_ms is not None:
        timing = [
            f"{seconds.reached.sum()} of {len(seconds.reached)}",
            "not reached" if seconds.median is None else figure(seconds.median, " s"),
            figure(seconds.restricted_mean, " s"),
            NONE if trials.median is None else f"{trials.median:,.0f}",
        ]
    estimates = [cell.curve.final_ms or float("inf") for cell in cells if cell.is_ok]
    return [name, *timing, _spread(network.latencies(model), " ms"), figure(statistics.median(estimates), " ms")]


def baseline_latencies(network: NetworkResults) -> dict[str, list[float]]:
    latencies: dict[str, list[float]] = {}
    for baseline in network.baselines:
        name = RUNTIME_NAMES.get(baseline.runtime, baseline.runtime)
        latencies.setdefault(name, []).extend([baseline.latency_ms] if baseline.latency_ms else [])
    return latencies


def network_table(board: Board, network: NetworkResults) -> Table:
    def place(model: str) -> tuple[bool, float, float]:
        if model not in network.ranked:
            return True, 0, 0
        # Rounded, so that models which all missed are ordered by latency and not by rounding error.
        mean = round(network.times(model, "seconds").restricted_mean, 6)
        return False, mean, statistics.median(network.latencies(model) or [float("inf")])

    rows = [_model_row(network, model) for model in sorted(network.models, key=place)]
    rows += [[name, *[NONE] * 4, _spread(ms, " ms"), NONE] for name, ms in baseline_latencies(network).items()]
    suite = board.manifest.suite
    target = str(network.rule) if network.rule.ms else f"{figure(network.target_ms, ' ms')}, {network.rule}"
    columns = ["Model", "Reached", "Time to target", "Restricted mean", "Trials", "Final latency", "Sum of kernels"]
    caption = f"Target: {target}. Budget: {suite.budget}. Search: {suite.search}."
    if replay := network.group.replay:
        columns, *rows = ([*row[:-2], row[-1]] for row in (columns, *rows))
        caption = caption.replace(f"Search: {suite.search.name}", "Search: a sample of the records")
        caption += f" Replay of {replay.records:,} records, whose optimum is {figure(replay.optimum_ms, ' ms')}."
    return Table(
        f"{network.title} on {board.title}" + " (provisional)" * network.is_provisional, columns, rows, caption
    )


def ratio_text(ratio: Ratio | None) -> str:
    if ratio is None:
        return NONE
    if ratio.interval:
        return f"{figure(ratio.value)} [{figure(ratio.interval[0])}, {figure(ratio.interval[1])}]"
    if ratio.range:
        return f"{figure(ratio.value)} ({figure(ratio.range[0])} to {figure(ratio.range[1])})"
    return figure(ratio.value)


def comparison_table(study: Study, board: Board) -> Table | None:
    own = sorted((c for c in study.comparisons if c.target == board.title), key=lambda c: -c.speedup_seconds.value)
    if not own:
        return None
    rows = [
        [
            c.model,
            c.verdict,
            ratio_text(c.speedup_seconds),
            figure(c.summed_speedup),
            ratio_text(c.speedup_trials),
            ratio_text(c.latency_ratio),
            NONE if c.cmat is None else f"{c.cmat:+.0f}%",
            f"{c.p_value:.2g}" if c.p_value >= 0.001 else "<0.001",
            f"{c.seeds}, needs {c.seeds_needed}" if c.seeds_needed else str(c.seeds),
        ]
        for c in own
    ]
    seeds = [c.seeds for c in own]
    caption = f"Geometric means over {len(board.networks)} networks. " if len(board.networks) > 1 else ""
    caption += "A miss counts as the longest search."
    if max(seeds) >= SEEDS_FOR_INTERVAL:
        caption += " Square brackets: 95% intervals."
    if any(c.speedup_seconds.range or (c.latency_ratio and c.latency_ratio.range) for c in own):
        caption += f" Round brackets: ranges, as there are under {SEEDS_FOR_INTERVAL} seeds."
    columns = ["Model", "Verdict", "Speed-up", "Summed", "In trials", "Latency ratio", "CMAT", "p", "Seeds"]
    return Table(f"Against {study.reference} on {board.title}", columns, rows, caption, text_columns=2)


def leaderboard(study: Study, board: Board) -> list[Table]:
    """With one network its own figures come first; with several, their summary does."""
    networks = [network_table(board, network) for network in board.networks]
    summary = [table] if (table := comparison_table(study, board)) else []
    return networks + summary if len(networks) == 1 else summary + networks
