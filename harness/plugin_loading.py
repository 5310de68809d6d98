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


def _registered_by(path: Path, workers: ForkServer) -> list[Entry]:
    try:
        return workers.call(load_plugin, path.expanduser().absolute(), timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"{path}: importing the plugin failed: {failure}") from None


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
    try:
        return workers.call(function, *arguments, timeout=IMPORT_SECONDS)
    except WorkerFailure as failure:
        raise InputError(f"cannot use {foreign[0].kind} {foreign[0].name!r}: {failure}") from None


def views_read(declared: Iterable[str], source: Source, plugins: Sequence[Entry]) -> dict[Entry, Source]:
    """The views that some code declares or mentions, and those that they in turn mention."""
    known, found = VIEWS.entries(plugins), {}
    words = {canonical(word) for word in (*declared, *source.words)}
    while entry := next((own for own in known if own.name in words and own not in found), None):
        found[entry] = member_source(entry, VIEWS.load(VIEWS.find(entry.name, plugins)))
        words |= {canonical(word) for word in found[entry].words}
    return found
