"""Finds a cell in a stored run, with what it takes to compile its network again."""

import math
from pathlib import Path
from typing import Any

from harness.analysis.cells import CellResult, cell_results
from harness.errors import InputError, suggest
from harness.measure.tvm_check import require_usable_tvm
from harness.networks.imported import ImportedNetwork
from harness.networks.loading import load_network
from harness.store.folder import RunFolder
from harness.store.outcomes import Trial
from harness.store.reading import StoredGroup, StoredRun
from harness.store.trials import fastest, leading_trials
from harness.suite import SuiteFile, match_label
from harness.suite.document import parse_document
from harness.system.workers import ForkServer

CELL_TITLE = "{network} / {target} / {model} / seed {seed}"


def cell_names(group: StoredGroup, cell: CellResult) -> dict[str, Any]:
    return {"network": group.plan.network, "target": group.plan.target, "model": cell.model, "seed": cell.plan.seed}


def choose_cell(run: StoredRun, **wanted: str | int | None) -> tuple[StoredGroup, CellResult]:
    """The fastest cell that has the wanted names."""
    pairs = [(group, cell) for group in run.groups for cell in cell_results(run, group)]
    for option, word in wanted.items():
        if word is not None:
            labels = [str(cell_names(*pair)[option]) for pair in pairs]
            if (match := match_label(str(word), labels)) is None:
                raise InputError(f"--{option}: no such cell has {word!r}; {suggest(str(word), dict.fromkeys(labels))}")
            pairs = [pair for pair, label in zip(pairs, labels, strict=True) if label == match]
    if not (pairs := [(group, cell) for group, cell in pairs if not group.plan.replay]):
        raise InputError("a replay has no network to export or profile")
    if not (pairs := [(group, cell) for group, cell in pairs if cell.is_ok]):
        raise InputError(f"{run.path} has no such cell that has finished well")
    return min(pairs, key=lambda pair: (pair[1].latency_ms or math.inf, pair[1].curve.final_ms or math.inf))


def best_programs(run: StoredRun, group: StoredGroup, cell: CellResult) -> list[Trial]:
    """The fastest trial of each kernel, by the final timings if the cell has had them."""
    stored = next(stored for stored in group.cells if stored.plan.key == cell.plan.key)
    leaders = leading_trials(RunFolder(run.path).trials_path(cell.plan.key), stored.trials.leaders())
    final = group.finish.programs if group.finish and group.is_covered(stored) else {}
    seconds = {trial.module: final.get(trial.module, trial.seconds) for trial in leaders}
    return fastest(leaders, seconds, group.plan.tasks)


def import_again(run: StoredRun, group: StoredGroup, workers: ForkServer) -> ImportedNetwork:
    """A run keeps its tasks, but not the network's weights."""
    require_usable_tvm(workers)
    suite, plan = run.manifest.suite, group.plan
    source = SuiteFile(suite, Path(run.manifest.suite_folder or "."), parse_document("{}", str(run.path)))
    index = [spec.label for spec in suite.networks].index(plan.network)
    network, (tasks,) = load_network(source, index, [plan.device], workers, plan.recipe)
    if network.digest_with(tasks) != plan.network_digest:
        raise InputError(f"{plan.network} has changed since the run, or its libraries have; restore it, or run again")
    return network
