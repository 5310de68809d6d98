"""Gives one program of Ansor's the same vector on every device, in whatever order their imports met its sketch."""

from collections import defaultdict
from dataclasses import replace

from cost_models import Task
from cost_models.programs.task import ANSOR, Sketch
from cost_models.programs.traces import sketch_key
from harness.datasets.shards import Record


class SharedSketches:
    """First `add` every version of every task. Then have their records `renumbered`."""

    def __init__(self) -> None:
        self._known: defaultdict[str, dict[tuple[str, str], Sketch]] = defaultdict(dict)

    def add(self, task: Task) -> Task:
        """The same task, whose sketches take no memory again if another device has them."""
        known = self._known[task.key]
        sketches = (known.setdefault(sketch_key(each), each) if each.form == ANSOR else each for each in task.sketches)
        return task.model_copy(update={"sketches": tuple(sketches)})

    def renumbered(self, task: Task, records: list[Record]) -> tuple[Task, list[Record]]:
        if all(sketch.form != ANSOR for sketch in task.sketches):
            return task, records
        known = self._known[task.key]
        sketches = (*(sketch for sketch in task.sketches if sketch.form != ANSOR), *map(known.get, sorted(known)))
        numbers = {id(sketch): number for number, sketch in enumerate(sketches)}
        moved = [replace(record, sketch=numbers[id(task.sketches[record.sketch])]) for record in records]
        return task.model_copy(update={"sketches": sketches}), moved
