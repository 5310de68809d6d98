"""The baseline `onnxruntime`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.runtimes.base import Deployment, Runtime

_CUDA = "CUDAExecutionProvider"


class OnnxRuntime(Runtime):
    @classmethod
    def skip_reason(cls, deployment: Deployment) -> str | None:
        signature = deployment.network.signature()
        has_bfloat16 = any(tensor["dtype"] == "bfloat16" for tensor in signature["inputs"] + signature["outputs"])
        return "it has no bfloat16 on a CPU" if has_bfloat16 else None

    @classmethod
    def gpu_skip_reason(cls) -> str | None:
        import onnxruntime

        return None if _CUDA in onnxruntime.get_available_providers() else "its CUDA back end is in onnxruntime-gpu"

    def prepare(self) -> None:
        self.network.onnx_file()

    def load(self) -> Callable[[], Any]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.inter_op_num_threads = 1
        is_gpu = self.deployment.device.is_gpu
        # Left alone, it rounds the operands of products to TF32.
        providers = [(_CUDA, {"use_tf32": 0})] if is_gpu else ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(self.network.onnx_file(), options, providers=providers)
        inputs = dict(zip((value.name for value in session.get_inputs()), self.network.inputs(), strict=True))
        if not is_gpu:
            return partial(session.run, None, inputs)
        # It falls back to the CPU with no more than a warning.
        if _CUDA not in session.get_providers():
            raise RuntimeError("ONNX Runtime could not start its CUDA back end; the run's log.txt has the cause")
        return bound_call(session, inputs, "cuda")


def bound_call(session: Any, inputs: dict[str, Any], device: str) -> Callable[[], Any]:
    """Inputs and outputs stay on the device, as they do for the other runtimes."""
    from onnxruntime import OrtValue

    binding = session.io_binding()
    tensors = {name: OrtValue.ortvalue_from_numpy(array, device) for name, array in inputs.items()}
    for name, tensor in tensors.items():
        binding.bind_ortvalue_input(name, tensor)
    for output in session.get_outputs():
        binding.bind_output(output.name, device)

    # The default keeps the tensors alive, which the binding does not promise.
    def call(_: object = tensors) -> Any:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding.get_outputs()

    return call
