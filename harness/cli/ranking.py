"""`rank`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.api import options
from harness.cli.data import Assignments, MoreData, interruptible
from harness.cli.members import Plugins
from harness.cli.output import complain, results_console, save
from harness.cli.reports import AsJson
from harness.errors import InputError


def rank(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    more_data: MoreData = None,
    plugin: Plugins = None,
    weights: Annotated[str | None, typer.Option(metavar="DIR", help="Its weights; or shipped, or none.")] = None,
    assignments: Assignments = None,
    train: Annotated[bool, typer.Option("--train", help="Train it first, on the data that the others had.")] = False,
    data: Annotated[
        list[Path] | None, typer.Option("--data", metavar="DATA...", help="Train it first, on these data sets.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the picture and any weights. Default: results/ranks/MODEL.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Place a model among the built-in ones, by the trials that it needs on recorded timings."""
    from harness.jobs.rank import ranking
    from harness.report.standings import standings_chart, standings_table
    from harness.report.tables import print_table

    if more_data and not data:
        raise InputError(f"rank takes one model, and {str(more_data[0])!r} is a second word; a file needs --plugin")
    folder = (out or ranking.usual_folder(model)).expanduser()
    named = options.paths([*data, *(more_data or [])], "--data") if data else [] if train else None
    with interruptible("Nothing was ranked."):
        found = ranking.rank(
            model, options.paths(plugin), options.settings(assignments), weights, named, folder, complain
        )
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_table(results_console(), standings_table(found))
    save(picture := folder / "rank.svg", standings_chart(found).render("svg"))
    complain(f"Picture: {picture}")
