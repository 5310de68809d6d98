"""The built-in models' searches, which ship with the package, and what they were made from."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from cost_models import Context
from cost_models.interface import checked_scores
from cost_models.programs.batch import Executor
from harness.datasets.reading import TaskRecords
from harness.jobs.rank.replaying import Protocol
from harness.jobs.rank.table_views import FOLDER, TableViews
from harness.scoring.inspection import InspectedModel
from harness.store.folder import read_record, write_record
from harness.store.stamps import Versioned

LEADERBOARD_FORMAT = 1
FILE = FOLDER / "leaderboard.json.gz"
_PROBES_A_TABLE = 4


class Identity(BaseModel):
    """What a model was when it searched."""

    settings: str
    weights: str
    scores: list[float]
    """Its scores of a few programs a table. They follow its code, where a hash would also follow every refactoring."""

    @classmethod
    def of(cls, model: InspectedModel, tables: Sequence[TaskRecords]) -> "Identity":
        """It loads the model into this process."""
        made, views = model.create(Context(0, tables[0].device, 1)), TableViews(tables, Executor())
        scores = [checked_scores(made, model.label, table.programs(views)[:_PROBES_A_TABLE]) for table in tables]
        return cls(settings=model.settings_digest(), weights=model.weights_digest(), scores=np.ravel(scores).tolist())

    def matches(self, other: "Identity") -> bool:
        """The scores need only be close, since CPUs round differently."""
        is_same = (self.settings, self.weights, len(self.scores)) == (other.settings, other.weights, len(other.scores))
        return is_same and np.allclose(self.scores, other.scores, rtol=1e-3, atol=1e-3)


class Searches(BaseModel):
    identity: Identity
    picks: list[list[list[int]]]
    """For each seed and table, the rows that were measured, in order."""


class Leaderboard(Versioned):
    format: int = LEADERBOARD_FORMAT
    tables: str
    """The digest of their records."""
    protocol: Protocol
    training_data: list[str]
    """What all of the learned models were trained on."""
    models: dict[str, Searches]

    @classmethod
    def read(cls) -> "Leaderboard":
        return read_record(FILE, cls)

    def write(self) -> None:
        write_record(FILE, self)
