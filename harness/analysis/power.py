"""What a suite can detect, before it is run."""

from harness.analysis.inference import ALPHA, detectable, seeds_needed
from harness.analysis.verdicts import MARGINS, Measure

_LIVE_RUN, _REPLAYED_RUN = "nightly", "papers/autotvm"
# The spread of log cost between seeds, in the median pair of models: pytest -s tests/benchmarks/test_verdicts.py
SPREADS: dict[str, dict[Measure, float]] = {
    _LIVE_RUN: {"seconds": 0.3, "trials": 0.21, "latency": 0.06},
    _REPLAYED_RUN: {"seconds": 0.22, "trials": 0.2, "latency": 0.0097},
}
_OF_INTEREST = 1.5


def usual_spread(measure: Measure, is_replay: bool) -> float:
    return SPREADS[_REPLAYED_RUN if is_replay else _LIVE_RUN][measure]


def power_warning(models: int, networks: int, seeds: int) -> str | None:
    """Why such a suite can give no verdict, if it cannot."""
    if models < 2:
        return "no verdict is possible: it takes two models"
    if seeds < 2 and networks < 2:
        return "no verdict is possible: one seed cannot tell a better model from a lucky one; use three or more"
    return None


def describe_power(models: int, networks: int, seeds: int, is_replay: bool) -> list[str]:
    """Sentences on the differences that such a suite can detect. A replay of all recorded tasks is one network."""
    if models < 2:
        return []
    run = _REPLAYED_RUN if is_replay else _LIVE_RUN
    networks = max(networks, 1)
    spreads = SPREADS[run]
    sentences = []
    if seeds > 1:
        least = {name: detectable(spread, seeds, networks, MARGINS[name]) for name, spread in spreads.items()}
        sentences.append(
            f"This suite has an 80% chance to detect a {least['seconds']:.1f}-fold difference in search seconds, a "
            f"{least['trials']:.1f}-fold one in trials, and one of {least['latency'] - 1:.0%} in "
            f"{'the sum of kernels' if is_replay else 'final latency'}."
        )
    elif networks > 1:
        sentences.append("With one seed, only a large difference that is alike on all networks can be detected.")
    seconds, trials = (seeds_needed(_OF_INTEREST, spreads[m], networks, MARGINS[m]) for m in ("seconds", "trials"))
    sentences += [
        f"A {_OF_INTEREST}-fold difference needs {seconds} seeds in search seconds, and {trials} in trials.",
        f"These figures assume that seeds differ as they did in `tunebench run {run}`.",
    ]
    if models > 2:
        pairs = models * (models - 1) // 2
        sentences.append(
            f"Each of the {pairs} pairs is judged on its own, with a chance of at most {ALPHA:.0%} of a false verdict."
        )
    return sentences
