"""`collect`."""

import os

from harness.jobs import options
from harness.jobs.collect import collecting
from harness.jobs.options import PathName


def collect(suite: PathName, out: PathName) -> list[collecting.Collected]:
    """Measure programs for a suite's tasks into a data set, or carry on with it.

    Args:
        suite: A YAML file, or a bundled name.
        out: The data set's folder.

    Returns:
        For each `device`, and each side (`held_out` or not), the counts of `tasks`, `programs` and `valid` programs.

    Raises:
        ModelFailure: A model or a device failed. What was measured is kept.
    """
    return collecting.collect(os.fspath(suite), options.path(out))
