"""Runs through a real tracker and server."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tvm
from tvm import te, tirx

from harness import InputError
from harness.datasets.catalogue import Catalogue
from harness.measure.clock import Clock
from harness.measure.link import DeviceLost, Link
from harness.measure.survey import survey
from harness.measure.worker.compiling import write_library
from harness.measure.worker.session import KernelFile, Route, Session
from harness.suite.targets import TargetSpec
from harness.system.machine import this_machine
from harness.system.workers import WorkerFailure
from tests.support.commands import COMMAND, report_of, tunebench, write
from tests.support.rpc import HOST, KEY, Rig, free_port, kill, wait_until

OUTAGE_SECONDS = 3


@pytest.fixture(scope="module")
def rig():
    with Rig() as running:
        yield running


def suite(folder, port, key=KEY, target="{kind: llvm}", threads=1):
    text = f"""
    networks: {{name: dense, m: 16, n: 32, k: 32}}
    targets: {{name: far, tvm: {target}, threads: {threads}, rpc: {{host: {HOST}, port: {port}, key: {key}}}}}
    models: footprint
    budget: 14
    search: {{trials_per_round: 4}}
    final_timings: 2
    """
    return write(folder / "s.yaml", text)


def test_a_run_outlives_its_server_and_is_not_charged_for_the_outage(rig, tmp_path):
    # More threads than TVM's runtime would take by itself.
    path = suite(tmp_path, rig.tracker[1], threads=min(this_machine().cores, 2))
    process = subprocess.Popen([*COMMAND, "run", path, "--out", tmp_path / "run"], stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: process.poll() is not None or any(f.stat().st_size for f in tmp_path.rglob("trials.jsonl")))
        rig.kill_server()
        away = time.monotonic()
        (log,) = tmp_path.rglob("trials.jsonl")
        before = log.read_text()
        time.sleep(OUTAGE_SECONDS)
        assert not log.with_name("outcome.json").exists()
        rig.start_server()
        away = time.monotonic() - away
        assert process.wait(300) == 0, process.stderr.read()
    finally:
        process.kill()
    report = report_of(tmp_path / "run")
    (cell,) = report["cells"]
    assert (cell["status"], cell["trials"], cell["failed_trials"]) == ("ok", 14, 0)
    assert log.read_text().startswith(before) and cell["latency_ms"] > 0
    assert this_machine().cpu in cell["hardware"] and [b["runtime"] for b in report["baselines"]] == ["untuned"]
    assert cell["phases"]["measuring"] < away


def test_a_wrong_tracker_or_key_is_bad_input(rig, tmp_path):
    def refusal(**keys):
        stderr = tunebench("run", suite(tmp_path, **keys), "--out", tmp_path / "run", status=2).stderr
        assert not (tmp_path / "run").exists()
        return stderr

    assert f"no RPC tracker answers at {HOST}" in refusal(port=free_port())
    assert "has no device with the key 'bord'; did you mean 'board'?" in refusal(port=rig.tracker[1], key="bord")
    with socket.create_server((HOST, 0)) as silent:
        assert "timed out" in refusal(port=silent.getsockname()[1])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("nvidia/nvidia-h100", "the device 'board' has no CUDA GPU"),
        ("llvm -mtriple=riscv64-linux-gnu", "cannot load a program for this target"),
    ],
)
def test_a_target_that_the_device_is_not_is_refused(rig, workers, target, message):
    if "nvidia" in target and tvm.cuda().exist:
        pytest.skip("this machine has a GPU")
    spec = TargetSpec.model_validate(
        {"tvm": target, "rpc": dict(zip(("host", "port", "key"), rig.tracker, strict=True))}
    )
    with pytest.raises(InputError, match=message):
        survey(spec, 60, workers)


def test_a_device_that_stays_away_is_lost_and_its_absence_is_off_the_clock(workers):
    clock = Clock()
    with Link(workers, Route((HOST, free_port(), KEY), is_gpu=False), 1, 60, clock) as link, clock.phase("measuring"):
        started = time.monotonic()
        with pytest.raises(DeviceLost, match="not available for 1 s: no RPC tracker"):
            link.ask(Session.read_file, "", timeout=5)
    assert clock.seconds < (time.monotonic() - started) / 2


def test_a_step_that_fails_on_a_live_device_is_its_own_failure(rig, workers, tmp_path):
    broken = KernelFile(write(tmp_path / "broken.so", "not a library"), [])
    link = Link(workers, Route(rig.tracker, is_gpu=False), 60, 60, Clock())
    with link, pytest.raises(WorkerFailure, match=r"broken\.so"):
        link.ask(Session.prepare, broken, timeout=30)


def test_records_from_a_remote_device_are_not_this_machines(rig, tmp_path):
    path = suite(tmp_path, rig.tracker[1])
    path.write_text(path.read_text().replace("targets: {", "targets:\n- {name: near, tvm: llvm, threads: 1}\n- {"))
    tunebench("collect", path, "--out", tmp_path / "data")
    near, far = sorted(
        (Catalogue.read(folder) for folder in (tmp_path / "data/train").iterdir()), key=lambda c: bool(c.hardware)
    )
    assert near.device.target == far.device.target and near.device.name != far.device.name
    assert near.hardware is None and this_machine().cpu in far.hardware


def test_the_documented_server_comes_back_after_a_kernel_crashes(workers, tmp_path):
    def crashing():
        result = te.extern((1,), [], lambda *_: tirx.call_extern("int32", "abort"), dtype="int32")
        library = tirx.build(te.create_prim_func([result]), "llvm")
        return KernelFile(write_library(library, tmp_path / "crash", "cc"), [((1,), "int32")])

    (loop,) = re.findall(
        r"^while .*?^done$", (Path(__file__).parents[3] / "docs/guides/targets.md").read_text(), re.S | re.M
    )
    with Rig() as rig:
        rig.kill_server()
        loop = loop.replace("9090, 9091", f"{(port := free_port())}, {port + 1}").replace("9190", str(rig.tracker[1]))
        loop = re.sub(r"\b(DEVICE|ADDRESS)\b", HOST, loop).replace("'pi'", repr(KEY))
        loop = loop.replace('python -c "', f"{sys.executable} -c \"import sys; sys.modules['torch'] = None; ")
        server = subprocess.Popen(
            ["sh", "-c", loop], start_new_session=True, env=os.environ | {"TMPDIR": str(tmp_path)}
        )
        try:
            with Link(workers, Route(rig.tracker, is_gpu=False), 60, 60, Clock()) as link:
                with pytest.raises(WorkerFailure):
                    link.ask(Session.time_kernel, workers.call(crashing), 1, 1, timeout=5)
                assert link.ask(lambda session: session.device.exist, timeout=30)
        finally:
            kill(server)
