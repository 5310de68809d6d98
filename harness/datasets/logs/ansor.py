"""Ansor's records, v0.2 to v0.6, which are also TenSet's."""

import json
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import Any

from cost_models.programs.ansor.steps import NAMES
from harness.datasets.logs.base import LogFormat
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, read_target
from harness.datasets.logs.lifting.ansor_workloads import known_computation

_HARDWARE = (
    "num-cores",
    "vector_bytes",
    "cache_line_bytes",
    "max_shared_memory_per_block",
    "max_local_memory_per_block",
    "max_threads_per_block",
    "max_vthread_extent",
    "thread_warp_size",
)


@lru_cache(maxsize=4096)
def _workload(key: str) -> tuple[str, str, bool]:
    """A workload's identity, its name, and whether its computation is known."""
    parts = json.loads(key)
    words = [str(part).replace(" ", "") for part in parts]
    return json.dumps(parts), "_".join(words)[:120], known_computation(key) is not None


@lru_cache(maxsize=64)
def _target(text: str, hardware: tuple[int, ...]) -> dict[str, Any]:
    return {name: value for name, value in zip(_HARDWARE, hardware, strict=False) if value > 0} | read_target(text)


def _main_tiles(steps: list[Any]) -> list[tuple[int, int]]:
    """Multi-level tiling is a run of splits into three parts or more, some into fewer, before a reorder."""
    from_first = list(dropwhile(lambda step: step[0] != "SP" or len(step[4]) < 3, steps))
    return [(step[3], len(step[4]) + 1) for step in takewhile(lambda step: step[0] == "SP", from_first)]


def _add_step(trace: Trace, kind: str, arguments: list[Any]) -> None:
    attributes: list[Any] = []
    if kind == "SP":
        stage, loop, extent, lengths, *attributes = arguments
        inputs = [stage, loop, *trace.decide([extent, *lengths])]
    elif kind == "PR" and "$" in arguments[2]:
        pragma, _, value = arguments[2].partition("$")
        inputs, attributes = [*arguments[:2], *trace.decide([int(value)])], [pragma]
    elif kind == "CA":
        inputs = [*arguments[:2], *trace.decide([arguments[2]])]
    else:
        inputs = arguments
    # An attribute is never missing, as in MetaSchedule's own Annotate.
    trace.instructions.append([NAMES[kind], inputs, attributes or [0], []])


class AnsorLog(LogFormat):
    example = '{"i": [["[\\"matmul\\"]", "llvm"], [[], [["SP", 2, 0, 8, [2], 1]]]], "r": [[0.001], 0, 1, 0]}'

    def matches(self, line: Any) -> bool:
        return isinstance(line, dict) and isinstance(line.get("i"), list) and len(line["i"]) == 2

    def parse(self, line: Any) -> UnplacedRecord:
        (key, target, *more), (_, steps) = line["i"]
        times, error_code, cost, *_ = line["r"]
        trace = Trace()
        for kind, *arguments in steps:
            if kind not in NAMES:
                raise ValueError(f"it has the unknown step {kind!r}")
            _add_step(trace, kind, arguments)
        identity, name, is_known = _workload(key)
        options = _target(target, tuple(more[0]) if more else ())
        workload = Workload("ansor", identity, name, _main_tiles(steps), recipe=identity if is_known else "")
        rewrites = any(more[2:3])
        return UnplacedRecord(workload, options, trace, times, error_code, cost, steps=steps, rewrites_layout=rewrites)
