"""The tables behind the leaderboard: kernels, failures, what each search really did, and how to repeat it."""

import shlex
from typing import Any

import numpy as np
import yaml

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.study import Study
from harness.report.leaderboard import RUNTIME_NAMES
from harness.report.tables import NONE, Table, figure
from harness.store.reading import StoredRun
from harness.store.records import Cell, Group, Manifest

_TASKS_SHOWN = 12


def _task_table(study: Study, board: Board, network: NetworkResults) -> Table | None:
    if not network.ranked:
        return None
    shares = {
        model: np.median([cell.curve.task_ms for cell in network.models[model] if cell.is_ok], axis=0)
        for model in network.ranked
    }
    reference = study.reference if study.reference in shares else network.ranked[0]
    others = [model for model in shares if model != reference]
    with np.errstate(invalid="ignore"):
        gaps = {model: shares[model] - shares[reference] for model in others}
    interest = np.nan_to_num(np.abs(list(gaps.values())).max(axis=0) if gaps else shares[reference])

    def gap(model: str, task: int) -> str:
        if not np.isfinite(shares[model][task]):
            return "no program"
        return ("+" if 0 < gaps[model][task] < np.inf else "") + figure(float(gaps[model][task]))

    rows = [
        [
            network.group.tasks[task].name,
            network.group.tasks[task].kind.replace("_", " "),
            str(network.group.tasks[task].weight),
            figure(float(shares[reference][task])),
            *(gap(model, task) for model in others),
        ]
        for task in np.argsort(-interest, kind="stable")[:_TASKS_SHOWN]
    ]
    return Table(
        f"Kernels of {network.title} on {board.title}",
        ["Kernel", "Kind", "Count", f"{reference}, ms", *others],
        rows,
        f"Each kernel's share of the estimate with {reference}, and how many milliseconds each other model adds "
        f"or saves; medians over seeds. Largest differences first, {len(rows)} of {len(interest)} kernels.",
        text_columns=2,
    )


def _weights(cell: Cell) -> str:
    if (past := cell.pretraining) is None:
        return cell.weights or "none"
    return f"{cell.weights}: {past.records:,} records of {', '.join(past.data)}, {figure(past.seconds, ' s')}"


def _effort_table(board: Board, network: NetworkResults) -> Table:
    rows = []
    for model, cells in network.models.items():
        started = [cell for cell in cells if cell.trials]
        trials = [cell.trials for cell in started]
        rows.append(
            [
                model,
                _weights(cells[0].plan),
                " to ".join(f"{n:,}" for n in sorted({min(trials), max(trials)})) if trials else NONE,
                figure(float(np.median([cell.search_seconds for cell in started])), " s") if started else NONE,
                f"{sum(cell.failed_trials for cell in cells):,}",
                f"{sum(cell.disturbed_batches for cell in cells):,}",
            ]
        )
    return Table(
        f"Searches of {network.title} on {board.title}",
        ["Model", "Pretrained weights", "Trials a cell", "Median search", "Failed trials", "Disturbed batches"],
        rows,
        "Pretraining is off the clock. A model without weights trains only on its own cell's trials. Failed trials "
        "and disturbed batches, which were timed again, are totals over seeds.",
        text_columns=2,
    )


def network_tables(study: Study, board: Board, network: NetworkResults) -> list[Table]:
    return list(filter(None, [_task_table(study, board, network), _effort_table(board, network)]))


def problem_table(study: Study) -> Table | None:
    rows = []
    for board in study.boards:
        for network in board.networks:
            place = f"{network.title} on {board.title}"
            rows += [
                [place, f"{cell.model}, seed {cell.plan.seed}", cell.status, cell.error or NONE]
                for cell in network.cells
                if cell.is_broken
            ]
            rows += [
                [place, RUNTIME_NAMES.get(b.runtime, b.runtime), b.status, b.error or NONE]
                for b in network.baselines
                if b.status != "ok"
            ]
    return Table("Without a result", ["Network", "Cell", "Status", "Cause"], rows, text_columns=4) if rows else None


def repeat_command(run: StoredRun) -> str:
    return shlex.join(["tunebench", "run", run.manifest.suite_source, "--fresh"])


def _place(group: Group, manifest: Manifest) -> str:
    facts = [", ".join(f"{key} {value}" for key, value in group.device.target.items())]
    facts += [f"replay of {group.replay.device} from {group.replay.data}"] if group.replay else []
    facts += [f"timed on {group.hardware}"] if group.hardware else []
    facts += [f"run on {group.machine}"] if group.machine not in (None, manifest.machine) else []
    return "; ".join(facts)


def run_table(run: StoredRun) -> Table:
    manifest = run.manifest
    groups = {group.target: group for group in manifest.groups}
    rows = [
        ["Started", manifest.started.strftime("%Y-%m-%d %H:%M %Z")],
        ["Machine", str(manifest.machine)],
        *([f"Target {name}", _place(group, manifest)] for name, group in groups.items()),
        ["Versions", ", ".join(f"{name} {version}" for name, version in manifest.versions.items())],
        ["To repeat", repeat_command(run)],
    ]
    return Table(f"Run {run.path.resolve().name}", ["Item", "Value"], rows, text_columns=2)


def resolved_suite(run: StoredRun) -> str:
    suite: dict[str, Any] = run.manifest.suite.model_dump(mode="json", exclude_none=True)
    return yaml.safe_dump(suite, sort_keys=False, allow_unicode=True, default_flow_style=None)
