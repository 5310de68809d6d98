"""The sentence that a report begins with. It claims only what the verdicts support."""

from collections.abc import Iterable, Iterator, Sequence

from harness.analysis.boards import Board
from harness.analysis.cells import CellResult
from harness.analysis.comparisons import Comparison, against
from harness.analysis.notes import listed
from harness.analysis.study import Study
from harness.analysis.verdicts import MARGINS, Measure
from harness.report.tables import figure

_MOST_NAMES = 4


def _rivals(comparisons: Sequence[Comparison], measure: Measure, verdict: str) -> str:
    """The references against which the model has this verdict."""
    names = [c.reference for c in comparisons if c.verdicts[measure] == verdict]
    return f"{len(names)} other models" if len(names) > _MOST_NAMES else listed(names) if names else ""


def _by_how_much(own: Sequence[Comparison], reference: str) -> str:
    """At the stated target if its interval agrees with the verdict, and otherwise over the whole curve."""
    won = [c for c in own if c.verdict == "better"]
    chosen = next((c for c in won if c.reference == reference), won[0])
    if (ratio := chosen.speedup_seconds) and (bounds := ratio.interval or ratio.range) and bounds[0] > 1:
        start, gain, kind = "reaches the latency target", ratio.value, "95% interval" if ratio.interval else "range"
    else:
        evidence = chosen.evidence["seconds"]
        assert evidence and evidence.interval
        start, gain, kind, bounds = "is on the whole", evidence.gain, "95% interval", evidence.interval
    return f"{start} {figure(gain)} times sooner than {chosen.reference} ({kind} {' to '.join(map(figure, bounds))})"


def _undecided(pairs: Sequence[Comparison]) -> str:
    if all(pair.verdicts["seconds"] == "same" for pair in pairs):
        return f"the models are equally quick, to within {MARGINS['seconds'] - 1:.0%}"
    seeds = min(pair.seeds for pair in pairs)
    clause = f"no model is shown to be sooner than all others with {seeds} seed{'s' * (seeds > 1)}"
    if all(pair.verdict == "inconclusive" for pair in pairs):
        clause = clause.replace("all others", "another")
    needed = [pair.seeds_needed for pair in pairs if pair.seeds_needed]
    return clause + (f" (a verdict would take about {min(needed)})" if needed else "")


def _outcome(own: Sequence[Comparison], measure: Measure, subject: str, less: str, more: str) -> list[str]:
    parts = [
        f"{word} {names}"
        for verdict, word in (("better", less), ("worse", more))
        if (names := _rivals(own, measure, verdict))
    ]
    return [f"{subject} {', and '.join(parts)}"] if parts else []


def _models(cells: Iterable[CellResult]) -> str:
    names = list(dict.fromkeys(cell.model for cell in cells))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names) if names else ""


def _inequalities(board: Board) -> Iterator[str]:
    """What sets the models apart besides their merit. Whoever quotes the sentence must quote these too."""
    cells = [cell for network in board.networks for cell in network.cells if cell.is_ok]
    untrained, pretrained = _models(c for c in cells if c.is_untrained), _models(c for c in cells if c.is_pretrained)
    if untrained and pretrained:
        yield f"this sets the untrained {untrained} against the pretrained {pretrained}"
    if len({cell.plan.effort for cell in cells}) > 1:
        yield f"effort is not held equal for {_models(c for c in cells if c.plan.effort)}"
    if informed := _models(c for c in cells if c.plan.pretraining and c.plan.pretraining.seen_tasks):
        yield f"the training of {informed} held shapes of these tasks"
    if any(network.is_provisional for network in board.networks):
        yield "this is provisional, since final timings are missing"


def _damage(study: Study) -> list[str]:
    networks = [network for board in study.boards for network in board.networks]
    count = sum(cell.status == "damaged" for network in networks for cell in network.cells)
    if count > 1:
        return [f"{count} cells are damaged, so their seeds are left out for all models on their networks."]
    return ["One cell is damaged, so its seed is left out for all models on its network."] if count else []


def _board_answer(study: Study, board: Board, pairs: list[Comparison]) -> str:
    places = [place for place in study.ranking if place.board == board.title]
    order, leaders = [place.model for place in places], [place.model for place in places if place.rank == 1]
    first = order[0]
    own = sorted((c.mirrored() for c in against(pairs, first)), key=lambda c: order.index(c.reference))
    if not any(c.verdict == "better" for c in own):
        clauses = [_undecided(pairs), *_outcome(own, "trials", f"{first} needs", "fewer trials than", "more than")]
    elif leaders[1:]:
        clauses = [f"{listed(leaders)} share first place, and {first} {_by_how_much(own, study.reference)}"]
    elif unbeaten := [c.reference for c in own if c.verdict != "better"]:
        clauses = [
            f"{first} {_by_how_much(own, study.reference)}, but is not shown to be sooner than {listed(unbeaten)}"
        ]
    else:
        lead = f"is the soonest of {len(own) + 1} models, and " if own[1:] else ""
        clauses = [f"{first} {lead}{_by_how_much(own, study.reference)}"]
    subject = f"the {board.latency_basis} of {first}" if leaders[1:] else f"its {board.latency_basis}"
    latency = _outcome(own, "latency", f"{subject} is", "below that of", "above that of")
    if not latency and all(pair.verdicts["latency"] in ("same", "inconclusive") for pair in pairs):
        latency = [f"no difference in {board.latency_basis} is shown"]
    return "; ".join([*clauses, *latency, *_inequalities(board)])


def verdict_sentence(study: Study) -> str:
    sentences = [
        f"On {board.title}: {_board_answer(study, board, pairs)}."
        for board in study.boards
        if (pairs := [pair for pair in study.pairs if pair.target == board.title])
    ]
    sentences = sentences or ["There is no verdict: it takes two models with results on the same network."]
    return " ".join(_damage(study) + sentences)
