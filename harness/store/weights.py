"""A folder of trained weights: the model's own files, and a card that says where they came from."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import Field

from cost_models.weight_files import CARD
from harness.errors import InputError
from harness.store.folder import read_record, write_record
from harness.store.records import Versioned, digest

CARD_FORMAT = 1


class TrainingCard(Versioned):
    format: int = CARD_FORMAT
    model: str
    settings: dict[str, Any]
    """Every one, defaults included. The first release stored only those that were given."""
    data: list[str]
    data_digest: str
    devices: list[str]
    split: str | None
    seed: int
    records: int
    seconds: float
    """Of training, with whatever features were not cached."""
    tasks: list[str]
    """Device and key of each task that it learnt from or was validated on."""
    operators: list[str]
    """The shapes of their main operators."""
    fingerprints: list[str] = Field(default_factory=list)
    """Of each task's records, so that a replay knows them under another device's name too."""
    syllabus: dict[str, Any] = Field(default_factory=dict)
    """The target device, its share, and the pruning."""
    trained_on: str | None = None
    files: list[str] = Field(default_factory=list)

    def after(self, earlier: "TrainingCard") -> "TrainingCard":
        """For weights that were trained further: what the earlier ones saw still counts."""
        lists = ("data", "devices", "tasks", "operators", "fingerprints")
        joined = {name: list(dict.fromkeys([*getattr(earlier, name), *getattr(self, name)])) for name in lists}
        totals = {"records": earlier.records + self.records, "seconds": round(earlier.seconds + self.seconds, 1)}
        return self.model_copy(update=joined | totals | {"data_digest": digest(earlier.data_digest, self.data_digest)})


def read_card(folder: Path) -> TrainingCard | None:
    """None for weights that a model saved by itself."""
    return read_record(folder / CARD, TrainingCard) if (folder / CARD).exists() else None


def write_card(folder: Path, card: TrainingCard) -> None:
    write_record(folder / CARD, card.model_copy(update={"files": sorted(path.name for path in folder.iterdir())}))


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` once the block has ended well."""
    folder = folder.expanduser().resolve()
    if folder.exists() and not (folder.is_dir() and ((folder / CARD).exists() or not any(folder.iterdir()))):
        raise InputError(f"{folder} exists, and is not a folder of trained weights; choose a new or empty one")
    card = read_card(folder)
    new, old = (folder.with_name(f".{folder.name}.{os.getpid()}.{age}") for age in ("new", "old"))
    try:
        new.mkdir(parents=True)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    try:
        yield new
        folder.mkdir(exist_ok=True)
        for path in folder.iterdir():
            # What the user put beside the old weights stays.
            if path.name not in (card.files if card else ()) and not (new / path.name).exists():
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, new / path.name)
        folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
