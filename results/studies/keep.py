"""Stores a finished run as a reference result: python -m results.studies.keep RUN NAME"""

import gzip
import json
import shutil
from pathlib import Path

import typer

from harness.store.folder import RunFolder
from results.studies import RESULTS

_LEFT_OUT = shutil.ignore_patterns(".*", "files", "log.txt", "report.html")


def _forget_suite_folder(file: Path) -> None:
    """A bundled suite has a name, but any other has a path of the machine that ran it."""
    manifest = json.loads(file.read_text())
    if (suite := Path(manifest["suite_source"])).is_absolute():
        file.write_text(json.dumps(manifest | {"suite_source": suite.name}, separators=(",", ":")))


def keep(run: Path, name: str) -> None:
    """Replaces results/NAME. The trials are compressed, and what a report does not read is left out."""
    folder = RESULTS / name
    if not RunFolder(run).is_run or run.resolve() == folder.resolve():
        raise typer.BadParameter(f"{run} must be a run folder other than {folder}")
    if folder.exists() and not RunFolder(folder).is_run:
        raise typer.BadParameter(f"{folder} is not a run, so it is not replaced")
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(run, folder, ignore=_LEFT_OUT)
    _forget_suite_folder(folder / "run.json")
    for trials in folder.glob("cells/*/trials.jsonl"):
        trials.with_suffix(".jsonl.gz").write_bytes(gzip.compress(trials.read_bytes(), mtime=0))
        trials.unlink()


if __name__ == "__main__":
    typer.run(keep)
