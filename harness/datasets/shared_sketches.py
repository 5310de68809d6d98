"""Gives one program of Ansor's the same vector on every device, in whatever order their imports met its sketch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from cost_models import Task
from cost_models.programs.task import ANSOR, Sketch
from cost_models.programs.traces import sketch_key
from harness.datasets.shards import Record


class SharedSketches:
    """First `add` every version of every task. Then each can be `completed`."""

    def __init__(self) -> None:
        self._known: defaultdict[str, dict[tuple[str, str], Sketch]] = defaultdict(dict)

    def add(self, task: Task) -> Task:
        """The same task, whose sketches take no memory again if another device has them."""
        known = self._known[task.key]
        sketches = (known.setdefault(sketch_key(each), each) if each.form == ANSOR else each for each in task.sketches)
        return task.model_copy(update={"sketches": tuple(sketches)})

    def completed(self, task: Task) -> Task:
        """The task with the sketches of all its versions, in one order."""
        if all(sketch.form != ANSOR for sketch in task.sketches):
            return task
        known = self._known[task.key]
        sketches = (*(sketch for sketch in task.sketches if sketch.form != ANSOR), *map(known.get, sorted(known)))
        return task.model_copy(update={"sketches": sketches})


def renumbered(records: list[Record], stored: Mapping[str, Task], completed: Mapping[str, Task]) -> list[Record]:
    """Records of the stored tasks, as records of the completed ones."""
    numbers = {}
    for key in {record.task for record in records}:
        places = {id(sketch): number for number, sketch in enumerate(completed[key].sketches)}
        numbers[key] = [places[id(sketch)] for sketch in stored[key].sketches]
    moved = ((record, numbers[record.task][record.sketch]) for record in records)
    return [record if number == record.sketch else replace(record, sketch=number) for record, number in moved]
