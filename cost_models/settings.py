"""Checks the settings of a model or a search."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from cost_models.errors import SettingError, problems, suggest


class NoSettings(BaseModel):
    pass


def setting_keys(kind: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in kind.model_fields.items()]


def checked_settings(kind: type[BaseModel], given: Mapping[str, Any], owner: str, *other_keys: str) -> Any:
    """`other_keys` may stand beside the settings, and so may be what a mistyped key meant."""
    known = setting_keys(kind)
    for key in given:
        if key not in known and kind.model_config.get("extra") != "allow":
            raise SettingError((key,), f"unknown key {key!r} for {owner}; {suggest(key, [*known, *other_keys])}")
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise SettingError(*problems(error)[0]) from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__qualname__", type(value).__qualname__)


def as_json(values: Any) -> Any:
    return to_jsonable_python(values, by_alias=True, inf_nan_mode="strings", fallback=_plain)


def default_settings(kind: type[BaseModel], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, as JSON. A default may be made from the other settings, which are `stored`."""
    return {
        field.alias or name: as_json(field.get_default(call_default_factory=True, validated_data=dict(stored)))
        for name, field in kind.model_fields.items()
        if not field.is_required()
    }


def changed_settings(kind: type[BaseModel], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Of settings that were stored as JSON, those that the model still has and that are not its defaults."""
    defaults = default_settings(kind, stored)
    known = stored if kind.model_config.get("extra") == "allow" else setting_keys(kind)
    return {key: value for key, value in stored.items() if key in known and defaults.get(key, ()) != value}
