import numpy as np
import pytest

from cost_models import Programs
from cost_models.features.footprints import footprint_features
from cost_models.programs.examples import GENERIC_CPU
from cost_models.programs.space import Space


def sampled(task, count=6):
    return Programs(task, GENERIC_CPU, *Space(task).sample(count, np.random.default_rng(0)))


def tiled(task, factors, unroll=0, placement=-1):
    sketch, decisions = task.sketches[0], np.zeros(task.width, dtype=int)
    for column, own in zip(sketch.axis_columns, factors, strict=True):
        decisions[column : column + len(own)] = own
    decisions[next(knob.column for knob in sketch.knobs if knob.kind == "parallel")] = 32
    decisions[sketch.unroll_column] = unroll
    if sketch.placement_column >= 0:
        decisions[sketch.placement_column] = placement
    return Programs(task, GENERIC_CPU, [0], [decisions])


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

    good = cycles([[3, 1, 1, 4], [2, 1, 1, 12], [1, 16]])
    assert good < cycles([[3, 1, 1, 4], [2, 1, 12, 1], [1, 16]]) / 2  # scalar
    assert good < cycles([[1, 1, 3, 4], [1, 1, 2, 12], [1, 16]]) / 1.5  # one thread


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
