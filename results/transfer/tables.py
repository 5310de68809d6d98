"""Prints the tables of docs/transfer.md from the study's figures: python -m results.transfer.tables"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from harness.analysis.survival import Times
from results.markdown import markdown
from results.transfer.methods import DIRECTIONS, SEEDS, SHARE, transfers
from results.transfer.study import REPLAYS, SCORES

_METRICS = {"top1": "Top-1", "top5": "Top-5", "pairwise_accuracy": "Pairwise"}


def _print(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    print(f"{title}\n\n{markdown([columns, *rows])}\n")


def _over_seeds(values: pd.Series) -> str:
    return f"{values.mean():.3f} ± {values.std():.3f}" if len(values) else ""


def _accuracy(runs: pd.DataFrame) -> list[str]:
    return [_over_seeds(runs[key]) for key in _METRICS]


def _replayed(cells: pd.DataFrame) -> list[str]:
    if cells.empty:
        return [""] * 3
    reached = cells.trials_to_target.notna().to_numpy()
    # A search that has ended will never get there, so a miss counts as the whole budget.
    budget = cells.budget.iloc[0]
    median = Times(np.where(reached, cells.trials_to_target, budget), reached, budget).median
    gap = (cells.estimated_ms / cells.optimum_ms).median() - 1
    return [f"{median:.0f}" if median else f"over {budget}", f"{reached.sum()} of {len(cells)}", f"{gap:.1%}"]


def main() -> None:
    scores, replays = pd.read_csv(SCORES), pd.read_csv(REPLAYS)
    scores["label"], replays["budget"] = scores.model + ", " + scores.method, replays.trials.max()
    for source, target in DIRECTIONS:
        own, cells = scores[scores.target == target], replays[replays.target == target]
        labels = [f"{method.label}, {method.method}" for method in transfers(source, target, SEEDS[0], SHARE)]
        usual = own[own.name.isin([m.name for seed in SEEDS for m in transfers(source, target, seed, SHARE)])]
        rows = [
            [label, *_accuracy(usual[usual.label == label]), *_replayed(cells[cells.model == label])]
            for label in dict.fromkeys([*labels, *cells.model])
        ]
        _print(f"{source} to {target}", ["Method", *_METRICS.values(), "Trials to 5%", "Reached", "Final gap"], rows)

        learning = own[own.label.isin(labels) & (own.share > 0)]
        shares = sorted(set(learning.share))
        rows = [
            [label, *(_over_seeds(runs[runs.share == share].pairwise_accuracy) for share in shares)]
            for label in labels
            if len(set((runs := learning[learning.label == label]).share)) > 1
        ]
        _print(f"{source} to {target}: pairwise accuracy by share", ["Method", *(f"{s:.0%}" for s in shares)], rows)

    pruning = scores[scores.method.isin(["whole", "importance", "random"])]
    rows = [
        [f"{share:.0%}", f"{runs.records.mean():,.0f}"]
        + [_over_seeds(runs[runs.method.isin(["whole", by])].pairwise_accuracy) for by in ("importance", "random")]
        for share, runs in pruning.groupby("pruned")
    ]
    _print("Pruning", ["Pruned", "Records", "By importance", "At random"], rows)


if __name__ == "__main__":
    main()
