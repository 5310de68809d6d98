"""What a Dask worker is asked to do. Each job is the local run's own code, in a scratch folder."""

import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from filelock import FileLock

from harness.errors import InputError
from harness.measure.survey import Site, survey
from harness.run.backends.packed_files import PackedFiles, moved
from harness.run.finish.stage import final_timings
from harness.run.plan.cells import PlannedCell, preloads
from harness.run.plan.groups import PlannedGroup
from harness.run.supervise import supervise
from harness.store.folder import RunFolder
from harness.store.reading import StoredCell
from harness.store.records import Finish, Outcome
from harness.suite import Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.workers import ForkServer, WorkerFailure, fork_server


@dataclass(frozen=True)
class CellReport:
    outcome: Outcome | None
    trials: bytes
    log: bytes


def machine_name() -> str:
    """Equal for workers that share a machine."""
    return f"{socket.gethostname()} {round(psutil.boot_time(), -2):.0f}"


@contextmanager
def _alone(preload: list[str], packed: PackedFiles) -> Iterator[tuple[ForkServer, Path]]:
    """The lock holds off other runs that have workers on this machine."""
    lock = FileLock(Path(tempfile.gettempdir()) / "tunebench-machine.lock", mode=0o666)
    with lock, tempfile.NamedTemporaryFile() as log, fork_server(preload, Path(log.name)) as workers:
        packed.unpack(workers.scratch / "files")
        yield workers, Path(log.name)


def survey_target(spec: TargetSpec, patience: float) -> Site:
    with _alone([], PackedFiles({})) as (workers, _):
        try:
            return survey(spec, patience, workers)
        except WorkerFailure as failure:
            raise InputError(str(failure)) from None


def run_cell(cell: PlannedCell, suite: Suite, packed: PackedFiles, seconds_left: float | None) -> CellReport:
    stop_at = None if seconds_left is None else time.monotonic() + seconds_left
    with _alone(preloads(suite, importing=False), packed) as (workers, log):
        root, folder = workers.scratch / "files", RunFolder(workers.scratch / "run")
        model = cell.model.relocated(lambda path: moved(path, root))
        outcome = supervise(replace(cell, model=model), suite, folder, workers, lambda *_: None, stop_at)
        return CellReport(outcome, folder.trials_path(cell.record.key).read_bytes(), log.read_bytes())


def finish_group(
    group: PlannedGroup, source: SuiteFile, folder: RunFolder, cells: list[StoredCell], packed: PackedFiles
) -> Finish:
    with _alone(preloads(source.suite), packed) as (workers, _):
        root = workers.scratch / "files"
        network = group.network and replace(group.network, folder=moved(group.network.folder, root))
        places = {written: moved(path, root) for written, path in source.places.items()}
        source = replace(source, folder=moved(source.folder, root), places=places)
        own = RunFolder(moved(folder.path, root))
        return final_timings(replace(group, network=network), source, own, cells, workers, lambda _: None)
