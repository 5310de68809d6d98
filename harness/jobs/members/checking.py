"""`models check` and `plugins check`."""

from dataclasses import dataclass

from cost_models.registry import canonical
from harness.errors import InputError, suggest
from harness.jobs import options
from harness.jobs.members.contracts import KINDS, run_contract
from harness.jobs.options import PathNames
from harness.plugin_loading import find_plugins
from harness.system.workers import WorkerFailure, fork_server

_CONTRACT_SECONDS = 600


@dataclass(frozen=True)
class ContractResult:
    """The `checks` by title, each with its failure or None. It is `ok` if none failed."""

    checks: dict[str, str | None]
    ok: bool


def plugins_check(kind: str, name: str, *, plugin: PathNames | None = None) -> ContractResult:
    """Test that something keeps the contract of its kind.

    Args:
        kind: `"model"`, `"view"`, `"space"`, `"search"`, `"runtime"` or `"log-format"`.
        name: The name that it is registered under.
        plugin: Python files that register it, or the views that it reads.
    """
    if canonical(kind) not in KINDS:
        raise InputError(f"unknown kind {kind!r}; {suggest(kind, KINDS)}")
    registry, _ = KINDS[canonical(kind)]
    with fork_server() as workers:
        entries = find_plugins(options.paths(plugin), workers)
        try:
            checks = workers.call(run_contract, registry.find(name, entries), entries, timeout=_CONTRACT_SECONDS)
        except WorkerFailure as failure:
            checks = {"runs to the end": str(failure)}
    return ContractResult(checks, ok=not any(checks.values()))


def models_check(name: str, *, plugin: PathNames | None = None) -> ContractResult:
    """Test that a model keeps the contract that the search relies on. It is `plugins_check` for the kind `"model"`."""
    return plugins_check("model", name, plugin=plugin)
