"""Suites: reading their YAML, and checking all that can be checked without TVM."""

from harness.suite.collect import CollectSpec
from harness.suite.latency import LatencyTarget
from harness.suite.load import SuiteFile, load_suite
from harness.suite.models import ModelSpec
from harness.suite.network_spec import NetworkSpec
from harness.suite.schema import Suite, Timeouts, match_label
from harness.suite.search import Budget, SearchSpec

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
