import json
import pickle
import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tvm import te

import harness
from cost_models.programs.ansor.steps import steps_of
from cost_models.views.primitives import KINDS
from harness import InputError
from harness.datasets.logs.lifting.blocked_convolutions import recognise
from harness.datasets.logs.lifting.old_tensors import old_tensors
from harness.datasets.logs.task_files import read_task_files
from harness.datasets.reading import read_data
from harness.datasets.seen import marks_of
from tests.support import ansor_steps, tenset
from tests.support.ansor_check import Implied, computed, is_close, lifted_nests
from tests.support.commands import write


def pool():
    image, rows, columns = te.placeholder((4, 1, 6, 8)), te.reduce_axis((0, 1)), te.reduce_axis((0, 6))
    sums = te.compute((4, 8), lambda n, c: te.sum(image[n, rows, columns, c], [rows, columns]), "pool_sum")
    return [image, te.compute((4, 8), lambda n, c: sums[n, c] / 6, "mean")]


@cache
def tensors_of(name):
    makers = {"dense": lambda: tenset.dense(8, 12, 16), "conv": lambda: tenset.convolution(8, 8, 2)}
    return (makers | {"softmax": lambda: tenset.softmax(6, 12), "pool": pool})[name]()


def lifted(folder, name, programs, gpu=False, **options):
    """Imports a user's own log together with its task file."""
    key = tenset.key_of(tensors_of(name))
    lines = [
        ansor_steps.line(json.loads(key), steps, number / 1e3) if gpu else tenset.line(key, steps, number / 1e3)
        for number, steps in enumerate(programs, 1)
    ]
    log = write(folder / "log.json", "\n".join(lines))
    (folder / "mine.pkl").write_bytes(tenset.task_file({key: tenset.old_json(tensors_of(name))}, [3]))
    done = harness.import_logs([log, folder / "mine.pkl"], folder / "data", device="mine", **options)
    return done.fidelity, read_data([done.folder])


def drawn(name, count):
    rng, module = random.Random(0), tenset.module_of(tensors_of(name))
    return list({str(steps): steps for steps in (tenset.random_steps(module, rng) for _ in range(count))}.values())


@pytest.mark.parametrize(
    ("name", "kinds"), [("dense", "FSP CI CA"), ("conv", "CHW FSP CA"), ("softmax", "RF CA"), ("pool", "RF CA")]
)
def test_lifted_programs_have_the_loops_that_their_steps_imply_and_compute_the_task(tmp_path, name, kinds):
    logged, module = drawn(name, 20), tenset.module_of(tensors_of(name))
    assert {step[0] for steps in logged for step in steps} >= {*kinds.split(), "SP", "RE", "FU", "AN", "PR"}
    fidelity, (records,) = lifted(tmp_path, name, logged)
    assert fidelity.exact == len(logged) and records.networks == {"mine": 3}
    programs = records.programs()
    assert [steps_of(programs.task.sketches[row[0]], row[1:]) for row in programs.vectors.tolist()] == logged
    assert list(map(lifted_nests, programs.schedules)) == [Implied(module, steps).nests() for steps in logged]
    wanted = computed(module)[1]
    assert all(is_close(computed(schedule.mod)[1], wanted) for schedule in programs.schedules[:3])
    assert len(programs.task.views) == 8 and len(programs.graph.configurations) == len(logged)
    assert all(programs[:4].view(view).counts.all() for view in ("statements", "loops", "paths", "primitives"))


def test_the_check_tells_programs_apart(tmp_path):
    first, second = drawn("conv", 2)
    _, (records,) = lifted(tmp_path, "conv", [first])
    module, found = tenset.module_of(tensors_of("conv")), lifted_nests(records.programs().schedules[0])
    serial = [step for step in first if step[0] != "AN"]
    assert [found == Implied(module, steps).nests() for steps in (first, second, serial)] == [True, False, False]


def test_the_tiles_and_the_primitives_are_those_of_the_steps(tmp_path):
    tiles = [[1, 1, 1, 1], [2, 2, 1, 1], [1, 2, 1, 2], [1, 1, 2, 4], [1, 3], [3, 1], [2, 2]]
    starts = [0, 4, 8, 12, 16, 18, 20]
    steps = [["SP", 3, at, int(np.prod(tile)), tile[1:], 1] for at, tile in zip(starts, tiles, strict=True)]
    steps = [["CHW", 3, "local"], *steps]
    steps += [["RE", 3, [0, 4, 8, 12, 1, 5, 9, 13, 16, 18, 20, 2, 6, 10, 14, 17, 19, 21, 3, 7, 11, 15]]]
    steps += [["FSP", 4, 3 * axis, 1 + axis, 2] for axis in range(4)]
    steps += [["RE", 4, [0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]], ["CA", 3, 4, 7], ["CA", 1, 3, 9]]
    steps += [["FU", 4, list(range(6))], ["AN", 4, 0, 3], ["PR", 3, 0, "auto_unroll_max_step$64"]]
    _, (records,) = lifted(tmp_path, "conv", [steps])
    found = records.programs().tiles
    assert found.loops[0].tolist() == np.concatenate(tiles)[steps[8][2]].tolist() and not found.in_whole_vectors[0]
    # Four jobs run in parallel, which is what MetaSchedule makes of a limit of 3.
    assert np.ravel([found.unroll, found.epilogue_level, found.placement, found.parallel_limit]).tolist() == [
        64,
        1,
        9,
        3,
    ]
    rows = records.programs().primitives[0]
    assert len(rows) == len(steps) and rows[4, :8].tolist() == [KINDS.index("Split"), 3, 12, 8, 1, 2, 4, 1]
    assert records.task.kind == "conv" and records.device.vector_bytes == 32


def test_on_a_gpu_threads_share_a_reduction_and_a_fetch(tmp_path):
    shared = [["SP", 4, 1, 12, [32], 1], ["AN", 4, 2, 6], ["FSP", 3, 1, 0, 1], ["AN", 3, 2, 6], ["CA", 3, 4, 0]]
    shared += [["CI", 2], ["FU", 4, [0]], ["AN", 4, 0, 5], ["SP", 1, 0, 6, [2], 1], ["AN", 1, 0, 5], ["AN", 1, 1, 6]]
    tiled = ansor_steps.usual_steps(
        [[1, 1, 1, 1, 1], [1, 2, 2, 1, 1], [2, 1, 2, 1, 1], [1, 1, 4, 1, 2]],
        [[1, 3, 1], [3, 1, 1], [2, 1, 2]],
        (2, 4),
        16,
        padded=True,
    )
    for name, steps in (("softmax", shared), ("conv", tiled)):
        fidelity, (records,) = lifted(tmp_path / name, name, [steps], gpu=True)
        (schedule,), module = records.programs().schedules, tenset.module_of(tensors_of(name))
        assert fidelity.exact == 1 and lifted_nests(schedule) == Implied(module, steps).nests()
        assert records.programs().statements.counts.all() and 'scope="shared"' in schedule.mod.script()


@pytest.mark.parametrize("name", ["conv", "pool"])
def test_a_record_has_the_same_mark_whether_it_is_lifted_or_not(tmp_path, name):
    first, second = (lifted(tmp_path / str(flag), name, drawn(name, 6), as_logged=flag)[1] for flag in (False, True))
    assert first[0].task.definition and not second[0].task.definition
    assert marks_of(first).tolist() == marks_of(second).tolist()


@settings(max_examples=25)
@given(st.data())
def test_a_changed_step_gives_a_program_with_views_or_a_cause(tmp_path_factory, data):
    whole = drawn("conv", 1)[0]
    steps = json.loads(json.dumps(whole))
    step = data.draw(st.sampled_from(steps))
    step[data.draw(st.integers(1, len(step) - 1))] = data.draw(
        st.sampled_from([-1, 0, 2, 99, 2**40, [], [0], "x", None])
    )
    fidelity, found = lifted(tmp_path_factory.mktemp("log"), "conv", [steps, whole])
    assert fidelity.exact >= 1 and all(cause for cause in fidelity.causes)
    for records in found:
        assert all(len(records.programs().view(view)) == len(records) for view in ("knobs", "primitives"))


def test_two_stages_that_share_an_axis_are_rebuilt_apart():
    data, k = te.placeholder((4, 6)), te.reduce_axis((0, 6))
    largest = te.compute((4,), lambda i: te.max(data[i, k], k), "largest")
    sums = te.compute((4,), lambda i: te.sum(largest[i] - data[i, k], k), "sums")
    (values,), found = computed(tenset.module_of(old_tensors(tenset.old_json([data, sums]))))
    assert is_close(found, (values.max(axis=1, keepdims=True) - values).sum(axis=1))


def test_a_blocked_convolution_is_told_by_its_hash():
    shapes = [[1, 1, 28, 28, 128], [4, 1, 3, 3, 128, 32], [1, 4, 28, 28, 32], [1, 4, 28, 28, 32]]
    assert recognise("6d125280c99b3732e95e03b4ef2b5fb7", shapes)[1:] == (1, ("+",), False)
    assert recognise("6d125280c99b3732e95e03b4ef2b5fb8", shapes) is None


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_task_file_names_its_network_and_sums_its_weights(tmp_path, protocol):
    for stem in ("((resnet_50,[(1,3,224,224)]),llvm)", "((resnet_50,[(4,3,240,240)]),llvm)", "((a,[(1,128)]),cuda)"):
        content = tenset.task_file({'["k",1]': '{"nodes": []}', '["k", 1]': '{"nodes": []}'}, [2, 300], protocol)
        (tmp_path / f"{stem}.task.pkl").write_bytes(content)
    files = read_task_files(tmp_path.iterdir())
    assert files.networks('["k", 1]', "llvm") == {"resnet_50": (302, 1), "resnet_50-4x3x240x240": (302, 1)}
    assert files.computation('["k", 1]', "rocm") == '{"nodes": []}'


def test_a_hostile_task_file_is_named_and_never_run(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    for protocol in range(6):
        (path := tmp_path / "all_tasks.pkl").write_bytes(pickle.dumps([Hostile()], protocol))
        with pytest.raises(InputError, match=r"all_tasks.pkl .*(would call \w*io.open|opcode)"):
            read_task_files([path])
    assert not (tmp_path / "made").exists()


@given(st.data())
def test_a_task_file_damaged_anywhere_is_read_or_named(tmp_path_factory, data):
    whole, path = tenset.task_file({'["k"]': '{"nodes": []}'}, [2]), tmp_path_factory.mktemp("tasks") / "net.pkl"
    start = data.draw(st.integers(0, len(whole) - 1))
    path.write_bytes(whole[:start])
    with pytest.raises(InputError, match=r"net\.pkl"):
        read_task_files([path])
    path.write_bytes(whole[:start] + data.draw(st.binary(max_size=3)) + whole[start + 1 :])
    try:
        assert len(read_task_files([path]).computations) <= 1
    except InputError as error:
        assert "net.pkl" in str(error)
