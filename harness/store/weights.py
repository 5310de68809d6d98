"""A folder of trained weights: the model's own files, and a card that says where they came from."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, field_validator

from cost_models.weight_files import CARD
from harness.digests import digest
from harness.errors import InputError
from harness.store.atomic import recover, replacing_folder
from harness.store.folder import read_record, write_record
from harness.store.stamps import Versioned

_MARK = "<u8"


def packed(marks: np.ndarray) -> str:
    return base64.b64encode(marks.astype(_MARK).tobytes()).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), _MARK)


class Epoch(BaseModel):
    """One epoch of a training. Number 0 is the model before it, and trees are counted in place of epochs."""

    stage: str
    number: int
    loss: float | None = None
    """JSON has null for NaN too."""
    validation_loss: float | None = None
    training_score: float | None = None
    validation_score: float | None = None
    """Both scores are pairwise accuracies, of which chance has 0.5."""
    is_chosen: bool = False
    """Whether its stage kept the weights of this epoch."""

    @property
    def figures(self) -> str:
        values = self.model_dump(exclude={"stage", "number", "is_chosen"}, exclude_none=True)
        return ", ".join(f"{name.replace('_', ' ')} {value:#.4g}" for name, value in values.items())


class Learning(BaseModel):
    """How a training went."""

    epochs: list[Epoch] = []
    chosen_epoch: int | None = None
    """Of several stages, the last one's."""
    diverged_epoch: int | None = None
    """From this epoch on, the loss was NaN, or over 100 times the first. The weights are of an earlier one."""
    validation_tasks: int = 0
    validation_score: float | None = None
    """The pairwise accuracy of the weights that were kept."""
    beats_chance: bool | None = None
    """None where no task was left for validation."""


class TrainingCard(Versioned):
    format: int = 2
    model: str
    settings: dict[str, Any]
    """All of the model's settings, defaults included. The first release stored only those that were given."""
    data: list[str]
    data_digest: str
    devices: list[str]
    split: str | None
    seed: int
    records: int
    seconds: float
    """How long training took, with whatever features were not cached."""
    tasks: list[str]
    """Device and key of each task that it learnt from or was validated on."""
    operators: list[str]
    """The shapes of their main operators."""
    marks: str = ""
    """The sorted marks of their timings, packed. They tell those records under any name."""
    unmarked_tasks: list[str] = []
    """The tasks that a card of format 1 lists, which has no marks: this one, or that of weights it started from."""
    fingerprints: list[str] = []
    """A digest of the first timing of each of those tasks. Shipped weights have these in place of marks."""
    syllabus: dict[str, Any] = {}
    """The target device, its share, and the pruning."""
    trained_on: str | None = None
    for_gpu: bool | None = None
    """Whether it was trained as a model for GPUs. Format 1 does not say."""
    recipe: str | None = None
    """A digest of the model's code, settings and starting weights, and of the data and how it was drawn from."""
    learning: Learning | None = None
    """The epochs of its last training."""
    files: list[str] = []

    @field_validator("marks")
    @classmethod
    def _whole(cls, marks: str) -> str:
        _unpacked(marks)
        return marks

    def mark_array(self) -> np.ndarray:
        return _unpacked(self.marks)

    def after(self, earlier: "TrainingCard") -> "TrainingCard":
        """The card of weights that were trained further, for which what the earlier ones saw still counts."""
        lists = ("data", "devices", "tasks", "operators", "unmarked_tasks", "fingerprints")
        joined = {name: list(dict.fromkeys([*getattr(earlier, name), *getattr(self, name)])) for name in lists}
        totals = {"records": earlier.records + self.records, "seconds": round(earlier.seconds + self.seconds, 1)}
        marks = packed(np.union1d(earlier.mark_array(), self.mark_array()))
        both = {"marks": marks, "data_digest": digest(earlier.data_digest, self.data_digest)}
        return self.model_copy(update=joined | totals | both)


def read_card(folder: Path) -> TrainingCard | None:
    """The card, or None for weights that a model saved by itself."""
    return read_record(folder / CARD, TrainingCard) if (folder / CARD).exists() else None


def write_card(folder: Path, card: TrainingCard) -> None:
    write_record(folder / CARD, card.model_copy(update={"files": sorted(path.name for path in folder.iterdir())}))


def variant_folder(first: Path, recipe: str) -> Path:
    """Of `first`, `first-2` and so on, the one with the weights of this recipe, or else the first that is free."""
    recover(first)
    folders = chain([first], (first.with_name(f"{first.name}-{number}") for number in count(2)))
    return next(
        folder for folder in folders if not folder.exists() or ((card := read_card(folder)) and card.recipe == recipe)
    )


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once the block has ended well."""
    folder = folder.expanduser().resolve()
    recover(folder)
    if folder.exists() and not (folder.is_dir() and ((folder / CARD).exists() or not any(folder.iterdir()))):
        raise InputError(f"{folder} exists, and is not a folder of trained weights; choose a new or empty one")
    card = read_card(folder)
    with replacing_folder(folder, card.files if card else ()) as new:
        yield new
