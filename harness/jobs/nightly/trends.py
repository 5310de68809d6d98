"""`history`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.history import History, make_history
from harness.errors import InputError
from harness.jobs import options
from harness.jobs.options import PathName
from harness.jobs.output import default_page, save
from harness.report.trends import history_page
from harness.store.folder import DamagedRecord, RunFolder
from harness.store.reading import StoredRun, read_run


@dataclass(frozen=True)
class HistoryResult(History):
    """The count of `nights`, their `series` of trends, the last night's `failures`, and what was `accepted`."""

    regression: bool
    """True while a regression stands, or if there are `failures`."""
    undecided: bool
    """True if there is no regression, but one seed leaves a rise in doubt."""
    page: Path
    folders: dict[str, Path]
    """Each night's folder, by its name."""


def _night_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    # A link such as `latest` is not another night.
    if not (paths := {path.resolve() for path in folder.iterdir() if RunFolder(path).is_run}):
        hint = "it is one run; name the folder that holds it" if RunFolder(folder).is_run else "none has a run.json"
        raise InputError(f"{folder} holds no run folders: {hint}")
    return sorted(paths, key=lambda path: (path.name, path))


def _nightly_runs(paths: list[Path], notes: list[str], failures: list[str]) -> Iterator[StoredRun]:
    """One at a time, so that a year of them need not fit in memory. Only its name dates a run that cannot be read."""
    for path in paths:
        try:
            yield read_run(path, brief=True)
        except DamagedRecord as error:
            (failures if path == paths[-1] else notes).append(f"{error}; that night is left out.")


def history(folder: PathName, *, out: PathName | None = None) -> HistoryResult:
    """Find the trends over nightly runs, and draw them. A regression raises nothing: see the result's `regression`.

    Args:
        folder: The folder that holds the run folders.
        out: The HTML page to write. By default, `history.html` in `folder`.
    """
    folder = options.path(folder)
    paths = _night_folders(folder)
    notes, unread = list[str](), list[str]()
    found = make_history(_nightly_runs(paths, notes, unread), notes)
    if not found.nights:
        raise InputError(f"no run in {folder} can be read: {unread[0]}")
    found.failures.extend(unread)
    page = options.path(out) if out else default_page(folder / "history.html")
    save(page, history_page(found).encode())
    folders = {path.name: path for path in paths}
    return HistoryResult(
        **vars(found), regression=found.is_regressed, undecided=found.is_undecided, page=page, folders=folders
    )
