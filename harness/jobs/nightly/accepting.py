"""`accept`."""

from harness.errors import InputError, suggest
from harness.jobs import options
from harness.jobs.options import PathName
from harness.store.acceptances import Acceptance
from harness.store.folder import RunFolder
from harness.store.stamps import now
from harness.suite import match_label


def accept(run: PathName, reason: str, model: str | None = None) -> Acceptance:
    """Accept a night's change, so that `history` no longer counts it as a regression. No stored result changes.

    Args:
        run: The folder of the night that brought the change.
        reason: Why the change is meant. `history` shows it beside that night.
        model: The model whose change is accepted. By default, all of the run's models.

    Returns:
        The record that was added to the run's folder, with the `reason`, the `model` and when it was `written`.
    """
    folder = RunFolder(options.path(run))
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
    return acceptance
