"""The order of a board's models, from the verdicts on its pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.boards import Board
from harness.analysis.comparisons import Comparison, against
from harness.analysis.verdicts import MARGINS, Measure


@dataclass(frozen=True)
class Place:
    board: str
    model: str
    rank: int
    """The rank in seconds."""
    ranks: dict[Measure, int]
    """One more than the number of models that are shown to be better."""
    tied_with: list[str]
    """The models that are shown to be neither better nor worse in seconds."""


def rank_models(board: Board, pairs: Sequence[Comparison]) -> list[Place]:
    """Best first. Models of one rank are in the order of their mean gain in seconds."""
    own = [pair for pair in pairs if pair.target == board.title]
    places = []
    for model in board.ranked:
        if rivals := against(own, model):
            ranks = {measure: 1 + sum(c.verdicts[measure] == "better" for c in rivals) for measure in MARGINS}
            loss = sum(math.log(evidence.gain) for c in rivals if (evidence := c.evidence["seconds"])) / len(rivals)
            tied = [c.model for c in rivals if c.verdict == "inconclusive"]
            places.append((loss, Place(board.title, model, ranks["seconds"], ranks, tied)))
    return [place for _, place in sorted(places, key=lambda entry: (entry[1].rank, entry[0]))]
