"""A mark for each measurement, which every copy of it shares.

Stored weights hold these marks, so what goes into one must never change.
"""

import hashlib
import math

from cost_models import Task
from cost_models.programs.ansor.steps import numbers_of, steps_of
from cost_models.programs.task import ANSOR, Sketch
from harness.datasets.catalogue import workload_of
from harness.datasets.shards import Record, trimmed

# A log of these may not name its tasks. Their keys then follow the file's first entry, which a part of it lacks.
_UNNAMED = ("metaschedule", "kernel-tuner", "tvm")


def _tiling(sketch: Sketch, decisions: list[int]) -> list[tuple[int, ...]]:
    """Each tiled loop's extent and inner factors. An Ansor record has the same, whether it was lifted or not."""
    tiles = []
    for knob in sketch.knobs:
        if knob.width > 2:
            first, *inner = decisions[knob.columns]
            tiles.append((first if knob.kind == "logged" else first * math.prod(inner), *inner))
    return tiles


def _as_logged(sketch: Sketch, decisions: list[int]) -> list[int]:
    """The decisions that a lifted program of Ansor's would have if it had not been lifted."""
    steps = [step for step in steps_of(sketch, decisions) if step[0] in ("SP", "PR", "CA")]
    return [number for step in steps for number in (step[3:] if step[0] == "CA" else numbers_of(step))]


def _program(record: Record, task: Task) -> object:
    """What identifies the program, without the sketch's number, since an import numbers sketches as it meets them."""
    if task.origin == "ansor" and (tiling := _tiling(task.sketches[record.sketch], record.decisions)):
        return tiling
    if (sketch := task.sketches[record.sketch]).form == ANSOR:
        return workload_of(task.key), trimmed(_as_logged(sketch, record.decisions))
    return "" if task.origin in _UNNAMED else task.key, trimmed(record.decisions)


def mark_of(record: Record, task: Task) -> int:
    """64 bits of the program, its time and what timing it cost. No device's name and no place in a log is in them."""
    facts = repr((_program(record, task), record.seconds, record.run_seconds))
    return int.from_bytes(hashlib.blake2b(facts.encode(), digest_size=8).digest())
