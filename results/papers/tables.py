"""Prints the tables of docs/results.md from the committed runs: python -m results.papers.tables"""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import gmean

from harness.analysis.boards import NetworkResults
from harness.analysis.curves import Unit
from harness.analysis.latency import ratio_interval
from harness.analysis.verdicts import costs
from harness.report.evaluation import read_evaluation
from harness.suite import LatencyTarget
from results.markdown import Rows, markdown, with_interval
from results.papers.claims import claims
from results.papers.figures import (
    FOLDER,
    LIVE,
    comparison,
    gain_in,
    gain_of,
    latency,
    run_networks,
    seconds,
    study,
    whole_curve,
    whole_search,
)

_DEVELOPED_ON = "resnet18"
_RULES = "better-rule"


def _name(network: NetworkResults) -> str:
    return f"`{network.title}`" + (" (development)" if network.title == _DEVELOPED_ON else "")


def _to_target(network: NetworkResults, model: str, unit: Unit) -> list[str]:
    times = network.times(model, unit)
    median = "missed" if times.median is None else f"{times.median:.{1 if unit == 'seconds' else 0}f}"
    return [median, f"{times.reached.sum()} of {len(times.reached)}"]


def _estimates(network: NetworkResults, model: str) -> np.ndarray:
    return np.array([cell.curve.final_ms for cell in network.models[model] if cell.is_ok])


def _live_ranking() -> Rows:
    yield ["Model", "Rank in seconds", "In trials", "Gain in seconds", "Choosing", "Scoring", "Gain in trials"]
    for place in study(LIVE).ranking:
        gains = [""] * 4
        if place.model != "tenset-mlp" and (split := comparison(LIVE, place.model, "tenset-mlp").split):
            in_seconds, in_trials = (
                whole_curve(LIVE, place.model, "tenset-mlp", unit) for unit in ("seconds", "trials")
            )
            gains = [str(in_seconds), f"{split.choosing:.2f}", f"{split.scoring:.2f}", str(in_trials)]
        yield [f"`{place.model}`", str(place.rank), str(place.ranks["trials"]), *gains]


def _other_targets() -> Rows:
    factors = (0.9, 1, 1.1, 1.25)
    yield ["Model", *(f"Target x {factor}" for factor in factors)]
    moved = [
        [replace(own, rule=LatencyTarget(ms=factor * own.target_ms)) for own in run_networks(LIVE, "tenset-mlp")]
        for factor in factors
    ]
    for model in ("footprint", "mtl-tlp", "tlp"):
        gains = (
            gain_of(*([seconds(own, name) for own in networks] for name in (model, "tenset-mlp"))) for networks in moved
        )
        yield [f"`{model}`", *map(str, gains)]


def _live() -> Rows:
    yield ["Network", "Model", "Seconds to target", "Reached", "Whole search, s", "Kernels, ms", "Network, ms"]
    for network in run_networks(LIVE, "tenset-mlp"):
        for model in sorted(network.models, key=lambda own: np.median(_estimates(network, own))):
            whole, kernels, final = (np.median(own(network, model)) for own in (whole_search, _estimates, latency))
            figures = [f"{whole:.0f}", f"{kernels:.3g}", f"{final:.3g}"]
            yield [_name(network), f"`{model}`", *_to_target(network, model, "seconds"), *figures]


def _gpu_replay() -> Rows:
    run = "gpu-every-model"
    yield ["Model", "Rank in seconds", "In trials", "Trials to target", "Seconds to target", "Reached", "Final gap"]
    (network,) = run_networks(run)
    assert network.group.replay
    for place in study(run).ranking:
        model = place.model
        gap = np.median(latency(network, model)) / network.group.replay.optimum_ms - 1
        times = [_to_target(network, model, "trials")[0], *_to_target(network, model, "seconds")]
        yield [f"`{model}`", str(place.rank), str(place.ranks["trials"]), *times, f"{gap:.1%}"]


def _runtimes() -> Rows:
    peers = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
    yield ["Network", "Trials", "Latency, ms", *(f"Over {title}" for title in peers.values())]
    for network in run_networks("runtimes"):
        (cell,), baselines = network.cells, {own.runtime: own for own in network.baselines}
        ratios = []
        for peer in map(baselines.__getitem__, peers):
            ratio = cell.latency_ms / peer.latency_ms
            ratios.append(with_interval(ratio, *ratio_interval(ratio, cell.latency_error, peer.latency_error)))
        yield [_name(network), str(cell.trials), f"{cell.latency_ms:.3g}", *ratios]


def _gpu_accuracy() -> Rows:
    yield ["Model", "Top-1", "Top-5", "Pairwise", "Programs a second"]
    for own in sorted(read_evaluation(FOLDER / "gpu-accuracy.json"), key=lambda own: -(own.pairwise_accuracy or 0)):
        names = ("top1", "top5", "pairwise_accuracy")
        figures = [with_interval(getattr(own, name), *own.intervals[name]) for name in names]
        yield [f"`{own.model}`", *figures, f"{float(f'{own.programs_per_second:.2g}'):,.0f}"]


def _learning_curve() -> Rows:
    scores = pd.read_csv(FOLDER.parent / "learning_curve" / "scores.csv").sort_values("records", kind="stable")
    sizes = scores.records.unique()
    yield ["Model", *(f"{size:,} records" for size in sizes)]
    for name, title in (("top1", "top-1"), ("pairwise_accuracy", "pairwise")):
        for model, own in scores.groupby("model", sort=False):
            figures = own[[name, f"{name}_low", f"{name}_high"]].to_numpy()
            yield [f"`{model}`, {title}", *(with_interval(*row) for row in figures), *[""] * (len(sizes) - len(own))]


def _rules() -> Rows:
    yield ["Model", "Over", "Gain in seconds", "Gain in trials", "Gain in final latency"]
    for model, other in combinations((place.model for place in study(_RULES).ranking), 2):
        gains = (whole_curve(_RULES, model, other, measure) for measure in ("seconds", "trials", "latency"))
        yield [f"`{model}`", f"`{other}`", *map(str, gains)]


def _floor() -> Rows:
    yield ["Network", "`tenset-mlp`, s", "`footprint`, s", "Floor, s", "Times sooner", "At the floor"]
    for network in run_networks(_RULES):
        ours, theirs = (network.models[_soonest(model)] for model in ("footprint", "tenset-mlp"))
        found = costs([(ours, theirs)], "seconds")
        assert found
        floor = gmean([cell.curve.seconds[0] for cell in ours])
        times = [np.exp(np.mean(found.theirs)), np.exp(np.mean(found.ours)), floor]
        yield [_name(network), *(f"{own:.1f}" for own in times), str(gain_in(found)), f"{times[0] / floor:.1f}"]


def _soonest(model: str) -> str:
    """Its label under the rule of effort that ranks higher in seconds."""
    return next(place.model for place in study(_RULES).ranking if place.model.startswith(model))


def _claims() -> Rows:
    yield ["Claim", "Published", "Ours", "Whole curve", "Verdict", "Our set-up"]
    yield from (
        [own.text, own.published, str(own.ours), str(own.curve or ""), own.verdict, own.setup] for own in claims()
    )


def _settings() -> Rows:
    yield ["Model", "Pairwise accuracy on validation tasks"]
    for model, tried in pd.read_csv(FOLDER.parent / "settings" / "scores.csv").groupby("model", sort=False):
        scores = zip(tried.settings, tried.pairwise_accuracy, strict=True)
        yield [f"`{model}`", "; ".join(f"`{settings}` {score:.3f}" for settings, score in scores)]


_TABLES = (
    *(_claims, _live_ranking, _live, _other_targets, _runtimes, _rules, _floor),
    *(_gpu_accuracy, _gpu_replay, _learning_curve, _settings),
)


def tables() -> list[str]:
    return [markdown(table()) for table in _TABLES]


if __name__ == "__main__":
    print("\n\n".join(tables()))
