"""Resolves the models, settings and weights that a command line names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cost_models import registry
from cost_models.interface import ModelError
from harness.errors import InputError, suggest
from harness.run.models import IMPORT_SECONDS, Inspection, PlannedModel, card_of, inspect_model, known_models
from harness.suite.document import parse_document
from harness.workers import Nursery, WorkerFailure


@dataclass(frozen=True)
class Choice:
    model: PlannedModel
    inspection: Inspection


def _pairs(option: str, texts: Sequence[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option}: cannot read {text!r}; write {form}")
        if key in pairs:
            raise InputError(f"{option}: {key} is given twice; keep one")
        pairs[key] = value
    return pairs


def _inspect(entry: registry.Entry, settings: dict[str, Any], workers: Nursery) -> Inspection:
    try:
        return workers.call(inspect_model, entry, settings, timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"cannot import model {entry.name!r}: {failure}") from None


def _weights(texts: Sequence[str], names: list[str]) -> dict[str, Path]:
    folders = {registry.canonical(k): Path(v).expanduser() for k, v in _pairs("--weights", texts, "MODEL=DIR").items()}
    for name, folder in folders.items():
        if name not in names:
            raise InputError(f"--weights: {name!r} is not among the models; {suggest(name, names)}")
        if not folder.is_dir():
            raise InputError(f"--weights: no such folder of weights: {folder}")
    return folders


def choose(
    names: Sequence[str], plugins: Sequence[Path], assignments: Sequence[str], weights: Sequence[str], workers: Nursery
) -> list[Choice]:
    """A setting goes to every model that has its key, or with `MODEL.KEY` to one."""
    known = known_models([path.absolute() for path in plugins], workers)
    try:
        entries = list(dict.fromkeys(registry.find(name, known) for name in names))
    except ModelError as error:
        raise InputError(str(error)) from None
    folders = _weights(weights, [entry.name for entry in entries])
    given = {k: parse_document(v, f"--set {k}").data for k, v in _pairs("--set", assignments, "KEY=VALUE").items()}
    choices, unused = [], set(given)
    offered: list[str] = []
    for entry in entries:
        folder, found = folders.get(entry.name), _inspect(entry, {}, workers)
        card = card_of(folder, entry)
        spellings = {
            spelling: key for spelling in given if (key := spelling.removeprefix(f"{entry.name}.")) in found.keys
        }
        settings = (card.settings if card else {}) | {spellings[s]: given[s] for s in sorted(spellings, key=len)}
        unused -= spellings.keys()
        offered += found.keys
        if mistakes := (_inspect(entry, settings, workers) if settings else found).mistakes:
            place, problem = mistakes[0]
            raise InputError(f"--set {'.'.join(map(str, (entry.name, *place)))}: {problem}")
        name = str(folder) if folder else None
        model = PlannedModel(entry.name, entry, settings, folder, name, found.views, found.source_digest, card)
        choices.append(Choice(model, found))
    if unused:
        key = min(unused)
        raise InputError(f"--set: no model here has the setting {key!r}; {suggest(key, dict.fromkeys(offered))}")
    return choices
