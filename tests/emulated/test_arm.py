"""An Arm board under qemu, which runs the server that the manual's recipe builds."""

import json
import math
import os
import re
import subprocess

import numpy as np
import pytest

from harness import InputError
from harness.measure.clock import Clock
from harness.measure.link import Link
from harness.measure.survey import survey
from harness.measure.worker.session import KernelFile, Route, Session
from harness.suite.targets import TargetSpec
from harness.system.workers import WorkerFailure, WorkerTimeout
from tests.gpu.test_gpu import suite_file
from tests.support.commands import report_of, tunebench, write
from tests.support.rpc import HOST, KEY, Rig

LINKER, PI = "aarch64-linux-gnu-g++", "raspberry-pi/4b-aarch64"
# As a Raspberry Pi 4 has it. qemu would show the host's.
CPU_INFO = "processor : 0\nFeatures : fp asimd evtstrm crc32 cpuid\nCPU part : 0xd08\n"
NETWORK = """
import torch
from torch import nn

def make():
    layers = nn.Conv2d(4, 16, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 36, 8), nn.Softmax(-1)
    return nn.Sequential(*layers), torch.randn(1, 4, 6, 6)
"""


def emulated_board(board, root, **variables):
    """qemu looks for each file below `root` first."""
    write(root / "proc/cpuinfo", CPU_INFO)
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")

    def command(port, tracker_port):
        qemu = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", root]
        return [*qemu, board / "server", HOST, str(port), HOST, str(tracker_port), KEY]

    return Rig(command, os.environ | {"TMPDIR": str(root)} | variables)


@pytest.fixture(scope="module")
def pi(board, tmp_path_factory):
    with emulated_board(board, tmp_path_factory.mktemp("pi")) as rig:
        yield rig


def target_of(rig, tvm=PI, **keys):
    return {"tvm": tvm, "rpc": rig.rpc | {"linker": LINKER}} | keys


def _outputs_on(route, export):
    import tvm

    session = Session(route, 120)
    machine = tvm.runtime.vm.VirtualMachine(session.load(export / "network.so"), session.device)
    machine.set_input("main", tvm.runtime.tensor(np.load(export / "inputs.npz")["arr_0"], session.device))
    machine.invoke_stateful("main")
    outputs = machine.get_outputs("main")
    return (outputs if hasattr(outputs, "numpy") else outputs[0]).numpy()


def require_right_on(route, export, workers):
    expected = np.load(export / "outputs.npz")["arr_0"]
    np.testing.assert_allclose(workers.call(_outputs_on, route, export), expected, rtol=1e-4, atol=1e-5)


def uses_neon(library):
    code = subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", library], text=True)
    return bool(re.search(r"fmla\s+v\d+\.[24]s", code))


def test_tune_makes_a_library_with_neon(pi, workers, tmp_path):
    write(tmp_path / "net.py", NETWORK)
    target = json.dumps(target_of(pi, {"tag": PI, "num-cores": 1}))
    words = ["net:make", "--target", target, "--seconds", 8, "--out", "library", "--json"]
    result = json.loads(tunebench("tune", *words, cwd=tmp_path).stdout)
    assert result["status"] == "ok" and result["tasks_tuned"] > 0 and not result["fallbacks"]
    assert [(row["runtime"], row["status"]) for row in result["baselines"]] == [("untuned", "ok")]
    require_right_on(Route(pi.tracker, is_gpu=False), tmp_path / "library", workers)


@pytest.mark.parametrize("space", ["default", "tvm"])
def test_a_run_is_right_in_each_space(pi, workers, space, tmp_path):
    write(tmp_path / "net.py", NETWORK)
    target = target_of(pi, threads=min(len(os.sched_getaffinity(0)), 2))
    keys = {"targets": [target], "models": "analytical", "search": {"space": space}, "budget": 10, "baselines": []}
    tunebench("run", suite_file(tmp_path, networks="net:make", **keys), "--out", tmp_path / "run")
    (cell,) = report_of(tmp_path / "run")["cells"]
    assert (cell["status"], cell["failed_trials"], cell["fallbacks"]) == ("ok", 0, [])
    assert cell["tasks_tuned"] == cell["tasks"] and "aarch64" in cell["hardware"]
    tunebench("export", tmp_path / "run", "--out", tmp_path / "library")
    assert uses_neon(tmp_path / "library/network.so")
    require_right_on(Route(pi.tracker, is_gpu=False), tmp_path / "library", workers)


def test_a_target_that_the_board_cannot_run_is_refused(pi, workers):
    newer = target_of(pi, "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76")
    with pytest.raises(InputError, match=r"lacks dotprod, fullfp16, lse"):
        survey(TargetSpec.model_validate(newer), 60, workers)
    with pytest.raises(InputError, match=r"this server links no programs.*rpc\.linker"):
        survey(TargetSpec.model_validate({"tvm": PI, "rpc": pi.rpc}), 60, workers)


def _calling(function, path):
    from tvm import te, tirx

    from harness.measure.worker.compiling import write_library

    result = te.extern((1,), [], lambda *_: tirx.call_extern("int32", function), dtype="int32")
    library = tirx.build(te.create_prim_func([result]), {"kind": "llvm", "mtriple": "aarch64-linux-gnu"})
    return KernelFile(write_library(library, path, LINKER), [((1,), "int32")])


def test_the_server_outlives_a_crash_and_a_hang(pi, workers, tmp_path):
    crash, hang, good = (workers.call(_calling, name, tmp_path / name) for name in ("_exit", "pause", "getpid"))
    # Its sessions last an hour, so only a server that notices its client leave comes back in time.
    with Link(workers, Route(pi.tracker, is_gpu=False), 120, 3600, Clock()) as link:
        for kernel, failure, seconds in ((crash, WorkerFailure, 60), (hang, WorkerTimeout, 1)):
            with pytest.raises(failure):
                link.ask(Session.time_kernel, kernel, math.inf, math.inf, timeout=seconds)
            assert link.ask(Session.time_kernel, good, math.inf, math.inf, timeout=60)[0] > 0


def test_a_gpu_on_an_arm_host_gets_arm_code(board, driver, start_server, tmp_path):
    libraries = str(driver(LINKER))
    desk = start_server(has_gpu=False, EMULATED_CXX=LINKER, EMULATED_DRIVER=libraries)
    with emulated_board(
        board, tmp_path / "root", EMULATED_GPU="87", QEMU_SET_ENV=f"LD_LIBRARY_PATH={libraries}"
    ) as rig:
        site = survey(TargetSpec.model_validate(target_of(rig, "cuda")), 60, desk)
        assert site.device.target["host"]["mtriple"] == "aarch64-linux-gnu" and "aarch64" in site.hardware
        target = json.dumps(target_of(rig, "nvidia/jetson-orin-nano"))
        words = ["dense", "--set", "m=4", "--set", "n=8", "--set", "k=8", "--target", target, "--seconds", 4]
        tunebench("tune", *words, "--out", tmp_path / "library", warm=desk)
        require_right_on(Route(rig.tracker, is_gpu=True), tmp_path / "library", desk)
