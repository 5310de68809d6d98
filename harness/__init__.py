"""The tunebench harness. `run_suite` and the two types beside it are its whole Python interface."""

from harness.api import RunResult, run_suite
from harness.errors import InputError

__all__ = ["InputError", "RunResult", "run_suite"]
