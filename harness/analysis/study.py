"""Everything that a report shows, from one or more stored runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.boards import Board, make_boards
from harness.analysis.comparisons import Comparison, against, compare_pairs
from harness.analysis.notes import study_notes
from harness.analysis.ranking import Place, rank_models
from harness.errors import InputError, suggest
from harness.store.reading import StoredRun
from harness.suite import LatencyTarget, match_label


@dataclass(frozen=True)
class Study:
    runs: Sequence[StoredRun]
    boards: list[Board]
    models: list[str]
    reference: str
    pairs: list[Comparison]
    comparisons: list[Comparison]
    """Each model against the reference, where there is a latency target."""
    ranking: list[Place]
    notes: list[str]

    def order(self, board: Board) -> list[str]:
        """The board's models with a result, best first."""
        return list(dict.fromkeys([place.model for place in self.ranking if place.board == board.title] + board.ranked))

    def against_reference(self, board: Board) -> list[Comparison]:
        """Best first."""
        order, own = self.order(board), [pair for pair in self.pairs if pair.target == board.title]
        return sorted(against(own, self.reference), key=lambda comparison: order.index(comparison.model))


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
    pairs = compare_pairs(boards)
    return Study(
        runs=runs,
        boards=boards,
        models=models,
        reference=reference,
        pairs=pairs,
        comparisons=[comparison for comparison in against(pairs, reference) if comparison.speedup_seconds],
        ranking=[place for board in boards for place in rank_models(board, pairs)],
        notes=notes + study_notes(boards, reference),
    )
