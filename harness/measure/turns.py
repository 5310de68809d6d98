"""Timing in shuffled turns. What is timed within one short round meets one speed of the machine."""

import math
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from harness.store.final_timings import Turns

Name = TypeVar("Name")
Timing = TypeVar("Timing")
Rounds = Sequence[Mapping[str, float | None]]
"""Each round's seconds by name. None is for one that failed, or that sat the round out."""


def deal(names: Collection[Name], most: int) -> list[list[Name]]:
    """Shuffles them into as few even parts as will keep each within `most`."""
    shuffled = random.sample(list(names), len(names))
    parts = math.ceil(len(names) / most)
    return [shuffled[start::parts] for start in range(parts)]


def take_turns(
    names: Collection[Name], time_one: Callable[[Name], Timing], count: int, most: int | None = None
) -> list[dict[Name, Timing]]:
    """The rounds in which each name gets `count` turns, in a new order each time. A round holds at most `most`."""
    parts = [part for _ in range(count) for part in deal(names, most or len(names) or 1)]
    return [{name: time_one(name) for name in part} for part in parts]


def timings_of(name: str, rounds: Rounds) -> list[float]:
    return [seconds for timed in rounds if (seconds := timed.get(name)) is not None]


def as_turns(names: Collection[str], rounds: Rounds) -> Turns:
    return Turns(names=list(names), seconds=[[timed.get(name) for name in names] for timed in rounds])
