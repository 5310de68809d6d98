"""Describes the dense tables, for docs/data.md: python -m results.leaderboard.tables"""

from collections import Counter

import numpy as np

from harness.datasets.reading import TaskRecords, read_folder
from harness.datasets.shards import RANDOM, settled
from harness.jobs.rank.replaying import read_tables
from harness.suite.load import BUNDLED
from results.markdown import markdown

_LEADERS = 10


def _row(table: TaskRecords) -> list[str]:
    seconds, twice = np.sort(table.seconds), np.isfinite(table.repeated_seconds)
    changes = np.log(table.repeated_seconds[twice] / table.seconds[twice])
    # The second timings were taken at another speed of the machine.
    noise = np.median(np.abs(changes - np.median(changes)))
    ratios = [f"{own / seconds[0]:.2f}" for own in (seconds[_LEADERS - 1], np.median(seconds))]
    return [f"`{min(table.networks)}`", f"`{table.task.name}`", f"{1e3 * seconds[0]:.3f}", *ratios, f"{noise:.1%}"]


def tasks() -> str:
    header = ["Network", "Task", "Fastest, ms", "Tenth over fastest", "Median over fastest", "Noise"]
    return markdown([header, *sorted(map(_row, read_tables()))])


def proposers() -> str:
    (folder,) = (BUNDLED / "sets/dense/test").iterdir()
    records = read_folder(folder)[1]
    everyone: Counter[str] = Counter()
    leaders: Counter[str] = Counter()
    for key in {record.task for record in records}:
        own = settled([record for record in records if record.task == key])
        names = [record.proposer for record in sorted(own, key=lambda record: record.seconds or np.inf)]
        everyone.update(names)
        leaders.update(names[:_LEADERS])
    names = sorted(everyone, key=lambda name: (name != RANDOM, name))
    rows = [["Proposed by", *(f"`{name}`" for name in names)]]
    for title, counts in (("All programs", everyone), ("Each table's ten fastest", leaders)):
        rows.append([title, *(f"{counts[name] / counts.total():.0%}" for name in names)])
    return markdown(rows)


if __name__ == "__main__":
    print(tasks(), proposers(), sep="\n\n")
