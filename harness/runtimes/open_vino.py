"""The baseline `openvino`."""

import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from harness.runtimes.base import OFF_TARGET, Deployment
from harness.runtimes.onnx_runtime import OnnxRuntime


class OpenVino(OnnxRuntime):
    """OpenVINO reads the same ONNX file as ONNX Runtime."""

    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        if importlib.util.find_spec("openvino") is None:
            return "it is not installed; the extra `openvino` has it"
        return super().skip_reason(deployment)

    @classmethod
    def gpu_skip_reason(cls) -> str | None:
        return OFF_TARGET

    def load(self) -> Callable[[], Any]:
        # Its converter reports its use over the network when imported, and is not needed to read ONNX.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        import openvino

        # Left alone, it computes in bfloat16 where the CPU has that.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.threads,
        }
        request = openvino.Core().compile_model(self.network.onnx_file(), "CPU", settings).create_infer_request()
        return partial(request.infer, self.network.inputs(), share_inputs=True, share_outputs=True)
