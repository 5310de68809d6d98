"""Opens a network's source, and imports only the framework that it needs."""

from harness.networks.sources.base import NetworkSource
from harness.suite import NetworkSpec, SuiteFile


def open_source(spec: NetworkSpec, suite: SuiteFile) -> NetworkSource:
    if spec.onnx:
        from harness.networks.sources.onnx_source import OnnxSource

        return OnnxSource(spec, suite)
    from harness.networks.sources.torch_source import TorchSource

    return TorchSource(spec, suite)
