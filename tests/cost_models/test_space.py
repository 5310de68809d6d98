import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cost_models import InputError, Programs, Task
from cost_models.programs.scheduling import ProgramScheduler, read_decisions, scheduler_for
from cost_models.programs.sketching import module_key
from cost_models.programs.task import GENERIC_CPU
from cost_models.spaces import SPACES
from cost_models.spaces.knob_values import tile_table
from cost_models.spaces.space import Space


def walk(task, seed, count, steps):
    rng, space = np.random.default_rng(seed), Space(task, GENERIC_CPU)
    batch = space.sample(count, rng)
    for _ in range(steps):
        batch = space.mutate(batch, rng)
    return batch.sketches, batch.decisions


@given(name=st.sampled_from(["conv", "dense", "softmax"]), seed=st.integers(0, 2**32), steps=st.integers(0, 6))
def test_sampling_and_mutation_stay_in_the_space(tasks, name, seed, steps):
    task = tasks[name]
    for number, decisions in zip(*walk(task, seed, 24, steps), strict=True):
        sketch = task.sketches[number]
        assert not decisions[sketch.width :].any()
        for knob in sketch.knobs:
            values = decisions[knob.columns]
            if knob.kind == "tile":
                assert values.prod() == knob.extent and values.min() >= 1 and values[-1] <= knob.max_innermost
            else:
                assert values[0] in (range(len(knob.values)) if knob.kind == "choice" else knob.values)


@settings(max_examples=8)
@given(name=st.sampled_from(["conv", "dense"]), seed=st.integers(0, 2**32))
def test_tvm_takes_tiled_programs_exactly_as_proposed(tasks, name, seed):
    task = tasks[name]
    for number, decisions in zip(*walk(task, seed, 8, 3), strict=True):
        schedule = scheduler_for(task, GENERIC_CPU).schedule(number, decisions)
        assert read_decisions(task.sketches[number], decisions, schedule).tolist() == decisions.tolist()


def test_decisions_read_back_give_the_same_module(tasks):
    task, adjusted = tasks["softmax"], 0
    scheduler = scheduler_for(task, GENERIC_CPU)
    for number, decisions in zip(*walk(task, 0, 20, 1), strict=True):
        schedule = scheduler.schedule(number, decisions)
        taken = read_decisions(task.sketches[number], decisions, schedule)
        adjusted += (taken != decisions).any()
        assert module_key(scheduler.schedule(number, taken).mod) == module_key(schedule.mod)
    assert adjusted


@given(extent=st.integers(1, 400), parts=st.integers(2, 4), limit=st.sampled_from([1, 4, 64]))
def test_every_tiling_is_listed_once(extent, parts, limit):
    def count(number, left):
        return (
            int(number <= limit)
            if left == 1
            else sum(count(number // d, left - 1) for d in range(1, number + 1) if number % d == 0)
        )

    table, chances = tile_table(extent, parts, limit)
    assert len(np.unique(table, axis=0)) == len(table) == count(extent, parts)
    assert chances.sum() == pytest.approx(1)


def test_mutation_reaches_other_sketches_and_parallel_limits(tasks):
    task = tasks["dense"]
    sketches, decisions = walk(task, 0, 1, 0)
    copies = Programs(task, GENERIC_CPU, sketches.repeat(2000), decisions.repeat(2000, axis=0))
    mutated = Space(task, GENERIC_CPU).mutate(copies, np.random.default_rng(0))
    assert set(mutated.sketches) == {0, 1, 2}
    assert set(mutated.tiles.parallel_limit) == {2, 4, 8, 16, 32}
    switched = mutated.decisions[mutated.sketches != sketches[0]]
    assert (switched == decisions[0]).all()


def test_a_stored_task_is_scheduled_to_the_same_module(tasks):
    task = tasks["conv"]
    (number,), (decisions,) = walk(task, 3, 1, 1)
    stored = Task.model_validate(json.loads(task.model_dump_json()))
    keys = {module_key(ProgramScheduler(t, GENERIC_CPU).schedule(number, decisions).mod) for t in (task, stored)}
    assert len(keys) == 1


def test_a_sketch_whose_postprocessor_no_space_offers_is_refused_by_name(tasks):
    task = tasks["dense"]
    foreign = task.model_copy(update={"sketches": (task.sketches[0].model_copy(update={"form": "foreign"}),)})
    with pytest.raises(InputError, match="the form 'foreign'"):
        ProgramScheduler(foreign, GENERIC_CPU).schedule(0, np.zeros(task.width, int))


def test_the_intrinsics_are_skipped_and_left_importable():
    script = """
import sys
from cost_models.programs.examples import dense_task
dense_task()
assert not [name for name in sys.modules if name.startswith("tvm.s_tir.tensor_intrin")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_neighbours_are_one_least_step_away_and_stay_programs(tasks):
    task, rng = tasks["conv"], np.random.default_rng(0)
    space = SPACES["default"](task, GENERIC_CPU)
    for vector in space.sample(20, rng).vectors:
        near = space.neighbours(vector, rng)
        assert space.contains(near).all() and len({row.tobytes() for row in (vector, *near.vectors)}) == len(near) + 1
        decisions = near.decisions[near.sketches == vector[0]]
        tiles = [knob for knob in task.sketches[vector[0]].knobs if knob.kind == "tile"]
        assert all((decisions[:, knob.columns].prod(axis=1) == knob.extent).all() for knob in tiles)
        moved = sum((decisions[:, knob.columns] != vector[1:][knob.columns]).sum(axis=1) for knob in tiles)
        assert set(moved) == {0, 2}
