"""`collect`, `import`, `train` and `evaluate`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from harness.api import offline, options
from harness.cli.members import Plugins
from harness.cli.output import Exit, complain, results_console
from harness.cli.reports import AsJson
from harness.cli.suites import SuiteName

Data = Annotated[
    list[Path],
    typer.Option("--data", metavar="DATA...", help="Folders that collect or import wrote; shipped/train; public/v100."),
]
# Click's options take one value, so the further folders of `--data A B` arrive as arguments.
MoreData = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="DATA")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the model.")]
SplitName = Annotated[
    str | None,
    typer.Option("--split", metavar="SPLIT", help="within-task, by-task, by-network[=NAME,...], by-target[=NAME,...]."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds the split and the training.")]


@contextmanager
def interruptible(resume_hint: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        complain(f"Interrupted. {resume_hint}")
        raise typer.Exit(Exit.INTERRUPTED) from None


def collect(
    suite: SuiteName, out: Annotated[Path, typer.Option(metavar="DATA", help="The data set's folder.")]
) -> None:
    """Measure programs for a suite's tasks into a data set, or carry on with it."""
    from harness.jobs.collect import collecting

    with interruptible("What was measured is kept, and the same command carries on."):
        totals = collecting.collect(suite, out.expanduser())
    for part in totals:
        side = "held-out" if part.held_out else "training"
        print(f"{part.device}: {part.programs} {side} programs of {part.tasks} tasks, {part.valid} valid")
    print(f"Data: {out}")


def import_logs(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Logs, or folders of them.")],
    device: Annotated[str, typer.Option(metavar="NAME", help="The machine that they were measured on.")],
    out: Annotated[Path, typer.Option(metavar="DATA", help="The data set's folder.")],
    hold_out: Annotated[float, typer.Option(metavar="SHARE", help="Keep this share of the tasks for testing.")] = 0,
    as_logged: Annotated[
        bool, typer.Option("--as-logged", help="Keep the logs' own steps, and rebuild no computation.")
    ] = False,
    plugin: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Read the logs of Ansor, TenSet, AutoTVM, MetaSchedule or Kernel Tuner into a data set."""
    from cost_models.registry import load_plugin
    from harness.datasets.logs import importing

    for path in options.paths(plugin):
        load_plugin(path)
    share = options.share("--hold-out", hold_out)
    with interruptible("The same command starts again."):
        found = importing.import_logs(
            options.paths(paths), device, out.expanduser(), share, complain, as_logged=as_logged
        )
    counts = {"records": found.records, "valid": found.valid, "tasks": len(found.workloads), "added": found.added}
    if as_json:
        more = {"skipped_lines": found.skipped_lines, "devices": found.devices, **found.fidelity.as_json()}
        print(json.dumps({"format": 1, **counts, **more}))
        return
    print(
        "{records} records, {valid} valid, of {tasks} tasks; {added} new".format(**counts)
        + f"; {found.skipped_lines} skipped"
    )
    print(found.fidelity)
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
        float | None, typer.Option(metavar="SHARE", help="Use only this share of its records.")
    ] = None,
    prune: Annotated[float, typer.Option(metavar="SHARE", help="Drop this share of all records.")] = 0,
    prune_by: Annotated[str, typer.Option(metavar="importance|random", help="Which records go.")] = "importance",
) -> None:
    """Train a model on data sets; with a split, on its training side."""
    with interruptible(f"{out} is as it was."):
        done = offline.train(
            model,
            [*data, *(more_data or [])],
            out,
            plugin=plugin,
            set=assignments,
            split=split,
            seed=seed,
            from_=start,
            target=target,
            target_share=target_share,
            prune=prune,
            prune_by=prune_by,
        )
    print(f"Trained {done.model} on {done.records} records of {done.tasks} tasks in {done.seconds:g} s")
    print(f"Weights: {out}")


def evaluate(
    models: Annotated[
        str, typer.Option(metavar="MODEL,...", help="The models to score; LABEL=MODEL gives one a label.")
    ],
    data: Data,
    more_data: MoreData = None,
    weights: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=DIR", help="A model's weights, or shipped.")
    ] = None,
    plugin: Plugins = None,
    assignments: Assignments = None,
    split: SplitName = None,
    seed: Seed = 0,
    seeds: Annotated[
        str | None, typer.Option(metavar="N", help="With a split, train this often, or with the seeds listed.")
    ] = None,
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Also score the tasks that the weights were trained on.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score models on data sets. With a split, score its test side, and train models without weights on the other."""
    from harness.datasets.origins import search_log_label
    from harness.report.evaluation import evaluation_table, remarks_on
    from harness.report.tables import print_table

    with interruptible("The features computed so far are cached."):
        found = offline.evaluate(
            models,
            [*data, *(more_data or [])],
            weights=weights,
            plugin=plugin,
            set=assignments,
            split=split,
            seed=seed,
            seeds=seeds,
            allow_seen=allow_seen,
        )
    if as_json:
        print(found.model_dump_json(indent=2))
        for model in found.models:
            for remark in remarks_on(model):
                complain(remark)
    elif table := evaluation_table(found.models):
        print_table(results_console(), table)
        print(f"\n{found.programs} valid programs of {found.tasks} tasks.")
        if label := search_log_label(found.origins):
            print(f"These are {label}.")
        if found.agreement is not None:
            print(f"A second timing of {found.repeats} of them has pairwise accuracy {found.agreement:.3f}.")
    if any(model.status == "failed" for model in found.models):
        raise typer.Exit(Exit.FAILED)
