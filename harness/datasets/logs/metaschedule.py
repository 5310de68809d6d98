"""MetaSchedule's JSON databases: a file of records, and beside it, perhaps, a file of workloads."""

import base64
import json
import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from cost_models.programs.traces import before_postprocessing, form_of, tiled_block
from harness.datasets.logs.base import LogFormat
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, read_target
from harness.datasets.logs.lines import read_lines

_LENGTH_BYTES = 8
_READABLE = re.compile(r'"tvm_version":\s*"0\.27\b')
_LIFTABLE = re.compile(r'\{\s*"root":\s*\d+,\s*"nodes"')


def _is_record(line: Any) -> bool:
    return isinstance(line, list) and len(line) == 2 and type(line[0]) is int and isinstance(line[1], list)


def _is_workload(line: Any) -> bool:
    return isinstance(line, list) and len(line) == 2 and all(isinstance(part, str) for part in line)


def _workload_file(records: Path) -> Path | None:
    stem = re.sub(r"\.(gz|xz)$", "", records.name)
    named = [records.with_name(re.sub("(tuning_)?records?", "workload", stem) + end) for end in ("", ".gz", ".xz")]
    return next((path for path in named if "record" in stem and path.is_file()), None)


def _read_workload(text: bytes) -> tuple[str, str, str] | None:
    """A workload's hash, definition and recipe. A module of this TVM is a definition, and an older one a recipe."""
    try:
        structure, packed = json.loads(text)
        module = base64.b64decode(packed)[_LENGTH_BYTES:].decode()
    except (ValueError, TypeError):
        return None
    return structure, module if _READABLE.search(module) else "", module if _LIFTABLE.match(module) else ""


class MetaScheduleDatabase(LogFormat):
    example = '[0, [[[["SampleCategorical", [], [[0, 16], [0.5, 0.5]], ["v0"]]], [[0, 1]]], [0.001], "llvm"]]'

    @cached_property
    def _workloads(self) -> dict[int, tuple[str, str, str] | None]:
        path = _workload_file(self.path)
        return dict(enumerate((text and _read_workload(text)) or None for _, text in read_lines(path))) if path else {}

    def matches(self, line: Any) -> bool:
        return _is_record(line) or _is_workload(line)

    def parse(self, line: Any) -> UnplacedRecord | None:
        if _is_workload(line):
            return None
        index, (steps, times, target, *_) = line
        instructions, decisions = before_postprocessing(steps)
        # Where no workload file names them, the hash tells this file's workload numbers from another's.
        identity, definition, recipe = self._workloads.get(index) or (f"{self.file_hash} {index}", "", "")
        blocks = [step[2][0] for step in instructions if step[0] in ("GetBlock", "GetSBlock")]
        tiled = tiled_block(instructions)
        factors = [value for i, value in decisions.items() if instructions[i][0] == "SamplePerfectTile" and tiled]
        name = tiled[1] if tiled else next(iter(blocks), f"workload_{index}")
        tiles = [(math.prod(tile), len(tile)) for tile in factors]
        workload = Workload("metaschedule", identity, name, tiles, definition, recipe)
        options = {key: value for key, value in read_target(target or "unknown").items() if key != "tag"}
        trace = Trace(instructions, decisions)
        return UnplacedRecord(workload, options, trace, times or [], form=form_of(steps), steps=steps)
