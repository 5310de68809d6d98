"""The values that one knob can take, and the moves between them."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import permutations

import numpy as np

from cost_models.programs.task import Knob

_RESAMPLE_TILE = 0.2


@cache
def _divisors(number: int) -> np.ndarray:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return np.unique([*small, *(number // d for d in small)])


@cache
def _factorings(number: int, parts: int) -> np.ndarray:
    if parts == 1:
        return np.array([[number]])
    tails = [(d, _factorings(number // d, parts - 1)) for d in _divisors(number).tolist()]
    return np.concatenate([np.insert(tail, 0, first, axis=1) for first, tail in tails])


@cache
def tile_table(extent: int, parts: int, max_innermost: int) -> tuple[np.ndarray, np.ndarray]:
    """Every tiling, and its chance. As in TVM, each innermost factor is equally likely."""
    table = _factorings(extent, parts)
    table = table[table[:, -1] <= max_innermost]
    _, group, sizes = np.unique(table[:, -1], return_inverse=True, return_counts=True)
    return table, 1 / (sizes[group] * len(sizes))


def pick_allowed(allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One allowed column a row, at random; column 0 where none is allowed."""
    return np.argmax((1 + rng.random(allowed.shape)) * allowed, axis=1)


def draw_values(knob: Knob, count: int, rng: np.random.Generator) -> np.ndarray:
    if knob.kind == "tile":
        table, chances = tile_table(knob.extent, knob.width, knob.max_innermost)
        return table[rng.choice(len(table), count, p=chances)]
    index = rng.integers(len(knob.values), size=(count, 1))
    return index if knob.kind == "choice" else np.array(knob.values)[index]


def _move_factor(knob: Knob, factors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move a divisor from one tile level to another."""
    rows = np.arange(len(factors))
    source = pick_allowed(factors > 1, rng)
    sink = (source + rng.integers(1, knob.width, size=len(rows))) % knob.width
    divisors = _divisors(knob.extent)
    room = np.where(sink == knob.width - 1, knob.max_innermost // factors[rows, sink], knob.extent)
    movable = (factors[rows, source, None] % divisors == 0) & (divisors > 1) & (divisors <= room[:, None])
    moved = divisors[pick_allowed(movable, rng)]
    factors[rows, source] //= moved
    factors[rows, sink] *= moved
    return factors


def mutate_values(knob: Knob, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row is drawn anew, but most tilings only move one factor."""
    changed = draw_values(knob, len(values), rng)
    if knob.kind == "tile":
        nudged = rng.random(len(values)) >= _RESAMPLE_TILE
        changed[nudged] = _move_factor(knob, values[nudged], rng)
    return changed


def least_steps(knob: Knob, values: np.ndarray) -> Iterator[np.ndarray]:
    """A tile moves one prime factor between two levels. Any other knob takes its next value up or down."""
    if knob.kind != "tile":
        ordered = np.arange(len(knob.values)) if knob.kind == "choice" else np.sort(knob.values)
        nearest = [*ordered[ordered < values[0]][-1:], *ordered[ordered > values[0]][:1]]
        yield from (np.array([value]) for value in nearest)
        return
    for source, sink in permutations(range(knob.width), 2):
        for prime in (factor for factor in _divisors(int(values[source])).tolist() if len(_divisors(factor)) == 2):
            moved = values.copy()
            moved[source], moved[sink] = moved[source] // prime, moved[sink] * prime
            if moved[-1] <= knob.max_innermost:
                yield moved


def count_options(knob: Knob) -> int:
    if knob.kind == "tile":
        return len(tile_table(knob.extent, knob.width, knob.max_innermost)[0])
    return len(knob.values)
