"""Resolves the models, settings and weights that a command line names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cost_models import registry
from cost_models.interface import ModelError
from harness.errors import InputError, suggest
from harness.models.inspection import Inspection, inspect_model
from harness.models.planning import (
    IMPORT_SECONDS,
    PlannedModel,
    Planner,
    card_of,
    known_models,
)
from harness.suite.document import parse_document
from harness.suite.schema import model_label, split_view
from harness.workers import ForkServer, WorkerFailure


@dataclass(frozen=True)
class Choice:
    model: PlannedModel
    inspection: Inspection


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise InputError(str(error)) from None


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


def _inspect(entry: registry.Entry, settings: dict[str, Any], workers: ForkServer) -> Inspection:
    try:
        return workers.call(inspect_model, entry, settings, timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"cannot import model {entry.name!r}: {failure}") from None


def _weights(texts: Sequence[str], labels: list[str]) -> dict[str, str]:
    named = {registry.canonical(label): value for label, value in _pairs("--weights", texts, "MODEL=DIR").items()}
    for label in named:
        if label not in labels and not any(split_view(own)[0] == label for own in labels):
            raise InputError(f"--weights: {label!r} is not among the models; {suggest(label, labels)}")
    return named


def choose(
    names: Sequence[str],
    plugins: Sequence[Path],
    assignments: Sequence[str],
    weights: Sequence[str],
    workers: ForkServer,
    shipped: bool,
) -> list[Choice]:
    """A setting goes to every model that has its key, or with `MODEL.KEY` to one. `shipped` weights fill the gaps."""
    known = known_models([path.absolute() for path in plugins], workers)
    labels = list(dict.fromkeys(model_label(*split_view(name)) for name in names))
    named = _weights(weights, labels)
    given = {k: parse_document(v, f"--set {k}").data for k, v in _pairs("--set", assignments, "KEY=VALUE").items()}
    choices, unused = [], set(given)
    offered: list[str] = []
    for label in labels:
        name, implied = split_view(label)
        with _as_input_error():
            entry = registry.find(name, known)
        found = _inspect(entry, {}, workers)
        spellings = {spelling: key for spelling in given if (key := spelling.removeprefix(f"{name}.")) in found.keys}
        own = implied | {spellings[s]: given[s] for s in sorted(spellings, key=len)}
        unused -= spellings.keys()
        offered += found.keys
        usual = registry.SHIPPED if shipped and entry.shipped_weights and not own.get("view") else "none"
        source = named.get(label) or (None if name in labels else named.get(name)) or usual
        with _as_input_error():
            folder = registry.find_weights(entry, source)
        card = card_of(folder, entry)
        settings = (card.settings if card else {}) | own
        found = _inspect(entry, settings, workers) if settings else found
        described = (folder, source if folder else None, found.views, found.source_digest, card)
        model = PlannedModel(model_label(name, settings), entry, settings, *described)
        model, mistakes = Planner(known, workers).with_parts(model, found)
        for place, problem in mistakes:
            raise InputError(f"--set {'.'.join(map(str, (name, *place)))}: {problem}")
        choices.append(Choice(model, found))
    if unused:
        key = min(unused)
        raise InputError(f"--set: no model here has the setting {key!r}; {suggest(key, dict.fromkeys(offered))}")
    return choices
