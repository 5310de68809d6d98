"""The sentence that a report begins with. It claims only what the verdicts support."""

from collections.abc import Iterable, Iterator, Sequence

from harness.analysis.boards import Board
from harness.analysis.cells import CellResult
from harness.analysis.comparisons import Comparison
from harness.analysis.notes import listed
from harness.analysis.study import Study
from harness.analysis.verdicts import MARGINS, Measure
from harness.report.tables import figure

_MOST_NAMES = 4


def _by_how_much(rivals: Sequence[Comparison], reference: str) -> str:
    """The gain at the stated target if its interval agrees with the verdict, and otherwise over the whole curve."""
    won = [c for c in rivals if c.verdicts["seconds"] == "better"]
    chosen = next((c for c in won if c.reference == reference), won[0])
    if (ratio := chosen.speedup_seconds) and (bounds := ratio.interval or ratio.range) and bounds[0] > 1:
        start, gain = "reaches the latency target", ratio.value
        kind = "95% interval" if ratio.interval else "range"
    else:
        evidence = chosen.evidence["seconds"]
        assert evidence and evidence.interval
        start, kind = "is on the whole", "95% interval"
        gain, bounds = evidence.gain, evidence.interval
    return f"{start} {figure(gain)} times sooner than {chosen.reference} ({kind} {' to '.join(map(figure, bounds))})"


def _undecided(pairs: Sequence[Comparison]) -> str:
    if all(pair.verdicts["seconds"] == "same" for pair in pairs):
        return f"the models are equally quick, to within {MARGINS['seconds'] - 1:.0%}"
    seeds = min(pair.seeds for pair in pairs)
    rivals = "all others" if any(pair.is_decided for pair in pairs) else "another"
    clause = f"no model is shown to be sooner than {rivals} with {seeds} {'seeds' if seeds > 1 else 'seed'}"
    needed = [pair.seeds_needed for pair in pairs if pair.seeds_needed]
    return clause + (f" (a verdict would take about {min(needed)})" if needed else "")


def _outcome(rivals: Sequence[Comparison], measure: Measure, subject: str, less: str, more: str) -> list[str]:
    parts = []
    for verdict, word in (("better", less), ("worse", more)):
        if names := [c.reference for c in rivals if c.verdicts[measure] == verdict]:
            parts.append(f"{word} {len(names)} other models" if len(names) > _MOST_NAMES else f"{word} {listed(names)}")
    return [f"{subject} {', and '.join(parts)}"] if parts else []


def _models(cells: Iterable[CellResult]) -> str:
    names = list(dict.fromkeys(cell.model for cell in cells))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names)


def _inequalities(board: Board) -> Iterator[str]:
    """What sets the models apart besides their merit. Whoever quotes the sentence must quote these too."""
    cells = [cell for cell in board.cells if cell.is_ok]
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
    count = sum(cell.is_damaged for board in study.boards for cell in board.cells)
    if count > 1:
        return [f"{count} cells are damaged, so their seeds are left out for all models on their networks."]
    return ["One cell is damaged, so its seed is left out for all models on its network."] if count else []


def _board_answer(study: Study, board: Board) -> str:
    pairs = study.pairs_on(board)
    first = study.order(board)[0]
    leaders = [place.model for place in study.ranking_on(board) if place.ranks["seconds"] == 1]
    rivals = [comparison.mirrored() for comparison in study.against(board, first)]
    unbeaten = [c.reference for c in rivals if c.verdicts["seconds"] != "better"]
    if len(unbeaten) == len(rivals):
        clauses = [_undecided(pairs), *_outcome(rivals, "trials", f"{first} needs", "fewer trials than", "more than")]
    elif leaders[1:]:
        clauses = [f"{listed(leaders)} share first place, and {first} {_by_how_much(rivals, study.reference)}"]
    elif unbeaten:
        clauses = [
            f"{first} {_by_how_much(rivals, study.reference)}, but is not shown to be sooner than {listed(unbeaten)}"
        ]
    else:
        lead = f"is the soonest of {len(rivals) + 1} models, and " if rivals[1:] else ""
        clauses = [f"{first} {lead}{_by_how_much(rivals, study.reference)}"]
    subject = f"the {board.latency_basis} of {first}" if leaders[1:] else f"its {board.latency_basis}"
    latency = _outcome(rivals, "latency", f"{subject} is", "below that of", "above that of")
    if not latency and all(pair.verdicts["latency"] in ("same", "inconclusive") for pair in pairs):
        latency = [f"no difference in {board.latency_basis} is shown"]
    return "; ".join([*clauses, *latency, *_inequalities(board)])


def verdict_sentence(study: Study) -> str:
    sentences = [f"On {board.title}: {_board_answer(study, board)}." for board in study.boards if study.pairs_on(board)]
    sentences = sentences or ["There is no verdict: it takes two models with results on the same network."]
    return " ".join(_damage(study) + sentences)
