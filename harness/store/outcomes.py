"""What a cell's search leaves behind."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from harness.store.stamps import Versioned

PHASES = ("loading", "proposing", "features", "predicting", "updating", "building", "measuring")


class Trial(BaseModel):
    task: int
    round: int
    sketch: int
    decisions: list[int]
    module: str
    seconds: float | None
    """The median of its timings, or None for a failure."""
    timings: int
    error: str | None
    score: float | None
    explored: bool
    """Whether it was chosen at random, not by the model."""
    disturbed: bool
    clock: float
    """Search seconds when its round had been measured."""
    build_seconds: float
    run_seconds: float


class Outcome(Versioned):
    """Written when a cell ends. A cell without one is pending."""

    status: Literal["ok", "failed", "timeout", "not_applicable"]
    error: str | None = None
    trials: int
    phases: dict[str, float]
    wall_seconds: float
    finished: datetime
    learning: bool | None = None
    """Whether the model changed during the search. Format 1 lacks this and the rest."""
    warm_up_trials: int | None = None
    """Trials that were chosen while the model still answered at random."""
    other_load: float | None = None
    """The share of the machine's cores that other work took meanwhile."""
