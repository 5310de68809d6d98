"""Running a suite, and reading its report. Imports wait until they are needed, which keeps the command line quick."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.api import options
from harness.errors import complain

if TYPE_CHECKING:
    from harness.analysis.study import Study


@dataclass(frozen=True)
class RunResult:
    """Usable wherever a path is expected, as the run's folder."""

    folder: Path
    page: Path
    """The HTML report."""
    report: dict[str, Any]
    """What `tunebench report --format json` prints."""
    ok: bool
    """False if any cell failed, hung, gave a wrong output or is damaged."""

    def __fspath__(self) -> str:
        return str(self.folder)


def run_suite(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    only: str | Sequence[str] | None = None,
    fresh: bool = False,
    deadline: str | float | None = None,
    scheduler: str | None = None,
) -> RunResult:
    """Run a suite, given as a path or a bundled name, as `tunebench run` does. Bad input raises `InputError`.

    `deadline` is a number of seconds, a duration such as "8h", or a time of day such as "06:30".
    `scheduler` is the address of a Dask scheduler.
    """
    return run_and_show(path, out, only, fresh, deadline, scheduler, lambda *_: None)


def run_and_show(
    path: options.PathName,
    out: options.PathName | None,
    only: str | Sequence[str] | None,
    fresh: bool,
    deadline: str | float | None,
    scheduler: str | None,
    show: Callable[["Study", Path], None],
) -> RunResult:
    """The run counts as unfinished until `show` has had its study and its page."""
    started = time.monotonic()
    import json

    from harness.analysis.cells import FAILURES
    from harness.jobs.run.deadline import seconds_until
    from harness.jobs.run.execute import execute
    from harness.store.atomic import write_atomically
    from harness.store.folder import RunFolder
    from harness.suite import load_suite

    only = None if only is None else options.names(only)
    stop_at = None if deadline is None else started + seconds_until(deadline)
    named, place = os.fspath(path), None if out is None else Path(out).expanduser()
    folder = execute(load_suite(named), named, place, only, fresh, stop_at, scheduler)

    from harness.report.data import json_report
    from harness.report.html import html_report

    study = read_study(folder)
    report = json.loads(json_report(study, []))
    write_atomically(folder / "report.html", html_report(study, []).encode())
    show(study, folder / "report.html")
    RunFolder(folder).unreported.unlink(missing_ok=True)
    is_ok = not any(cell["status"] in (*FAILURES, "damaged") for cell in report["cells"])
    return RunResult(folder, folder / "report.html", report, is_ok)


class Report(dict[str, Any]):
    """The JSON report, with each of its tables as a pandas frame. Its keys are attributes too."""

    def __init__(self, plain: dict[str, Any]) -> None:
        import pandas as pd

        self.json = plain
        """As `tunebench report --format json` prints it."""
        is_table = {key for key, own in plain.items() if isinstance(own, list) and key != "notes"}
        super().__init__({key: pd.DataFrame(own) if key in is_table else own for key, own in plain.items()})

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a report has no {name!r}; it has {', '.join(self)}")
        return self[name]


def read_study(
    folders: options.PathNames, latency_target: str | float | None = None, reference: str | None = None
) -> "Study":
    from harness.analysis.study import make_study
    from harness.store.reading import read_run

    rule = None if latency_target is None else options.latency_target(latency_target)
    runs = [read_run(path) for path in {path.resolve(): path for path in options.paths(folders, "DIR")}.values()]
    for damage in (cell.damage for run in runs for group in run.groups for cell in group.cells if cell.damage):
        complain(f"warning: {damage}")
    return make_study(runs, rule, reference)


def load_report(
    *folders: options.PathName, latency_target: str | float | None = None, reference: str | None = None
) -> Report:
    """The report on one or more runs, finished or not, as `tunebench report` makes it."""
    import json

    from harness.report.data import json_report

    return Report(json.loads(json_report(read_study(folders, latency_target, reference), [])))
