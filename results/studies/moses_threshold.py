"""Tries thresholds for the controller of `moses` on validation tasks: python -m results.studies.moses_threshold WORK"""

import json
from pathlib import Path

import numpy as np
import typer
import yaml
from scipy.stats import gmean

from harness.datasets.reading import named_data, read_folder
from harness.datasets.shards import ShardWriter
from results.studies import RESULTS
from results.studies.commands import tunebench
from results.studies.markdown import Rows
from results.studies.scores import ScoreFile

CELLS = ScoreFile(RESULTS / "settings/moses.csv", ["threshold", "seed"])
_THRESHOLDS = (0, 0.02, 0.05, 0.1, 0.2, 0.4)
_TASKS, _TRIALS_A_TASK = 8, 120


def _write_validation_tasks(folder: Path) -> None:
    """From the V100's training side. The weights of `moses` know only the K80."""
    catalogue, records = read_folder(Path(str(named_data(Path("public/v100/train"))), "v100"))
    keys = np.random.default_rng(0).choice(sorted(catalogue.tasks), _TASKS, replace=False).tolist()
    catalogue.tasks, catalogue.shards, catalogue.checksums = {key: catalogue.tasks[key] for key in keys}, [], {}
    for network in catalogue.networks.values():
        network.weights = {key: network.weights[key] for key in keys}
    folder.mkdir(parents=True)
    catalogue.write(folder)
    ShardWriter(folder, catalogue).append([record for record in records if record.task in keys])


def table() -> Rows:
    means = CELLS.read().groupby("threshold")[["trials", "search_seconds", "estimated_ms"]].agg(gmean)
    yield ["`stop_variation`", "Trials measured", "Search time", "Latency"]
    for threshold, row in (means / means.loc[0]).iterrows():
        yield [f"{threshold:g}", f"{row.trials:.0%}", f"{row.search_seconds:.0%}", f"{row.estimated_ms:.1%}"]


def main(work: Path) -> None:
    if not (data := work / "moses-validation/v100").exists():
        _write_validation_tasks(data)
    suite = {
        "targets": [{"name": "v100", "replay": str(data.resolve())}],
        "models": [{"name": "moses", "label": f"at {value}", "stop_variation": value} for value in _THRESHOLDS],
        "budget": {"trials": _TASKS * _TRIALS_A_TASK},
        "seeds": [0, 1, 2],
        "search": {"candidates_per_trial": 10},
    }
    (path := work / "moses-threshold.yaml").write_text(yaml.safe_dump(suite))
    tunebench("run", path, "--out", path.with_suffix(""))
    CELLS.store(
        {"threshold": float(cell["model"].removeprefix("at "))}
        | {key: cell[key] for key in ("seed", "trials", "search_seconds", "estimated_ms")}
        for cell in json.loads(tunebench("report", path.with_suffix(""), "--format", "json"))["cells"]
    )


if __name__ == "__main__":
    typer.run(main)
