"""`export`: one cell's network and records, for plain TVM."""

import errno
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cost_models import Task
from harness.analysis.cells import CellResult, cell_results
from harness.errors import InputError, ModelFailure, suggest
from harness.networks.imported import ImportedNetwork
from harness.networks.loading import load_network
from harness.runtimes.base import Deployment
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.exports import DATABASE, EXPORT_FORMAT, LOADER, require_room, write_export
from harness.store.folder import RunFolder
from harness.store.outcomes import Trial
from harness.store.reading import StoredGroup, StoredRun, read_run
from harness.store.trials import fastest, leading_trials, read_records
from harness.suite import SuiteFile, match_label
from harness.suite.document import parse_document
from harness.system.workers import ForkServer, WorkerFailure, fork_server

_LOADER = Path(__file__).with_name("loader.py")


@dataclass(frozen=True)
class Wanted:
    network: str | None = None
    target: str | None = None
    model: str | None = None
    seed: int | None = None


def choose_cell(run: StoredRun, wanted: Wanted) -> tuple[StoredGroup, CellResult]:
    pairs = [(group, cell) for group in run.groups for cell in cell_results(run, group)]
    for position, (option, word) in enumerate(vars(wanted).items()):
        labels = [(g.plan.network, g.plan.target, c.model, str(c.plan.seed))[position] for g, c in pairs]
        if word is not None:
            if (label := match_label(str(word), labels)) is None:
                raise InputError(f"--{option}: no such cell has {word!r}; {suggest(str(word), dict.fromkeys(labels))}")
            pairs = [pair for pair, own in zip(pairs, labels, strict=True) if own == label]
    if not (pairs := [pair for pair in pairs if not pair[0].plan.replay]):
        raise InputError("a replay has no network to export or profile")
    if not (pairs := [pair for pair in pairs if pair[1].is_ok]):
        raise InputError(f"{run.path} has no such cell that has finished well")
    return min(pairs, key=lambda pair: (pair[1].latency_ms or math.inf, pair[1].curve.final_ms or math.inf))


def best_programs(run: StoredRun, group: StoredGroup, cell: CellResult) -> list[Trial]:
    """By the final timings, if the cell has had them."""
    stored = next(own for own in group.cells if own.plan.key == cell.plan.key)
    leaders = leading_trials(RunFolder(run.path).trials_path(cell.plan.key), stored.trials.leaders())
    seconds = group.finish.programs if group.finish and group.is_covered(stored) else {}
    return fastest(
        leaders, {trial.module: seconds.get(trial.module, trial.seconds) for trial in leaders}, group.plan.tasks
    )


def import_again(run: StoredRun, group: StoredGroup, workers: ForkServer) -> ImportedNetwork:
    """A run keeps its tasks, but not the network's weights."""
    suite, plan = run.manifest.suite, group.plan
    source = SuiteFile(suite, Path(run.manifest.suite_folder or "."), parse_document("{}", str(run.path)))
    index = [spec.label for spec in suite.networks].index(plan.network)
    network, (tasks,) = load_network(source, index, [plan.device], workers, plan.recipe)
    if network.digest_with(tasks) != plan.network_digest:
        raise InputError(f"{plan.network} has changed since the run, or its libraries have; restore it, or run again")
    return network


def _write(library: TvmLibrary, tasks: list[Task], trials: list[Trial], best: list[Trial]) -> None:
    from harness.compiler import graph
    from harness.networks.database import write_database

    library.prepare()
    source, device = library.network.module, library.deployment.device
    write_database(tasks, trials, device, library.folder)
    module = graph.kernels_for(graph.read_module(source), [tasks[own.task] for own in best], device)
    graph.write_module(module, library.folder / source.name)


def _require_whole_database(folder: Path) -> None:
    """TVM says nothing when it cannot write a record."""
    for path in (folder / name for name in DATABASE):
        if not path.read_bytes().endswith(b"\n"):
            raise OSError(errno.ENOSPC, "TVM could not write the whole database", str(path))


def export(path: Path, out: Path, wanted: Wanted, say: Callable[[str], None]) -> dict[str, object]:
    run, folder = read_run(path), RunFolder(path)
    group, cell = choose_cell(run, wanted)
    if cell.provisional and not cell.latency_ms:
        raise InputError(f"{path} lacks the final timings, which check the network; finish it with the same command")
    require_room(out)
    plan, key = group.plan, cell.plan.key
    target = next(own for own in run.manifest.suite.targets if own.name == plan.target)
    tasks, best = folder.tasks(plan.key).tasks, best_programs(run, group, cell)
    trials = read_records(folder.trials_path(key))
    wrong = group.finish.wrong_programs if group.finish else []
    # Plain TVM takes a database's fastest record, so a wrong program must stand there as a failure.
    trials = [trial.model_copy(update={"seconds": None}) if trial.module in wrong else trial for trial in trials]
    card = {
        "format": EXPORT_FORMAT,
        **vars(Wanted(plan.network, plan.target, cell.model, cell.plan.seed)),
        "tvm_target": plan.device.target,
        "threads": plan.device.threads,
        "latency_ms": cell.latency_ms,
    }
    say(f"Exporting {plan.network} / {plan.target} / {cell.model} / seed {cell.plan.seed}")
    with fork_server() as workers:
        network, staging = import_again(run, group, workers), workers.scratch / "export"
        library = TvmLibrary(Deployment(network, plan.device, target.rpc), staging, tasks, best)
        card |= {"library": library.path.name, "revision": plan.recipe.revision, **network.signature()}
        try:
            workers.call(_write, library, tasks, trials, best)
        except WorkerFailure as failure:
            raise ModelFailure(f"the network did not compile: {failure}") from None
        _require_whole_database(staging)
        files = {file.name: file for file in (*staging.iterdir(), *network.folder.glob("*.npz"))}
        write_export(out, card, files | {LOADER: _LOADER})
    return card
