"""Trains the shipped models under further seeds: python -m results.studies.trainings WORK TRACK [MODEL ...]"""

from pathlib import Path
from typing import Annotated

import typer

from cost_models.resolve import Resolver
from cost_models.tracks import Track, track_named
from cost_models.weights.rebuild import TRAINED, shipped_arguments
from harness.analysis.standings import TRAININGS
from harness.scoring.inspection import InspectedModel, inspect_model
from results.studies.scores import train_missing

_OTHER_SEEDS = range(1, TRAININGS)


def _folder(work: Path, track: Track, model: str, seed: int) -> Path:
    return work / track / f"{model}-{seed}"


def trainings_of(model: str, track: Track, work: Path | None = None) -> list[InspectedModel]:
    """With the shipped weights, and with those of other seeds in `work`. A model that is made of others has theirs."""
    resolver = Resolver(unnamed_weights="shipped", track=track)
    found = [shipped := inspect_model(resolver, None, model, {}, None)]
    if work is None:
        return found
    for seed in _OTHER_SEEDS:
        parts = {
            key: (part.label, _folder(work, track, part.label, seed)) for key, part in shipped.resolved.parts.items()
        }
        if (folder := _folder(work, track, model, seed)).exists():
            found.append(inspect_model(resolver, None, model, {}, str(folder)))
        elif parts and all(weights.exists() for _, weights in parts.values()):
            settings = {key: {"name": name, "weights": str(weights)} for key, (name, weights) in parts.items()}
            found.append(inspect_model(resolver, None, model, settings, None))
    return found


def main(work: Path, track: str, models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Trains those that WORK lacks. The studies `leaderboard` and `accuracy` then read them."""
    jobs = [(track_named(track), model, seed) for model in models or TRAINED for seed in _OTHER_SEEDS]
    train_missing({_folder(work, *job): shipped_arguments(*job, _folder(work, *job)) for job in jobs})


if __name__ == "__main__":
    typer.run(main)
