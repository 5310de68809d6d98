import numpy as np
import pytest

from cost_models.features.device_fit import WIDTH, device_fit_features
from cost_models.programs.task import GENERIC_CPU
from tests.support.programs import sampled, tiled

SHARES, USES = slice(16, 19), slice(22, 25)


def features(task, factors):
    return device_fit_features(tiled(task, factors).tiles, GENERIC_CPU)[0]


def test_two_threads_halve_the_buffers_along_the_outermost_loop(tasks):
    by_rows = features(tasks["dense"], [[6, 1, 1, 2], [1, 1, 3, 8], [1, 16]])
    by_columns = features(tasks["dense"], [[1, 1, 6, 2], [3, 1, 1, 8], [1, 16]])
    assert by_rows[SHARES] == pytest.approx([0.5, 1, 0.5]) and by_columns[SHARES] == pytest.approx([1, 0.5, 0.5])


def test_a_piece_is_used_again_until_a_loop_moves_over_its_buffer(tasks):
    assert features(tasks["dense"], [[6, 1, 1, 2], [1, 1, 3, 8], [1, 16]])[USES].tolist() == [3, 1, 1]
    assert features(tasks["dense"], [[1, 1, 6, 2], [3, 1, 1, 8], [1, 16]])[USES].tolist() == [1, 6, 1]
    assert features(tasks["dense"], [[6, 1, 1, 2], [3, 1, 1, 8], [4, 4]])[USES].tolist() == [1, 1, 4]


def test_every_task_gets_finite_features_of_one_width(tasks):
    for task in tasks.values():
        values = device_fit_features(sampled(task).tiles, GENERIC_CPU)
        assert values.shape[1] == WIDTH and np.isfinite(values).all()
