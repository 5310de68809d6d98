"""`profile`, and the baseline OpenVINO."""

import json

from tests.support.commands import report_of, tunebench, write

NETWORK = """
import torch
from tests.support.random_networks import Apply

def make():
    return Apply(lambda x, fc: fc(fc(x).relu()).relu().cumsum(0), torch.nn.Linear(256, 256)), torch.randn(64, 256)
"""
SUITE = "{networks: {python: 'net:make'}, models: random, budget: 4, baselines: openvino, final_timings: 1}"


def test_every_kernel_is_timed_inside_its_network(tmp_path):
    write(tmp_path / "net.py", NETWORK)
    tunebench("run", write(tmp_path / "s.yaml", SUITE), "--out", tmp_path / "run")
    assert [(row["runtime"], row["status"]) for row in report_of(tmp_path / "run")["baselines"]] == [("openvino", "ok")]
    found = json.loads(tunebench("profile", tmp_path / "run", "--json").stdout)
    kernels = {kernel["kind"]: kernel for kernel in found["kernels"]}
    assert [(kernels[kind]["count"], kernels[kind]["tuned"]) for kind in ("dense", "other")] == [(2, True), (1, False)]
    assert all(0 < row["inside_ms"] < found["latency_ms"] and row["alone_ms"] > 0 for row in found["kernels"])
    assert 2 * 2 * 64 * 256 * 256 <= kernels["dense"]["gflops"] * kernels["dense"]["inside_ms"] * 1e6 < 1.7e7
    page = tunebench("report", tmp_path / "run", "--format", "md").stdout
    assert "### Profile of" in page and f" {kernels['dense']['inside_ms']:.4f} |" in page
