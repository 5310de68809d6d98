"""Refuses a given setting that would make another model than the one that was asked for."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from cost_models.errors import IdleSetting, SettingError
from cost_models.interface import CostModel, Use, adjustable_settings
from cost_models.settings import as_json, default_settings


def _changed(chosen: Any, given: Mapping[str, Any], usual: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each given key that changes anything, with the value that it would have had."""
    values, otherwise = as_json(chosen), default_settings(type(chosen), dict(chosen)) | dict(usual)
    for key in given:
        # A card may hold a value as it was written or as it was read.
        if key in otherwise and otherwise[key] not in (values.get(key), as_json(given[key])):
            yield key, otherwise[key]


def require_as_trained(
    kind: type[CostModel], chosen: Any, given: Mapping[str, Any], trained: Mapping[str, Any], weights: str
) -> None:
    for key, value in _changed(chosen, given, trained):
        if key not in adjustable_settings(kind):
            problem = f"the weights {weights} were trained with {key}: {json.dumps(value)}, and fit no other value"
            advice = "remove the setting, train weights with it, or start cold with the weights none"
            if not kind.__module__.startswith("cost_models."):
                advice += "; if it may differ, list it in the model's `adjustable`"
            raise SettingError((key,), f"{problem}; {advice}")


def require_effect(
    kind: type[CostModel], chosen: Any, given: Mapping[str, Any], usual: Mapping[str, Any], use: Use
) -> None:
    idle = kind.idle_settings(chosen, use)
    for key, _ in _changed(chosen, given, usual):
        if key in idle:
            raise IdleSetting((key,), f"it cannot act here, as {idle[key]}; remove it")
