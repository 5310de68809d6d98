"""Lets `fit` say how far it is, to whoever shows a progress bar."""

from collections.abc import Callable

Listener = Callable[[str, int, int], None]
listeners: list[Listener] = []


def advance(step: str, done: int, total: int) -> None:
    for listener in listeners:
        listener(step, done, total)
