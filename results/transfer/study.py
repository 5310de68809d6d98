"""The study behind docs/transfer.md. Each step skips what is done, and adds its figures to a file beside this one.

python -m results.transfer.study import LOGS WORK     LOGS has the folders k80, v100 and mi50
python -m results.transfer.study train WORK           to scores.csv
python -m results.transfer.study replay WORK          to replays.csv
python -m results.transfer.tables
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from results.transfer.methods import (
    DIRECTIONS,
    OTHER_SHARES,
    SEEDS,
    SHARE,
    Method,
    prunings,
    train_and_score,
    transfers,
)

SCORES, REPLAYS = (Path(__file__).with_name(name) for name in ("scores.csv", "replays.csv"))
_OPERATORS = ("conv", "depthwise", "matmul", "pooling")
_REPLAY_KEYS = ("target", "model", "seed", "status", "trials", "search_seconds", "trials_to_target", "estimated_ms")


def _tunebench(*arguments: object) -> str:
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _store(rows: list[dict[str, Any]], path: Path, key: list[str]) -> None:
    table = pd.concat([*([pd.read_csv(path)] if path.exists() else []), pd.DataFrame(rows)])
    table.drop_duplicates(key, keep="last").sort_values(key).to_csv(path, index=False, float_format="%.6g")


def _methods(part: str) -> Iterator[Method]:
    for seed in SEEDS:
        if part == "pruning":
            yield from prunings(seed)
        for share in {"transfer": (SHARE,), "curve": OTHER_SHARES}.get(part, ()):
            yield from (method for direction in DIRECTIONS for method in transfers(*direction, seed, share))


def train(work: Path, parts: list[str], jobs: int) -> None:
    done = set(pd.read_csv(SCORES).name) if SCORES.exists() else set()
    wanted = {method.name: method for part in parts for method in _methods(part)}
    waiting = [own for name, own in wanted.items() if name not in done or not (work / "weights" / name).exists()]
    with ProcessPoolExecutor(jobs) as pool:
        for is_second in (False, True):
            running = [pool.submit(train_and_score, own, work) for own in waiting if bool(own.start) == is_second]
            for future in as_completed(running):
                _store([row := future.result()], SCORES, ["name"])
                print(row["name"], f"{row['seconds']} s", flush=True)


def _replayed_models(source: str, target: str) -> Iterator[object]:
    """With the weights of the first training seed."""
    yield "random"
    for method in transfers(source, target, SEEDS[0], SHARE):
        # How it was trained has no part in a search.
        settings = {key: value for key, value in method.settings.items() if key in ("view", "rows")}
        model = settings | {"name": method.model, "weights": f"weights/{method.name}"}
        yield model | {"label": f"{method.label}, {method.method}", "frozen": True}
        if (method.model, method.method) == ("moses", "source only"):
            yield model | {"label": f"{method.label}, adapting as it searches"}
            yield model | {"label": f"{method.label}, adapting, never stopping early", "stop_variation": 0}


def replay(work: Path, targets: list[str]) -> None:
    for source, target in (direction for direction in DIRECTIONS if direction[1] in targets):
        suite = {
            "targets": [{"name": target, "replay": f"data/test/{target}"}],
            "models": list(_replayed_models(source, target)),
            "budget": {"trials": 640},
            "seeds": list(range(10)),
            "search": {"candidates_per_trial": 10},
            "latency_target": {"optimum": 1.05},
        }
        path = work / f"{source}-to-{target}.yaml"
        path.write_text(yaml.safe_dump(suite, sort_keys=False))
        _tunebench("run", path, "--out", path.with_suffix(""))
        cells = json.loads(_tunebench("report", path.with_suffix(""), "--format", "json"))["cells"]
        rows = [{key: cell[key] for key in _REPLAY_KEYS} | {"optimum_ms": cell["target_ms"] / 1.05} for cell in cells]
        _store(rows, REPLAYS, ["target", "model", "seed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["import", "train", "replay"])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", action="append", choices=["transfer", "curve", "pruning", "v100", "mi50"])
    given = parser.parse_args()
    work = given.folders[-1]
    if given.step == "import":
        for device in ("k80", "v100", "mi50"):
            logs = [given.folders[0] / device / operator for operator in _OPERATORS]
            options = ("--device", device, "--hold-out", 0.3, "--as-logged", "--out", work / "data")
            print(_tunebench("import", *logs, *options))
    elif given.step == "train":
        train(work, given.only or ["transfer", "pruning", "curve"], given.jobs)
    else:
        replay(work, given.only or ["v100", "mi50"])


if __name__ == "__main__":
    main()
