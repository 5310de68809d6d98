"""`collect`, `import`, `train` and `evaluate`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from harness.cli.models import Plugins
from harness.cli.output import Exit, complain, results_console
from harness.cli.reports import AsJson
from harness.cli.suites import SuiteName
from harness.errors import InputError

Data = Annotated[
    list[Path], typer.Option("--data", metavar="DATA...", help="Folders that collect or import wrote; shipped/train.")
]
# Click's options take one value, so the further folders of `--data A B` arrive as arguments.
MoreData = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="DATA")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model.")]
SplitName = Annotated[
    str | None,
    typer.Option("--split", metavar="SPLIT", help="within-task, by-task, by-network[=NAME,...], by-target[=NAME,...]."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Seeds the split and the training.")]


@contextmanager
def _interruptible(consolation: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        complain(f"Interrupted. {consolation}")
        raise typer.Exit(Exit.INTERRUPTED) from None


def collect(
    suite: SuiteName, out: Annotated[Path, typer.Option(metavar="DATA", help="The data set's folder.")]
) -> None:
    """Measure programs for a suite's tasks into a data set, or carry on with it."""
    from harness.collect import collecting

    with _interruptible("What was measured is kept, and the same command carries on."):
        totals = collecting.collect(suite, out.expanduser())
    for part in totals:
        side = "held-out" if part.held_out else "training"
        print(f"{part.device}: {part.programs} {side} programs of {part.tasks} tasks, {part.valid} valid")
    print(f"Data: {out}")


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise typer.BadParameter(f"a share lies between 0 and 1; for {value:g}% write {value / 100:g}")
    return value


def import_logs(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Logs, or folders of them.")],
    device: Annotated[str, typer.Option(metavar="NAME", help="The machine that they were measured on.")],
    out: Annotated[Path, typer.Option(metavar="DATA", help="The data set's folder.")],
    hold_out: Annotated[
        float, typer.Option(metavar="SHARE", callback=_share, help="Keep this share of the tasks for testing.")
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Read Ansor, TenSet or AutoTVM logs, or MetaSchedule databases, into a data set."""
    from harness.datasets.logs import importing

    with _interruptible("The same command starts again."):
        found = importing.import_logs([p.expanduser() for p in paths], device, out.expanduser(), hold_out, complain)
    counts = {"records": found.records, "valid": found.valid, "tasks": len(found.workloads)}
    if as_json:
        print(json.dumps({"format": 1, **counts, "skipped_lines": found.skipped_lines, "devices": found.devices}))
        return
    print("{records} records, {valid} valid, of {tasks} tasks".format(**counts) + f"; {found.skipped_lines} skipped")
    print(f"Data: {out}")


def train(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    data: Data,
    out: Annotated[Path, typer.Option(metavar="WEIGHTS", help="The folder for the weights.")],
    more_data: MoreData = None,
    plugin: Plugins = None,
    assignments: Assignments = None,
    split: SplitName = None,
    seed: Seed = 0,
    start: Annotated[
        str | None, typer.Option("--from", metavar="WEIGHTS", help="Fine-tune these weights, or shipped.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="The device to train for. Default: the last DATA's.")
    ] = None,
    target_share: Annotated[
        float | None, typer.Option(metavar="SHARE", callback=_share, help="Use only this share of its records.")
    ] = None,
    prune: Annotated[float, typer.Option(metavar="SHARE", callback=_share, help="Drop this share of all records.")] = 0,
    prune_by: Annotated[Literal["importance", "random"], typer.Option(help="Which records go.")] = "importance",
) -> None:
    """Train a model on data sets; with a split, on its training side."""
    from harness.datasets.splits import Split
    from harness.offline import training
    from harness.offline.selection import Selection

    selection = Selection(target, target_share, prune, prune_by == "random")
    paths, division = [*data, *(more_data or [])], None if split is None else Split.parse(split)
    with _interruptible(f"{out} is as it was."):
        card = training.train(
            model, paths, out, plugin or [], assignments or [], start, division, selection, seed, complain
        )
    print(f"Trained {card.model} on {card.records} records of {len(card.tasks)} tasks in {card.seconds:g} s")
    print(f"Weights: {out}")


def evaluate(
    models: Annotated[str, typer.Option(metavar="MODEL,...", help="The models to score.")],
    data: Data,
    more_data: MoreData = None,
    weights: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=DIR", help="A model's weights, or shipped.")
    ] = None,
    plugin: Plugins = None,
    assignments: Assignments = None,
    split: SplitName = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score models on data sets. With a split, score its test side, and train models without weights on the other."""
    from harness.datasets.splits import Split
    from harness.offline import evaluating
    from harness.report.evaluation import evaluation_table
    from harness.report.tables import print_table

    if not (names := [name for name in models.split(",") if name.strip()]):
        raise InputError("--models names no model; `tunebench models` lists them")
    paths, division = [*data, *(more_data or [])], None if split is None else Split.parse(split)
    with _interruptible("The features computed so far are cached."):
        found = evaluating.evaluate(
            names, paths, plugin or [], assignments or [], weights or [], division, seed, complain
        )
    if as_json:
        print(found.model_dump_json(indent=2))
        for model in found.models:
            if model.error or model.seen_tasks:
                complain(
                    f"warning: {model.model}: {model.error or f'it was trained on {model.seen_tasks} test task(s)'}"
                )
    elif table := evaluation_table(found.models):
        print_table(results_console(), table)
        print(f"\n{found.programs} valid programs of {found.tasks} tasks.")
        if found.agreement is not None:
            print(f"A second timing of {found.repeats} of them has pairwise accuracy {found.agreement:.3f}.")
    if any(model.status == "failed" for model in found.models):
        raise typer.Exit(Exit.FAILED)
