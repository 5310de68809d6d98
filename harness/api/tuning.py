"""`tune`: one network, our best model and a time budget. It is a run of one cell, and then an export."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.analysis.cells import group_results
from harness.errors import InputError, complain
from harness.jobs.export import exporting as export
from harness.jobs.run.execute import execute
from harness.store.exports import TUNING_RUN, require_room
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.suite import SuiteFile
from harness.suite.document import Document, Place
from harness.suite.load import checked_suite
from harness.suite.networks import from_shorthand

_SUITE = {
    "name": "tune",
    "models": [{"name": "footprint", "weights": "shipped"}],
    "baselines": ["torch", "onnxruntime", "openvino"],
    "final_timings": 3,
}
_OPTIONS = {"budget": "--seconds", "targets": "--threads"}


class _CommandLine(Document):
    """A mistake is placed by the option that it was made in."""

    def locate(self, place: Place) -> str:
        return _OPTIONS.get(str(place[0]) if place else "", self.name)


def _suite(network: str, seconds: str, threads: int | None, keys: dict[str, Any]) -> SuiteFile:
    target = {"name": "host", "threads": threads}
    given = {"networks": [from_shorthand(network) | keys], "targets": [target], "budget": {"seconds": seconds}}
    return checked_suite(_SUITE | given, Path.cwd(), _CommandLine(network))


def _require_no_other_run(folder: RunFolder) -> None:
    if folder.is_run and (name := folder.manifest().suite.name) != _SUITE["name"]:
        raise InputError(f"{folder.path} is a run of the suite {name}, which tune would replace; choose another --out")


def tune(network: str, out: Path, seconds: str, threads: int | None, keys: dict[str, Any]) -> dict[str, Any]:
    """What `tunebench tune --json` prints. Only a network that passed its check is exported."""
    source, is_new = _suite(network, seconds, threads, keys), not out.exists()
    require_room(out)
    _require_no_other_run(RunFolder(out / TUNING_RUN))
    try:
        run = read_run(execute(source, network, out / TUNING_RUN, carries_on=True))
    except InputError:
        with suppress(OSError):
            if is_new:
                out.rmdir()
        raise
    RunFolder(run.path).unreported.unlink()
    (cell,), baselines = group_results(run, group := run.groups[0])
    card = export.export(run.path, out, export.Wanted(), complain) if cell.is_ok else None
    return {
        "status": cell.status,
        "error": cell.error,
        "network": group.plan.network,
        "revision": group.plan.recipe.revision,
        "library": card and str(out / str(card["library"])),
        "latency_ms": cell.latency_ms,
        "baselines": [{key: value for key, value in vars(own).items() if key != "run"} for own in baselines],
        "trials": cell.trials,
        "search_seconds": cell.search_seconds,
        "tasks": group.plan.kernel_count,
        "tasks_tuned": cell.tasks_tuned,
        "fallbacks": list(cell.fallbacks),
    }
