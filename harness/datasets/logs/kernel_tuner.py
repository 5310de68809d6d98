"""Kernel Tuner's cache files, and results in the T4 format."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from harness.datasets.logs.base import DocumentFormat
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, knob_numbers

# Published files also spell it with one l.
_UNITS = {"milliseconds": 1e-3, "miliseconds": 1e-3, "ms": 1e-3, "seconds": 1.0, "s": 1.0, "microseconds": 1e-6}


class _WholeSpace(DocumentFormat):
    """A document about one kernel on one device. `entries` sets these attributes from its header."""

    _workload: Workload
    _device = "unnamed"
    _unit_seconds = 1e-3

    def _record(self, knobs: Mapping[str, Any], outcome: Any, timings: int, cost: float) -> UnplacedRecord:
        """`outcome` is the mean time, or a word for why there is none."""
        trace = Trace()
        for name in sorted(knobs):
            trace.decide(knob_numbers(knobs[name]), name)
        # Records of another `arch` become another device.
        target = {"kind": "gpu", "arch": self._device}
        cost *= self._unit_seconds
        if isinstance(outcome, str):
            return UnplacedRecord(self._workload, target, trace, [], cost=cost, failure=outcome)
        return UnplacedRecord(self._workload, target, trace, [outcome * self._unit_seconds], cost=cost, timings=timings)


class KernelTunerCache(_WholeSpace):
    example = '{"kernel_name": "add", "tune_params_keys": ["block"], "cache": {"32": {"block": 32, "time": 0.5}}}'

    def starts(self, head: bytes) -> bool:
        return b'"tune_params_keys"' in head

    def entries(self, text: str) -> Iterable[Any]:
        if text.endswith((",", "{")):
            # The tuner is still writing it.
            text = text.removesuffix(",") + "}}"
        document = json.loads(text)
        self._keys = document["tune_params_keys"]
        self._device = str(document.get("device_name") or self._device)
        identity = json.dumps([document["kernel_name"], document.get("problem_size"), sorted(self._keys)])
        self._workload = Workload("kernel-tuner", identity, str(document["kernel_name"]))
        return document["cache"].values()

    def parse(self, line: Any) -> UnplacedRecord:
        cost = sum(line.get(f"{step}_time", 0) for step in ("compile", "verification", "benchmark"))
        outcome = line.get("__error__") or line["time"]
        return self._record({key: line[key] for key in self._keys}, outcome, len(line.get("times", ())), cost)


class T4Results(_WholeSpace):
    example = (
        '{"metadata": {"timeunit": "ms"}, "results": '
        '[{"configuration": {"block": 32}, "times": {"runtimes": [0.5]}, "invalidity": "correct", "correctness": 1}]}'
    )

    def starts(self, head: bytes) -> bool:
        return all(word in head for word in (b'"results"', b'"configuration"', b'"invalidity"'))

    def entries(self, text: str) -> Iterable[Any]:
        document = json.loads(text)
        if (unit := str(document.get("metadata", {}).get("timeunit")).lower()) not in _UNITS:
            raise ValueError("its metadata.timeunit is not seconds, milliseconds or microseconds")
        self._unit_seconds = _UNITS[unit]
        # The file names no kernel. Its first result tells it from another, and stays when it grows.
        first = json.dumps(document["results"][0], sort_keys=True)
        self._workload = Workload("kernel-tuner", first, self.path.name.partition(".")[0])
        return document["results"]

    def parse(self, line: Any) -> UnplacedRecord:
        times, outcome = line["times"], line["invalidity"]
        runs = times.get("runtimes") or []
        if outcome == "correct":
            stated = [measured["value"] for measured in line.get("measurements", ()) if measured["name"] == "time"]
            mean = sum(runs) / len(runs) if runs else "no time"
            outcome = stated[0] if stated else mean
        cost = times.get("compilation", times.get("compilation_time", 0)) + times.get("validation", 0)
        return self._record(line["configuration"], outcome, len(runs), cost + times.get("benchmark", sum(runs)))
