"""Everything that a report shows, from one or more stored runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.analysis.boards import Board, NetworkResults, make_boards
from harness.analysis.comparisons import Comparison, against, compare_pairs
from harness.analysis.notes import study_notes
from harness.analysis.verdicts import MARGINS, Measure
from harness.errors import InputError, suggest
from harness.store.reading import StoredRun
from harness.suite import LatencyTarget, match_label


@dataclass(frozen=True)
class Place:
    board: str
    model: str
    ranks: dict[Measure, int]
    """One more than the number of models that are shown to be better."""
    tied_with: list[str]
    """The models that are shown to be neither better nor worse in seconds."""


@dataclass(frozen=True)
class Study:
    runs: Sequence[StoredRun]
    boards: list[Board]
    networks: list[NetworkResults]
    models: list[str]
    reference: str
    pairs: list[Comparison]
    notes: list[str]

    @cached_property
    def ranking(self) -> list[Place]:
        """Each board's models, best first. Those of one rank are in the order of their mean gain in seconds."""
        return [place for board in self.boards for place in _rank(board, self.pairs_on(board))]

    def pairs_on(self, board: Board) -> list[Comparison]:
        return [pair for pair in self.pairs if pair.target == board.title]

    def ranking_on(self, board: Board) -> list[Place]:
        return [place for place in self.ranking if place.board == board.title]

    def order(self, board: Board) -> list[str]:
        """The board's models with a result, best first."""
        return list(dict.fromkeys([place.model for place in self.ranking_on(board)] + board.ranked))

    def against(self, board: Board, reference: str) -> list[Comparison]:
        """The board's other models against `reference`, best first."""
        order = self.order(board)
        return sorted(against(self.pairs_on(board), reference), key=lambda comparison: order.index(comparison.model))


def _rank(board: Board, pairs: Sequence[Comparison]) -> list[Place]:
    places, losses = [], {}
    for model in board.ranked:
        if rivals := against(pairs, model):
            ranks = {measure: 1 + sum(c.verdicts[measure] == "better" for c in rivals) for measure in MARGINS}
            places.append(Place(board.title, model, ranks, [c.model for c in rivals if not c.is_decided]))
            losses[model] = sum(math.log(found.gain) for c in rivals if (found := c.evidence["seconds"])) / len(rivals)
    return sorted(places, key=lambda place: (place.ranks["seconds"], losses[place.model]))


def _label(word: str, labels: list[str], option: str) -> str:
    if (label := match_label(word, labels)) is None:
        raise InputError(f"{option}: these runs have no model {word!r}; {suggest(word, labels)}")
    return label


def make_study(runs: Sequence[StoredRun], rule: LatencyTarget | None = None, reference: str | None = None) -> Study:
    """The reference is the one given, or else the latency target's, or else the first model with a result."""
    if rule and rule.reference:
        labels = [model.label for run in runs for model in run.manifest.suite.models]
        rule = LatencyTarget(reference=_label(rule.reference, labels, "--latency-target"))
    boards, notes = make_boards(runs, rule)
    networks = [network for board in boards for network in board.networks]
    models = list(dict.fromkeys(model for network in networks for model in network.models))
    if reference is None:
        ranked = [model for model in models if any(model in network.ranked for network in networks)]
        reference = (rule or runs[0].manifest.suite.latency_target).reference or (ranked or models)[0]
    reference = _label(reference, models, "--reference")
    notes += study_notes(networks, reference)
    return Study(runs, boards, networks, models, reference, compare_pairs(boards), notes)
