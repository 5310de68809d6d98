"""TenSet's task files and real records of Ansor's, and the cost of a download of made-up records."""

import json
import lzma
import operator
import random
import shutil
import statistics
import subprocess
import sys
import textwrap
import time
from collections import Counter
from functools import cache

import numpy as np
import pytest
import tvm

import harness
from cost_models import Programs
from cost_models.programs.batch import Executor
from harness.datasets.logs.lifting.old_tensors import old_tensors
from harness.datasets.logs.task_files import read_task_files
from harness.datasets.reading import read_data, read_folder
from harness.datasets.sampling import Sample
from harness.datasets.splits import TENSET_NETWORKS
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor
from tests.support import tenset
from tests.support.ansor_check import Implied, computed, is_close, lifted_nests
from tests.support.commands import COMMAND, tunebench
from tests.support.logs import PUBLIC, needs_public_logs

pytestmark = needs_public_logs
TASK_FILES = PUBLIC / "tenset/network_info"
BUILT_A_TASK = 2
PROGRAMS_A_TASK = 4000
_FUNCTIONS = {name: getattr(operator, name.lower()) for name in ("Add", "Sub", "Mul", "EQ", "GE", "LT")}
_FUNCTIONS |= {"Div": operator.truediv, "FloorDiv": operator.floordiv, "FloorMod": operator.mod, "And": np.logical_and}
_FUNCTIONS |= {"Min": np.minimum, "Max": np.maximum, "exp": np.exp, "tanh": np.tanh, "if_then_else": np.where}


@cache
def task_files():
    return read_task_files(TASK_FILES.iterdir())


def elements(graph, inputs, place):
    """The result at `place`, worked out from the JSON itself with NumPy."""
    nodes = graph["nodes"]

    def part(node, name):
        return nodes[int(node["attrs"][name])]

    def items(node, name):
        return [nodes[number] for number in part(node, name).get("data", ())]

    arguments = [nodes[number] for number in nodes[graph["root"]]["data"]]
    arrays = {tensor["attrs"]["op"]: array for tensor, array in zip(arguments, inputs, strict=False)}

    def load(tensor, indices):
        if (array := arrays.get(tensor["attrs"]["op"])) is not None:
            return array[tuple(np.clip(index, 0, size - 1) for index, size in zip(indices, array.shape, strict=True))]
        stage = part(tensor, "op")
        known = {axis["attrs"]["var"]: index for axis, index in zip(items(stage, "axis"), indices, strict=True)}
        return value(items(stage, "body")[0], known)

    def reduced(node, known):
        axes = items(node, "axis")
        extents = [int(np.max(value(part(part(axis, "dom"), "extent"), known))) for axis in axes]
        grid = np.indices(extents).reshape(len(extents), -1)
        known = {name: np.expand_dims(index, -1) for name, index in known.items()}
        known |= {axis["attrs"]["var"]: steps for axis, steps in zip(axes, grid, strict=True)}
        terms = value(items(node, "source")[0], known) + np.zeros(grid.shape[1])
        return terms.sum(-1) if items(part(node, "combiner"), "result")[0]["type_key"] == "tir.Add" else terms.max(-1)

    numbers = {id(node): str(number) for number, node in enumerate(nodes)}

    def value(node, known):
        def of(*names):
            return [value(part(node, name), known) for name in names]

        def each(name):
            return [value(item, known) for item in items(node, name)]

        rules = {
            "Var": lambda: known[numbers[id(node)]],
            "IntImm": lambda: int(node["attrs"]["value"]),
            "FloatImm": lambda: float(node["attrs"]["value"]),
            "Cast": lambda: of("value")[0],
            "Select": lambda: np.where(*of("condition", "true_value", "false_value")),
            "Call": lambda: _FUNCTIONS[part(node, "op")["repr_str"].removeprefix("tir.")](*each("args")),
            "ProducerLoad": lambda: load(part(node, "producer"), each("indices")),
            "Reduce": lambda: reduced(node, known),
        }
        kind = node["type_key"].removeprefix("tir.")
        return rules[kind]() if kind in rules else _FUNCTIONS[kind](*of("a", "b"))

    return load(arguments[-1], place)


def test_the_keys_are_rebuilt(record, tmp_path):
    """The task with the least work of each kind is also run."""
    keys = list(task_files().computations)
    (log := tmp_path / "log.json").write_text("\n".join(tenset.line(key, [], n / 1e3) for n, key in enumerate(keys, 1)))
    done = harness.import_logs([log, TASK_FILES], out=tmp_path / "data")
    tasks = {keys[round(records.seconds[0] * 1e3) - 1]: records.task for records in read_data([done.folder])}
    rebuilt = [key for key in keys if tasks[key].definition]
    smallest = {json.loads(key)[0]: key for key in sorted(rebuilt, key=lambda key: -tasks[key].flops)}
    for key in smallest.values():
        inputs, result = computed(tvm.ir.load_json(tasks[key].definition))
        place = np.unravel_index([0, result.size // 3, result.size - 1], result.shape)
        wanted = elements(json.loads(task_files().computation(key, "llvm")), inputs, place)
        assert np.abs(result[place] - wanted).max() <= 1e-3 * np.abs(result).max(), key
    record(keys=f"{len(rebuilt)} of {len(keys)} rebuilt; {len(smallest)} run and right")
    assert len(rebuilt) >= 0.95 * len(keys)


@pytest.mark.parametrize(("folder", "built"), [("bennu/x86", BUILT_A_TASK), ("tenset-tutorial", 1)])
def test_real_records_pass_the_check(record, tmp_path, folder, built):
    paths = sorted((PUBLIC / "ansor" / folder).glob("*.xz"))
    done = harness.import_logs([*paths, TASK_FILES], tmp_path / "data", device="machine")
    stored = {}
    for device in done.folder.glob("train/*"):
        catalogue, records = read_folder(device)
        stored |= {
            (r.seconds, np.float32(r.run_seconds)): (r, catalogue.tasks[r.task], catalogue.device) for r in records
        }
    lines = [
        json.loads(text) for path in paths for text in lzma.decompress(path.read_bytes()).splitlines() if text[0] != 35
    ]
    valid = [line for line in lines if not line["r"][1]]
    if folder == "tenset-tutorial":
        valid = [line for line in valid if line["i"][0][0] in task_files().computations]
    random.Random(0).shuffle(valid)
    counts, runs, module, wanted = Counter(), Counter(), cache(tvm.ir.load_json), {}
    for line in valid:
        found, task, device = stored[statistics.fmean(line["r"][0]), np.float32(line["r"][2])]
        if not task.definition:
            continue
        programs = Programs.of(task, device, np.array([[found.sketch, *found.decisions]]))
        (schedule,), steps = programs.schedules, line["i"][1][1]
        counts["lifted"] += 1
        if schedule is None or lifted_nests(schedule) != Implied(module(task.definition), steps).nests():
            continue
        counts["with the implied loops"] += 1
        if runs[task.key] < built:
            runs[task.key] += 1
            assert all(len(programs.view(view)[0]) for view in ("statements", "loops", "paths", "primitives"))
            if not device.is_gpu:
                if task.key not in wanted:
                    wanted[task.key] = computed(module(task.definition))[1]
                assert is_close(computed(schedule.mod)[1], wanted[task.key]), steps
                counts["built, run and right"] += 1
    record(**{folder: f"of {len(valid)} valid records, {dict(counts)}; {done.fidelity}"})
    assert counts["with the implied loops"] >= 0.9 * len(valid)


def write_records(folder, keys, count, machines):
    """Random programs of real tasks, with made-up times. One in twenty has a shape that is drawn anew."""
    for key in keys:
        rng, module = random.Random(key), tenset.module_of(old_tensors(task_files().computation(key, "llvm")))
        shapes = [tenset.random_steps(module, rng) for _ in range(max(count // 20, 8))]
        programs = [tenset.with_other_lengths(rng.choice(shapes), rng) for _ in range(count)]
        for machine in machines:
            (path := tenset.records_path(folder, machine, key)).parent.mkdir(parents=True, exist_ok=True)
            times = [tenset.made_up_seconds(key, steps, machine) * (1 + n / 1e9) for n, steps in enumerate(programs)]
            lines = (tenset.line(key, steps, seconds, machine) for steps, seconds in zip(programs, times, strict=True))
            path.write_text("\n".join(lines))


def keys_of(network=None):
    weights = {key: task_files().networks(key, "llvm") for key in task_files().computations}
    return [key for key, networks in weights.items() if (network in networks if network else networks)]


def test_five_models_train_and_are_evaluated_on_three_machines(record, tmp_path):
    rng = random.Random(0)
    keys = {*rng.sample(keys_of(), 14), *(rng.choice(keys_of(network)) for network in TENSET_NETWORKS)}
    write_records(tmp_path / "tenset", keys, 24, tenset.MACHINES)
    shutil.copytree(TASK_FILES, tmp_path / "tenset/network_info")
    done = harness.import_logs(tmp_path / "tenset", out=tmp_path / "data")
    assert done.devices == list(tenset.MACHINES)
    models = ("--models", "tenset-mlp,tlp,mtl-tlp,gnn,xgboost", "--set", "epochs=3", "--set", "rounds=20")
    printed = tunebench("evaluate", *models, "--data", done.folder, "--split", "tenset", "--json").stdout
    for model in json.loads(printed)["models"]:
        assert model["status"] == "ok" and model["seeds"], model
        assert [set(found["networks"]) for found in model["devices"].values()] == [set(TENSET_NETWORKS)] * 3
    record(download=f"{done.records} records of {done.tasks} tasks; {done.fidelity}")


def cost(*arguments):
    """Of all of a command's processes: the CPU seconds, user and system, and the memory of the largest."""
    # A process starts with the peak memory of its parent, so a small one stands between.
    program = """
        import os, subprocess, sys
        _, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
        print(f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1024:.0f} MB")
        sys.exit(bool(status))
    """
    words = [sys.executable, "-c", textwrap.dedent(program), *COMMAND, *map(str, arguments)]
    return subprocess.check_output(words, text=True).strip()


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


@pytest.mark.parametrize("copies", [1, 10], ids=["100000", "1000000"])
def test_rates(record, tmp_path, monkeypatch, copies):
    """25 real tasks with 4,000 programs each. A copy of one has another key, and costs the same."""
    keys, folder, data = random.Random(0).sample(keys_of(), 25), tmp_path / "tenset", tmp_path / "data"
    write_records(tmp_path, keys, PROGRAMS_A_TASK, ["e5-2673"])
    (folder / "measure_records/e5-2673").mkdir(parents=True)
    computations = {}
    for key in keys:
        text, name = tenset.records_path(tmp_path, "e5-2673", key).read_text(), json.loads(key)[0]
        for other in (f"{copy}{name[1:]}" for copy in range(copies)):
            tenset.records_path(folder, "e5-2673", key.replace(name, other)).write_text(text.replace(name, other))
            computations[key.replace(name, other)] = task_files().computation(key, "llvm")
    (folder / "all_tasks.pkl").write_bytes(tenset.task_file(computations))
    evaluate = ("evaluate", "--models", "random", "--data", data)
    record(
        importing=cost("import", folder, "--out", data),
        importing_again=cost("import", folder, "--out", data),
        sizes=f"{megabytes(folder):.0f} MB of logs, {megabytes(data):.0f} MB of data",
        evaluating_all=cost(*evaluate),
        evaluating_5_tasks_of_100=cost(*evaluate, "--tasks", 5, "--records-per-task", 100),
    )
    shutil.rmtree(folder)
    if copies == 1:
        monkeypatch.setenv("TUNEBENCH_CACHE", str(tmp_path / "views"))
        sample = [records for records in read_data([data], Sample(records=40)) if records.task.definition]
        started = time.process_time()
        rows = [records.programs(CachingExecutor(Executor(), Clock())).statements for records in sample]
        count = sum(map(len, rows))
        record(
            views_cpu_ms=1e3 * (time.process_time() - started) / count,
            cached_kb=1e3 * megabytes(tmp_path / "views") / count,
            statements_kb=sum(found.values.nbytes for found in rows) / count / 1e3,
            without_rows=f"{sum(int((found.counts == 0).sum()) for found in rows)} of {count}",
        )
