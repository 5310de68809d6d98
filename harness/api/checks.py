"""`check`."""

import os

from harness.errors import complain
from harness.jobs.options import PathName
from harness.jobs.run.preview import Preview, preview


def check(suite: PathName, *, deep: bool = False) -> Preview:
    """Validate a suite without running it.

    Args:
        suite: A YAML file, or a bundled name such as `"quick"`.
        deep: Also check each network against its source, and try the targets and the weights.

    Returns:
        The `suite` with its defaults filled in, its `models` by label, the `threads` of each target, the `tasks` of
        each imported network, the run's estimated `seconds`, and in `power` the differences that it can detect.
    """
    return preview(os.fspath(suite), deep, complain)
