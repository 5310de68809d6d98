"""Processes that may hang or crash without harming the run, and that never outlive it."""

from harness.system.workers.client import (
    ForkServer,
    ObjectWorker,
    Worker,
    WorkerCrash,
    WorkerFailure,
    WorkerKilled,
    WorkerTimeout,
    fork_server,
)
from harness.system.workers.pool import Pool

__all__ = [
    "ForkServer",
    "ObjectWorker",
    "Pool",
    "Worker",
    "WorkerCrash",
    "WorkerFailure",
    "WorkerKilled",
    "WorkerTimeout",
    "fork_server",
]
