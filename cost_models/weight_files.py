"""The header that every built-in model stores with its weights."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cost_models.errors import InputError, ModelError
from cost_models.features.knobs import chosen_view
from cost_models.interface import CostModel, adjustable_settings
from cost_models.settings import as_json

WEIGHTS_FORMAT = 1
_TREE_INDEX = "trees.json"
CARD = "training.json"
"""What `tunebench train` writes beside a model's own files."""
_COLLECTED_CPU = re.compile(r"(?!sm_|cuda-).+-\d+t-[0-9a-f]{8}")


class DamagedWeights(ModelError):
    """The file is there, but cannot be read."""


class WrongWeights(ModelError):
    """The file is missing, or was made for something else."""


def _binding_settings(model: CostModel) -> dict[str, Any]:
    adjustable = adjustable_settings(type(model))
    return {key: value for key, value in as_json(model.settings).items() if key not in adjustable}


def describe(model: CostModel, features_version: int) -> dict[str, Any]:
    return {
        "format": WEIGHTS_FORMAT,
        "model": type(model).__name__,
        "features": features_version,
        "view": chosen_view(model.settings),
        "settings": _binding_settings(model),
    }


def verify(header: dict[str, Any], model: CostModel, features_version: int) -> None:
    if header["format"] != WEIGHTS_FORMAT:
        raise WrongWeights(f"format {header['format']} needs another release of tunebench")
    if header["model"] != type(model).__name__:
        raise WrongWeights(f"they were saved by {header['model']}, not {type(model).__name__}")
    if header.get("view") != chosen_view(model.settings):
        raise WrongWeights(f"they were trained on {header.get('view') or 'the usual view'}; set `view` to match")
    if (saved := header.get("features", 1)) != features_version:
        raise WrongWeights(f"they were trained on version {saved} of the features, not {features_version}; train again")
    # Weights that a model saved by itself have no card to tell this.
    for key, value in _binding_settings(model).items():
        if (trained := header.get("settings", {}).get(key, value)) != value:
            raise WrongWeights(f"they were trained with other settings; set {key} to {json.dumps(trained)}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong names the file."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0]
        kind = WrongWeights if isinstance(error, WrongWeights | FileNotFoundError) else DamagedWeights
        raise kind(f"cannot load weights from {path}: {cause}") from error


@dataclass(frozen=True)
class Training:
    settings: dict[str, Any]
    was_for_cpu: bool


def read_training(folder: Path, name: str) -> Training | None:
    """How weights were trained, from the card, which weights that a model saved by itself lack."""
    if not (folder / CARD).exists():
        return None
    try:
        card = json.loads((folder / CARD).read_bytes())
        trained_for, settings = card["model"], dict(card["settings"])
        # In format 1, only the names that `collect` gives to CPUs tell.
        was_for_cpu = not card["for_gpu"] if "for_gpu" in card else all(map(_COLLECTED_CPU.fullmatch, card["devices"]))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / CARD} is damaged: {type(error).__name__}: {error}") from None
    if trained_for != name:
        raise InputError(f"the weights in {folder} were trained for {trained_for}, not {name}")
    return Training(settings, was_for_cpu)


def write_tree_index(folder: Path, model: CostModel, features_version: int, count: int) -> None:
    (Path(folder) / _TREE_INDEX).write_text(json.dumps(describe(model, features_version) | {"files": count}))


def tree_files(folder: Path, model: CostModel, features_version: int, suffix: str) -> list[Path]:
    with reading(path := Path(folder) / _TREE_INDEX):
        verify(index := json.loads(path.read_text()), model, features_version)
        return [Path(folder) / f"trees-{number}{suffix}" for number in range(index["files"])]
