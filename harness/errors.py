"""Errors that reach the user as a message, without a traceback."""

import sys
from contextlib import suppress

from cost_models.errors import InputError, SettingError, suggest

__all__ = ["InputError", "ModelFailure", "SettingError", "complain", "suggest", "summary"]


class ModelFailure(Exception):
    """A model raised, crashed or hung, or a device was lost, in a command that cannot go on without it."""


def summary(error: BaseException) -> str:
    """An exception in one line. TVM's messages can hold a whole program."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    text = " ".join(lines if len(lines) <= 3 else [lines[0], "...", lines[-1]])
    return f"{type(error).__name__}: {text}"[:500].removesuffix(": ")


def complain(message: str) -> None:
    with suppress(OSError):
        print("".join(c if c.isprintable() or c == "\n" else " " for c in message), file=sys.stderr)
