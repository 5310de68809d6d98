"""Runs what `pack.py` built on a real GPU, directly and through RPC: python -m tests.gpu.check FOLDER

It needs only TVM's runtime. Each kernel is timed as in a search, and its output compared with the CPU's.
"""

import json
import math
import sys
from pathlib import Path

from harness.measure import timing
from harness.measure.clock import Clock
from harness.measure.link import Link
from harness.measure.worker.session import KernelFile, Route, Session
from harness.networks.check.comparing import error_of, usual_size
from harness.networks.imported import ImportedNetwork
from harness.system.workers import WorkerFailure, fork_server
from tests.support.rpc import Rig

TOLERANCE = 1e-3


def largest_error(outputs, expected):
    return max(error_of(got, want, usual_size(want)) for got, want in zip(outputs, expected, strict=True))


def kernel_error(kernel_file, expected):
    import tvm

    session = Session(Route(None, is_gpu=True), 60)
    arrays = [timing.filler(i, math.prod(s), dtype).reshape(s) for i, (s, dtype) in enumerate(kernel_file.arguments)]
    outputs = []
    for path, device in ((kernel_file.path, session.device), (expected, tvm.cpu())):
        tensors = [tvm.runtime.tensor(array, device) for array in arrays]
        session.load(path)["main"](*tensors)
        outputs.append([tensor.numpy() for tensor in tensors])
    return largest_error(*outputs)


def check(link, folder, index, kernels):
    print(link.ask(Session.gpu_facts, timeout=60))
    name, arguments = index["reference"]
    reference = KernelFile(folder / name, [(tuple(shape), dtype) for shape, dtype in arguments])
    print("reference", [link.ask(Session.time_kernel, reference, math.inf, math.inf, timeout=60) for _ in range(3)])
    failures = 0
    for task, kernel_file, _ in kernels:
        try:
            link.ask(Session.prepare, kernel_file, timeout=30)
            print(task, link.ask(Session.time_kernel, kernel_file, math.inf, 0.5, timeout=10))
        except WorkerFailure as failure:
            failures += 1
            print(task, "FAILED", failure)
    for label, name in index["networks"]:
        network, path = ImportedNetwork(folder / label, "", None, None, None), folder / label / name
        outputs = link.ask(Session.run_network, path, network, timeout=120)
        seconds = link.ask(Session.time_network, path, network, timeout=120)
        error = largest_error(outputs, network.example().outputs.values())
        failures += error > TOLERANCE
        print(label, name, f"{seconds * 1e3:.4g} ms, error {error}")
    return failures


def main(folder):
    folder = Path(folder).resolve()
    index = json.loads((folder / "index.json").read_text())
    kernels = [
        (task, KernelFile(folder / name, [(tuple(shape), dtype) for shape, dtype in arguments]), folder / expected)
        for task, name, arguments, expected in index["kernels"]
    ]
    with fork_server() as workers, Rig() as rig:
        workers.preload("tvm")
        with Link(workers, Route(None, is_gpu=True), 30, 60, Clock()) as link:
            failures = check(link, folder, index, kernels)
        with Link(workers, Route(rig.tracker, is_gpu=True), 30, 60, Clock()) as link:
            failures += check(link, folder, index, kernels[::12])
        results = workers.call(lambda: [kernel_error(*kernel[1:]) for kernel in kernels[::3]])
    wrong = [(kernel[0], error) for kernel, error in zip(kernels[::3], results, strict=True) if error > TOLERANCE]
    print(f"{len(kernels)} kernels, {failures} failures; of {len(results)} compared, these differ: {wrong}")
    print("largest error", max(results))
    return bool(failures or wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
