"""The `public/...` data sets, which are downloaded and imported into the cache on first use."""

import shutil
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from rich.console import Console
from rich.progress import track

from harness.datasets.catalogue import SIDES
from harness.datasets.public.sources import PublicSet, public_sets
from harness.digests import digest
from harness.errors import InputError, complain, suggest
from harness.store.folder import cache_folder

# Raise it when an import gives other records, so that a cached set is made anew.
_IMPORT_VERSION = 1
Item = TypeVar("Item")


def public_data(named: Path, held_out: bool = False) -> Path | None:
    """The folder that a name such as `public/v100/train` stands for. With `held_out`, its test side if it has one."""
    words = [word.lower() for word in named.parts]
    if words[:1] != ["public"]:
        return None
    side = words.pop() if words[-1] in SIDES.values() else None
    sets = {known.name.lower(): known for known in public_sets()}
    if (found := sets.get("/".join(words))) is None:
        advice = suggest("/".join(words), [known.name for known in sets.values()])
        raise InputError(f"{named}: no such folder, and no such public data set; {advice}")
    if side and not found.source.hold_out:
        raise InputError(f"{found.name} has no training and test sides; name it whole")
    return _imported(found) / (side or (SIDES[True] if held_out and found.source.hold_out else ""))


def _with_progress(title: str, items: Collection[Item]) -> Iterable[Item]:
    console = Console(stderr=True, markup=False)
    if not console.is_terminal:
        complain(f"{title} {len(items)} files")
    return track(items, title, console=console, disable=not console.is_terminal, transient=True)


def _imported(found: PublicSet) -> Path:
    from harness.datasets.logs.importing import import_logs
    from harness.datasets.public.downloads import download

    version = digest(_IMPORT_VERSION, found.source.hold_out, [file.sha256 for file in found.files])
    if (folder := cache_folder() / found.name / version).is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Whole downloads stay until the set is made, so that an interrupted command carries on.
    logs, unfinished = folder.with_name(".logs"), folder.with_name(".unfinished")
    with FileLock(folder.with_name(".lock")):
        if not folder.is_dir():
            complain(f"{found.name}: {found.source.credit}")
            paths = [download(file, found.source, logs) for file in _with_progress("Downloading", found.files)]
            shutil.rmtree(unfinished, ignore_errors=True)
            progress = partial(_with_progress, "Importing")
            device = Path(found.name).name
            done = import_logs(paths, device, unfinished, found.source.hold_out, complain, progress=progress)
            counts = f"{done.records} records, {done.valid} valid"
            complain(f"{counts}; {done.fidelity}" if done.fidelity.exact else counts)
            (unfinished / "README.md").write_text(f"{found.source.credit}\n")
            unfinished.rename(folder)
            shutil.rmtree(logs)
    return folder
