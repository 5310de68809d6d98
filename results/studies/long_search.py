"""The search of the TLP paper, 2,000 trials long: python -m results.studies.long_search WORK [SEED ...]"""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from cost_models.weights.rebuild import DATA, set_options, shipped_settings
from results.studies.commands import tunebench
from results.studies.keep import keep
from results.studies.scores import train_missing

RUN = "papers/tlp"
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
        "latency_target": {"reference": "tenset-mlp"},
        "baselines": [],
    }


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
        keep(suite.with_suffix(""), f"{RUN}/{suite.stem}")


if __name__ == "__main__":
    typer.run(main)
