"""`rank`."""

import os

from harness.errors import complain
from harness.jobs import options
from harness.jobs.options import PathName, PathNames, Settings
from harness.jobs.output import save
from harness.jobs.rank import ranking
from harness.report.standings import Ranked, standings_chart


def rank(
    model: str,
    *,
    plugin: PathNames | None = None,
    weights: PathName | None = None,
    set: Settings | None = None,
    train: bool = False,
    data: PathNames | None = None,
    out: PathName | None = None,
) -> Ranked:
    """Place a model among the built-in ones, by the trials that it needs on recorded timings.

    Args:
        model: The model's name.
        plugin: Python files that register models or views.
        weights: A folder, `"shipped"` or `"none"`. By default it has its shipped weights, if there are any.
        set: The model's settings.
        train: Train it first, on the data that the built-in models had.
        data: Train it first, on these data sets.
        out: The folder for the picture `rank.svg` and any new weights. By default, `results/ranks/MODEL`.

    Returns:
        An object with the keys of the command's JSON. Its `ranking` has a row for each model, the best first.

    Raises:
        ModelFailure: The model raised, crashed or hung.
    """
    folder = options.path(out or ranking.usual_folder(model))
    training_data = options.paths(data) if data or train else None
    start = os.fspath(weights) if weights else None
    ranked = ranking.rank(model, options.paths(plugin), options.settings(set), start, training_data, folder, complain)
    save(picture := folder / "rank.svg", standings_chart(ranked).render("svg"))
    complain(f"Picture: {picture}")
    return ranked
