"""`run_suite`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.jobs import options
from harness.jobs.options import PathName
from harness.jobs.output import FolderResult
from harness.store.folder import RunFolder
from harness.suite import load_suite


@dataclass(frozen=True)
class RunResult(FolderResult):
    """A run's `folder`, its HTML `page` and its JSON `report`. It stands for the folder wherever a path goes."""

    page: Path
    report: dict[str, Any]
    ok: bool
    """False if any cell failed, hung, gave a wrong output or is damaged."""


def run_suite(
    path: PathName,
    out: PathName | None = None,
    *,
    only: str | Sequence[str] | None = None,
    fresh: bool = False,
    deadline: str | float | None = None,
    scheduler: str | None = None,
    show: bool = False,
) -> RunResult:
    """Run a suite, or carry on with its unfinished run. A cell that fails raises nothing: see the result's `ok`.

    Args:
        path: A YAML file, or a bundled name such as `"quick"`.
        out: The run folder. By default, the suite's newest unfinished run under `results/runs`, or a new one there.
        only: Run only the cells of these models.
        fresh: Start again, and set earlier results aside.
        deadline: End cleanly by then: seconds, a duration such as `"8h"`, a time such as `"06:30"`, or an ISO date.
        scheduler: The address of a Dask scheduler, over whose workers the cells are spread.
        show: Print the report's tables, as the command does.
    """
    # The imports take seconds, which count towards the deadline.
    started = time.monotonic()
    from harness.jobs.run.deadline import seconds_until
    from harness.jobs.run.execute import execute

    name = os.fspath(path)
    models = None if only is None else options.names(only)
    stop_at = None if deadline is None else started + seconds_until(deadline)
    folder = execute(load_suite(name), name, options.path(out) if out else None, models, fresh, stop_at, scheduler)

    from harness.analysis.cells import FAILURES
    from harness.api.reports import load_report

    page = folder / "report.html"
    report = load_report(folder, out=page, show=show).json
    # Until here the run counts as unfinished, so that an interrupted report is made by the same command.
    RunFolder(folder).unreported.unlink(missing_ok=True)
    is_ok = not any(cell["status"] in (*FAILURES, "damaged") for cell in report["cells"])
    return RunResult(folder, page, report, is_ok)
