"""Finds what plugins register. Code from elsewhere is imported only in workers, where it can do no harm."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from cost_models.registry import Entry, callers_entries, canonical, load_plugin
from cost_models.views import VIEWS
from harness.errors import InputError
from harness.sources import Source, member_source
from harness.suite import SuiteFile
from harness.system.workers import ForkServer, WorkerFailure

IMPORT_SECONDS = 120
Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def call_in_worker(
    problem: str, workers: ForkServer, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call a function that imports a user's code. A failure is bad input, whose message starts with `problem`."""
    try:
        return workers.call(function, *arguments, timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"{problem}: {failure}") from None


def _registered_by(path: Path, workers: ForkServer) -> list[Entry]:
    return call_in_worker(f"{path}: importing the plugin failed", workers, load_plugin, path.expanduser().absolute())


def find_plugins(paths: Iterable[Path], workers: ForkServer) -> list[Entry]:
    """All that these files and the calling program register."""
    return [entry for path in paths for entry in _registered_by(path, workers)] + callers_entries()


def suite_plugins(source: SuiteFile, workers: ForkServer) -> list[Entry]:
    entries = []
    for index, written in enumerate(source.suite.plugins):
        with source.errors_at(("plugins", index)):
            entries += _registered_by(source.path(written), workers)
    return entries + callers_entries()


def call_safely(
    entries: Iterable[Entry], workers: ForkServer, function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call a function that imports `entries`: here if all are built in, and otherwise in a worker."""
    if not (foreign := [entry for entry in entries if entry.origin != "built-in"]):
        return function(*arguments)
    return call_in_worker(f"cannot use {foreign[0].kind} {foreign[0].name!r}", workers, function, *arguments)


def views_read(declared: Iterable[str], source: Source, plugins: Sequence[Entry]) -> dict[Entry, Source]:
    """The views that some code declares or mentions, and those that they in turn mention."""
    known = VIEWS.entries(plugins)
    found: dict[Entry, Source] = {}
    words = {canonical(word) for word in (*declared, *source.words)}
    while entry := next((view for view in known if view.name in words and view not in found), None):
        found[entry] = member_source(entry, VIEWS.load(VIEWS.find(entry.name, plugins)))
        words |= {canonical(word) for word in found[entry].words}
    return found
