"""Moves the marks of the shipped weights' records into one table: python -m results.studies.marks

A card then holds only one fingerprint a task, as those of format 1 do. The table leads from it to the task's records.
"""

from pathlib import Path

import numpy as np

from cost_models.weights import rebuild
from cost_models.weights.rebuild import DATA
from harness.datasets.reading import read_data
from harness.datasets.seen import PUBLISHED, marks_of
from harness.store.weights import read_card, write_card

# A task that two sets share has its first timing from the one that is named first, and `moses` names them backwards.
_READINGS = (*DATA.values(), DATA["tunebench-cpu"][::-1], ("public/k80/train",))


def main() -> None:
    tasks = {records.fingerprint: records for names in _READINGS for records in read_data([*map(Path, names)])}
    marks = [marks_of([records]) for records in tasks.values()]
    np.savez_compressed(
        PUBLISHED,
        fingerprints=list(tasks),
        names=[records.name for records in tasks.values()],
        counts=[len(task_marks) for task_marks in marks],
        marks=np.concatenate(marks),
    )
    print(f"{sum(map(len, marks))} marks of {len(tasks)} tasks")
    for folder in Path(rebuild.__file__).parent.glob("*/*/"):
        if (card := read_card(folder)) and card.marks:
            names = set(card.tasks)
            fingerprints = [fingerprint for fingerprint, records in tasks.items() if records.name in names]
            write_card(folder, card.model_copy(update={"marks": "", "fingerprints": fingerprints}))


if __name__ == "__main__":
    main()
