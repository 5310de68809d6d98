import base64
import json

import numpy as np
import pytest
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.datasets.logs.importing import import_logs
from harness.datasets.logs.lifting.old_modules import old_module
from harness.datasets.reading import read_data
from tests.support import logs
from tests.support.ansor_steps import CUDA, ROCM, implied_launch, line, lowered_launch, product_search, usual_steps
from tests.support.commands import tunebench, write

PRODUCT = ["matmul_layer", 24, 12, 16]
TILES = [[2, 1, 3, 2, 2], [1, 2, 8, 1, 1]], [[2, 3, 2]]
# Each key with the extents of its spatial and its reducing loops.
WORKLOADS = [
    (PRODUCT, (24, 16), (12,)),
    (["conv2d_layer", 2, 4, 12, 12, 8, 3, 3, 2, "SAME"], (2, 8, 6, 6), (4, 3, 3)),
    (["conv2d_layer", 2, 4, 8, 8, 8, 3, 3, 1, 0], (2, 8, 6, 6), (4, 3, 3)),
    (["depthwise_conv2d_layer", 2, 8, 9, 9, 4, 4, 1, "VALID"], (2, 8, 6, 6), (4, 4)),
]


def imported(folder, *lines, name="log.json", hold_out=0, **options):
    said = []
    path = write(folder / name, "\n".join(lines))
    totals = import_logs([path], "gpu", folder / "data", hold_out, said.append, **options)
    return totals.fidelity, read_data([folder / "data"]), "\n".join(said)


def tile(data, extent, parts):
    factors = [1] * parts
    for prime in (2, 2, 2, 2, 3):
        if extent % prime == 0:
            extent //= prime
            factors[data.draw(st.integers(0, parts - 1))] *= prime
    return factors


@settings(max_examples=16)
@given(st.sampled_from(WORKLOADS), st.sampled_from([CUDA, ROCM]), st.data())
def test_the_lowered_program_has_the_launch_that_the_steps_imply(tmp_path_factory, workload, gpu, data):
    key, spatial, reducing = workload
    tiles = [tile(data, extent, 5) for extent in spatial], [tile(data, extent, 3) for extent in reducing]
    text = line(key, usual_steps(*tiles, padded=key is not PRODUCT), gpu=gpu)
    fidelity, (records,), _ = imported(tmp_path_factory.mktemp("log"), text)
    assert fidelity.exact == 1 and lowered_launch(records.programs().schedules[0]) == implied_launch(text)


def test_a_lifted_record_has_every_view_and_keeps_its_fetches_and_unrolling(tmp_path):
    fidelity, (records,), _ = imported(tmp_path, line(PRODUCT, usual_steps(*TILES, fetches=(8, 3), unroll=512)))
    programs = records.programs()
    assert (fidelity.exact, programs.task.origin, programs.task.kind) == (1, "ansor", "dense")
    assert programs.tiles.unroll.tolist() == [512] and all(programs.view(view) for view in ("statements", "loops"))
    script = programs.schedules[0].mod.script()
    assert script.index("T.vectorized(8)") < script.index("T.vectorized(3)")


def test_the_import_counts_exact_approximate_and_unlifted_records_and_keeps_a_task_on_one_side(tmp_path):
    misfit = [*usual_steps(*TILES), ["CR", 9]]
    steps = [usual_steps(*TILES), usual_steps(*TILES, fetches=(5, 1)), usual_steps(*TILES, unroll=7), misfit]
    lines = [*(line(PRODUCT, logged) for logged in steps), line(["matmul_layer", 24, 16, 12], steps[0]), logs.ansor()]
    command = ("import", write(tmp_path / "a.log", "\n".join(lines)), "--device", "gpu", "--out", tmp_path / "data")
    found = json.loads(tunebench(*command, "--hold-out", 0.5, "--json").stdout)
    assert [found[key] for key in ("exact", "approximate", "not_lifted", "skipped_lines")] == [2, 1, 3, 0]
    assert "does not divide" in next(iter(found["differences"]))
    for (cause, count), words in zip(found["causes"].items(), ("a stage that", "its splits", "task file"), strict=True):
        assert count == 1 and words in cause
    twins = [records for records in read_data([tmp_path / "data"]) if records.task.name == "matmul_layer_24_12_16"]
    assert sorted(map(len, twins)) == [1, 3] and twins[0].held_out == twins[1].held_out


def test_a_program_outside_metaschedules_sketch_keeps_its_steps_in_the_same_task(tmp_path):
    lines = [line(PRODUCT, usual_steps(*TILES, unroll=unroll)) for unroll in (64, 7)]
    _, (records,), _ = imported(tmp_path, *lines)
    programs = records.programs()
    assert [programs.task.sketches[number].form for number in programs.sketches] == ["tvm", "ansor"]
    assert programs.tiles.unroll.tolist() == [64, 7] and np.array_equal(*programs.tiles.factors)
    assert list(map(lowered_launch, programs.schedules)) == list(map(implied_launch, lines))


def test_a_first_record_without_the_gpus_limits_does_not_stop_the_later_ones(tmp_path):
    fidelity, _, _ = imported(tmp_path, logs.ansor(version=2), line(PRODUCT, usual_steps(*TILES)))
    assert (fidelity.exact, fidelity.not_lifted) == (1, 1)


def test_a_data_set_of_logged_steps_does_not_gain_their_lifted_copies(tmp_path):
    text = line(PRODUCT, usual_steps(*TILES))
    assert imported(tmp_path, text, as_logged=True)[0].not_lifted == 1
    _, (records,), said = imported(tmp_path, text)
    assert (len(records), records.task.views) == (1, ("knobs", "primitives")) and "as it was logged" in said


def test_a_record_that_was_not_lifted_once_is_not_stored_again_when_it_can_be(tmp_path):
    usual, other = (line(PRODUCT, usual_steps(*TILES, unroll=unroll)) for unroll in (64, 7))
    imported(tmp_path, usual)
    imported(tmp_path, other, as_logged=True)
    fidelity, data, _ = imported(tmp_path, usual, other)
    assert (fidelity.exact, fidelity.not_lifted, list(map(len, data))) == (1, 1, [1, 1])


def test_results_on_lifted_records_say_whose_builds_they_are(tmp_path):
    imported(tmp_path, product_search(16), product_search(32))
    scored = tunebench("evaluate", "--models", "analytical", "--data", tmp_path / "data")
    assert "timings of Ansor's builds" in scored.stdout
    suite = write(tmp_path / "s.yaml", "{targets: [{replay: data}], models: [autotvm], budget: {trials: 8}}")
    tunebench("run", suite, "--out", tmp_path / "run")
    report = json.loads(tunebench("report", tmp_path / "run", "--format", "json").stdout)
    assert report["cells"][0]["status"] == "ok" and any("Ansor's builds" in note for note in report["notes"])


def old_json(call="exp"):
    """As TVM 0.16 wrote `sums[i] = sum(call(data[i, k]) * 2)`, with 8 rows of 6."""
    nodes, node, other = logs.old_graph()

    def array(*items):
        return other("Array", data=items)

    zero, rows, depth = (node("IntImm", dtype="int64", value=value) for value in (0, 8, 6))
    i, k, first, second = (node("tir.Var") for _ in range(4))
    data, sums = (node("tir.Buffer", dtype="float32", shape=array(*shape)) for shape in ((rows, depth), (rows,)))
    value = node("tir.BufferLoad", buffer=data, indices=array(i, k))
    value = node("tir.Call", op=other("Op", repr_str=f"tir.{call}"), args=array(value))
    value = node("tir.Mul", a=value, b=node("FloatImm", dtype="float32", value=2))
    value = node("tir.Add", a=node("tir.BufferLoad", buffer=sums, indices=array(i)), b=value)
    axes = [
        node("tir.IterVar", var=variable, iter_type=kind, dom=node("Range", min=zero, extent=extent))
        for variable, kind, extent in ((i, 0, rows), (k, 2, depth))
    ]
    store = node("tir.BufferStore", buffer=sums, indices=array(i), value=value)
    name, rule = (other("runtime.String", repr_str=text) for text in ("conv", "meta_schedule.gone"))
    notes = other("Map", keys=["schedule_rule"], data=[rule])
    block = node("tir.Block", body=store, iter_vars=array(*axes), name_hint=name, annotations=notes)
    nest = node("tir.For", extent=rows, body=node("tir.For", extent=depth, body=node("tir.BlockRealize", block=block)))
    body = node("tir.BlockRealize", block=node("tir.Block", body=nest))
    buffers = other("Map", data=[first, data, second, sums])
    function = node("tir.PrimFunc", body=body, params=array(first, second), buffer_map=buffers)
    root = node("IRModule", functions=other("Map", data=[node("GlobalVar"), function]))
    return json.dumps({"root": root, "nodes": nodes, "attrs": {"tvm_version": "0.16.dev0"}})


def test_an_old_module_computes_what_it_did_and_keeps_the_annotation_that_a_trace_may_remove():
    assert '"schedule_rule": "None"' in old_module(old_json()).script()
    data, sums = np.random.default_rng(0).random((8, 6), np.float32), tvm.runtime.empty((8,), "float32")
    tvm.compile(old_module(old_json()), "llvm")(tvm.runtime.tensor(data), sums)
    np.testing.assert_allclose(sums.numpy(), 2 * np.exp(data).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(("call", "exact", "cause"), [("exp", 1, "cannot apply"), ("mystery", 0, "uses tir.mystery")])
def test_an_old_database_is_lifted_where_its_task_and_trace_allow(tmp_path, call, exact, cause):
    packed = base64.b64encode(bytes(8) + old_json(call).encode()).decode()
    write(tmp_path / "workload.json", json.dumps(["7", packed]))
    record = logs.metaschedule().replace('[], ["l1"]', '[], ["l1", "l9"]').replace("[4, 8]", "[2, 4]")
    record = record.replace('{"kind": "llvm"}', '{"kind": "llvm", "num-cores": 2}')
    fidelity, data, said = imported(tmp_path, record, record.replace("conv", "gone"), name="record.json")
    assert (fidelity.exact, fidelity.not_lifted) == (exact, 2 - exact) and cause in said
    lifted = [records.programs() for records in data if records.task.definition]
    assert [programs.loops[0][:, 2].tolist() for programs in lifted] == [[2, 4, 6]] * exact
