"""The folder of an export, and which of its files are ours to replace."""

import json
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.store.atomic import recover, replacing_folder
from harness.store.folder import RunFolder
from harness.store.migrations import require_known_format, unlisted_export_files
from harness.store.stamps import file_sha256

EXPORT_FORMAT = 1
CARD, LOADER = "export.json", "load.py"
DATABASE = ("database_workload.json", "database_tuning_record.json")
TUNING_RUN = "tuning"
"""The folder, inside an export, in which `tune` keeps its run."""
_BESIDE_THE_LIBRARY = (*DATABASE, "module.json", "inputs.npz", "outputs.npz")


class _Card(BaseModel):
    """What tells a card of ours from another file of its name."""

    format: int
    network: str
    tvm_target: dict[str, Any]
    library: Literal["network.so", "network.tar"]
    files: dict[str, str] | None = None
    """The SHA-256 of each file that the export wrote."""


def _our_files(out: Path) -> set[str]:
    """The names in `out` that an export wrote, and that nobody has changed since."""
    try:
        card = _Card.model_validate_json((out / CARD).read_bytes())
    except (OSError, ValidationError):
        return set()
    require_known_format(out / CARD, card.format, EXPORT_FORMAT)
    digests = unlisted_export_files(out, card.library) if card.files is None else card.files
    return {CARD} | {name for name in digests if (out / name).is_file() and file_sha256(out / name) == digests[name]}


def require_room(out: Path, names: Collection[str] = (CARD, LOADER, "network.so", *_BESIDE_THE_LIBRARY)) -> set[str]:
    """Refuse a folder in which files of these names would harm the user's. Returns the earlier export's files."""
    recover(out)
    if not out.exists():
        return set()
    ours = _our_files(out)
    has_run = RunFolder(out / TUNING_RUN).is_claimed and not (out / CARD).exists()
    if not (out.is_dir() and (ours or has_run or all(path == out / TUNING_RUN for path in out.rglob("*")))):
        raise InputError(f"{out} holds other files and is not an export; choose a new or empty folder")
    if taken := sorted(path.name for path in out.iterdir() if path.name in names and path.name not in ours):
        raise InputError(
            f"the export would overwrite {', '.join(taken)} in {out}, which no export wrote or which changed since; "
            "move that away, or choose another --out"
        )
    return ours


def write_export(out: Path, card: dict[str, Any], files: Mapping[str, Path]) -> None:
    """Copy each file under its name. The earlier export stays until the new one is whole."""
    with replacing_folder(out, outdated=require_room(out, [CARD, *files])) as new:
        for name, source in files.items():
            shutil.copyfile(source, new / name)
        digests = {name: file_sha256(new / name) for name in sorted(files)}
        (new / CARD).write_text(json.dumps(card | {"files": digests}, indent=2) + "\n")
