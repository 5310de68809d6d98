"""Errors that reach the user as a message, without a traceback."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

Place = tuple[str | int, ...]
"""The keys and indices that lead to a value."""


class InputError(Exception):
    """Something the user gave is wrong. The message names the place and the likely fix."""


class SettingError(InputError):
    """An `InputError` in one setting. A suite or a command puts its own place in front."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(place, problem)
        self.place, self.problem = place, problem

    def __str__(self) -> str:
        return ": ".join(filter(None, [".".join(map(str, self.place)), self.problem]))


class IdleSetting(SettingError):
    """A setting that could change nothing."""


class ModelError(Exception):
    """A model misbehaved, or its weights cannot be loaded. The message says why."""


def suggest(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"use one of: {', '.join(options)}" if options else "remove it"


def problems(error: "ValidationError") -> list[tuple[Place, str]]:
    return [_problem(detail) for detail in error.errors()]


def _problem(detail: Any) -> tuple[Place, str]:
    place, message = detail["loc"], detail["msg"].removeprefix("Value error, ")
    match detail["type"]:
        case "key":
            return (*place, detail["ctx"]["key"]), message
        case "value_error":
            return place, message
        case "missing":
            return place[:-1], f"the key {place[-1]!r} is missing; add it"
        case "model_type":
            message = "expected a mapping of keys to values"
        case "string_pattern_mismatch":
            message = "a name cannot hold control characters"
    return place, f"{message[0].lower()}{message[1:]}; found {detail['input']!r:.60}"
