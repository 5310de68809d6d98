"""`tune` and `profile`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.output import Exit, complain, results_console

_NETWORK = "A built-in name, an .onnx or .pt2 file, module:function, or hf:NAME_OR_FOLDER."


def _print_result(result: dict[str, Any]) -> None:
    from harness.runtimes import runtime_title

    ours = result["latency_ms"]
    print(f"{result['network']}: {ours:.4g} ms, after {result['trials']} trials")
    for own in result["baselines"]:
        ms = own["latency_ms"]
        timed = f"{ms:.4g} ms; the library takes {ours / ms:.2f} of that" if ms else f"{own['status']}: {own['error']}"
        print(f"  {runtime_title(own['runtime'])}: {timed}")
    print(f"Library: {result['library']}; load.py beside it calls it")


def tune(
    network: Annotated[str, typer.Argument(metavar="NETWORK", help=_NETWORK)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the library and its records.")],
    seconds: Annotated[
        str, typer.Option(metavar="T", help="How long to search in all, earlier searches in DIR included.")
    ] = "2m",
    threads: Annotated[int | None, typer.Option(metavar="N", help="Default: this machine's physical cores.")] = None,
    keys: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A network's key, such as phase=decode.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Make a fast, checked library of one network for this machine."""
    from harness.api import options, tuning
    from harness.report.data import to_json

    try:
        result = tuning.tune(network, out.expanduser(), seconds, threads, options.settings(keys))
    except KeyboardInterrupt:
        complain("Interrupted. The trials of all finished rounds are kept, and the same command carries on.")
        raise typer.Exit(Exit.INTERRUPTED) from None
    if as_json:
        print(to_json(**result), end="")
    if result["status"] != "ok":
        complain(f"error: no library was written: {result['error']}")
        raise typer.Exit(Exit.FAILED)
    if lacking := result["tasks"] - result["tasks_tuned"]:
        complain(f"warning: {lacking} of {result['tasks']} kernels are untuned; run again with more --seconds")
    if not as_json:
        _print_result(result)


def profile(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or what tune wrote.")],
    network: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Time each kernel of the fastest matching cell inside its network, and alone."""
    from harness.jobs.export import exporting as export
    from harness.jobs.export import profiling
    from harness.report.data import to_json
    from harness.report.profiles import profile_table
    from harness.report.tables import print_table

    found = profiling.profile(folder.expanduser(), export.Wanted(network, target, model, seed), complain)
    if as_json:
        print(to_json(**found.model_dump(exclude={"format"})), end="")
    else:
        print_table(results_console(), profile_table(found))
