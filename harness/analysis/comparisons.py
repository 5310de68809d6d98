"""Every two models of a board, compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from harness.analysis import inference
from harness.analysis.boards import Board, NetworkResults
from harness.analysis.cells import CellResult
from harness.analysis.curves import Unit
from harness.analysis.inference import Sample, Verdict
from harness.analysis.power import usual_spread
from harness.analysis.verdicts import MARGINS, Measure, costs


@dataclass(frozen=True)
class Ratio:
    """A geometric mean over networks. It has a 95% interval, or under 5 seeds a range, or for one seed neither."""

    value: float
    interval: tuple[float, float] | None
    range: tuple[float, float] | None

    def inverse(self) -> "Ratio":
        return Ratio(1 / self.value, _inverse(self.interval), _inverse(self.range))


@dataclass(frozen=True)
class Evidence:
    """What one verdict rests on."""

    gain: float
    """The reference's cost over the model's, so above 1 favours the model."""
    interval: tuple[float, float] | None
    margin: float
    p_value: float
    corrected_p_value: float
    """After Holm's correction over all pairs of the report."""


@dataclass(frozen=True)
class Split:
    """Two factors, whose product is the gain in seconds."""

    choosing: float
    """The gain if neither model took any time: fewer trials, and programs that are quicker to measure."""
    scoring: float
    """The rest, which comes from the time that the models themselves take."""


@dataclass(frozen=True)
class Comparison:
    target: str
    model: str
    reference: str
    verdict: Verdict
    """The verdict on seconds, with `same` called inconclusive."""
    verdicts: dict[Measure, Verdict]
    evidence: dict[Measure, Evidence | None]
    split: Split | None
    latency_basis: str
    p_value: float
    """Of the verdict on seconds, after Holm's correction over the whole report."""
    networks: list[str]
    seeds: int
    seeds_needed: int | None
    """Where the seeds were too few to tell, about how many it would take."""
    speedup_seconds: Ratio | None
    """At the stated target, like the next two. None where there is no target."""
    speedup_trials: Ratio | None
    summed_speedup: float | None
    latency_ratio: Ratio | None
    network_speedups: dict[str, Ratio]
    cmat: float | None
    """Moses's figure, in per cent: the gain in whole search time, times the gain in latency, less one."""
    whole_search_gain: float

    def mirrored(self) -> "Comparison":
        """The same comparison, with the model as the reference."""
        opposite: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}
        return replace(
            self,
            model=self.reference,
            reference=self.model,
            verdict=opposite.get(self.verdict, self.verdict),
            verdicts={measure: opposite.get(own, own) for measure, own in self.verdicts.items()},
            evidence={
                measure: own and replace(own, gain=1 / own.gain, interval=_inverse(own.interval))
                for measure, own in self.evidence.items()
            },
            split=self.split and Split(1 / self.split.choosing, 1 / self.split.scoring),
            speedup_seconds=self.speedup_seconds and self.speedup_seconds.inverse(),
            speedup_trials=self.speedup_trials and self.speedup_trials.inverse(),
            summed_speedup=self.summed_speedup and 1 / self.summed_speedup,
            latency_ratio=self.latency_ratio and self.latency_ratio.inverse(),
            network_speedups={title: own.inverse() for title, own in self.network_speedups.items()},
            cmat=self.cmat and 100 / (1 + self.cmat / 100) - 100,
            whole_search_gain=1 / self.whole_search_gain,
        )


def _inverse(bounds: tuple[float, float] | None) -> tuple[float, float] | None:
    return bounds and (1 / bounds[1], 1 / bounds[0])


def ratio_of_logs(numerator: Sample, denominator: Sample) -> Ratio:
    interval = inference.bootstrap_interval(numerator, denominator)
    low, high = np.exp(interval or inference.difference_range(numerator, denominator)).tolist()
    is_repeated = any(len(cells) > 1 for cells in (*numerator, *denominator))
    return Ratio(
        math.exp(inference.mean_difference(numerator, denominator)),
        (low, high) if interval else None,
        (low, high) if is_repeated and not interval else None,
    )


def _log_times(networks: Sequence[NetworkResults], model: str, unit: Unit) -> list[np.ndarray]:
    return [np.log(network.times(model, unit).restricted) for network in networks]


def _whole_search_gain(networks: Sequence[NetworkResults], model: str, reference: str) -> float:
    searches = ([np.log(network.search_seconds(name)) for network in networks] for name in (reference, model))
    return math.exp(inference.mean_difference(*searches))


def _cmat(networks: Sequence[NetworkResults], model: str, reference: str) -> float | None:
    if not (own := [network for network in networks if network.outcomes(model) and network.outcomes(reference)]):
        return None
    latencies = ([np.log(network.outcomes(name)) for network in own] for name in (reference, model))
    return 100 * (_whole_search_gain(own, model, reference) * math.exp(inference.mean_difference(*latencies)) - 1)


def _judge(
    networks: Sequence[NetworkResults], model: str, reference: str, measure: Measure
) -> tuple[Verdict, Evidence | None, int | None]:
    """The verdict, its evidence, and the seeds that it would take if it is inconclusive."""
    sides = [(network.models[model], network.models[reference]) for network in networks]
    if not (found := costs(sides, measure)):
        return "inconclusive", None, None
    gain, margin, is_replay = found.gain, MARGINS[measure], networks[0].group.replay is not None
    is_apart = any({c.run for c in ours} != {c.run for c in theirs} for ours, theirs in sides)
    if measure == "latency" and is_apart and not is_replay:
        # The machine's speed moves between runs by more than any of these errors.
        gain = inference.Difference(gain.value)
    verdict, ratio, factor = gain.verdict(margin), math.exp(gain.value), math.exp(gain.half_width)
    interval = (ratio / factor, ratio * factor) if factor < math.inf else None
    needed = None
    if verdict == "inconclusive":
        spread = found.spread or usual_spread(measure, is_replay)
        needed = inference.seeds_needed(ratio, spread, len(found.ours), margin)
    return verdict, Evidence(ratio, interval, margin, gain.p_value, gain.p_value), needed


def _split(networks: Sequence[NetworkResults], model: str, reference: str, gain: float) -> Split | None:
    def free(network: NetworkResults, name: str) -> list[CellResult]:
        return [cell.with_free_scoring() for cell in network.models[name]]

    if not (found := costs([(free(network, model), free(network, reference)) for network in networks], "seconds")):
        return None
    choosing = math.exp(inference.mean_difference(found.theirs, found.ours))
    return Split(choosing, gain / choosing)


def _compare(board: Board, networks: list[NetworkResults], model: str, reference: str) -> Comparison:
    judged = {measure: _judge(networks, model, reference, measure) for measure in MARGINS}
    verdict, seconds, needed = judged["seconds"]
    seeds = min(sum(c.has_ended for c in network.models[name]) for network in networks for name in (model, reference))
    aimed = [network for network in networks if network.target_ms is not None]
    ours, theirs = _log_times(aimed, model, "seconds"), _log_times(aimed, reference, "seconds")
    speedups = {own.title: ratio_of_logs([t], [o]) for own, t, o in zip(aimed, theirs, ours, strict=True)}
    timed = [network for network in networks if network.latencies(model) and network.latencies(reference)]
    latencies = [[np.log(network.latencies(name)) for network in timed] for name in (model, reference)]
    return Comparison(
        target=board.title,
        model=model,
        reference=reference,
        verdict="inconclusive" if verdict == "same" else verdict,
        verdicts={measure: own[0] for measure, own in judged.items()},
        evidence={measure: own[1] for measure, own in judged.items()},
        split=_split(networks, model, reference, seconds.gain) if seconds else None,
        latency_basis=board.latency_basis,
        p_value=1.0,
        networks=[network.title for network in networks],
        seeds=seeds,
        seeds_needed=needed and max(needed, seeds + 1),
        speedup_seconds=ratio_of_logs(theirs, ours) if aimed[1:] else next(iter(speedups.values()), None),
        speedup_trials=ratio_of_logs(*(_log_times(aimed, m, "trials") for m in (reference, model))) if aimed else None,
        summed_speedup=sum(np.exp(t).mean() for t in theirs) / sum(np.exp(t).mean() for t in ours) if aimed else None,
        latency_ratio=ratio_of_logs(*latencies) if timed else None,
        network_speedups=speedups,
        cmat=_cmat(networks, model, reference),
        whole_search_gain=_whole_search_gain(networks, model, reference),
    )


def compare_pairs(boards: Sequence[Board]) -> list[Comparison]:
    """Of two models, the one that the suite lists first is the reference."""
    pairs = [
        _compare(board, shared, model, reference)
        for board in boards
        for reference, model in combinations(board.ranked, 2)
        if (shared := [network for network in board.networks if {model, reference} <= set(network.ranked)])
    ]
    for measure in MARGINS:
        tested = [(pair, own) for pair in pairs if (own := pair.evidence[measure])]
        for (pair, own), corrected in zip(tested, inference.holm([own.p_value for _, own in tested]), strict=True):
            pair.evidence[measure] = replace(own, corrected_p_value=corrected)
    return [
        replace(pair, p_value=own.corrected_p_value) if (own := pair.evidence["seconds"]) else pair for pair in pairs
    ]


def against(pairs: Sequence[Comparison], reference: str) -> list[Comparison]:
    """The pairs that hold `reference`, each turned so that it is the reference."""
    own = (pair for pair in pairs if reference in (pair.model, pair.reference))
    return [pair if pair.reference == reference else pair.mirrored() for pair in own]
