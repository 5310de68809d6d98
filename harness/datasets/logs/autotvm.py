"""AutoTVM's records, versions 0.1 and 0.2."""

import json
from functools import lru_cache
from typing import Any

from harness.datasets.logs.base import LogFormat
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, knob_numbers, read_target

_read_target = lru_cache(maxsize=64)(read_target)


class AutoTvmLog(LogFormat):
    example = '{"input": ["llvm", "dense", [], {}], "config": {"entity": [["x", "sp", [2]]]}, "result": [[0.1], 0, 1]}'

    def matches(self, line: Any) -> bool:
        if not isinstance(line, dict):
            return False
        return {"input", "config"} <= line.keys() or (isinstance(line.get("i"), list) and len(line["i"]) == 6)

    def parse(self, line: Any) -> UnplacedRecord:
        if "input" in line:
            target, template, arguments, _ = line["input"]
            knobs = line["config"]["entity"]
        else:
            target, template, arguments, _, _, config = line["i"]
            knobs = config["e"]
        times, error_code, cost, *_ = line["result" if "input" in line else "r"]
        trace = Trace()
        for name, kind, value in knobs:
            trace.decide(knob_numbers(value), name, kind)
        workload = Workload("autotvm", json.dumps([template, arguments]), str(template))
        options = _read_target(target) if isinstance(target, str) else read_target(target)
        return UnplacedRecord(workload, options, trace, times, error_code, cost)
