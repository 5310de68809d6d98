"""A seeded sample of two public operator suites. `tests/benchmarks/test_operator_suites.py` runs them whole."""

import importlib
import random

import pytest

from tests.support.operator_suites import outcome, suite_workers

SAMPLE = 20


@pytest.mark.parametrize("name", ["onnx_suite", "torch_suite"])
def test_a_case_is_accepted_or_refused_by_its_operators_name(name, host):
    suite = importlib.import_module(f"tests.support.{name}")
    with suite_workers(suite) as workers:
        found = {
            case: outcome(suite, case, host, workers) for case in random.Random(0).sample(list(suite.cases()), SAMPLE)
        }
    assert {case: message for case, (end, message) in found.items() if end == "wrong"} == {}
    assert sum(end == "accepted" for end, _ in found.values()) >= 0.8 * SAMPLE
