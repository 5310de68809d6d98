"""Suites: reading their YAML, and checking all that can be checked without TVM."""

from harness.suite.load import SuiteFile, load_suite
from harness.suite.schema import (
    Budget,
    CollectSpec,
    LatencyTarget,
    ModelSpec,
    NetworkSpec,
    SearchSpec,
    Suite,
    Timeouts,
    match_label,
)

__all__ = [
    "Budget",
    "CollectSpec",
    "LatencyTarget",
    "ModelSpec",
    "NetworkSpec",
    "SearchSpec",
    "Suite",
    "SuiteFile",
    "Timeouts",
    "load_suite",
    "match_label",
]
