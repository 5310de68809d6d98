"""`run`, `check` and `export`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.output import Exit, complain, results_console

if TYPE_CHECKING:
    from harness.analysis.study import Study

SuiteName = Annotated[str, typer.Argument(metavar="SUITE", help="A YAML file, or a bundled name such as quick.")]


def _show(study: "Study", page: Path) -> None:
    from harness.report.text import print_report

    print_report(console := results_console(), study, [])
    console.print(f"Report: {page}", soft_wrap=True)


def run(
    suite: SuiteName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. Default: a dated one under results/runs.")
    ] = None,
    only: Annotated[str | None, typer.Option(metavar="MODEL,...", help="Run only these models' cells.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start again; earlier results are set aside.")] = False,
    deadline: Annotated[
        str | None, typer.Option(metavar="WHEN", help="End cleanly by then: 8h, 06:30 or an ISO date and time.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread cells over a Dask cluster.")] = None,
) -> None:
    """Run a suite, or carry on with its unfinished run."""
    from harness.api.runs import run_and_show

    try:
        result = run_and_show(suite, out, only, fresh, deadline, scheduler, _show)
    except KeyboardInterrupt:
        again = "the same command, without --fresh," if fresh else "the same command"
        complain(f"Interrupted. Finished cells are kept, and {again} carries on.")
        raise typer.Exit(Exit.INTERRUPTED) from None
    if not result.ok:
        raise typer.Exit(Exit.FAILED)


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR2", help="The folder to write.")],
    network: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
) -> None:
    """Write the fastest matching cell's network as a library, and its records as a MetaSchedule database."""
    from harness.jobs.export import exporting

    wanted = exporting.Wanted(network, target, model, seed)
    card = exporting.export(folder.expanduser(), out.expanduser(), wanted, complain)
    print("{network} / {target} / {model} / seed {seed}".format(**card))
    print(f"Library: {out / str(card['library'])}")


def check(
    suite: SuiteName,
    deep: Annotated[bool, typer.Option("--deep", help="Also import the networks and try the targets.")] = False,
) -> None:
    """Validate a suite, and print its plan and about how long it will take."""
    from harness.jobs.run.preview import preview
    from harness.system.progress import format_duration

    found = preview(suite, deep, complain)
    plan = found.suite
    sizes = [max(len(plan.networks), 1), len(plan.targets), len(plan.models), len(plan.seeds)]
    cells, product = math.prod(sizes), " x ".join(map(str, sizes))
    print(f"{plan.name}: {cells} cell{'s' * (cells > 1)} (networks x targets x models x seeds = {product})")
    for network in plan.networks:
        facts = [f"{key} {value}" for key, value in network.variant.items() if value not in (None, {})]
        facts += [f"{network.source} {getattr(network, network.source)}"] if network.source else []
        facts += [f"tasks {found.tasks[network.label]}"] if network.label in found.tasks else []
        facts += [f"latency target {network.latency_target}"] if network.latency_target else []
        print(f"  network    {network.label}: {', '.join(facts)}")
    for target in plan.targets:
        threads = found.threads[target.name]
        options = [f"{key} {value}" for key, value in (target.tvm or {}).items()]
        options = options or [f"replay of {target.replay}" if target.replay else "this machine's CPU"]
        options += [f"{target.rpc.key} at {target.rpc.host}:{target.rpc.port}"] if target.rpc else []
        print(f"  target     {target.name}: {', '.join(options + [f'threads {threads}'] * bool(threads))}")
    for spec, (label, model) in zip(plan.models, found.models.items(), strict=True):
        facts = [f"{model.entry.name} ({model.entry.origin})", f"weights {model.weights_name or 'none'}"]
        facts += [spec.effort] if spec.effort else []
        print(f"  model      {label}: {', '.join([*facts, *(f'{k} {v}' for k, v in model.settings.items())])}")
    print(f"  seeds      {', '.join(map(str, plan.seeds))}")
    print(f"  budget     {plan.budget}")
    print(f"  search     {plan.search}")
    print(f"  reach      {plan.latency_target}")
    print(f"  baselines  {', '.join(plan.baselines) or 'none'}")
    print(*found.power, f"Estimated duration: about {format_duration(found.seconds)} on this machine", sep="\n")
