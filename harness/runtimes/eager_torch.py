"""The baseline `torch`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.runtimes.base import Deployment, Runtime


class EagerTorch(Runtime):
    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        return "an ONNX file has no PyTorch form" if deployment.network.spec.onnx else None

    def load(self) -> Callable[[], Any]:
        import torch

        from harness.compiler.frontends.tensors import to_tensor

        torch.set_num_threads(self.threads)
        module = self.network.torch_module()
        inputs = [to_tensor(array) for array in self.network.inputs()]

        def call() -> Any:
            with torch.inference_mode():
                return module(*inputs)

        return call

    def outputs(self, result: Any) -> list[np.ndarray]:
        import torch
        from torch.utils._pytree import tree_leaves

        from harness.compiler.frontends.tensors import to_array

        return [to_array(leaf) for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
