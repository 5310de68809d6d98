"""`models` and `models check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.output import Exit

app = typer.Typer()
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A file with models of your own.")]


@app.callback(invoke_without_command=True)
def models(
    context: typer.Context, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """List the cost models, or check one."""
    if context.invoked_subcommand:
        return
    from cost_models.registry import installed

    entries = installed()
    if as_json:
        rows = [{"name": e.name, "description": e.description, "views": e.views, "origin": e.origin} for e in entries]
        print(json.dumps({"format": 1, "models": rows}, indent=2))
        return
    width = max(len(entry.name) for entry in entries)
    for entry in entries:
        print(f"{entry.name:{width}}  {entry.description}")


@app.command()
def check(name: Annotated[str, typer.Argument(metavar="NAME")], plugin: Plugins = None) -> None:
    """Test that a model keeps the contract that the search relies on."""
    from harness.models.planning import check_contract
    from harness.workers import fork_server

    with fork_server() as workers:
        results = check_contract(name, [path.absolute() for path in plugin or []], workers)
    for title, failure in results.items():
        print(f"FAILED  {title}: {failure}" if failure else f"ok      {title}")
    if any(results.values()):
        raise typer.Exit(Exit.FAILED)
