"""What importing a model tells: its settings' mistakes, its views, and the source that it depends on."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cost_models import CostModel, registry
from cost_models.features.knobs import chosen_view
from cost_models.interface import ModelError
from harness.errors import InputError, suggest
from harness.store.records import digest
from harness.suite.document import Place
from harness.suite.load import problems

Mistakes = list[tuple[Place, str]]


def content_digest(paths: Iterable[Path]) -> str:
    files = sorted(path for path in paths if path.is_file())
    return digest(sorted([path.name, hashlib.sha256(path.read_bytes()).hexdigest()] for path in files))


def _own_files(model: type[CostModel], imported: Iterable[str]) -> set[Path]:
    """The model's source: its classes' files, and what it imports from its own package or from loose files."""
    libraries = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
    package = model.__module__.partition(".")[0]
    files = {registry.source_file(base) for base in model.__mro__ if issubclass(base, CostModel)}
    for name in imported:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if file and Path(file).is_absolute():
            path = Path(file).resolve()
            is_library = "site-packages" in path.parts or any(map(path.is_relative_to, libraries))
            if name.partition(".")[0] == package or not is_library:
                files.add(path)
    return {file for file in files if file}


@dataclass(frozen=True)
class Inspection:
    mistakes: Mistakes
    """In the settings."""
    views: tuple[str, ...]
    source_digest: str = ""
    keys: tuple[str, ...] = ()
    can_train: bool = False
    can_store: bool = False
    target_share: float = 1
    files: tuple[Path, ...] = ()
    parts: dict[str, Any] = field(default_factory=dict)


def inspect_model(entry: registry.Entry, settings: dict[str, Any]) -> Inspection:
    """Runs in a worker."""
    before = set(sys.modules)
    try:
        model = registry.load(entry)
    except ModelError as error:
        raise InputError(str(error)) from error
    known = [own.alias or name for name, own in model.Settings.model_fields.items()]
    mistakes: Mistakes = [
        ((key,), f"unknown key {key!r} for {entry.name}; {suggest(key, [*known, 'label', 'weights'])}")
        for key in settings
        if key not in known and model.Settings.model_config.get("extra") != "allow"
    ]
    view, parts = None, {}
    try:
        chosen = model.Settings.model_validate(settings)
        view, parts = chosen_view(chosen), {key: getattr(chosen, key) for key in model.parts}
    except ValidationError as error:
        mistakes += problems(error)
    files = _own_files(model, set(sys.modules) - before)
    return Inspection(
        mistakes,
        (view,) if view else tuple(model.views),
        content_digest(files),
        tuple(known),
        can_train=model.fit is not CostModel.fit,
        can_store=model.save is not CostModel.save and model.load is not CostModel.load,
        target_share=model.target_share,
        files=tuple(sorted(files)) if entry.origin == "plugin" else (),
        parts=parts,
    )
