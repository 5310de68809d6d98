"""Each paper's headline claim, with our figure from the stored runs and a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from harness.analysis.boards import NetworkResults
from harness.analysis.curves import Unit
from harness.analysis.standings import regret
from harness.jobs.rank.stored import Leaderboard
from harness.jobs.rank.tables import read_tables
from results.studies import long_search, plain_tvm
from results.studies.gains import Gain, gain, gain_of, latency, seconds, trials, whole_curve, whole_search
from results.studies.markdown import Rows

_MOSES = "papers/gpu-moses"


@dataclass(frozen=True)
class Claim:
    text: str
    published: str
    least: float
    """The least gain that agrees with the paper."""
    ours: Gain
    setup: str
    curve: Gain | None = None
    """For a claim on the time to one target, the gain over the whole curve."""

    @property
    def verdict(self) -> str:
        if self.ours.low > 1:
            return "reproduced" if self.ours.high >= self.least else "a smaller gain"
        return "inconclusive" if self.ours.high >= self.least else "not reproduced at this scale"


def _sooner(text: str, published: str, pair: tuple[str, str, str], unit: Unit, setup: str) -> Claim:
    """`pair` holds the run, the model and its baseline. Of a published range, the lower end counts."""
    ours = gain(*pair, seconds if unit == "seconds" else trials)
    return Claim(text, published, float(published.split()[0]), ours, setup, whole_curve(*pair, unit))


def _first_pick_gain(model: str, baseline: str) -> Gain:
    """Over the tables of the first board, how much faster the model's first pick is."""
    board = Leaderboard.read("tvm-cpu")
    offers = board.protocol.seconds(read_tables(board.track))

    def slowdown(name: str, table: int) -> float:
        return 1 + regret([[seed[table]] for seed in offers], [[seed[table]] for seed in board.models[name].picks], 1)

    ratios = np.array([slowdown(baseline, table) / slowdown(model, table) for table in range(len(offers[0]))])
    return gain_of([np.ones(len(ratios))], [ratios])


def _claims() -> Iterator[Claim]:
    pair, setup = ("papers/autotvm", "transfer", "rank"), "Replay of the dense tables; 20 seeds; 30 trials a task"
    yield _sooner("AutoTVM: trials saved by transfer", "2 to 10", pair, "trials", setup)

    ours = plain_tvm.gain_to_target("resnet18", "xgboost", "seconds")
    curve = plain_tvm.gain_over_curve("resnet18", "xgboost", "seconds")
    setup = "Live, with `xgboost` for its MLP; ResNet-18; 2 seeds; 1,024 trials"
    yield Claim("TenSet: search time saved by pretraining", "up to 10", 10, ours, setup, curve)

    ours, setup = _first_pick_gain("gnn", "analytical"), "First picks on the tables of `tvm-cpu`, not on a TPU"
    yield Claim("Kaufman et al.: latency of the chosen tiles, over the analytical model's", "1.02", 1.02, ours, setup)

    ours, setup = gain(_MOSES, "moses", "fine-tuned", whole_search), "V100 replay, from a K80; 5 seeds; 960 trials"
    yield Claim("Moses: time of the whole search, over fine-tuning's", "up to 1.53", 1.53, ours, setup)

    setup = "Live; MobileNet-V2; 3 seeds; 2,000 trials"
    for name, published in (("TLP", 9.1), ("MTL-TLP", 4.7)):
        ours = long_search.gain_to_target(name.lower(), seconds)
        curve = long_search.gain_over_curve(name.lower(), "seconds")
        yield Claim(f"{name}: search time to TenSet MLP's latency", str(published), published, ours, setup, curve)

    pair, setup = ("papers/verma", "hw-attention", "xgboost"), "Replay of an unseen Skylake; 10 seeds; no pruning"
    yield _sooner("Verma et al.: search time to XGBoost's latency", "2.5 to 4", pair, "seconds", setup)

    setup = "V100 replay; 10 seeds; 240 trials"
    pair = ("papers/gpu-claims", "nltsp", "tenset-mlp")
    yield _sooner("NLTSP: search time to TenSet MLP's latency", "4.11", pair, "seconds", setup)
    pair = ("papers/gpu-claims", "pruner", "tlp")
    yield _sooner("Pruner: search time to TLP's latency", "4.05", pair, "seconds", f"{setup}; frozen")


def _claims_table() -> Rows:
    yield ["Claim", "Published", "Ours", "Whole curve", "Verdict", "Our set-up"]
    for claim in _claims():
        yield [claim.text, claim.published, str(claim.ours), str(claim.curve or ""), claim.verdict, claim.setup]


def _measured(network: NetworkResults, model: str) -> np.ndarray:
    return np.array([cell.trials for cell in network.finished(model)])


def _moses() -> Rows:
    yield ["`moses` over", "Gain in trials measured", "In the whole search's time", "In final latency"]
    for baseline in ("fine-tuned", "frozen", "cold"):
        yield [baseline, *(str(gain(_MOSES, "moses", baseline, cost)) for cost in (_measured, whole_search, latency))]


def tables() -> dict[str, Rows]:
    return {"claims": _claims_table(), "moses": _moses()}
