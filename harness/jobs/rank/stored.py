"""The built-in models' searches, which ship with the package, and what they were made from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cost_models import Context
from cost_models.interface import checked_scores
from cost_models.programs.batch import Executor
from cost_models.tracks import Track
from harness.datasets.reading import TaskRecords
from harness.jobs.rank.replaying import Protocol, Replayed, by_device
from harness.jobs.rank.table_views import FOLDER, TableViews
from harness.scoring.inspection import InspectedModel
from harness.store.folder import read_record, write_record
from harness.store.stamps import Versioned

_PROBES_A_TABLE = 4
_LESSON = 16


class Identity(BaseModel):
    """What a model was when it searched."""

    settings: str
    weights: str
    scores: list[float]
    """Its scores of a few programs a table. They follow its code, where a hash would also follow every refactoring."""

    @classmethod
    def of(cls, model: InspectedModel, track: Track, tables: Sequence[TaskRecords]) -> "Identity":
        """It loads the model into this process. One that starts out guessing first learns from a few programs."""
        tables = by_device(tables)[0][::2]
        made, views = model.create(Context(0, tables[0].device, 1)), TableViews(track, tables, Executor())
        for table in tables if made.is_guessing() else ():
            made.update(table.programs(views)[-_LESSON:], table.seconds[-_LESSON:])
        scores = [checked_scores(made, model.label, table.programs(views)[:_PROBES_A_TABLE]) for table in tables]
        return cls(settings=model.settings_digest(), weights=model.weights_digest(), scores=np.ravel(scores).tolist())

    def matches(self, other: "Identity") -> bool:
        """The scores need only be close, since CPUs round differently."""
        is_same = (self.settings, self.weights, len(self.scores)) == (other.settings, other.weights, len(other.scores))
        return is_same and np.allclose(self.scores, other.scores, rtol=1e-3, atol=1e-3)


class Searches(BaseModel):
    picks: list[list[list[int]]]
    """For each seed and table, which of the programs on offer were measured, in order."""
    scoring_seconds: float
    trainings: int
    training_seconds: float | None
    identity: Identity | None = None
    """Only stored searches have one."""

    @classmethod
    def of(cls, replayed: Replayed, trainings: Sequence[InspectedModel]) -> "Searches":
        seconds = [model.card.seconds for model in trainings if model.card]
        return cls(
            picks=replayed.picks,
            scoring_seconds=replayed.scoring_seconds,
            trainings=sum(bool(model.weights_name) for model in trainings),
            training_seconds=min(seconds, default=None),
        )


def board_file(track: Track) -> Path:
    return FOLDER / track / "board.json.gz"


class Leaderboard(Versioned):
    format: int = 2
    track: Track
    version: int
    """It rises when the tables, the protocol or the training data change, as scores then no longer compare."""
    tables: str
    """The digest of their records."""
    protocol: Protocol
    training_data: list[str]
    """What a model may be trained on."""
    machine: str
    """The CPU on which the models' scoring was timed."""
    models: dict[str, Searches]

    @classmethod
    def read(cls, track: Track) -> "Leaderboard":
        return read_record(board_file(track), cls)

    def write(self) -> None:
        write_record(board_file(self.track), self)
