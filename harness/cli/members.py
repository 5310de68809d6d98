"""`models` and `plugins`, which list what can be named, and their `check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.output import Exit
from harness.cli.reports import AsJson

models_app, plugins_app = typer.Typer(), typer.Typer()
Plugins = Annotated[list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A Python file of your own.")]
Name = Annotated[str, typer.Argument(metavar="NAME")]


def _show(key: str, rows: list[dict[str, Any]], columns: list[str], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"format": 1, key: rows}, indent=2))
        return
    widths = {column: max(len(row[column]) for row in rows) for column in columns}
    for row in rows:
        print(*(row[column].ljust(width) for column, width in widths.items()), row["description"], sep="  ")


@models_app.callback(invoke_without_command=True)
def models(context: typer.Context, as_json: AsJson = False) -> None:
    """List the cost models, or check one."""
    if not context.invoked_subcommand:
        from cost_models.models import MODELS, listed_views

        rows = [
            {"name": own.name, "description": own.description, "views": listed_views(own), "origin": own.origin}
            for own in MODELS.installed
        ]
        _show("models", rows, ["name"], as_json)


@plugins_app.callback(invoke_without_command=True)
def plugins(context: typer.Context, as_json: AsJson = False) -> None:
    """List the installed models, views, spaces, searches, runtimes and log formats, or check one."""
    if not context.invoked_subcommand:
        from harness.jobs.members.contracts import KINDS

        entries = [entry for registry, _ in KINDS.values() for entry in registry.installed]
        rows = [{key: getattr(own, key) for key in ("kind", "name", "description", "origin")} for own in entries]
        _show("plugins", rows, ["kind", "name"], as_json)


@plugins_app.command()
def check(
    kind: Annotated[str, typer.Argument(metavar="KIND", help="model, view, space, search, runtime or log-format.")],
    name: Name,
    plugin: Plugins = None,
) -> None:
    """Test that something keeps the contract of its kind."""
    from harness.jobs.members.contracts import check_member

    results = check_member(kind, name, plugin or [])
    for title, failure in results.items():
        print(f"FAILED  {title}: {failure}" if failure else f"ok      {title}")
    if any(results.values()):
        raise typer.Exit(Exit.FAILED)


@models_app.command("check")
def check_model(name: Name, plugin: Plugins = None) -> None:
    """Test that a model keeps the contract that the search relies on."""
    check("model", name, plugin)
