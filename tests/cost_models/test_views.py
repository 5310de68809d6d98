import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import tvm
import tvm_ffi
from hypothesis import given
from hypothesis import strategies as st
from tvm import te, tirx, topi
from tvm.s_tir.meta_schedule.postproc import RewriteLayout

from cost_models import Programs
from cost_models.features.footprints import footprint_features
from cost_models.features.placements import placement_features
from cost_models.features.relations import relation
from cost_models.programs.layouts import with_plain_weights_laid_out
from cost_models.programs.rows import Rows, signed_log
from cost_models.programs.scheduling import ProgramScheduler, scheduler_for
from cost_models.programs.sketching import make_task, module_key
from cost_models.programs.targets import describe_target
from cost_models.programs.task import GENERIC_CPU
from cost_models.spaces.space import Space
from cost_models.views import VIEWS
from cost_models.views.graph import OPCODES
from cost_models.views.loops import Column
from cost_models.views.primitives import KINDS
from harness.compiler import GRAPH_PIPELINE
from harness.compiler.cpu.space import DefaultSpace
from harness.compiler.cpu.tasks import with_own_sketches
from harness.compiler.kernels.alternatives import alternatives_to
from tests.support.plain_tvm import PlainTvm, cell_executor
from tests.support.programs import sampled, tiled


def test_footprints_of_a_convolution_tile_worked_on_paper(tasks):
    # 2x3 outputs of 4 filters, over the whole 3x3 window and 2 channels.
    tiles = tiled(tasks["conv"], [[1, 1, 1, 1], [3, 1, 1, 2], [1, 2, 1, 3], [2, 1, 1, 4], [1, 3], [1, 3], [2, 2]]).tiles
    inner = tiles.sizes[:, 4]
    assert inner.tolist() == [[1, 2, 3, 4, 3, 3, 2]]
    image, weights = tiles.nest.reads
    assert [tiles.touched(b, inner)[0] for b in (image, weights, tiles.nest.write)] == [4 * 5 * 2, 9 * 2 * 4, 2 * 3 * 4]


def test_the_closed_form_prefers_vectors_in_registers(tasks):
    def cycles(factors):
        return footprint_features(tiled(tasks["dense"], factors, unroll=1).tiles, GENERIC_CPU)[1][0]

    good = cycles([[6, 1, 1, 2], [1, 1, 3, 8], [1, 16]])
    assert good < cycles([[6, 1, 1, 2], [1, 1, 24, 1], [1, 16]]) / 2  # scalar
    assert good < cycles([[1, 1, 6, 2], [1, 1, 3, 8], [1, 16]]) / 1.5  # one thread
    assert good < cycles([[6, 1, 1, 2], [1, 1, 2, 12], [1, 16]]) / 4  # three registers long


def test_untiled_sketches_have_their_decisions_in_the_same_columns(tasks):
    programs = sampled(tasks["softmax"], 200)
    values = placement_features(programs)
    assert len(set(programs.sketches)) > 3 and np.isnan(placement_features(sampled(tasks["dense"]))).all()
    for row, sketch, decisions in zip(values, programs.sketches, programs.decisions, strict=True):
        knobs = programs.task.sketches[sketch].knobs
        factors = [decisions[knob.columns].tolist() for knob in knobs if knob.kind == "tile"]
        assert [split[:2].tolist() for split in row[:6].reshape(2, 3) if not np.isnan(split[0])] == factors
        assert row[11] == min(decisions[knobs[-1].column], 0)
    assert set(values[~np.isnan(values[:, 5]), 5]) == {0, 1}


def test_features_have_one_width_and_do_not_depend_on_the_batch(tasks):
    widths = set()
    for task in tasks.values():
        programs = sampled(task)
        together = footprint_features(programs.tiles, GENERIC_CPU)[0]
        alone = np.concatenate([footprint_features(one.tiles, GENERIC_CPU)[0] for one in programs])
        np.testing.assert_array_equal(together, alone)
        assert not np.isinf(together).any()
        widths.add(together.shape[1])
    assert len(widths) == 1


def test_loading_the_views_imports_neither_tvm_nor_torch():
    script = """
import sys
from cost_models.views import VIEWS
for entry in VIEWS.installed:
    VIEWS.load(entry)
assert not {"tvm", "tvm_ffi", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_indexing(tasks):
    programs = sampled(tasks["dense"])
    assert programs[-1].knobs.tolist() == programs.knobs[-1:].tolist()
    assert programs[[4, 1]].knobs.tolist() == programs.knobs[[4, 1]].tolist()
    assert len(programs[np.arange(6) < 2]) == len(programs[:2]) == 2
    with pytest.raises(ValueError, match="read-only"):
        programs.decisions[0, 0] = 1


def test_a_rejected_program_has_no_statements_and_no_schedule(tasks):
    programs = sampled(tasks["dense"], 3)
    decisions = programs.decisions.copy()
    decisions[1, tasks["dense"].sketches[programs.sketches[1]].unroll_column] = 99
    broken = Programs(programs.task, GENERIC_CPU, programs.sketches, decisions)
    assert [count > 0 for count in broken.statements.counts] == [True, False, True]
    np.testing.assert_array_equal(broken.statements[2], programs.statements[2])
    assert broken.statements.values.shape[1] == 164
    assert broken.map(lambda schedule: "seen") == ["seen", None, "seen"]
    assert broken.schedules[1] is None


def tensors(*shapes):
    return [
        te.placeholder([tirx.const(size, "int64") for size in shape], name=f"p{n}") for n, shape in enumerate(shapes)
    ]


def convolution():
    image, weights, bias = inputs = tensors((1, 14, 14, 32), (3, 3, 32, 32), (1, 1, 1, 32))
    return *inputs, topi.nn.relu(topi.nn.conv2d_nhwc(image, weights, 1, 1, 1) + bias)


def depthwise():
    image, weights = inputs = tensors((1, 8, 8, 16), (3, 3, 16, 1))
    return *inputs, topi.nn.depthwise_conv2d_nhwc(image, weights, 2, 1, 1)


def gated_product():
    """Its bias is read twice."""
    left, right, bias = inputs = tensors((24, 16), (16, 48), (48,))
    summed = topi.nn.matmul(left, right) + bias
    return *inputs, summed * topi.sigmoid(summed)


def norm():
    rows, scale, shift = inputs = tensors((8, 64), (64,), (64,))
    return *inputs, topi.nn.layer_norm(rows, scale, shift, [1])


def softmax():
    (rows,) = tensors((8, 64))
    return rows, topi.nn.softmax(rows)


def reading_a_weight(read):
    def kernel():
        rows, weight = inputs = tensors((16, 32), (32,))
        return *inputs, te.compute(rows.shape, lambda i, j: read(rows[i, j], weight, j))

    return kernel


KERNELS = {kernel.__name__: kernel for kernel in (convolution, depthwise, gated_product, norm, softmax)}
UNUSUAL_READS = {
    "alone": reading_a_weight(lambda _, weight, j: weight[j] * 2),
    "in two places": reading_a_weight(lambda value, weight, j: value * weight[j] + weight[0]),
    "by arithmetic": reading_a_weight(lambda value, weight, j: value * weight[j // 2]),
    "on a condition": reading_a_weight(lambda value, weight, j: tirx.if_then_else(j < 8, weight[j], value)),
}
GPU = describe_target("gpu", {"kind": "cuda", "arch": "sm_80"})


@cache
def kernel_tasks(name, on_gpu=False):
    """The kernel's task, then any that replace it. All inputs but the first are weights."""
    arguments, device = (KERNELS | UNUSUAL_READS)[name](), GPU if on_gpu else GENERIC_CPU
    function = te.create_prim_func(arguments).with_attr("layout_free_buffers", list(range(1, len(arguments) - 1)))
    module = tvm.IRModule({"main": function})
    task = with_own_sketches(make_task(module, name, 1, device), module, device, GRAPH_PIPELINE)
    return [task, *([] if on_gpu else alternatives_to(task, module, device, GRAPH_PIPELINE))]


def assert_as_in_plain_tvm(programs):
    """Returns how many of the programs TVM accepts."""
    plain, scheduler = PlainTvm(programs.task, programs.device), scheduler_for(programs.task, programs.device)
    schedules = [plain.schedule(vector) for vector in programs.vectors]
    for place, (theirs, ours) in enumerate(zip(schedules, programs.schedules, strict=True)):
        assert (theirs is None) == (ours is None) == (programs.statements.counts[place] == 0)
        if theirs is not None:
            assert module_key(ours.mod) == module_key(theirs.mod)
            np.testing.assert_array_equal(programs.statements[place], plain.statements(theirs))
            for view in ("loops", "paths"):
                rows = VIEWS[view]().rows(theirs, None)
                np.testing.assert_array_equal(programs.view(view)[place].ravel(), rows.ravel())
    assert tvm_ffi.structural_equal(scheduler.module, tvm.ir.load_json(programs.task.definition))
    return len(schedules) - schedules.count(None)


@pytest.mark.parametrize("space", [Space, DefaultSpace])
@pytest.mark.parametrize("name", KERNELS | UNUSUAL_READS)
def test_the_costly_views_are_those_of_plain_tvm(name, space):
    assert len(kernel_tasks("convolution")) > 1
    for task in kernel_tasks(name):
        if len(space(task, GENERIC_CPU).numbers):
            assert assert_as_in_plain_tvm(space(task, GENERIC_CPU).sample(3, np.random.default_rng(0)))


@pytest.mark.parametrize("name", ["gated_product", "softmax"])
def test_they_are_so_on_a_gpu(name):
    (task,) = kernel_tasks(name, on_gpu=True)
    assert assert_as_in_plain_tvm(Space(task, GPU).sample(4, np.random.default_rng(0)))


def test_a_producer_lands_where_tvm_puts_it_whatever_place_is_asked_for(tasks):
    factors = [[1, 1, 1, 1], [3, 1, 1, 2], [1, 2, 1, 3], [2, 1, 2, 2], [3, 1], [1, 3], [2, 2]]
    for place in range(-2, len(tasks["conv"].nest.loops) + 1):
        programs = tiled(tasks["conv"], factors, placement=place)
        scheduler, (vector,) = scheduler_for(programs.task, GENERIC_CPU), programs.vectors
        theirs = PlainTvm(programs.task, GENERIC_CPU).schedule(vector)
        ours = scheduler.draft(vector[0], vector[1:])
        assert RewriteLayout().apply(ours) and module_key(ours.mod) == module_key(theirs.mod)


@pytest.mark.parametrize("name", [*KERNELS, *UNUSUAL_READS])
def test_only_an_unusual_read_of_a_weight_is_left_to_tvms_slower_step(name):
    for task in kernel_tasks(name):
        (vector,) = DefaultSpace(task, GENERIC_CPU).sample(1, np.random.default_rng(0)).vectors
        draft = scheduler_for(task, GENERIC_CPU).draft(vector[0], vector[1:])
        assert (with_plain_weights_laid_out(draft.mod) is None) == (name in UNUSUAL_READS)


def test_a_cell_reads_each_program_once_and_shares_nothing_with_the_next(monkeypatch):
    task, steps = kernel_tasks("gated_product")[0], []
    drawn = DefaultSpace(task, GENERIC_CPU).sample(8, np.random.default_rng(0))
    vectors = drawn.vectors[drawn.sketches == drawn.sketches[0]][[0, 1, 0]]
    # No loop is long enough for these two limits to differ.
    limit = next(knob.column for knob in task.sketches[vectors[0, 0]].knobs if knob.kind == "parallel")
    vectors[[0, 2], 1 + limit] = 10**5, 10**6
    expected = Programs.of(task, GENERIC_CPU, vectors).statements
    for name, step in [(name, getattr(ProgramScheduler, name)) for name in ("draft", "finish")]:
        monkeypatch.setattr(ProgramScheduler, name, lambda *given, step=step: steps.append(step) or step(*given))

    def work_for(places, executor):
        steps.clear()
        rows = Programs.of(task, GENERIC_CPU, vectors[places], executor).statements
        assert [found.tolist() for found in rows] == [expected[place].tolist() for place in places]
        return [step.__name__ for step in steps]

    cell = cell_executor()
    assert work_for([0, 0], cell) == work_for([0], cell_executor()) == ["draft", "finish"]
    assert work_for([2, 0], cell) == ["draft"]
    assert work_for([0, 2], cell) == []
    monkeypatch.setattr("harness.scoring.executor._REMEMBERED", 1)
    assert work_for([0, 1, 2], cell) == work_for([0], cell) == ["draft", "finish"]


def test_kinds(tasks):
    assert {name: task.kind for name, task in tasks.items()} == {name: name for name in tasks}


def test_primitives_hold_the_decisions_where_they_are_used(tasks):
    rows = tiled(tasks["dense"], [[3, 1, 1, 4], [2, 1, 1, 12], [1, 16]], unroll=2).primitives[0]
    splits = rows[rows[:, 0] == KINDS.index("Split")]
    assert splits[:, 1:7].tolist() == [[0, 12, 3, 1, 1, 4], [1, 24, 2, 1, 1, 12], [2, 16, 1, 16, 1, 0]]
    assert rows[rows[:, 0] == KINDS.index("Annotate")][-3:, 2].tolist() == [32, 64, 64]


def test_primitives_tell_all_programs_apart_and_do_not_depend_on_the_batch(tasks):
    for task in tasks.values():
        programs = sampled(task, 40)
        assert len({rows.tobytes() for rows in programs.primitives}) == len(np.unique(programs.knobs, axis=0))
        np.testing.assert_array_equal(programs.primitives[7], programs[7].primitives[0])


def test_the_graph_of_a_padded_convolution(tasks):
    graph = sampled(tasks["conv"]).graph
    assert [OPCODES[code] for code in graph.opcodes] == ["parameter", "pad", "parameter", "conv"]
    assert graph.operands[:, :2].tolist() == [[-1, -1], [0, -1], [-1, -1], [1, 2]]
    assert graph.features[3].tolist() == [0, 0, 1, 6, 6, 8, 21, 288, 0, 3, 3, 4, 10, 36, 1, 1, 0, 0, 0]


def test_the_loop_context_of_a_matrix_product_worked_on_paper(tasks):
    # C[12, 24] += A[12, 16] * B[16, 24], as 6 parallel tiles, each 16 steps over 4 rows of a 12-wide vector.
    loops = tiled(tasks["dense"], [[3, 1, 1, 4], [2, 1, 1, 12], [1, 16]], unroll=1).loops[0]
    main = loops[loops[:, Column.STORE] == 0]
    assert main[:, Column.EXTENT].tolist() == [6, 16, 4, 12]
    assert main[:, Column.TOP_DOWN].tolist() == [6, 96, 384, 4608]
    assert main[:, Column.BOTTOM_UP].tolist() == [4608, 768, 48, 12]
    assert main[:, Column.ANNOTATION : Column.OPERATIONS].argmax(axis=1).tolist() == [1, 0, 0, 2]
    assert main[-1, Column.UNROLL_LIMIT] == 16
    assert main[-1, Column.OPERATIONS : Column.ACCESSES].tolist() == [1, 1, 0, 0, 0]
    # The reduction loop: stride, wrapping, count and reuse for C, A and B, whose tiles are laid out anew.
    assert main[1, Column.ACCESSES :].tolist() == [0, 0, 48, 16, 1, 0, 64, 12, 12, 0, 192, 4]
    assert loops[loops[:, Column.STORE] == 1, Column.PARENT][0] == 0


def test_a_relation_worked_on_paper():
    y, gap = relation(np.array([2, 16]), np.array([8, 64])).reshape(2, -1)
    assert y[:6].tolist() == [0, 3, 3, 3, 6, 6] and gap[:6].tolist() == [0, 0, 1, 2, 0, 1]


def test_the_logarithms_that_trees_split_on_are_rounded_the_same_on_every_cpu():
    sizes = np.arange(1, 5000, dtype=np.float32)
    exact = np.float32([math.log2(size) for size in sizes]).tolist()
    assert signed_log(sizes - 1).tolist() == exact
    assert [relation(sizes[:1], size[None])[0] for size in sizes] == exact


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.data())
def test_taking_rows_keeps_each_programs_own(counts, data):
    rows = Rows.pack([np.full((count, 2), number) for number, count in enumerate(counts)], 2)
    chosen = data.draw(st.lists(st.integers(0, len(counts) - 1)))
    assert [taken.tolist() for taken in rows.take(np.array(chosen, dtype=int))] == [rows[n].tolist() for n in chosen]
