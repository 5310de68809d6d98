"""`compare`."""

from dataclasses import dataclass
from pathlib import Path

from harness.analysis.changes import REGRESSIONS, Change, compare_runs, is_undecided, spell_differences
from harness.analysis.nights import failures, nights_of
from harness.jobs import options
from harness.jobs.options import PathName
from harness.store.reading import StoredRun, read_run


@dataclass(frozen=True)
class CompareResult:
    """What changed from the run `base` to the run `new`."""

    base: Path
    new: Path
    regression: bool
    """True if a model got slower or began to fail, or if there are `failures`."""
    undecided: bool
    """True if there is no regression, but nothing could be compared or one seed leaves a rise in doubt."""
    changes: list[Change]
    """One for each network, target and model, with its `status` and the `reasons` for it."""
    failures: list[str]
    """What is wrong with the new run, whatever came before."""
    differences: list[str]
    """The conditions, such as the budget, that make parts of the two runs incomparable."""
    base_toolchain: dict[str, str]
    """TVM's version and commit, LLVM's version and any CUDA compiler. It is empty for a run that records none."""
    new_toolchain: dict[str, str]


def _toolchain(run: StoredRun) -> dict[str, str]:
    """On a cluster, each target can have another."""
    found: dict[str, dict[str, None]] = {}
    for group in run.manifest.groups:
        for tool, version in group.toolchain.items():
            found.setdefault(tool, {})[version] = None
    return {tool: " and ".join(versions) for tool, versions in found.items()}


def compare(base: PathName, new: PathName) -> CompareResult:
    """Tell what changed between two runs. A regression raises nothing: see the result's `regression`.

    Args:
        base: The folder of the run to hold the other to.
        new: The folder of the run to judge.
    """
    base, new = options.path(base), options.path(new)
    base_run, new_run = read_run(base), read_run(new)
    changes = compare_runs(base_run, new_run)
    failed = failures(str(new), nights_of(new_run))
    regression = bool(failed) or any(change.status in REGRESSIONS for change in changes)
    undecided = not regression and is_undecided(changes)
    differences, toolchains = spell_differences(base_run, new_run), (_toolchain(base_run), _toolchain(new_run))
    return CompareResult(base, new, regression, undecided, changes, failed, differences, *toolchains)
