"""Keeps the tasks that a model was trained on out of its score."""

from collections.abc import Mapping, Sequence

from harness.datasets.reading import TaskRecords, data_digest
from harness.datasets.seen import TrainingData
from harness.datasets.splits import Split
from harness.errors import InputError
from harness.scoring.inspection import InspectedModel


def training_data(model: InspectedModel, train: Sequence[TaskRecords]) -> TrainingData:
    """What it will have learnt from when it is scored: its weights' records, and `train` if it is trained here."""
    here = TrainingData.of(train if model.needs_training else [])
    return here.joined(TrainingData.on_card(model.card)) if model.card else here


def had_this_split(model: InspectedModel, data: Sequence[TaskRecords], split: Split | None, seed: int) -> bool:
    """A card of format 1 tells which tasks it saw, but only the split tells which of their records."""
    card = model.card
    if not (card and card.format == 1 and split and split.kind == "within-task"):
        return False
    return (card.split, card.seed, card.data_digest) == (str(split), seed, data_digest(data))


def unseen_tasks(test: list[TaskRecords], seen: Mapping[str, set[str]], split: Split | None) -> list[TaskRecords]:
    """The tasks that no model has seen, so that all are scored on the same. `seen` has each model's, by name."""
    counts = ", ".join(f"{label} ({len(names)} of {len(test)} tasks)" for label, names in seen.items() if names)
    if counts and split:
        raise InputError(
            f"the test set overlaps the training data of {counts}; train weights with the same --data, --split and "
            "--seed, and name only one copy of any records. --allow-seen scores them all the same"
        )
    unseen = [records for records in test if not any(records.name in names for names in seen.values())]
    if not unseen:
        raise InputError(
            f"no unseen task is left to score, as these were trained on the same records: {counts}; name held-out "
            "data, train on a --split, or score the seen tasks with --allow-seen"
        )
    return unseen
