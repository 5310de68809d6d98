"""Resolves the models, settings and weights that `train` or `evaluate` is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from cost_models.models import MODELS
from cost_models.registry import canonical
from cost_models.resolve import Resolver, model_label, split_view
from harness.errors import IdleSetting, InputError, SettingError, suggest
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import plan_model, setting_keys_of
from harness.system.workers import ForkServer


def _labelled(names: Sequence[str]) -> dict[str, tuple[str, bool]]:
    """By label, each model's name and whether that label was given, as in `early=tlp`."""
    models: dict[str, tuple[str, bool]] = {}
    for written in names:
        given, _, name = (word.strip() for word in written.rpartition("="))
        name_and_view = model_label(*split_view(name))
        model = (name_and_view, bool(given))
        if models.setdefault(given or name_and_view, model) != model:
            raise InputError(f"--models: {given or name!r} labels two models; give each its own label")
    return models


def choose(
    names: Sequence[str],
    settings: Mapping[str, Any],
    weights: Mapping[str, str],
    resolver: Resolver,
    workers: ForkServer,
) -> list[InspectedModel]:
    """A setting goes to every model in which its key can act, or with `MODEL.KEY` or `LABEL.KEY` to some."""
    models = _labelled(names)
    folders = {canonical(label): folder for label, folder in weights.items()}
    labels = [canonical(label) for label in models]
    for label in folders:
        if label not in labels and not any(split_view(known)[0] == label for known in labels):
            raise InputError(f"--weights: {label!r} is not among the models; {suggest(label, models)}")
    chosen, offered = [], list[str]()
    unused = set(settings)
    idle: dict[str, str] = {}
    for label, (name, is_labelled) in models.items():
        plain = split_view(name)[0]
        keys = setting_keys_of(MODELS.find(plain, resolver.plugins), workers)
        offered += keys
        spellings = {prefix + key: key for prefix in ("", f"{plain}.", f"{label}.") for key in keys}
        spellings = {spelling: key for spelling, key in spellings.items() if spelling in settings}
        folder = folders.get(canonical(label)) or (None if plain in labels or is_labelled else folders.get(plain))
        while True:
            given = {key: settings[spelling] for spelling, key in spellings.items()}
            try:
                chosen.append(plan_model(resolver, label if is_labelled else None, name, given, folder, workers))
                break
            except SettingError as error:
                message = f"--set {SettingError((plain, *error.place), error.problem)}"
                if not isinstance(error, IdleSetting):
                    raise InputError(message) from None
                # Another model may have a use for it.
                idle |= {spelling: message for spelling, key in spellings.items() if key == error.place[0]}
                spellings = {spelling: key for spelling, key in spellings.items() if key != error.place[0]}
        unused -= spellings.keys()
    if unused:
        key = min(unused)
        unknown = f"--set: no model here has the setting {key!r}; {suggest(key, dict.fromkeys(offered))}"
        raise InputError(idle.get(key, unknown))
    return chosen
