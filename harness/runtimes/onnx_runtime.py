"""The baseline `onnxruntime`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.runtimes.base import Deployment, Runtime


class OnnxRuntime(Runtime):
    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        signature = deployment.network.signature()
        has_bfloat16 = any(tensor["dtype"] == "bfloat16" for tensor in signature["inputs"] + signature["outputs"])
        return "it has no bfloat16 on a CPU" if has_bfloat16 else None

    def prepare(self) -> None:
        self.network.onnx_file()

    def load(self) -> Callable[[], Any]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.network.onnx_file(), options, providers=["CPUExecutionProvider"])
        names = [value.name for value in session.get_inputs()]
        return partial(session.run, None, dict(zip(names, self.network.inputs(), strict=True)))
