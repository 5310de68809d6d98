"""The papers' claims, each with our figure from the committed runs and a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from harness.analysis.curves import Unit
from results.studies import kaufman, transfer
from results.studies.gains import Gain, gain, gain_of, latency, seconds, trials, whole_curve, whole_search
from results.studies.markdown import Rows


@dataclass(frozen=True)
class Claim:
    text: str
    published: str
    least: float
    """The least gain that agrees with the paper."""
    ours: Gain
    setup: str
    is_gain: bool = True
    """Otherwise the claim is only that nothing is lost."""
    curve: Gain | None = None
    """For a claim on the time to one target, the gain over the whole curve."""

    @property
    def verdict(self) -> str:
        if self.ours.low > (1 if self.is_gain else self.least):
            return "reproduced" if self.ours.high >= self.least else "a smaller gain"
        return "inconclusive" if self.ours.high >= self.least else "not reproduced at this scale"


def _paired(ratios: np.ndarray) -> Gain:
    return gain_of([np.ones(len(ratios))], [ratios])


def _sooner(text: str, published: str, least: float, pair: tuple[str, str, str], unit: Unit, setup: str) -> Claim:
    """`pair` holds the run, the model and its baseline."""
    ours = gain(*pair, seconds if unit == "seconds" else trials)
    return Claim(text, published, least, ours, setup, curve=whole_curve(*pair, unit))


def _tlp() -> Iterator[Claim]:
    for name, published, run, setup in (
        ("TLP", 9.1, "nightly", "Live; 3 networks, 5 seeds; 128 trials, not 2,000"),
        ("TLP", 9.1, "papers/tlp-replay", "Replay; 360 trials"),
        ("MTL-TLP", 4.7, "nightly", "Live, as for TLP; its head is for another CPU, not for 7% of this one"),
        ("MTL-TLP", 4.7, "papers/mtl-tlp", "Replay; 360 trials; all of the device's records, not 7%"),
    ):
        text = f"{name}: search time to TenSet MLP's latency"
        yield _sooner(text, f"{published}", published, (run, name.lower(), "tenset-mlp"), "seconds", setup)


def _autotvm() -> Iterator[Claim]:
    setup = "Replay; 20 seeds; 30 trials a task, not hundreds"
    for text, published, least, model, baseline in (
        ("trials to random search's latency", "over 1", 1.01, "rank", "random"),
        ("with transfer, trials to the latency without", "2 to 10", 2, "transfer", "rank"),
    ):
        yield _sooner(f"AutoTVM: {text}", published, least, ("papers/autotvm", model, baseline), "trials", setup)
    ours = gain("papers/autotvm", "rank", "regression", latency)
    yield Claim("AutoTVM: latency, rank over regression", "no worse", 0.99, ours, setup, is_gain=False)


def _on_a_gpu() -> Iterator[Claim]:
    for name, model, rival, baseline, published, setup in (
        ("TLP", "tlp", "TenSet MLP", "tenset-mlp", 3.0, "240 trials"),
        ("MTL-TLP", "mtl-tlp", "TenSet MLP", "tenset-mlp", 2.9, "the K80's records, and 7% of the V100's"),
        ("Pruner", "pruner", "TLP", "tlp", 4.05, "240 trials; frozen"),
        ("NLTSP", "nltsp", "TenSet MLP", "tenset-mlp", 4.11, "240 trials"),
    ):
        text = f"{name}: search time to {rival}'s latency"
        pair = ("papers/gpu-claims", model, baseline)
        yield _sooner(text, f"{published}", published, pair, "seconds", f"V100 replay; {setup}")


def _moses(run: str, setup: str) -> Iterator[Claim]:
    for baseline in ("fine-tuned", "frozen", "cold"):
        for text, published, cost in (("whole search time", 1.53, whole_search), ("latency", 1.41, latency)):
            ours = gain(run, "moses", baseline, cost)
            yield Claim(f"Moses: {text}, over {baseline}", f"up to {published}", 1.01, ours, setup)


def _verma() -> Iterator[Claim]:
    scores = transfer.SCORES.read()
    whole = scores[scores.method == "whole"]
    pruned = scores[(scores.method == "importance") & (scores.pruned == 0.45)]
    ours = gain_of([whole.pairwise_accuracy.to_numpy()], [pruned.pairwise_accuracy.to_numpy()])
    setup = "[V100 logs](transfer.md#pruning); our reading of their rule; range of 3 seeds"
    yield Claim("Verma et al.: pairwise accuracy with 45% pruned", "intact", 0.99, ours, setup, is_gain=False)
    text = "Verma et al.: search time to XGBoost's latency"
    pair = ("papers/verma", "hw-attention", "xgboost")
    yield _sooner(text, "2.5 to 4", 2.5, pair, "seconds", "Replay on the Skylake; no pruning")


def _kaufman() -> Iterator[Claim]:
    tiles = kaufman.TILES.read()
    ours = _paired((tiles.analytical / tiles.gnn).to_numpy())
    setup = f"Records of {len(tiles)} CPU tasks, which the interval is over"
    yield Claim("Kaufman et al.: latency of the tiles chosen, learned over analytical", "1.02", 1.02, ours, setup)

    fusion = kaufman.FUSION.read()
    picks = {name: fusion.measured[fusion.groupby("seed")[name].idxmin()].to_numpy() for name in ("gnn", "analytical")}
    ours = _paired(picks["analytical"] / picks["gnn"])
    setup = "Live; 4 depths of BERT-tiny; 3 seeds"
    yield Claim("Kaufman et al.: latency of the fusion chosen", "over 1", 1.01, ours, setup)

    ours = gain("papers/kaufman", "gnn", "analytical", latency)
    yield Claim("Kaufman et al.: latency after very few measurements", "over 1", 1.01, ours, "Replay; 2 trials a task")


def _table(*papers: Iterator[Claim]) -> Rows:
    yield ["Claim", "Published", "Ours", "Whole curve", "Verdict", "Our set-up"]
    for claim in chain(*papers):
        yield [claim.text, claim.published, str(claim.ours), str(claim.curve or ""), claim.verdict, claim.setup]


def tables() -> dict[str, Rows]:
    moses_on_a_cpu = _moses("papers/moses", "Replay; to the Skylake, not a GPU; 720 trials; 5 seeds")
    moses_on_a_gpu = _moses("papers/gpu-moses", "V100 replay; from the K80; 960 trials; 5 seeds")
    return {
        "cpu": _table(_tlp(), _autotvm(), moses_on_a_cpu, _verma(), _kaufman()),
        "gpu": _table(_on_a_gpu(), moses_on_a_gpu),
    }
