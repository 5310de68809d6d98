"""The tunebench harness. The names in `__all__` are its whole Python interface."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from harness.api.gate import accept
from harness.api.offline import TrainResult, evaluate, load_data, train
from harness.api.runs import Report, RunResult, load_report, run_suite
from harness.compiler import offer_space
from harness.errors import InputError, ModelFailure

if TYPE_CHECKING:
    from harness.datasets.logs import LogFormat, register_log_format
    from harness.runtimes import Runtime, register_runtime
    from harness.search import Search, register_search

# Each is imported when it is first asked for, which keeps the command line quick.
_MODULES = {
    "LogFormat": "datasets.logs",
    "Runtime": "runtimes",
    "Search": "search",
    "register_log_format": "datasets.logs",
    "register_runtime": "runtimes",
    "register_search": "search",
}
__all__ = [
    "InputError", "LogFormat", "ModelFailure", "Report", "RunResult", "Runtime", "Search", "TrainResult", "accept",
    "evaluate", "load_data", "load_report", "register_log_format", "register_runtime", "register_search", "run_suite",
    "train",
]  # fmt: skip
offer_space()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_MODULES[name]}:{name}")
