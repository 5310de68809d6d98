"""Values as people type them, and the base of every section of a suite."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from harness.errors import suggest

_NUMBER = r"(\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT_SECONDS = {
    **dict.fromkeys(["us", "µs"], 1e-6),
    "ms": 1e-3,
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def parse_duration(value: Any, unit: float = 1) -> Any:
    """Reads `10m` or `1h 30m` as a multiple of `unit` seconds. A bare number is in that unit already."""
    if not isinstance(value, str) or re.fullmatch(rf"\s*-?{_NUMBER}\s*", value):
        return _not_boolean(value)
    part = rf"\s*(?P<amount>{_NUMBER})\s*(?P<unit>[a-zµ]+)\s*"
    parts = list(re.finditer(part, value.lower()))
    if not parts or re.sub(part, "", value.lower()) or any(p["unit"] not in _UNIT_SECONDS for p in parts):
        raise ValueError(f"{value!r} is not a duration; write it as 90s, 10m or 1h30m")
    return sum(float(p["amount"]) * (_UNIT_SECONDS[p["unit"]] / unit) for p in parts)


def parse_count(value: Any) -> Any:
    """Reads `1000`, `1e3`, `1,000` or `1k`."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(r"\d{1,3}([, ]\d{3})+", text):
            return int(re.sub("[, ]", "", text))
        if re.fullmatch(rf"{_NUMBER}k?", text):
            return round(float(text.removesuffix("k")) * (1000 if text.endswith("k") else 1), 6)
    return _not_boolean(value)


def _as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def snake(name: Any) -> Any:
    return re.sub(r"[\s-]+", "_", name.strip().lower()) if isinstance(name, str) else name


def key_error(key: str, message: str) -> PydanticCustomError:
    """An error that points at one key of the section being checked."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


Listed = BeforeValidator(_as_list)
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, BeforeValidator(parse_count), Field(gt=0)]
Natural = Annotated[int, BeforeValidator(parse_count), Field(ge=0)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, le=1e6)]
Milliseconds = Annotated[float, BeforeValidator(lambda value: parse_duration(value, 1e-3)), Field(gt=0)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$")]
DerivedLabel = Annotated[Label, Field(default_factory=str)]
"""A label that may be left out, since its section's `complete` derives it from the other keys."""


class Section(BaseModel):
    """A mapping with a fixed set of keys, which match whatever their case and with `-` for `_`."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def from_short_form(cls, value: Any) -> Any:
        """The mapping that a value of another type stands for, or else that value."""
        return value

    @classmethod
    def complete(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Fill in the keys that follow from others."""
        return data

    @classmethod
    def gather_unknown_keys(cls, data: dict[str, Any], under: str) -> dict[str, Any]:
        """Move the keys that are not the section's into its nested mapping `under`."""
        nested = data.get(under) or {}
        if not isinstance(nested, dict):
            raise key_error(under, f"{under} must be a mapping of keys to values")
        unknown = {key: value for key, value in data.items() if key not in cls.model_fields}
        if twice := unknown.keys() & nested.keys():
            raise key_error(min(twice), f"duplicate key {min(twice)!r}, also given under {under}; keep one")
        return {key: value for key, value in data.items() if key not in unknown} | {under: nested | unknown}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict | cls):
            data = cls.from_short_form(data)
        if not isinstance(data, dict):
            return data
        respelt = {}
        for key, value in data.items():
            name = snake(key) if snake(key) in cls.model_fields else key
            if name in respelt:
                raise key_error(key, f"duplicate key {name!r}; keep one")
            respelt[name] = value
        data = cls.complete(respelt)
        for key in data:
            if key not in cls.model_fields:
                raise key_error(key, f"unknown key {key!r}; {suggest(key, cls.model_fields)}")
        # An empty value means the default.
        return {key: value for key, value in data.items() if value is not None or cls.model_fields[key].is_required()}
