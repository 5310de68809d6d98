import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tvm
from hypothesis import given
from hypothesis import strategies as st
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.runner.local_runner import LocalRunnerFuture

import cost_models
from cost_models import CostModel
from cost_models.bridges.from_tvm import runner_results
from cost_models.bridges.to_tvm import PositiveScale
from cost_models.contract import model_checks, run_checks
from cost_models.programs.scheduling import scheduler_for
from cost_models.programs.task import GENERIC_CPU
from cost_models.spaces.space import Space
from harness.compiler import pipeline
from harness.measure.worker.compiling import write_library
from tests.support.graphs import relax_network
from tests.support.manual import blocks


@given(st.lists(st.integers(-1000, 1000), min_size=2, unique=True), st.sampled_from([1e-30, 1, 1e30]), st.data())
def test_scores_keep_their_order_above_tvms_clamp_from_batch_to_batch(values, unit, data):
    scores, scale = np.array([*values, -np.inf]) * unit, PositiveScale()
    mapped = np.concatenate([scale(part) for part in np.split(scores, [data.draw(st.integers(2, len(values)))])])
    assert (mapped > 0).all() and (np.diff(mapped[np.argsort(scores)]) > 0).all()


@cost_models.register("witness")
class Witness(CostModel):
    lessons = []  # noqa: RUF012

    def predict(self, programs):
        return -1.0 * programs.knobs.sum(axis=1)

    def update(self, programs, seconds):
        self.lessons.append((programs.knobs.tolist(), seconds.tolist()))


def test_tvms_candidates_reach_our_model_as_the_programs_they_are(tasks):
    task, model = tasks["dense"], cost_models.for_tvm("witness")
    programs = Space(task, GENERIC_CPU).sample(6, np.random.default_rng(0))
    context, candidates = (
        scheduler_for(task, GENERIC_CPU).context,
        [ms.MeasureCandidate(s, []) for s in programs.schedules],
    )
    assert isinstance(model, ms.CostModel)
    assert np.array_equal(np.argsort(model.predict(context, candidates)), np.argsort(-programs.knobs.sum(axis=1)))
    model.update(context, candidates, runner_results(np.array([1, 2, 3, 4, 1e10, np.inf])))
    assert Witness.lessons[-1] == (programs.knobs.tolist(), [1, 2, 3, 4, np.inf, np.inf])


@cost_models.register("last-first")
class LastFirst(Witness):
    def choose_batch(self, programs, scores, count):
        return np.argsort(scores)[:count]


def test_a_models_batch_gets_the_highest_scores_among_the_programs_that_tvm_may_measure(tasks):
    task, model = tasks["dense"], cost_models.for_tvm("last-first")
    programs = Space(task, GENERIC_CPU).sample(20, np.random.default_rng(0))
    best_first = programs[np.unique(programs.knobs.sum(axis=1), return_index=True)[1][:6]]
    context = scheduler_for(task, GENERIC_CPU).context
    candidates = [ms.MeasureCandidate(schedule, []) for schedule in best_first.schedules]
    model.update(context, [candidates[0], candidates[5]], runner_results(np.ones(2)))
    scores = model.predict(context, [*candidates, candidates[4]])
    assert np.argsort(-scores[:6]).tolist() == [0, 4, 3, 1, 2, 5] and scores[6] < scores[4]


def test_a_wrong_name_or_setting_is_refused_at_once():
    with pytest.raises(cost_models.InputError, match="did you mean 'tlp'"):
        cost_models.for_tvm("tpl")
    with pytest.raises(cost_models.InputError, match="unknown key 'row' for tlp; did you mean 'rows'"):
        cost_models.for_tvm("tlp", row=3)


@derived_object
class InProcessBuilder(ms.builder.PyBuilder):
    """TVM's own builder and runner take a minute to start their workers."""

    def build(self, inputs):
        remove_layout = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
        libraries = [tvm.tirx.build(remove_layout(job.mod), job.target) for job in inputs]
        paths = [write_library(library, Path(tempfile.mkdtemp()) / "kernel", None) for library in libraries]
        return [ms.builder.BuilderResult(str(path), None) for path in paths]


@derived_object
class InProcessRunner(ms.runner.PyRunner):
    def run(self, inputs):
        futures = []
        for job in inputs:
            tensors = [tvm.runtime.tensor(np.ones(tuple(info.shape), "float32")) for info in job.args_info]
            timer = tvm.runtime.load_module(job.artifact_path).time_evaluator("main", tvm.cpu(), number=1)
            futures.append(LocalRunnerFuture(res=list(timer(*tensors).results)))
        return futures


def tiny_search(monkeypatch):
    """Options for TVM's tuning functions. It is no fixture, since pytest adds its handlers after those."""
    # Float32 needs no intrinsics, and they take 40 seconds to import.
    monkeypatch.setitem(sys.modules, "tvm.s_tir.tensor_intrin", tvm.s_tir)
    # TVM cannot set up its logs a second time beside pytest's nameless handlers.
    monkeypatch.setattr(logging.getLogger("tvm.s_tir.meta_schedule"), "handlers", [])
    strategy = ms.search_strategy.EvolutionarySearch(population_size=8, init_min_unmeasured=4, genetic_num_iters=1)
    measuring = {"builder": InProcessBuilder(), "runner": InProcessRunner()}
    return {"max_trials_global": 6, "num_trials_per_iter": 3, "strategy": strategy} | measuring


def validity(database):
    return [float(record.run_secs[0]) < 1 for record in database.get_all_tuning_records()]


@pytest.mark.parametrize("entry", ["tune_tir", "tune_relax"])
def test_it_steers_tvms_own_tuning(entry, tasks, tmp_path, monkeypatch):
    tune = partial(ms.tune_tir, tvm.ir.load_json(tasks["dense"].definition))
    if entry == "tune_relax":
        tune = partial(ms.relax_integration.tune_relax, pipeline.fuse(relax_network(tvm.relax.op.matmul)), {})
    options = tiny_search(monkeypatch) | {"cost_model": cost_models.for_tvm("tlp", frozen=False)}
    assert validity(tune(tvm.target.Target(GENERIC_CPU.target), str(tmp_path), **options)) == [True] * 6


@pytest.mark.parametrize("page", ["guides/tvm.md", "../README.md"])
def test_the_documented_call_tunes(page, tasks, tmp_path, monkeypatch):
    tune, tiny = ms.tune_tir, tiny_search(monkeypatch)
    monkeypatch.setattr(ms, "tune_tir", lambda *given, **options: tune(*given[:3], **options | tiny))
    monkeypatch.chdir(tmp_path)
    names = {"module": tvm.ir.load_json(tasks["dense"].definition), "target": tvm.target.Target(GENERIC_CPU.target)}
    exec(blocks(page, "python")[0], names)
    assert validity(names["database"]) == [True] * 6


class CountsSteps(ms.cost_model.PyCostModel):
    def __init__(self, sign):
        self.sign = sign

    def predict(self, context, candidates):
        return np.array([self.sign * len(candidate.sch.trace.insts) for candidate in candidates], dtype=np.float64)

    def update(self, context, candidates, results):
        assert len(candidates) == len(results)


@pytest.mark.parametrize("decorate", [derived_object, lambda kind: kind])
def test_a_users_tvm_model_registers_in_a_line(decorate, tasks):
    kind, task = cost_models.from_tvm(decorate(CountsSteps), sign=-1), tasks["dense"]
    programs = Space(task, GENERIC_CPU).sample(4, np.random.default_rng(0))
    steps = [len(schedule.trace.insts) for schedule in programs.schedules]
    assert (-kind(None, None).predict(programs)).tolist() == steps
    if decorate is derived_object:
        assert set(run_checks(model_checks("mine", kind)).values()) == {None}
