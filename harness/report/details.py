"""The tables behind the leaderboard: kernels, failures, what each search really did, and how to repeat it."""

import json
import shlex
from typing import Any

import numpy as np
import yaml

from harness.analysis.boards import Board, NetworkResults
from harness.analysis.study import Study
from harness.report.leaderboard import ratio_text
from harness.report.profiles import profile_tables
from harness.report.tables import NONE, Table, decimals_for, figure
from harness.runtimes import runtime_title
from harness.store.manifest import Cell, Group, Manifest
from harness.store.reading import StoredRun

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

    # A difference that is lost in the largest kernel's last digit is no difference.
    decimals = decimals_for(max(share for own in shares.values() for share in [*own, 0] if share < np.inf))

    def ms(value: float, sign: str = "") -> str:
        if not np.isfinite(value):
            return NONE
        return f"{value:{sign},.{decimals}f}" if round(value, decimals) else "0"

    def gap(model: str, task: int) -> str:
        return ms(gaps[model][task], "+") if np.isfinite(shares[model][task]) else "no program"

    rows = [
        [
            network.group.tasks[task].name,
            network.group.tasks[task].kind.replace("_", " "),
            str(network.group.tasks[task].weight),
            ms(shares[reference][task]),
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


def _paper_table(study: Study, board: Board) -> Table | None:
    rows = []
    for c in study.against_reference(board):
        factors = [NONE] * 2
        if c.cmat is not None:
            factors = [figure((1 + c.cmat / 100) / c.whole_search_gain), f"{round(c.cmat):+,}%"]
        ratios = [
            ratio_text(c.speedup_seconds),
            figure(c.summed_speedup),
            *map(ratio_text, (c.speedup_trials, c.latency_ratio)),
        ]
        rows.append([c.model, *ratios, figure(c.whole_search_gain), *factors])
    columns = ["Model", "Speed-up", "Summed", "In trials", "Latency ratio", "Whole search", "Latency gain", "CMAT"]
    caption = (
        "The first three are at the stated target. CMAT is the product of the two gains before it, less one. A model "
        "that only spends its budget sooner gets a high CMAT, though its network is no faster."
    )
    title = f"The papers' figures, against {study.reference} on {board.title}"
    return Table(title, columns, rows, caption) if rows else None


def _settings_table(board: Board) -> Table | None:
    settings = {cell.model: cell.plan.settings for network in board.networks for cell in network.cells}
    rows = [
        [model, ", ".join(f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in own.items())]
        for model, own in settings.items()
        if own
    ]
    return Table(f"Settings on {board.title}", ["Model", "Settings"], rows, text_columns=2) if rows else None


def detail_tables(study: Study, board: Board) -> list[Table]:
    tables = [_paper_table(study, board)]
    for network in board.networks:
        tables += [_task_table(study, board, network), *profile_tables(network), _effort_table(board, network)]
    return list(filter(None, [*tables, _settings_table(board)]))


def problem_table(study: Study) -> Table | None:
    rows = []
    for board in study.boards:
        for network in board.networks:
            place = f"{network.title} on {board.title}"
            rows += [
                [place, f"{cell.model}, seed {cell.plan.seed}", cell.status, cell.error or NONE]
                for cell in network.cells
                if cell.is_broken or cell.status == "damaged"
            ]
            rows += [
                [place, runtime_title(b.runtime), b.status, b.error or NONE]
                for b in network.baselines
                if b.status != "ok"
            ]
    return (
        Table("Without a result", ["Network", "Cell", "Status", "Cause"], rows, text_columns=4, key_columns=2)
        if rows
        else None
    )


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
