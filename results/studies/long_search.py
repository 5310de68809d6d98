"""The search of the TLP paper, 2,000 trials long: python -m results.studies.long_search WORK [SEED ...]"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
import yaml

from cost_models.weights.rebuild import DATA, set_options, shipped_settings
from harness.analysis.boards import NetworkResults
from harness.analysis.curves import UNITS, Unit
from harness.analysis.verdicts import Costs, costs
from results.studies.commands import tunebench
from results.studies.gains import Cost, Gain, gain_in, kernel_sums, latency, run_networks, seconds, trials, whole_search
from results.studies.keep import keep
from results.studies.markdown import Rows
from results.studies.scores import train_missing

_RUN = "papers/tlp"
_BASELINE = "tenset-mlp"
_SEEDS = [0, 1, 2]
_AVX512_RECORDS = "znver5-2t-3e762fb2"


def _suite(seed: int) -> dict[str, Any]:
    """The networks are frozen by default."""
    trees = [{"name": name, "weights": "shipped", "frozen": True} for name in ("xgboost", "footprint")]
    return {
        "name": "tlp",
        "networks": [{"name": "mobilenet_v2", "passes": "tvm"}],
        "models": ["tenset-mlp", "tlp", {"name": "mtl-tlp", "weights": "mtl-tlp"}, "gnn", *trees],
        "budget": {"trials": 2000},
        "search": {"space": "tvm", "trials_per_round": 10, "candidates_per_trial": 64},
        "seeds": [seed],
        "latency_target": {"reference": _BASELINE},
        "baselines": [],
    }


def _by_seed() -> list[NetworkResults]:
    """The machine's speed drifts between runs, so each seed's run sets its own targets."""
    return [network for seed in _SEEDS for network in run_networks(f"{_RUN}/seed-{seed}", _BASELINE)]


def _of_each_seed(model: str, cost: Cost) -> np.ndarray:
    return np.concatenate([cost(network, model) for network in _by_seed()])


def gain_to_target(model: str, cost: Cost) -> Gain:
    ours, theirs = (np.log(_of_each_seed(each, cost)) for each in (model, _BASELINE))
    return gain_in(Costs([ours], [theirs], is_paired=True))


def gain_over_curve(model: str, unit: Unit) -> Gain:
    found = costs([(network.models[model], network.models[_BASELINE]) for network in _by_seed()], unit)
    assert found
    return gain_in(Costs([np.concatenate(found.ours)], [np.concatenate(found.theirs)], is_paired=True))


def _models() -> list[str]:
    return sorted(_by_seed()[0].models, key=lambda model: np.median(_of_each_seed(model, seconds)))


def _medians() -> Rows:
    yield ["Model", "Seconds to target", "Trials to target", "Whole search, s", "Kernels, ms", "Network, ms"]
    for model in _models():
        spent = [f"{np.median(_of_each_seed(model, cost)):,.0f}" for cost in (seconds, trials, whole_search)]
        latencies = [f"{np.median(_of_each_seed(model, cost)):.2f}" for cost in (kernel_sums, latency)]
        yield [f"`{model}`", *spent, *latencies]


def _gains() -> Rows:
    yield ["Model", "Seconds to target", "Trials to target", "Whole curve, seconds", "Whole curve, trials"]
    for model in (model for model in _models() if model != _BASELINE):
        to_target = [gain_to_target(model, cost) for cost in (seconds, trials)]
        yield [f"`{model}`", *map(str, to_target), *(str(gain_over_curve(model, unit)) for unit in UNITS)]


def tables() -> dict[str, Rows]:
    return {"medians": _medians(), "gains": _gains()}


def main(work: Path, seeds: Annotated[list[int] | None, typer.Argument()] = None) -> None:
    """Each seed has a run folder of its own."""
    work.mkdir(parents=True, exist_ok=True)
    weights, settings = work / "mtl-tlp", set_options(shipped_settings("tvm-cpu", "mtl-tlp"))
    records = ["--data", *DATA["tvm-cpu"], "--target", _AVX512_RECORDS, "--target-share", "0.07"]
    train_missing({weights: ["mtl-tlp", *records, *settings, "--out", str(weights)]})
    for seed in seeds or _SEEDS:
        suite = work / f"seed-{seed}.yaml"
        suite.write_text(yaml.safe_dump(_suite(seed), sort_keys=False))
        tunebench("run", suite, "--out", suite.with_suffix(""))
        keep(suite.with_suffix(""), f"{_RUN}/{suite.stem}")


if __name__ == "__main__":
    typer.run(main)
