import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cost_models import Programs
from cost_models.features.footprints import footprint_features
from cost_models.features.placements import placement_features
from cost_models.features.relations import relation
from cost_models.programs.rows import Rows
from cost_models.programs.task import GENERIC_CPU
from cost_models.views.graph import OPCODES
from cost_models.views.loops import Column
from cost_models.views.primitives import KINDS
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


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.data())
def test_taking_rows_keeps_each_programs_own(counts, data):
    rows = Rows.pack([np.full((count, 2), number) for number, count in enumerate(counts)], 2)
    chosen = data.draw(st.lists(st.integers(0, len(counts) - 1)))
    assert [taken.tolist() for taken in rows.take(np.array(chosen, dtype=int))] == [rows[n].tolist() for n in chosen]
