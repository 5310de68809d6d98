"""Divides a data set into a training side and a test side."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from harness.datasets.catalogue import operator_shapes, workload_of
from harness.datasets.reading import TaskRecords
from harness.datasets.sampling import no_such_networks
from harness.datasets.shards import LOGGED, RANDOM
from harness.errors import InputError, suggest

KINDS = ("within-task", "by-task", "by-network", "by-target", "tenset")
TENSET_NETWORKS = ("resnet_50", "mobilenet_v2", "resnext_50", "bert_tiny", "bert_base")
"""The test networks of TenSet's paper and TLP's, at batch 1 and the usual size."""
_TEST_SHARE = 0.1
Sides = tuple[list[TaskRecords], list[TaskRecords]]


@dataclass(frozen=True)
class Split:
    kind: str
    named: tuple[str, ...] = ()
    """The networks or devices to test on; by default a tenth of them, drawn by the seed."""

    @classmethod
    def parse(cls, text: str) -> Self:
        word, _, names = text.partition("=")
        spellings = {name: kind for kind in KINDS for name in (kind, kind.removeprefix("by-"))}
        kind = spellings.get("-".join(word.lower().replace("_", " ").split()))
        if kind is None:
            raise InputError(f"--split: unknown split {word!r}; {suggest(word, KINDS)}")
        if names and kind not in ("by-network", "by-target"):
            raise InputError(f"--split: {kind} takes no names")
        return cls(kind, tuple(name.strip() for name in names.split(",") if name.strip()))

    @property
    def networks(self) -> frozenset[str]:
        """The networks that it is known to test on, before the data is read."""
        return frozenset({"tenset": TENSET_NETWORKS, "by-network": self.named}.get(self.kind, ()))

    def __str__(self) -> str:
        return "=".join(filter(None, [self.kind, ",".join(self.named)]))


def _a_tenth(count: int) -> int:
    """A tenth of `count`, and at least one unless that would leave nothing."""
    return min(max(round(_TEST_SHARE * count), 1), count - 1)


def _drawn(names: Collection[str], rng: np.random.Generator) -> set[str]:
    ordered = sorted(names)
    return {ordered[index] for index in rng.permutation(len(ordered))[: max(_a_tenth(len(ordered)), 0)]}


def _divide(data: Sequence[TaskRecords], is_test: Callable[[TaskRecords], bool]) -> Sides:
    return [records for records in data if not is_test(records)], [records for records in data if is_test(records)]


def _near_copies(records: TaskRecords, row: int) -> np.ndarray:
    """Which programs differ from that one in one decision at most, as after one mutation."""
    differs = records.vectors != records.vectors[row]
    knobs = records.task.sketches[records.vectors[row, 0]].knobs
    changes = sum(differs[:, 1:][:, knob.columns].any(axis=1) for knob in knobs)
    return ~differs[:, 0] & (changes <= 1)


def _test_rows(records: TaskRecords, rng: np.random.Generator) -> np.ndarray:
    """A mask of the test side. Of a search's programs, one with a near copy on the training side joins it there."""
    # Two programs are the fewest that can be ranked.
    count = min(max(_a_tenth(len(records)), 2), len(records) - 1)
    is_test = np.isin(np.arange(len(records)), rng.permutation(len(records))[:count])
    # Kernel Tuner's caches hold whole spaces, which no search has drawn from.
    if records.task.origin == "kernel-tuner" or records.proposers == {RANDOM}:
        return is_test
    if LOGGED in records.proposers:
        raise InputError(
            f"--split within-task: {records.task.name} is from the log of a search, whose programs are near copies of "
            "one another and would fall on both sides; use --split by-task"
        )
    copies = {row: _near_copies(records, row) for row in np.flatnonzero(is_test).tolist()}
    while joining := [row for row in copies if is_test[row] and (copies[row] & ~is_test).any()]:
        is_test[joining] = False
    return is_test


def _within_tasks(data: Sequence[TaskRecords], rng: np.random.Generator) -> Sides:
    masks = [(records, _test_rows(records, rng)) for records in data]
    train = [records.take(np.flatnonzero(~is_test)) for records, is_test in masks]
    return train, [records.take(np.flatnonzero(is_test)) for records, is_test in masks if is_test.any()]


def by_task(data: Sequence[TaskRecords], rng: np.random.Generator) -> Sides:
    """Tasks with the same main operator stay together, on every device."""
    chosen = _drawn({operator_shapes(records.task) for records in data}, rng)
    return _divide(data, lambda records: operator_shapes(records.task) in chosen)


def _chosen(split: Split, known: set[str], rng: np.random.Generator) -> set[str]:
    for name in split.named:
        if name not in known:
            raise InputError(f"--split: the data has no {split.kind[3:]} {name!r}; {suggest(name, sorted(known))}")
    return set(split.named) or _drawn(known, rng)


def of_networks(data: Sequence[TaskRecords], networks: Collection[str]) -> list[TaskRecords]:
    """Their tasks, which then weigh only as much as they do in these networks."""
    weights = ({label: weight for label, weight in records.networks.items() if label in networks} for records in data)
    return [replace(records, networks=found) for records, found in zip(data, weights, strict=True) if found]


def split_data(data: Sequence[TaskRecords], split: Split, seed: int) -> Sides:
    rng = np.random.default_rng(seed)
    if split.kind == "within-task":
        train, test = _within_tasks(data, rng)
    elif split.kind == "by-task":
        train, test = by_task(data, rng)
    elif split.kind == "by-target":
        devices = _chosen(split, {records.device.name for records in data}, rng)
        train, test = _divide(data, lambda records: records.device.name in devices)
    elif split.kind == "tenset":
        # As in the papers, only these very tasks are held out, and their like in other networks are trained on.
        train, test = list(data), of_networks(data, TENSET_NETWORKS)
        if not test:
            raise no_such_networks(TENSET_NETWORKS)
    else:
        networks = _chosen(split, {label for records in data for label in records.networks}, rng)
        test = of_networks(data, networks)
        shapes = {operator_shapes(records.task) for records in test}
        train = [records for records in data if operator_shapes(records.task) not in shapes]
    if split.kind not in ("within-task", "by-target"):
        # A test task's records that were not lifted are a task of their own.
        held_out = {workload_of(records.task.key) for records in test}
        train = [records for records in train if workload_of(records.task.key) not in held_out]
    for side, tasks in (("test", test), ("training", train)):
        if not tasks:
            unit = {"within-task": "records a task", "tenset": "tasks"}.get(split.kind, f"{split.kind[3:]}s")
            raise InputError(f"--split {split} leaves the {side} set empty: the data has too few {unit}")
    return train, test
