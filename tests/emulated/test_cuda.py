"""The tests of a real GPU on the emulated one, and those that need a GPU or a toolkit of a particular kind."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from harness import InputError
from harness.measure.survey import survey
from harness.measure.worker.session import Route, Session
from harness.suite.targets import TargetSpec
from harness.system.workers import WorkerFailure
from tests.gpu.test_gpu import *  # noqa: F403
from tests.gpu.test_gpu import suite_file, write_kernel
from tests.support.commands import report_of, trials_by_cell, tunebench, write
from tests.support.rpc import Rig

CUDA = Path(__file__).with_name("cuda")
LANES = np.arange(64)
KEPT = []


def surveyed(target, workers):
    return survey(TargetSpec.model_validate(target), 60, workers)


def outputs_of(statement, device, folder):
    import tvm

    session = Session(Route(None, is_gpu=True), 60)
    values = tvm.runtime.tensor(LANES.astype(np.float32), session.device)
    # After a fault, TVM aborts when it frees a tensor, and the fault's name would be lost.
    KEPT.append(values)
    session.load(write_kernel(statement, device, folder / "kernel").path)["main"](values)
    return values.numpy()


SHARED = "__shared__ float s[64]; s[i] = values[i];"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (f"{SHARED} __syncthreads(); values[i] = s[63 - i];", LANES[::-1]),
        # Each lane reads its neighbour before that one writes, also where lanes join a loop late.
        (f"{SHARED} for (int n = 2; n; --n) if (i % 32 >= n) s[i] = s[i - 1]; values[i] = s[i];", [0, 0, 1, 1, 2, 3]),
        ("values[i] = __shfl_down_sync(__activemask(), values[i], 30, 32);", [30, 31, 2, 3]),
    ],
    ids=["barrier", "lockstep", "shuffle"],
)
def test_the_emulator_runs_threads_as_a_gpu_does(gpu, statement, expected, tmp_path):
    found = gpu.call(outputs_of, statement, surveyed("cuda", gpu).device, tmp_path)
    assert found[: len(expected)].tolist() == list(expected)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("values[i + 1] = 0;", "illegal memory access"),
        ("values[i] = *(float*)&emulated_lane;", "illegal memory access"),
        ("*(float4*)(values + 1) = make_float4(0, 0, 0, 0);", "misaligned address"),
        ("__shared__ float s[9000];", "invalid argument"),
    ],
    ids=["guard", "host", "alignment", "shared"],
)
def test_the_emulator_faults_as_a_gpu_does(start_server, statement, message, tmp_path):
    gpu = start_server(EMULATED_GPU="90 1024 32768")
    with pytest.raises(WorkerFailure, match=message):
        gpu.call(outputs_of, statement, surveyed("cuda", gpu).device, tmp_path)


def _use_emulated_nvrtc():
    from tests.emulated.cuda import nvrtc

    sys.modules["cuda"] = sys.modules["cuda.bindings"] = SimpleNamespace(nvrtc=nvrtc)


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_power_of_a_negative_number_is_right(start_server, compiler, tmp_path):
    device = surveyed("cuda", start_server()).device

    def powers():
        _use_emulated_nvrtc()
        return outputs_of("values[i] = powf(-values[i], 4);", device, tmp_path)

    np.testing.assert_allclose(start_server(TVM_CUDA_COMPILE_MODE=compiler).call(powers), LANES**4.0, rtol=1e-6)


def test_a_device_is_never_left_to_compile_with_fast_math(gpu, start_server, tmp_path):
    write(tmp_path / "nvcc", "#!/bin/sh\necho 'fatal error: cuda_fp16.h: No such file'; exit 1").chmod(0o755)
    with Rig() as rig, pytest.raises(InputError, match=r"cannot compile CUDA kernels: fatal error: cuda_fp16\.h"):
        surveyed({"tvm": "cuda", "rpc": rig.rpc}, start_server(False, PATH=f"{tmp_path}:{os.environ['PATH']}"))


def test_the_limits_are_the_gpus_own(start_server):
    site = surveyed("cuda", start_server(EMULATED_GPU="86 512 32768"))
    limits = [site.device.target[key] for key in ("arch", "max_threads_per_block", "max_shared_memory_per_block")]
    assert limits == ["sm_86", 512, 32768] and site.hardware == "Emulated GPU (sm_86)"


@pytest.mark.parametrize(
    ("target", "variables", "message"),
    [
        ("cuda -arch=sm_80", {}, "asks for arch sm_80, but the GPU has sm_90"),
        ("cuda", {"EMULATED_GPU": "70"}, "CUDA 13, which dropped every GPU before sm_75"),
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, "no CUDA-capable device is detected"),
        ("cuda", {"EMULATED_EXCLUSIVE": "taken"}, "several processes on the GPU, and it refuses a second"),
    ],
    ids=["older", "dropped", "hidden", "exclusive"],
)
def test_a_gpu_that_cannot_serve_is_refused_with_the_cause(
    start_server, target, variables, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message) as refusal:
        surveyed(target, start_server(**variables))
    assert "Install" not in str(refusal.value)


def test_a_device_in_runtime_only_mode_is_named(gpu, without_gpu, tmp_path):
    write(tmp_path / "net.py", "import torch\nfrom tests.support.random_networks import Apply\n" + SORTING)
    with Rig(env=os.environ | {"TVM_USE_RUNTIME_LIB": "1"}) as rig:
        with pytest.raises(InputError, match=r"CUDA is installed, but .* runtime-only mode"):
            surveyed({"tvm": "cuda", "rpc": rig.rpc}, without_gpu)
        suite = suite_file(tmp_path, networks="net:make", targets=[{"tvm": "llvm", "rpc": rig.rpc}])
        refusal = tunebench("run", suite, "--out", tmp_path / "run", status=2).stderr
    assert "needs TVM's sort" in refusal and "runtime-only mode" in refusal


SORTING = "def make(): return Apply(lambda x: x.sort().values), torch.randn(2, 8)"


def test_a_runtime_library_that_does_not_load_is_named(without_gpu, driver, tmp_path):
    shutil.copy(driver("g++") / "libcuda.so.1", tmp_path)
    # It hides any real one.
    write(tmp_path / "libcudart.so.13", "")
    message = r"it has a driver, but CUDA 13's runtime .*libcudart\.so\.13"
    with Rig(env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}) as rig, pytest.raises(InputError, match=message):
        surveyed({"tvm": "cuda", "rpc": rig.rpc}, without_gpu)


# It spoils the first two programs of a matrix product once the search has begun.
SPOILING_NVCC = """
#!/bin/sh
for source; do :; done
if [ -e {folder}/run/run.json ] && grep -q 'main_kernel.*matmul' "$source"; then
    if mkdir {folder}/crash; then fault='*(volatile int*)8 = 0;'
    elif mkdir {folder}/hang; then fault='for (;;) {{}}'; fi
    sed -i "/main_kernel(.*{{$/a $fault //" "$source"
fi 2>/dev/null
exec {nvcc} "$@"
"""


def test_a_crash_and_a_hang_each_cost_a_run_one_trial(start_server, tmp_path):
    write(tmp_path / "nvcc", SPOILING_NVCC.format(folder=tmp_path, nvcc=CUDA / "bin/nvcc")).chmod(0o755)
    gpu = start_server(PATH=f"{tmp_path}:{os.environ['PATH']}")
    network, limits = {"name": "dense", "m": 4, "n": 8, "k": 8}, {"build": 200, "run": 5}
    suite = suite_file(tmp_path, networks=network, targets="cuda", budget=5, timeouts=limits, baselines=[])
    tunebench("run", suite, "--out", tmp_path / "run", warm=gpu)
    (cell,), (trials,) = report_of(tmp_path / "run")["cells"], trials_by_cell(tmp_path / "run").values()
    assert (cell["status"], cell["trials"], cell["failed_trials"]) == ("ok", 5, 2)
    assert sum("no answer within 5 s" in (trial.error or "") for trial in trials) == 1
