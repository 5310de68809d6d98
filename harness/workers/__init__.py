"""Processes that may hang or crash without harming the run, and that never outlive it."""

from harness.workers.client import Nursery, Worker, WorkerCrash, WorkerFailure, WorkerTimeout, nursery
from harness.workers.pool import Pool

__all__ = ["Nursery", "Pool", "Worker", "WorkerCrash", "WorkerFailure", "WorkerTimeout", "nursery"]
