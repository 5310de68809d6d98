"""The record that `profile` adds to a run."""

from pydantic import BaseModel

from harness.store.stamps import Versioned


class KernelProfile(BaseModel):
    """Times are for all of a kernel's calls in one run of its network."""

    kernel: str
    kind: str
    count: int
    inside_ms: float
    alone_ms: float | None
    share: float
    gflops: float | None
    tuned: bool


class Profile(Versioned):
    """Where one cell's network spends its time. The slowest kernel is first."""

    network: str
    target: str
    model: str
    seed: int
    latency_ms: float
    peak_gflops: float
    kernels: list[KernelProfile]
