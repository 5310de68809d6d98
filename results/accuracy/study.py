"""Every model's accuracy on the held-out CPU records: python -m results.accuracy.study WORK [--train] [MODEL ...]

Seed 0 is the shipped weights. `--train` trains the other seeds into WORK, as `rebuild.py` does, and whichever are there
are scored too. A model that is made of others has theirs. A model's figures replace its earlier ones in scores.csv
beside this file.
"""

import sys
from functools import cache
from pathlib import Path

import pandas as pd

from cost_models import Context, Programs
from cost_models.models import BUILT_IN
from cost_models.programs.batch import Executor
from cost_models.resolve import ResolvedModel, Resolver
from cost_models.weights.rebuild import CPU_MODELS, shipped_arguments, train_side_by_side
from harness.analysis.accuracy import METRICS, Scored
from harness.datasets.reading import TaskRecords, read_data
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor
from results.markdown import markdown, with_interval

SCORES = Path(__file__).with_name("scores.csv")
SETS = ("shipped/skylake", "shipped/dense")
_METRICS = {"top1": "Top-1", "top5": "Top-5", "pairwise_accuracy": "Pairwise"}
_OTHER_SEEDS = (1, 2)


@cache
def _tasks(name: str) -> list[tuple[TaskRecords, Programs]]:
    """All models share their views."""
    executor, valid = CachingExecutor(Executor(), Clock()), [own.valid() for own in read_data([Path(name)])]
    return [(own, own.programs(executor)) for own in valid]


def _folder(work: Path, model: str, seed: int) -> Path:
    return work / f"{model}-{seed}"


def _trainings(model: str, work: Path) -> list[ResolvedModel]:
    resolver = Resolver(unnamed_weights="shipped")
    found = [shipped := resolver.resolve(model, {})]
    for seed in _OTHER_SEEDS:
        parts = {key: (own.label, _folder(work, own.label, seed)) for key, own in shipped.parts.items()}
        if (folder := _folder(work, model, seed)).exists():
            found.append(resolver.resolve(model, {}, str(folder)))
        elif parts and all(out.exists() for _, out in parts.values()):
            settings = {key: {"name": name, "weights": str(out)} for key, (name, out) in parts.items()}
            found.append(resolver.resolve(model, settings))
    return found


def _scored(resolved: ResolvedModel, name: str) -> list[Scored]:
    made = resolved.create(Context(0, _tasks(name)[0][0].device, 1))
    return [Scored(made.predict(programs), own.seconds, sum(own.networks.values())) for own, programs in _tasks(name)]


def _figures(model: str, resolved: list[ResolvedModel], name: str) -> dict[str, object]:
    trainings = [_scored(own, name) for own in resolved]
    row: dict[str, object] = {"model": model, "data": name, "seeds": len(trainings)}
    for metric in _METRICS:
        value, interval = METRICS[metric].over_seeds(trainings)
        row |= dict(zip((metric, f"{metric}_low", f"{metric}_high"), (value, *(interval or ())), strict=True))
    return row


def table(name: str) -> str:
    scores = pd.read_csv(SCORES).query("data == @name").sort_values("pairwise_accuracy", ascending=False, kind="stable")
    rows = [["Model", "Trainings", *_METRICS.values()]]
    for row in scores.to_dict("records"):
        cells = [with_interval(row[own], row[f"{own}_low"], row[f"{own}_high"]) for own in _METRICS]
        rows.append([f"`{row['model']}`", str(row["seeds"]) * (row["model"] in (*CPU_MODELS, "cascade")), *cells])
    return markdown(rows)


def main(work: Path, words: list[str]) -> None:
    models = [word for word in words if word != "--train"] or list(BUILT_IN)
    others = {(model, seed): _folder(work, model, seed) for model in models for seed in _OTHER_SEEDS}
    if "--train" in words:
        lacking = {job: out for job, out in others.items() if job[0] in CPU_MODELS and not out.exists()}
        if not train_side_by_side({out.name: shipped_arguments(*job, out) for job, out in lacking.items()}):
            sys.exit("a training failed; the same command carries on")
    for model in models:
        resolved = _trainings(model, work)
        rows = pd.DataFrame([_figures(model, resolved, name) for name in SETS])
        kept = [pd.read_csv(SCORES).query("model != @model")] if SCORES.exists() else []
        pd.concat([*kept, rows]).to_csv(SCORES, index=False, float_format="%.4f")
    print("\n\n".join(f"{name}\n{table(name)}" for name in SETS))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
