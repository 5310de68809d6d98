from collections import Counter
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from harness.datasets.shards import Record
from harness.jobs.collect.destination import heaviest
from harness.jobs.collect.passes import Passes
from harness.suite import CollectSpec


def records(proposer, seconds=1.0):
    return [Record("task", 0, [], "", seconds, 1, None, proposer, False, 0, 0)] * 8


def collect(held_out, batches, seconds=lambda index: 1.0):
    passes = Passes(held_out, ["a", "b", "c"], CollectSpec(held_out_share=0.25, repeat_share=0.05))
    for _ in range(batches):
        index = passes.next_task()
        if passes.wants_repeat(index, 8):
            passes.record(index, records("repeat"))
        passes.record(index, records(passes.next_proposer(index), seconds(index)))
    return passes


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 200))
def test_any_prefix_covers_tasks_and_sides_evenly(training, held_out, batches):
    passes = collect([False] * training + [True] * held_out, batches)
    counts = [tally.programs for tally in passes.tallies]
    assert all(max(side) - min(side) <= 8 for side in (counts[:training], counts[training:]))
    assert abs(sum(counts[training:]) - 0.25 * sum(counts)) <= 8


def test_half_is_random_and_the_searches_share_the_rest():
    totals = sum((tally.proposers for tally in collect([False] * 10, 60).tallies), Counter())
    assert totals == {"random": 240, "a": 80, "b": 80, "c": 80, "repeat": 16}


def test_a_task_that_never_runs_is_given_up():
    passes = collect([False, False], 20, seconds=lambda index: [None, 1.0][index])
    assert [tally.programs for tally in passes.tallies] == [16, 144]


def test_each_notable_kind_is_among_the_heaviest():
    work = [("conv", 90), ("conv", 80), ("conv", 70), ("depthwise", 9), ("depthwise", 8), ("pool", 1)]
    tasks = [SimpleNamespace(key=flops, kind=kind, flops=flops, weight=1) for kind, flops in work]
    assert [task.key for task in heaviest(tasks, 3)] == [90, 9, 80]
