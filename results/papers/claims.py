"""The papers' claims, each with our figure from the committed runs and a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.analysis.curves import Unit
from results.papers.figures import (
    FOLDER,
    LIVE,
    Gain,
    gain,
    gain_of,
    latency,
    seconds,
    trials,
    whole_curve,
    whole_search,
)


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
        ("TLP", 9.1, LIVE, "Live; 3 networks, 5 seeds; 128 trials, not 2,000"),
        ("TLP", 9.1, "tlp-replay", "Replay; 360 trials"),
        ("MTL-TLP", 4.7, LIVE, "Live, as for TLP; its head is for another CPU, not for 7% of this one"),
        ("MTL-TLP", 4.7, "mtl-tlp", "Replay; 360 trials; all of the device's records, not 7%"),
    ):
        text = f"{name}: search time to TenSet MLP's latency"
        yield _sooner(text, f"{published}", published, (run, name.lower(), "tenset-mlp"), "seconds", setup)


def _autotvm() -> Iterator[Claim]:
    setup = "Replay; 20 seeds; 30 trials a task, not hundreds"
    for text, published, least, model, baseline in (
        ("trials to random search's latency", "over 1", 1.01, "rank", "random"),
        ("with transfer, trials to the latency without", "2 to 10", 2, "transfer", "rank"),
    ):
        yield _sooner(f"AutoTVM: {text}", published, least, ("autotvm", model, baseline), "trials", setup)
    ours = gain("autotvm", "rank", "regression", latency)
    yield Claim("AutoTVM: latency, rank over regression", "no worse", 0.99, ours, setup, is_gain=False)


def _on_a_gpu() -> Iterator[Claim]:
    for name, model, rival, baseline, published, setup in (
        ("TLP", "tlp", "TenSet MLP", "tenset-mlp", 3.0, "240 trials"),
        ("MTL-TLP", "mtl-tlp", "TenSet MLP", "tenset-mlp", 2.9, "the K80's records, and 7% of the V100's"),
        ("Pruner", "pruner", "TLP", "tlp", 4.05, "240 trials; frozen"),
        ("NLTSP", "nltsp", "TenSet MLP", "tenset-mlp", 4.11, "240 trials"),
    ):
        text, pair = f"{name}: search time to {rival}'s latency", ("gpu-claims", model, baseline)
        yield _sooner(text, f"{published}", published, pair, "seconds", f"V100 replay; {setup}")
    yield from _moses("gpu-moses", "V100 replay; from the K80; 960 trials; 5 seeds")


def _moses(
    run: str = "moses", setup: str = "Replay; to the Skylake, not a GPU; 720 trials; 5 seeds"
) -> Iterator[Claim]:
    for baseline in ("fine-tuned", "frozen", "cold"):
        for text, published, cost in (("whole search time", 1.53, whole_search), ("latency", 1.41, latency)):
            ours = gain(run, "moses", baseline, cost)
            yield Claim(f"Moses: {text}, over {baseline}", f"up to {published}", 1.01, ours, setup)


def _verma() -> Iterator[Claim]:
    scores = pd.read_csv(FOLDER.parent / "transfer" / "scores.csv")
    whole, pruned = scores[scores.method == "whole"], scores[(scores.method == "importance") & (scores.pruned == 0.45)]
    ours = gain_of([whole.pairwise_accuracy.to_numpy()], [pruned.pairwise_accuracy.to_numpy()])
    setup = "[V100 logs](transfer.md#pruning); our reading of their rule; range of 3 seeds"
    yield Claim("Verma et al.: pairwise accuracy with 45% pruned", "intact", 0.99, ours, setup, is_gain=False)
    text, pair = "Verma et al.: search time to XGBoost's latency", ("verma", "hw-attention", "xgboost")
    yield _sooner(text, "2.5 to 4", 2.5, pair, "seconds", "Replay on the Skylake; no pruning")


def _kaufman() -> Iterator[Claim]:
    tiles, fusion = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("tiles", "fusion"))
    ours, setup = (
        _paired((tiles.analytical / tiles.gnn).to_numpy()),
        f"Records of {len(tiles)} CPU tasks, which the interval is over",
    )
    yield Claim("Kaufman et al.: latency of the tiles chosen, learned over analytical", "1.02", 1.02, ours, setup)
    picks = {name: fusion.measured[fusion.groupby("seed")[name].idxmin()].to_numpy() for name in ("gnn", "analytical")}
    ours, setup = _paired(picks["analytical"] / picks["gnn"]), "Live; 4 depths of BERT-tiny; 3 seeds"
    yield Claim("Kaufman et al.: latency of the fusion chosen", "over 1", 1.01, ours, setup)
    ours, setup = gain("kaufman", "gnn", "analytical", latency), "Replay; 2 trials a task"
    yield Claim("Kaufman et al.: latency after very few measurements", "over 1", 1.01, ours, setup)


def claims() -> list[Claim]:
    return [claim for paper in (_tlp, _autotvm, _moses, _verma, _kaufman, _on_a_gpu) for claim in paper()]
