"""`import_logs` and `load_data`."""

from dataclasses import dataclass

import numpy as np

from cost_models.programs.batch import Executor, Programs
from cost_models.registry import load_plugin
from harness.datasets.logs import importing
from harness.datasets.logs.parts import import_download
from harness.datasets.logs.tenset import find_download
from harness.datasets.logs.workloads import Fidelity
from harness.datasets.reading import read_data
from harness.errors import complain
from harness.jobs import options
from harness.jobs.offline.progress import Step, showing
from harness.jobs.options import PathName, PathNames
from harness.jobs.output import FolderResult
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor


@dataclass(frozen=True)
class ImportResult(FolderResult):
    """What the logs held. It stands for the data set's `folder` wherever a path goes."""

    records: int
    valid: int
    tasks: int
    """The tasks that have a valid record."""
    added: int
    """The records that the data set did not hold yet."""
    skipped_lines: int
    devices: list[str]
    fidelity: Fidelity
    """How many records were rebuilt `exact`, how many with `differences`, and how many `not_lifted`, by `causes`."""


def import_logs(
    paths: PathNames,
    out: PathName,
    *,
    device: str | None = None,
    hold_out: float = 0,
    as_logged: bool = False,
    plugin: PathNames | None = None,
) -> ImportResult:
    """Read the logs of Ansor, TenSet, AutoTVM, MetaSchedule or Kernel Tuner into a data set: all of them, or none.

    TenSet's download is kept a task at a time instead, and the same call carries on after an interruption.

    Args:
        paths: Logs and Ansor's task files, or folders of them. Their format is detected.
        out: The data set's folder, which may hold records already.
        device: A name for the machine that they were measured on. By default, the `-model` of their target.
        hold_out: The share of the tasks to keep for testing.
        as_logged: Keep the logs' own steps, and rebuild no computation.
        plugin: Python files that register further log formats. They are run in the calling process.
    """
    for file in options.paths(plugin):
        load_plugin(file)
    folder, share = options.path(out), options.share("--hold-out", hold_out)
    named = options.paths(paths, "PATH")
    if download := find_download(named):
        with showing("import") as show:
            found = import_download(
                download,
                device,
                folder,
                share,
                as_logged,
                show,
                lambda *sizes: show(Step("reading the logs (kB)", *sizes)),
            )
    else:
        found = importing.import_logs(named, device, folder, share, complain, as_logged=as_logged)
    counts = found.records, found.valid, len(found.workloads), found.added, found.skipped_lines
    return ImportResult(folder, *counts, found.devices, found.fidelity)


def load_data(name_or_path: PathNames) -> list[tuple[Programs, np.ndarray]]:
    """Read data sets, given as folders or as names such as `"shipped/train"`.

    Returns:
        Programs and their seconds, a pair for each task and device. A failure's seconds are infinite.
    """
    executor = CachingExecutor(Executor(), Clock())
    data = read_data(options.paths(name_or_path, "--data"))
    return [(records.programs(executor), records.seconds) for records in data]
