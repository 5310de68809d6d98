"""The record that `accept` adds to a night."""

from datetime import datetime

from harness.store.stamps import Versioned


class Acceptance(Versioned):
    """Someone's word that the change which a night brought was meant."""

    format: int = 1
    reason: str
    model: str | None
    """The model whose change was meant, or None for all of the run's models."""
    cells: list[str]
    """With `run_started`, this ties it to the results that were seen, and not to others that take their folder."""
    run_started: datetime
    written: datetime
