"""Records in Parquet files."""

import hashlib
import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.datasets.catalogue import DATA_FORMAT, Catalogue
from harness.errors import InputError
from harness.machine import versions
from harness.store.folder import write_atomically

RANDOM = "random"
REPEAT = "repeat"
"""The proposer of a second timing of a program. Such a record is never trained on or scored."""
IN_TURNS = "repeat-in-turns"
"""The proposer of a timing in turns with all programs of the task. It replaces the first."""
LOGGED = "logged"
"""The proposer, and the network, of an imported record."""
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
    """None for a failure."""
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
        """Equal for two copies of one line of a log, however wide and exact a shard has stored them."""
        facts = (
            task,
            self.sketch,
            _trimmed(self.decisions),
            self.seconds,
            self.error,
            struct.pack("f", self.run_seconds),
        )
        return hashlib.blake2b(repr(facts).encode(), digest_size=12).digest()


def settled(records: Sequence[Record]) -> list[Record]:
    """The records of one task that are not repeats, each with its latest timing in turns, if it has one."""
    fresh = {record.module: record.seconds for record in records if record.proposer == IN_TURNS and record.seconds}
    firsts = [record for record in records if not record.is_repeat]
    return [replace(own, seconds=fresh[own.module]) if own.module in fresh else own for own in firsts]


def _trimmed(decisions: list[int]) -> list[int]:
    end = len(decisions)
    while end and not decisions[end - 1]:
        end -= 1
    return decisions[:end]


def _keys(records: list[Record], catalogue: Catalogue) -> set[str]:
    return {record.task for record in records} & catalogue.tasks.keys()


def next_shard(folder: Path) -> Path:
    numbers = (path.stem.removeprefix("shard-") for path in folder.glob(PATTERN))
    return folder / f"shard-{max((int(number) for number in numbers if number.isdigit()), default=0) + 1:04}.parquet"


def lost_shards(folder: Path, catalogue: Catalogue) -> list[str]:
    """Without a list in the catalogue, only a gap in their numbers shows."""
    before_next = (f"shard-{number:04}.parquet" for number in range(1, int(next_shard(folder).stem[6:])))
    return [name for name in catalogue.shards or before_next if not (folder / name).exists()]


def read_shard(path: Path, catalogue: Catalogue) -> list[Record]:
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read(use_threads=False)
        header = json.loads((table.schema.metadata or {})[b"tunebench"])
        if header["format"] > DATA_FORMAT:
            raise InputError(f"{path} has format {header['format']}, newer than this tunebench reads; upgrade it")
        if header["device"]["name"] != catalogue.device.name:
            raise InputError(
                f"{path} was measured on {header['device']['name']}, not on {catalogue.device.name}; "
                "move it back to its own device's folder"
            )
        records = [Record(**row) for row in table.select(_SCHEMA.names).to_pylist()]
        widths = {key: [sketch.width for sketch in catalogue.tasks[key].sketches] for key in _keys(records, catalogue)}
        widest = {key: max(own, default=0) for key, own in widths.items()}
        for record in records:
            own, width = widths.get(record.task, []), len(record.decisions)
            if not (0 <= record.sketch < len(own) and own[record.sketch] <= width <= widest[record.task]):
                raise ValueError(f"a record of {record.task} fits no task of the catalogue beside it")
            # An import writes records before it knows how wide their task's last sketch will be.
            record.decisions.extend([0] * (widest[record.task] - width))
            if record.seconds is not None and not record.seconds > 0:
                raise ValueError("a record has a time that is not positive")
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        cause = "it is not a tunebench shard" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated or damaged: {cause}; restore it, or move it away") from None
    return records


class ShardWriter:
    """Writes its open shard anew after every batch, so that an interruption loses only the batch under way."""

    def __init__(self, folder: Path, catalogue: Catalogue) -> None:
        self._folder = folder
        header = catalogue.model_dump(mode="json", include={"format", "device", "machine"}) | {"versions": versions()}
        self._schema = _SCHEMA.with_metadata({"tunebench": json.dumps(header)})
        self._path, self._open = next_shard(folder), self._schema.empty_table()

    def append(self, records: Sequence[Record]) -> None:
        if len(self._open) >= RECORDS_A_SHARD:
            self._path, self._open = next_shard(self._folder), self._schema.empty_table()
        added = pa.Table.from_pylist([vars(record) for record in records], self._schema)
        self._open = pa.concat_tables([self._open, added]).combine_chunks()
        data = pa.BufferOutputStream()
        pq.write_table(self._open, data, compression="zstd", write_page_checksum=True)
        write_atomically(self._path, data.getvalue().to_pybytes())
