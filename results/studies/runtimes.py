"""Tuned networks beside other runtimes, from the stored run."""

from harness.analysis.latency import ratio_interval
from results.studies.gains import run_networks
from results.studies.markdown import Rows, with_interval

_PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def _latencies() -> Rows:
    yield ["Network", "Trials", "Latency, ms", *(f"Over {title}" for title in _PEERS.values())]
    for network in run_networks("papers/runtimes"):
        (cell,) = network.cells
        baselines = {baseline.runtime: baseline for baseline in network.baselines}
        row = [f"`{network.title}`", str(cell.trials), f"{cell.latency_ms:.3g}"]
        for name in _PEERS:
            peer = baselines[name]
            assert cell.latency_ms and peer.latency_ms and cell.latency_error and peer.latency_error
            ratio = cell.latency_ms / peer.latency_ms
            row.append(with_interval(ratio, *ratio_interval(ratio, cell.latency_error, peer.latency_error)))
        yield row


def tables() -> dict[str, Rows]:
    return {"latencies": _latencies()}
