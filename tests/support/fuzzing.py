"""Seeded mutations of suites and logs. Each function checks one, and raises if the parser mishandles it."""

import gzip
import json
import math
import random
import re
import statistics
import tempfile
from pathlib import Path

import numpy as np

from harness import InputError
from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import read_data
from harness.suite import Suite, load_suite
from harness.suite.load import BUNDLED
from tests.support import logs

WORDS = [
    *("0", "-1", "1e999", "1e30", "99999999999999999999", "4294967296", "NaN", "Infinity", ".nan", ".inf", "1.5", "1k"),
    *("null", "true", "[]", "{}", '""', '"x"', "[[]]", "[1, 2]", '{"a": 1}', "*a", "&a 1", "!!binary", "<<", "~", "? "),
    *("\t", "\x00", "é", "\u2028", '"\\ud800"', ":", ",", "#", "\n", "- ", "'", "hf:", "a:b", "%", "²", "0x10", "1_0"),
]
SUITES = [path.read_text() for path in sorted(BUNDLED.rglob("*.yaml"))] + [
    """
networks: [{hf: a/b, revision: main, phase: decode, tolerance: 0.1}, {name: conv2d, size: 8, latency_target: 3ms}]
targets: [{tvm: "llvm -mcpu=skylake -mattr=+avx2", threads: 2, rpc: {host: h, key: k}}, {tvm: {kind: cuda}}]
models: [{name: "xgboost[knobs]", sweep: {max_depth: [4, 6]}}, {name: tlp, label: b}]
budget: {trials: 1k, seconds: 1h 30m}
latency_target: {reference: b}
search: {name: annealing, diversity: 2, seconds_per_trial: 1s}
"""
] * 8
LINES = [logs.ansor(7e-3, inline=True), logs.autotvm(7e-3), logs.autotvm(7e-3, version=0.1), logs.metaschedule(7e-3)]
SAVINGS = [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: (text + "\n\n").encode(),
]


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 2, 3])):
        pattern = rng.choice([r"[\w.+-]+", r"[\w.+-]+", r'"[^"]*"|\[[^][]*\]|\{[^{}]*\}', r"(?s)."])
        start, end = rng.choice([found.span() for found in re.finditer(pattern, text)] or [(0, 0)])
        other = rng.choice(re.findall(pattern, text) or [""])
        text = text[:start] + rng.choice([rng.choice(WORDS)] * 4 + ["", other, text[start:end] * 2]) + text[end:]
    return text


def _suite(path, content):
    path.write_bytes(content)
    try:
        return load_suite(path).suite
    except InputError:
        return None


def check_suite(seed):
    """It is refused, or else reads the same when dumped, and as other editors save it. Returns whether it was read."""
    rng = random.Random(seed)
    text = mutated(rng.choice(SUITES), rng)
    with tempfile.TemporaryDirectory() as folder:
        if (suite := _suite(path := Path(folder, "s.yaml"), text.encode())) is None:
            return False
        assert Suite.model_validate(json.loads(suite.model_dump_json())).model_dump_json() == suite.model_dump_json()
        assert _suite(path, rng.choice([*SAVINGS, lambda saved: saved.encode("utf-16")])(text)) == suite
    return True


def _stated_seconds(line):
    record = json.loads(line)
    return statistics.fmean(record[1][1] if isinstance(record, list) else record.get("result", record.get("r"))[0])


def check_log(seed):
    """Its neighbours are kept, and a changed line gives the time that it states or none. Returns whether it did."""
    rng = random.Random(seed)
    line = mutated(rng.choice(LINES), rng)
    text = "\n".join([logs.ansor(1e-3), line, logs.ansor(2e-3, lengths=(4, 2, 1, 1))])
    with tempfile.TemporaryDirectory() as folder:
        content = rng.choice([*SAVINGS, lambda saved: gzip.compress(saved.encode())])(text)
        (path := Path(folder, "a.log")).write_bytes(content)
        totals = import_logs([path], "gpu", Path(folder, "data"), 0, lambda _: None)
        data = read_data([Path(folder, "data")])
    found = np.concatenate([[*records.seconds, *records.repeated_seconds] for records in data])
    found = set(found[np.isfinite(found)].tolist())
    assert {1e-3, 2e-3} <= found and (totals.records + totals.skipped_lines >= 3 or not re.match(r"\s*[\[{]", line))
    assert all(math.isclose(seconds, _stated_seconds(line)) for seconds in found - {1e-3, 2e-3})
    assert all(len(records.programs().knobs) == len(records) for records in data)
    return totals.valid > 2
