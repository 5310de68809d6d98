"""The baseline `torch`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.runtimes.base import Deployment, Runtime


class EagerTorch(Runtime):
    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        return "an ONNX file has no PyTorch form" if deployment.network.spec.onnx else None

    @classmethod
    def gpu_skip_reason(cls) -> str | None:
        import torch

        return None if torch.cuda.is_available() else f"PyTorch {torch.__version__} has no CUDA back end for this GPU"

    def load(self) -> Callable[[], Any]:
        import torch

        from harness.compiler.frontends.tensors import to_tensor

        torch.set_num_threads(self.threads)
        module = self.network.torch_module()
        inputs = [to_tensor(array) for array in self.network.inputs()]
        if is_gpu := self.deployment.device.is_gpu:
            # Left alone, it rounds a convolution's operands to TF32, and guesses at its algorithm.
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.benchmark = True
            module, inputs = module.to("cuda"), [tensor.to("cuda") for tensor in inputs]

        def call() -> Any:
            with torch.inference_mode():
                result = module(*inputs)
            if is_gpu:
                torch.cuda.synchronize()
            return result

        return call

    def outputs(self, result: Any) -> list[np.ndarray]:
        import torch
        from torch.utils._pytree import tree_leaves

        from harness.compiler.frontends.tensors import to_array

        return [to_array(leaf) for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]
