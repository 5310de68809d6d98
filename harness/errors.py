"""Errors that reach the user as a message, without a traceback."""

import os
import sys
from typing import IO

from cost_models.errors import IdleSetting, InputError, SettingError, suggest

__all__ = ["IdleSetting", "InputError", "ModelFailure", "SettingError", "complain", "suggest", "summary"]


class ModelFailure(Exception):
    """A model raised, crashed or hung, or a device was lost, in a command that cannot go on without it."""


def summary(error: BaseException) -> str:
    """An exception in one line. TVM's messages can hold a whole program."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    text = " ".join(lines if len(lines) <= 3 else [lines[0], "...", lines[-1]])
    return f"{type(error).__name__}: {text}"[:500].removesuffix(": ")


def discard_output(stream: IO[str]) -> None:
    """From now on, what is written to it goes nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: str) -> None:
    try:
        print("".join(char if char.isprintable() or char == "\n" else " " for char in message), file=sys.stderr)
    except OSError:
        # Or Python would try again as it exits, and change the exit status.
        discard_output(sys.stderr)
