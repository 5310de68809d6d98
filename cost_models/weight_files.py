"""The header that every built-in model stores with its weights."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cost_models.errors import InputError, ModelError
from cost_models.features.knobs import chosen_view
from cost_models.interface import CostModel

WEIGHTS_FORMAT = 1
_TREE_INDEX = "trees.json"
CARD = "training.json"
"""What `tunebench train` writes beside a model's own files."""


class DamagedWeights(ModelError):
    """The file is there, but cannot be read."""


class WrongWeights(ModelError):
    """The file is missing, or was made for something else."""


def describe(model: CostModel, features_version: int) -> dict[str, Any]:
    view = chosen_view(model.settings)
    return {"format": WEIGHTS_FORMAT, "model": type(model).__name__, "features": features_version, "view": view}


def verify(header: dict[str, Any], model: CostModel, features_version: int) -> None:
    if header["format"] != WEIGHTS_FORMAT:
        raise WrongWeights(f"format {header['format']} needs another release of tunebench")
    if header["model"] != type(model).__name__:
        raise WrongWeights(f"they were saved by {header['model']}, not {type(model).__name__}")
    if header.get("view") != chosen_view(model.settings):
        raise WrongWeights(f"they were trained on {header.get('view') or 'the usual view'}; set `view` to match")
    if (saved := header.get("features", 1)) != features_version:
        raise WrongWeights(f"they were trained on version {saved} of the features, not {features_version}; train again")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong names the file."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0]
        kind = WrongWeights if isinstance(error, WrongWeights | FileNotFoundError) else DamagedWeights
        raise kind(f"cannot load weights from {path}: {cause}") from error


def trained_settings(folder: Path, name: str) -> dict[str, Any]:
    """From the card, which weights that a model saved by itself lack."""
    if not (folder / CARD).exists():
        return {}
    try:
        card = json.loads((folder / CARD).read_bytes())
        trained_for, settings = card["model"], dict(card["settings"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / CARD} is damaged: {type(error).__name__}: {error}") from None
    if trained_for != name:
        raise InputError(f"the weights in {folder} were trained for {trained_for}, not {name}")
    return settings


def write_tree_index(folder: Path, model: CostModel, features_version: int, count: int) -> None:
    (Path(folder) / _TREE_INDEX).write_text(json.dumps(describe(model, features_version) | {"files": count}))


def tree_files(folder: Path, model: CostModel, features_version: int, suffix: str) -> list[Path]:
    with reading(path := Path(folder) / _TREE_INDEX):
        verify(index := json.loads(path.read_text()), model, features_version)
        return [Path(folder) / f"trees-{number}{suffix}" for number in range(index["files"])]
