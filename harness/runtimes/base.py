"""What a runtime is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cost_models import Device
from harness.networks.example import flat_arrays
from harness.networks.imported import ImportedNetwork
from harness.suite.targets import RpcSpec

OFF_TARGET = "it would be timed on this machine's CPU, and not on the target"


@dataclass(frozen=True)
class Deployment:
    """One network on one target."""

    network: ImportedNetwork
    device: Device
    rpc: RpcSpec | None = None


class Runtime(ABC):
    """Subclass this, write `load`, and decorate the class with `register_runtime`. Each process makes its own."""

    def __init__(self, deployment: Deployment, folder: Path) -> None:
        """`folder` keeps what `prepare` writes."""
        self.deployment, self.folder = deployment, folder
        self.network, self.threads = deployment.network, deployment.device.threads

    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        """Why the runtime does not apply. The report says so, and the rest goes on."""
        return None

    @classmethod
    def gpu_skip_reason(cls) -> str | None:
        """Why it cannot use this machine's GPU. With None, `load` must run there for a GPU, and wait for the result."""
        return OFF_TARGET

    def prepare(self) -> None:  # noqa: B027
        """Compile or convert the network. This is done once, before any timing."""

    @abstractmethod
    def load(self) -> Callable[[], Any]:
        """A function that runs the network once on `network.inputs()`, with `threads` threads."""

    def outputs(self, result: Any) -> list[np.ndarray]:
        """What that function returned, as arrays in the source framework's order."""
        return flat_arrays(result)
