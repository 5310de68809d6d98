"""Resolves a suite's baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cost_models.registry import Entry
from harness.plugin_loading import call_safely
from harness.runtimes import RUNTIMES
from harness.runtimes.base import Deployment, Runtime
from harness.runtimes.tvm_library import TvmLibrary
from harness.sources import Source, member_source
from harness.suite import SuiteFile
from harness.system.workers import ForkServer


@dataclass(frozen=True)
class Baseline:
    name: str
    """The name as the suite spells it."""
    entry: Entry
    source: Source
    skip_reason: str | None

    def create(self, deployment: Deployment, folder: Path) -> Runtime:
        folder.mkdir(parents=True, exist_ok=True)
        return RUNTIMES.load(self.entry)(deployment, folder)


def find_baselines(source: SuiteFile, plugins: Sequence[Entry]) -> dict[str, Entry]:
    entries = {}
    for index, name in enumerate(source.suite.baselines):
        with source.errors_at(("baselines", index)):
            entries[name] = RUNTIMES.find(name, plugins)
    return entries


def _inspect(name: str, entry: Entry, deployment: Deployment) -> Baseline:
    kind = RUNTIMES.load(entry)
    reason = kind.skip_reason(deployment)
    if (deployment.rpc or deployment.device.is_gpu) and not issubclass(kind, TvmLibrary):
        reason = "it would be timed on this machine's CPU, and not on the target"
    return Baseline(name, entry, member_source(entry, kind), reason)


def plan_baseline(name: str, entry: Entry, deployment: Deployment, workers: ForkServer) -> Baseline:
    return call_safely([entry], workers, _inspect, name, entry, deployment)
