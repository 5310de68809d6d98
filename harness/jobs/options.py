"""Reads options as a command line or a program gives them."""

import os
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.suite.document import parse_document

PathName = str | os.PathLike[str]
PathNames = PathName | Iterable[PathName]
Settings = Mapping[str, Any] | Iterable[str]
"""A mapping, or texts of the form KEY=VALUE."""
_SEEDS = range(2**31)
_MOST_SEEDS = 1000


def names(given: str | Iterable[str]) -> list[str]:
    return [word.strip() for word in (given.split(",") if isinstance(given, str) else given) if word.strip()]


def path(given: PathName) -> Path:
    try:
        return Path(given).expanduser()
    except (TypeError, RuntimeError):
        raise InputError(f"cannot use {str(given)!r} as a path") from None


def paths(given: PathNames | None, required_by: str | None = None) -> list[Path]:
    found = [path(name) for name in ([given] if isinstance(given, str | os.PathLike) else given or ())]
    if required_by and not found:
        raise InputError(f"{required_by} names no folder")
    return found


def _pairs(option: str, texts: str | Iterable[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option}: cannot read {text!r}; write {form}")
        if key in pairs:
            raise InputError(f"{option}: {key} is given twice; keep one")
        pairs[key] = value
    return pairs


def settings(given: Settings | None) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    texts = _pairs("--set", given or (), "KEY=VALUE")
    return {key: parse_document(text, f"--set {key}").data for key, text in texts.items()}


def weights(given: Mapping[str, PathName] | Iterable[str] | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {label: os.fspath(folder) for label, folder in given.items()}
    return _pairs("--weights", given or (), "MODEL=DIR")


def share(option: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= value <= 1:
        hint = f"; for {value:g}% write {value / 100:g}" if isinstance(value, Real) and 1 < value <= 100 else ""
        raise InputError(f"{option}: a share lies between 0 and 1{hint}")
    return value


def seed(option: str, value: int | str) -> int:
    if not (isinstance(value, Integral) or str(value).isdecimal()) or int(value) not in _SEEDS:
        raise InputError(f"{option}: {value!r} is not a whole number from 0 to {_SEEDS[-1]}")
    return int(value)


def training_seeds(given: int | str | Iterable[int] | None, first: int) -> list[int]:
    """One number is how many, counted from `first`."""
    if given is None:
        return [first]
    if isinstance(given, int) or (isinstance(given, str) and "," not in given):
        seeds: Collection[int] = range(first, first + seed("--seeds", given))
    else:
        seeds = dict.fromkeys(seed("--seeds", value) for value in (names(given) if isinstance(given, str) else given))
    if not 1 <= len(seeds) <= _MOST_SEEDS:
        raise InputError(f"--seeds: give from 1 to {_MOST_SEEDS} seeds, as a number or as in 0,1,2")
    return list(seeds)
