"""What a log format is."""

import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, read_target


class LogFormat(ABC):
    """Subclass this, write `matches` and `parse`, and decorate the class with `register_log_format`.

    Each file gets an object of its own, which sees its lines in order.
    """

    example: ClassVar[str] = ""
    """A line or a few with a valid record, for the contract test."""

    def __init__(self, name: str, path: Path, file_hash: str) -> None:
        self.name, self.path, self.file_hash = name, path, file_hash

    @classmethod
    def skip_reason(cls, path: Path) -> str | None:
        """Why the format does not apply to this file, whatever its lines are."""
        return None

    @staticmethod
    def decode(text: bytes) -> Any:
        """Turn a line's bytes into what `matches` and `parse` get."""
        return json.loads(text.decode())

    @abstractmethod
    def matches(self, line: Any) -> bool:
        """Whether the line is of this format."""

    @abstractmethod
    def parse(self, line: Any) -> UnplacedRecord | None:
        """The line's record, or None for a line without one, such as a header. `ValueError` skips a damaged line."""

    def record(self, task: str, knobs: Sequence[int], seconds: float | None, target: str = "llvm") -> UnplacedRecord:
        """The record of a program that is known by its knobs alone. `seconds` is None for a failure."""
        trace = Trace()
        trace.decide([operator.index(knob) for knob in knobs])
        times = [] if seconds is None else [float(seconds)]
        return UnplacedRecord(Workload(self.name, task, task), read_target(target), trace, times)


class DocumentFormat(LogFormat):
    """A log that is one JSON document, where the others have a record a line."""

    def matches(self, line: Any) -> bool:
        return False

    @abstractmethod
    def starts(self, head: bytes) -> bool:
        """Whether a file that starts so is of this format."""

    @abstractmethod
    def entries(self, text: str) -> Iterable[Any]:
        """The parts of the document that `parse` gets, one for each record."""
