"""Suites: reading their YAML, and checking all that can be checked without TVM."""

from harness.suite.load import SuiteFile, load_suite
from harness.suite.schema import Suite

__all__ = ["Suite", "SuiteFile", "load_suite"]
