"""The one rule for what a model has seen: a task that shares a measured record with its training data.

The same shapes with other timings, as on another device, are no leak. They are only marked.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cost_models import Task
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, fingerprint_of
from harness.store.weights import TrainingCard

PUBLISHED = Path(__file__).with_name("published_marks.npz")
"""The marks of the tasks that the shipped weights were trained on, by the fingerprints that cards of format 1 have."""


def marks_of(data: Iterable[TaskRecords]) -> np.ndarray:
    """The sorted marks of all timings."""
    return np.unique(np.fromiter((mark for records in data for marks in records.marks for mark in marks), np.uint64))


@dataclass(frozen=True)
class TrainingData:
    """What is known of the records that a model learnt from or was validated on."""

    marks: np.ndarray
    """The sorted marks of their timings."""
    shapes: frozenset[str]
    fingerprints: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """These two are all that a card of format 1 has of a task: its first timing, and its device and key."""

    @classmethod
    def of(cls, data: Sequence[TaskRecords]) -> Self:
        return cls(marks_of(data), frozenset(operator_shapes(records.task) for records in data))

    @classmethod
    def on_card(cls, card: TrainingCard) -> Self:
        marks = card.mark_array()
        fingerprints, names = set(card.fingerprints), set(card.unmarked_tasks)
        if fingerprints:
            with np.load(PUBLISHED) as published:
                is_listed = np.isin(published["fingerprints"], card.fingerprints)
                marks = np.union1d(marks, published["marks"][np.repeat(is_listed, published["counts"])])
                fingerprints -= set(published["fingerprints"][is_listed].tolist())
                names -= set(published["names"][is_listed].tolist())
        return cls(marks, frozenset(card.operators), frozenset(fingerprints), frozenset(names))

    def joined(self, other: Self) -> Self:
        marks = np.union1d(self.marks, other.marks)
        return type(self)(
            marks, self.shapes | other.shapes, self.fingerprints | other.fingerprints, self.names | other.names
        )

    def has_seen(self, records: TaskRecords) -> bool:
        marks = marks_of([records])
        if (self.marks.searchsorted(marks, "right") > self.marks.searchsorted(marks, "left")).any():
            return True
        # Where a card cannot tell, a task of the very device that it names is taken for seen.
        if records.name in self.names:
            return True
        timings = np.concatenate([records.seconds, records.repeated_seconds]) if self.fingerprints else np.empty(0)
        valid = timings[np.isfinite(timings)].tolist()
        return any(fingerprint_of(records.task, [seconds]) in self.fingerprints for seconds in valid)

    def has_shapes_of(self, task: Task) -> bool:
        """Whether any training task, on any device, loops over the same extents in its main operator."""
        return operator_shapes(task) in self.shapes
