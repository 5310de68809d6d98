"""The table of a cell's profile."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.analysis.boards import NetworkResults
from harness.report.tables import NONE, Table
from harness.store.folder import DamagedRecord, RunFolder
from harness.store.profiles import Profile


def profile_table(found: Profile) -> Table:
    rows = []
    for kernel in found.kernels:
        times = [f"{ms:.4f}" if ms else NONE for ms in (kernel.inside_ms, kernel.alone_ms)]
        rate = kernel.gflops or 0
        rates = [f"{kernel.share:.1%}", f"{rate:.1f}", f"{rate / found.peak_gflops:.0%}"]
        rows.append([kernel.kernel, str(kernel.count), *times, *rates, "yes" if kernel.tuned else "no"])
    between = 1 - sum(kernel.share for kernel in found.kernels)
    return Table(
        f"Profile of {found.network} on {found.target} with {found.model}, seed {found.seed}",
        ["Kernel", "Count", "Inside, ms", "Alone, ms", "Share", "GFLOP/s", "Of peak", "Tuned"],
        rows,
        f"{found.network}: {found.latency_ms:.4g} ms, of which {between:.1%} lie between its kernels. "
        f"The measured peak is {found.peak_gflops:.0f} GFLOP/s.",
    )


def profile_tables(network: NetworkResults) -> Iterator[Table]:
    """A table for each cell that `profile` was run on. A damaged one costs only its table."""
    for cell in network.cells:
        with suppress(DamagedRecord):
            if found := RunFolder(Path(cell.run)).profile(cell.plan.key):
                yield profile_table(found)
