"""Values as people type them, and the base of every section of a suite."""

import re
import shlex
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator
from pydantic_core import PydanticCustomError

from harness.errors import suggest

_NUMBER = r"(\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("us µs", 1e-6),
        ("ms", 1e-3),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    )
    for spelling in spellings.split()
}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def parse_duration(value: Any, unit: float = 1) -> Any:
    """`90`, `10m` or `1h 30m`, in multiples of `unit` seconds. A bare number already is."""
    if not isinstance(value, str) or re.fullmatch(rf"\s*-?{_NUMBER}\s*", value):
        return _not_boolean(value)
    part = rf"\s*(?P<amount>{_NUMBER})\s*(?P<unit>[a-zµ]+)\s*"
    parts = list(re.finditer(part, value.lower()))
    if not parts or re.sub(part, "", value.lower()) or any(p["unit"] not in _UNIT_SECONDS for p in parts):
        raise ValueError(f"{value!r} is not a duration; write it as 90s, 10m or 1h30m")
    return sum(float(p["amount"]) * (_UNIT_SECONDS[p["unit"]] / unit) for p in parts)


def parse_count(value: Any) -> Any:
    """`1000`, `1e3`, `1,000` or `1k`."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(r"\d{1,3}([, ]\d{3})+", text):
            return int(re.sub("[, ]", "", text))
        if re.fullmatch(rf"{_NUMBER}k?", text):
            return round(float(text.removesuffix("k")) * (1000 if text.endswith("k") else 1), 6)
    return _not_boolean(value)


def as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def snake(name: Any) -> Any:
    return re.sub(r"[\s-]+", "_", name.strip().lower()) if isinstance(name, str) else name


def parse_target_string(text: str) -> dict[str, Any]:
    """An old-style target such as `llvm -mcpu=skylake -mattr=+avx2,+fma`, as the dict TVM now wants."""
    words = iter(shlex.split(text))
    target: dict[str, Any] = {"kind": next(words, "")}
    for word in words:
        key, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-"):
            raise ValueError(f"cannot read {word!r} in the target; write options as -mcpu=NAME")
        if not equals and key in ("mcpu", "mtriple", "mattr", "num-cores", "keys"):
            value = next(words, "")
        if key in ("mattr", "keys", "libs"):
            target[key] = value.split(",")
        else:
            target[key] = int(value) if value.isdigit() else value or True
    return target


def key_error(key: str, message: str) -> PydanticCustomError:
    """An error that points at one key of the section being checked."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


Count = Annotated[int, BeforeValidator(parse_count), Field(gt=0)]
Natural = Annotated[int, BeforeValidator(parse_count), Field(ge=0)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, le=1e6)]
Milliseconds = Annotated[float, BeforeValidator(lambda value: parse_duration(value, 1e-3)), Field(gt=0)]
Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^\P{Cc}*$")]


class Section(BaseModel):
    """A mapping with a fixed set of keys, which match whatever their case and with `-` for `_`."""

    model_config = ConfigDict(allow_inf_nan=False)

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a shorthand into the full mapping."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls.expand(cls._respell(data) if isinstance(data, dict) else data)
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise key_error(key, f"unknown key {key!r}; {suggest(key, cls.model_fields)}")
        # An empty value means the default.
        return {k: v for k, v in data.items() if v is not None or cls.model_fields[k].is_required()}

    @classmethod
    def _respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        respelt = {}
        for key, value in data.items():
            name = snake(key) if snake(key) in cls.model_fields else key
            if name in respelt:
                raise key_error(key, f"duplicate key {name!r}; keep one")
            respelt[name] = value
        return respelt
