import numpy as np

from cost_models import Programs, Space
from cost_models.programs.batch import Executor
from cost_models.programs.task import GENERIC_CPU
from harness.measure.clock import Clock
from harness.scoring.view_cache import CachingExecutor


class Counting(Executor):
    jobs = 0

    def run(self, jobs):
        self.jobs += len(jobs)
        return super().run(jobs)


def test_a_program_is_scheduled_once_for_all_built_in_views_and_each_is_charged_for_it(tasks, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEBENCH_CACHE", str(tmp_path))
    plain, inner, clock = Space(tasks["dense"], GENERIC_CPU).sample(4, np.random.default_rng(0)), Counting(), Clock()
    cached = Programs.of(plain.task, plain.device, plain.vectors, CachingExecutor(inner, clock))
    # Two of them are known for some views only.
    assert len(cached[2:].loops) == inner.jobs == 2
    for view in ("statements", "loops", "paths"):
        before = clock.seconds
        np.testing.assert_array_equal(cached.view(view).values, plain.view(view).values)
        np.testing.assert_array_equal(cached.view(view).counts, plain.view(view).counts)
        assert inner.jobs == 6 and clock.seconds > before
