"""`accept`: the record that a night's change was meant."""

from pathlib import Path
from typing import Any

from harness.api.options import PathName
from harness.errors import InputError, suggest


def accept(run: PathName, reason: str, model: str | None = None) -> dict[str, Any]:
    """Accept the change that a night brought, for one model or for all, so that `history` no longer fails on it.

    No stored result changes. Returns the record that was added to the run's folder.
    """
    from harness.store.acceptances import Acceptance
    from harness.store.folder import RunFolder
    from harness.store.stamps import now
    from harness.suite import match_label

    folder = RunFolder(Path(run).expanduser())
    manifest = folder.manifest()
    if not reason.strip():
        raise InputError("--reason is empty; say why the change is accepted")
    labels = [spec.label for spec in manifest.suite.models]
    label = None if model is None else match_label(model, labels)
    if model is not None and label is None:
        raise InputError(f"--model: {folder.path} has no model {model!r}; {suggest(model, labels)}")
    acceptance = Acceptance(
        # A shell can hand over bytes that are no text.
        reason=reason.encode(errors="replace").decode(),
        model=label,
        cells=[cell.key for cell in manifest.cells if label in (None, cell.model)],
        run_started=manifest.started,
        written=now(),
    )
    folder.add_acceptance(acceptance)
    return acceptance.model_dump(mode="json")
