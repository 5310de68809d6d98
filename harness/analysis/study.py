"""Everything that a report shows, from one or more stored runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.boards import Board, Contest, make_boards
from harness.analysis.comparisons import Comparison, compare_models
from harness.errors import InputError, suggest
from harness.store.reading import StoredRun
from harness.suite.schema import LatencyTarget, match_label


@dataclass(frozen=True)
class Study:
    runs: Sequence[StoredRun]
    boards: list[Board]
    models: list[str]
    reference: str
    comparisons: list[Comparison]
    notes: list[str]


def _label(word: str, labels: list[str], option: str) -> str:
    if (label := match_label(word, labels)) is None:
        raise InputError(f"{option}: these runs have no model {word!r}; {suggest(word, labels)}")
    return label


def _pretraining_notes(contest: Contest, place: str) -> list[str]:
    notes = []
    for model, cells in contest.models.items():
        past = cells[0].plan.pretraining
        if past and past.seen_tasks:
            share = f"{past.seen_tasks} of the {len(contest.group.tasks)} tasks of {contest.title}"
            notes.append(f"{model} has an advantage: its training data held {share}.")
        if past and past.other_device:
            notes.append(f"{model} was trained on another device than {place}.")
    return notes


def make_study(runs: Sequence[StoredRun], rule: LatencyTarget | None = None, reference: str | None = None) -> Study:
    """The reference is the one given, or else the latency target's, or else the first model with a result."""
    if rule and rule.reference:
        labels = [model.label for run in runs for model in run.manifest.suite.models]
        rule = LatencyTarget(reference=_label(rule.reference, labels, "--latency-target"))
    boards, notes = make_boards(runs, rule)
    contests = [contest for board in boards for contest in board.contests]
    models = list(dict.fromkeys(model for contest in contests for model in contest.models))
    if reference is None:
        ranked = [model for model in models if any(model in contest.ranked for contest in contests)]
        reference = (rule or runs[0].manifest.suite.latency_target).reference or (ranked or models)[0]
    reference = _label(reference, models, "--reference")
    for board in boards:
        for contest in board.contests:
            place = f"{contest.title} on {board.title}"
            notes += [note for note in _pretraining_notes(contest, board.title) if note not in notes]
            if contest.is_provisional:
                notes.append(f"{place} is provisional: its final timings are missing, and a search's own flatter it.")
            if contest.ranked and contest.target_ms is None:
                notes.append(f"{place} has no latency target yet: there is no value for {contest.rule}.")
            elif contest.ranked and reference not in contest.ranked:
                notes.append(f"{place} is left out of the comparisons: {reference} has no result there.")
    if pending := sum(cell.status == "pending" for contest in contests for cell in contest.cells):
        notes.append(f"{pending} cell(s) are pending, and do not count yet.")
    return Study(runs, boards, models, reference, compare_models(boards, reference), notes)
