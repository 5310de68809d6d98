"""Records in Parquet files."""

import hashlib
import json
import re
import shlex
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from harness.datasets.catalogue import DATA_FORMAT, FILE, Catalogue
from harness.errors import InputError
from harness.store.atomic import write_atomically
from harness.store.migrations import require_known_format
from harness.system.machine import versions

RANDOM = "random"
REPEAT = "repeat"
"""The proposer of a second timing of a program. Such a record is never trained on or scored."""
IN_TURNS = "repeat-in-turns"
"""The proposer of a timing in turns with all programs of the task. It replaces the first."""
LOGGED = "logged"
"""The proposer, and the network, of an imported record. TenSet's are `random`, and have networks of their own."""
PATTERN = "shard-*.parquet"
RECORDS_A_SHARD = 2000
_SCHEMA = pa.schema(
    [
        ("task", pa.string()),
        ("sketch", pa.int16()),
        ("decisions", pa.list_(pa.int32())),
        ("module", pa.string()),
        ("seconds", pa.float64()),
        ("timings", pa.int16()),
        ("error", pa.string()),
        ("proposer", pa.string()),
        ("disturbed", pa.bool_()),
        ("build_seconds", pa.float32()),
        ("run_seconds", pa.float32()),
    ]
)


@dataclass(frozen=True)
class Record:
    task: str
    sketch: int
    decisions: list[int]
    module: str
    seconds: float | None
    """The program's time, or None for a failure."""
    timings: int
    error: str | None
    proposer: str
    disturbed: bool
    build_seconds: float
    run_seconds: float

    @property
    def is_repeat(self) -> bool:
        return self.proposer in (REPEAT, IN_TURNS)

    def fingerprint(self, task: str) -> bytes:
        """A digest that two copies of one line of a log share, however wide and exact a shard has stored them."""
        cost = struct.pack("f", self.run_seconds)
        facts = (task, self.sketch, trimmed(self.decisions), self.seconds, self.error, cost)
        return hashlib.blake2b(repr(facts).encode(), digest_size=12).digest()


def settled(records: Sequence[Record]) -> list[Record]:
    """The records of one task that are not repeats, each with its latest timing in turns, if it has one."""
    fresh = {record.module: record.seconds for record in records if record.proposer == IN_TURNS and record.seconds}
    firsts = [record for record in records if not record.is_repeat]
    return [replace(first, seconds=fresh[first.module]) if first.module in fresh else first for first in firsts]


def trimmed(decisions: list[int]) -> list[int]:
    end = len(decisions)
    while end and not decisions[end - 1]:
        end -= 1
    return decisions[:end]


def _next_shard(folder: Path, catalogue: Catalogue) -> Path:
    """A lost shard's number is never used again, which would hide the loss."""
    names = [*catalogue.shards, *(path.name for path in folder.glob("shard-*"))]
    last = max((int(match[1]) for name in names if (match := re.match(r"shard-(\d+)\.", name))), default=0)
    return folder / f"shard-{last + 1:04}.parquet"


def listed_shards(folder: Path, catalogue: Catalogue) -> list[str]:
    """The names of all shards that were ever written."""
    return sorted({*catalogue.shards, *(path.name for path in folder.glob(PATTERN))})


def _given_up(shard: Path) -> Path:
    """With this file, the user says that the data set goes on without the shard."""
    return shard.with_suffix(".lost")


def lost_shards(folder: Path, catalogue: Catalogue) -> list[str]:
    """The names of the missing shards that the user has not given up."""
    shards = [folder / name for name in listed_shards(folder, catalogue)]
    return [shard.name for shard in shards if not (shard.exists() or _given_up(shard).exists())]


def describe_loss(folder: Path, catalogue: Catalogue, lost: Sequence[str]) -> str:
    again = ", or import the same logs again" if catalogue.checksums.keys() >= set(lost) else ""
    command = shlex.join(["touch", *(str(_given_up(folder / name)) for name in lost)])
    return f"{folder} has lost {', '.join(lost)}; restore it{again}. To go on without its records, run: {command}"


def list_part(folder: Path) -> None:
    """An empty file outside a task's folder shows its loss, as a catalogue shows that of a shard."""
    (folder.parent / "tasks").mkdir(exist_ok=True)
    (folder.parent / "tasks" / f"{folder.name}.listed").touch()


def require_listed_parts(path: Path) -> None:
    entries = path.rglob("tasks/*.listed")
    if lost := sorted(entry for entry in entries if not (entry.parents[1] / entry.stem / FILE).exists()):
        others = f" and {len(lost) - 1} other task(s)" if lost[1:] else ""
        raise InputError(
            f"{lost[0].parents[1]} has lost {lost[0].stem}{others}; restore it, or import the same logs again. "
            f"To go on without its records, run: {shlex.join(['rm', str(lost[0])])}"
        )


def checksum(records: Iterable[Record]) -> int:
    """The checksum is a sum, so that it is the same in any order and however the records are divided."""
    return sum(int.from_bytes(record.fingerprint(record.task)[:4]) for record in records)


def _header(schema: pa.Schema) -> Any:
    return json.loads((schema.metadata or {})[b"tunebench"])


def shard_versions(folder: Path) -> list[dict[str, str]]:
    """For each shard, the versions of the libraries that wrote it."""
    return [_header(pq.read_schema(path))["versions"] for path in folder.glob(PATTERN)]


def _fit_to_tasks(records: list[Record], catalogue: Catalogue) -> None:
    """Check each record against its task, and pad its decisions to the task's width."""
    keys = {record.task for record in records} & catalogue.tasks.keys()
    widths = {key: [sketch.width for sketch in catalogue.tasks[key].sketches] for key in keys}
    widest = {key: max(sketch_widths, default=0) for key, sketch_widths in widths.items()}
    for record in records:
        width = len(record.decisions)
        has_sketch = 0 <= record.sketch < len(widths.get(record.task, []))
        if not (has_sketch and widths[record.task][record.sketch] <= width <= widest[record.task]):
            raise ValueError(f"a record of {record.task} fits no task of the catalogue beside it")
        # An import writes records before it knows how wide their task's last sketch will be.
        record.decisions.extend([0] * (widest[record.task] - width))
        if record.seconds is not None and not record.seconds > 0:
            raise ValueError("a record has a time that is not positive")


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        cause = "it is not a tunebench shard" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        advice = f"restore it, or rename it to {_given_up(path).name} to go on without its records"
        raise InputError(f"{path} is truncated or damaged: {cause}; {advice}") from None


def task_keys(path: Path) -> list[str]:
    """The tasks that a shard has records of."""
    with _naming_damage(path):
        return pq.ParquetFile(path).read(["task"], use_threads=False)["task"].unique().to_pylist()


def read_shard(path: Path, catalogue: Catalogue, keys: Collection[str] | None = None) -> list[Record]:
    """With `keys`, only the records of those tasks."""
    with _naming_damage(path):
        table = pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
        header = _header(table.schema)
        require_known_format(path, header["format"], DATA_FORMAT)
        if header["device"]["name"] != catalogue.device.name:
            raise InputError(
                f"{path} was measured on {header['device']['name']}, not on {catalogue.device.name}; "
                "move it back to its own device's folder"
            )
        if keys is not None:
            table = table.filter(pc.is_in(table["task"], pa.array(keys, pa.string())))
        records = [Record(**row) for row in table.select(_SCHEMA.names).to_pylist()]
        _fit_to_tasks(records, catalogue)
    return records


class ShardWriter:
    """Writes its open shard anew after every batch, so that an interruption loses only the batch under way."""

    def __init__(self, folder: Path, catalogue: Catalogue) -> None:
        self._folder, self._catalogue = folder, catalogue
        header = catalogue.model_dump(mode="json", include={"format", "device", "machine"}) | {"versions": versions()}
        self._schema = _SCHEMA.with_metadata({"tunebench": json.dumps(header)})
        self._start_shard()

    def _start_shard(self) -> None:
        self._path = _next_shard(self._folder, self._catalogue)
        self._open = self._schema.empty_table()

    def append(self, records: Sequence[Record]) -> str:
        """Returns the name of the shard that holds them."""
        if len(self._open) >= RECORDS_A_SHARD:
            self._start_shard()
        added = pa.Table.from_pylist([vars(record) for record in records], self._schema)
        self._open = pa.concat_tables([self._open, added]).combine_chunks()
        data = pa.BufferOutputStream()
        pq.write_table(self._open, data, compression="zstd", write_page_checksum=True)
        write_atomically(self._path, data.getvalue().to_pybytes())
        return self._path.name
