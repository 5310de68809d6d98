"""Transfer between GPUs: python -m results.studies.transfer import|train|replay. Each step skips what is done."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer
import yaml

from harness.analysis.survival import Times
from results.studies import RESULTS
from results.studies.commands import tunebench
from results.studies.markdown import Rows
from results.studies.scores import METRIC_TITLES, ScoreFile
from results.studies.transfer_methods import (
    OTHER_SHARES,
    SEEDS,
    SHARE,
    SOURCES,
    Method,
    prunings,
    train_and_score,
    transfers,
)

SCORES = ScoreFile(RESULTS / "transfer/scores.csv", ["name"])
REPLAYS = ScoreFile(RESULTS / "transfer/replays.csv", ["target", "model", "seed"])
_OPERATORS = ("conv", "depthwise", "matmul", "pooling")
_REPLAY_KEYS = ("target", "model", "seed", "status", "trials", "search_seconds", "trials_to_target", "estimated_ms")
_TRIALS = 640
_OVER_OPTIMUM = 1.05

app = typer.Typer(add_completion=False)


@app.command("import")
def import_logs(logs: Path, work: Path) -> None:
    """LOGS has the folders k80, v100 and mi50."""
    for device in ("k80", "v100", "mi50"):
        folders = [logs / device / operator for operator in _OPERATORS]
        options = ("--device", device, "--hold-out", 0.3, "--as-logged", "--out", work / "data")
        print(tunebench("import", *folders, *options))


def _methods(part: str) -> list[Method]:
    if part == "pruning":
        return [method for seed in SEEDS for method in prunings(seed)]
    shares = {"transfer": (SHARE,), "curve": OTHER_SHARES}[part]
    return [
        method
        for seed, share, (target, source) in product(SEEDS, shares, SOURCES.items())
        for method in transfers(source, target, seed, share)
    ]


@app.command()
def train(work: Path, only: list[str] | None = None, jobs: int = len(os.sched_getaffinity(0))) -> None:
    """Trains and scores each method. --only names a part: transfer, pruning or curve."""
    wanted = {method.name: method for part in only or ("transfer", "pruning", "curve") for method in _methods(part)}
    waiting = [
        method for name, method in wanted.items() if not (SCORES.has(name=name) and (work / "weights" / name).exists())
    ]
    from_nothing = [method for method in waiting if not method.start]
    from_weights = [method for method in waiting if method.start]
    with ProcessPoolExecutor(jobs) as pool:
        for methods in (from_nothing, from_weights):
            for future in as_completed([pool.submit(train_and_score, method, work) for method in methods]):
                row = future.result()
                SCORES.store([row])
                print(row["name"], f"{row['seconds']} s", flush=True)


def _replayed_models(source: str, target: str) -> Iterator[object]:
    """The models of a replay's suite, with the weights of the first training seed."""
    yield "random"
    for method in transfers(source, target, SEEDS[0], SHARE):
        # How it was trained has no part in a search.
        settings = {key: value for key, value in method.settings.items() if key in ("view", "rows")}
        model = settings | {"name": method.model, "weights": f"weights/{method.name}"}
        yield model | {"label": method.title, "frozen": True}
        if (method.model, method.method) == ("moses", "source only"):
            yield model | {"label": f"{method.label}, adapting as it searches"}
            yield model | {"label": f"{method.label}, adapting, never stopping early", "stop_variation": 0}


@app.command()
def replay(work: Path, only: list[str] | None = None) -> None:
    """Searches with each method's weights. --only names a target: v100 or mi50."""
    for target in only or SOURCES:
        source = SOURCES[target]
        suite = {
            "targets": [{"name": target, "replay": f"data/test/{target}"}],
            "models": list(_replayed_models(source, target)),
            "budget": {"trials": _TRIALS},
            "seeds": list(range(10)),
            "search": {"candidates_per_trial": 10},
            "latency_target": {"optimum": _OVER_OPTIMUM},
        }
        path = work / f"{source}-to-{target}.yaml"
        path.write_text(yaml.safe_dump(suite, sort_keys=False))
        tunebench("run", path, "--out", path.with_suffix(""))
        cells = json.loads(tunebench("report", path.with_suffix(""), "--format", "json"))["cells"]
        REPLAYS.store(
            {key: cell[key] for key in _REPLAY_KEYS} | {"optimum_ms": cell["target_ms"] / _OVER_OPTIMUM}
            for cell in cells
        )


def _over_seeds(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.std():.3f}" if len(values) else ""


def _searches(cells: pd.DataFrame) -> list[str]:
    if cells.empty:
        return ["", "", ""]
    reached = cells.trials_to_target.notna().to_numpy()
    # A search that has ended will never get there, so a miss counts as the whole budget.
    median = Times(np.where(reached, cells.trials_to_target, _TRIALS), reached, _TRIALS).median
    gap = (cells.estimated_ms / cells.optimum_ms).median() - 1
    return [f"{median:.0f}" if median else f"over {_TRIALS}", f"{reached.sum()} of {len(cells)}", f"{gap:.1%}"]


def _trainings(part: str, target: str) -> dict[str, pd.DataFrame]:
    """The stored figures of a part's methods, by title."""
    scores = SCORES.read().set_index("name")
    names = defaultdict(list)
    for method in _methods(part):
        if method.target == target:
            names[method.title].append(method.name)
    return {title: scores.loc[scores.index.intersection(found)] for title, found in names.items()}


def _methods_table(target: str) -> Rows:
    trainings, replays = _trainings("transfer", target), REPLAYS.read()
    cells = replays[replays.target == target]
    yield ["Method", *METRIC_TITLES.values(), "Trials to 5%", "Reached", "Final gap"]
    for title in dict.fromkeys([*trainings, *sorted(cells.model)]):
        accuracy = [_over_seeds(trainings[title][metric]) if title in trainings else "" for metric in METRIC_TITLES]
        yield [title, *accuracy, *_searches(cells[cells.model == title])]


def _shares_table(target: str) -> Rows:
    shares, usual = (SHARE, *OTHER_SHARES), _trainings("transfer", target)
    yield ["Method", *(f"{share:.0%}" for share in shares)]
    for title, larger in _trainings("curve", target).items():
        runs = pd.concat([usual[title], larger])
        if runs.share.any():
            yield [title, *(_over_seeds(runs[runs.share == share].pairwise_accuracy) for share in shares)]


def _pruning_table() -> Rows:
    rules, scores = ("importance", "random"), SCORES.read()
    yield ["Pruned", "Records", "By importance", "At random"]
    for share, runs in scores[scores.method.isin(["whole", *rules])].groupby("pruned"):
        accuracy = [_over_seeds(runs[runs.method.isin(["whole", rule])].pairwise_accuracy) for rule in rules]
        yield [f"{share:.0%}", f"{runs.records.mean():,.0f}", *accuracy]


def tables() -> dict[str, Rows]:
    methods = {target: _methods_table(target) for target in SOURCES}
    shares = {f"{target}_shares": _shares_table(target) for target in SOURCES}
    return methods | shares | {"pruning": _pruning_table()}


if __name__ == "__main__":
    app()
