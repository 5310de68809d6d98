"""One search by plain MetaSchedule, in a process of its own. The study `plain_tvm` starts it."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tvm
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.support.popen_pool import PopenPoolExecutor, StatusKind

import cost_models
from results.studies.plain_tvm_setups import DEFAULT, OURS, Search

_BUILD_SECONDS = 30
_EVALUATOR = ms.runner.EvaluatorConfig(number=1, repeat=3, min_repeat_ms=5)
_FAILURE_SECONDS = 1e9
# As in TVM's defaults, which are 512 and 64.
_POPULATION_PER_TRIAL = 8


def _build(module: tvm.IRModule, target: Any) -> str:
    plain = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    return str(ms.builder.local_builder.default_export(tvm.build(plain, target=target)))


@derived_object
class LastingBuilder(ms.builder.PyBuilder):
    """It builds as `LocalBuilder` does, which starts new workers for each round and has them import all intrinsics."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self._pool = PopenPoolExecutor(max_workers=workers, timeout=_BUILD_SECONDS)

    def build(self, inputs: list[Any]) -> list[Any]:
        results = self._pool.map_with_error_catching(lambda job: _build(*job), [(i.mod, i.target) for i in inputs])
        return [
            ms.builder.BuilderResult(*((value, None) if status == StatusKind.COMPLETE else (None, str(value))))
            for status, value in results
        ]


def _arguments(device: Any, infos: Any, repeats: int) -> list[Any]:
    """TVM's random integers would make a look-up read outside its table, so they are zeros."""
    arguments = ms.runner.local_runner.default_alloc_argument(device, infos, repeats)
    for tensor in (tensor for call in arguments for tensor in call if "int" in str(tensor.dtype)):
        tensor.copyfrom(np.zeros(tensor.shape, str(tensor.dtype)))
    return list(arguments)


@derived_object
class TrialLog(ms.measure_callback.PyMeasureCallback):
    def __init__(self, rows: list[dict[str, Any]]) -> None:
        super().__init__()
        self._rows, self._started = rows, time.perf_counter()

    def apply(self, scheduler: Any, task: int, _candidates: Any, _built: Any, results: list[Any]) -> None:
        facts = {
            "task": task,
            "weight": scheduler.tasks_[task].task_weight,
            "clock": time.perf_counter() - self._started,
        }
        for result in results:
            seconds = np.median(list(map(float, result.run_secs or [np.inf])))
            self._rows.append(facts | {"seconds": seconds if seconds < _FAILURE_SECONDS else np.inf})


def _cost_model(model: str, seed: int, cores: int, warm_up: int) -> Any:
    if model == DEFAULT:
        return ms.cost_model.XGBModel(num_tuning_cores=cores, tree_method="auto", num_warmup_samples=warm_up)
    return cost_models.for_tvm(model, seed=seed, **OURS[model])


def tune(search: Search, model: str, seed: int, out: Path) -> None:
    target, module = tvm.target.Target(search.target), tvm.ir.load_json(search.module.read_text())
    cores = int(search.target["num-cores"])
    os.environ["TVM_NUM_THREADS"] = str(cores)
    # TVM's own model guesses from NumPy's global generator.
    np.random.seed(seed)
    builder = LastingBuilder(cores)
    runner = ms.runner.LocalRunner(evaluator_config=_EVALUATOR, f_alloc_argument=_arguments)
    rows: list[dict[str, Any]] = []
    callbacks = [*ms.measure_callback.MeasureCallback.create("default"), TrialLog(rows)]
    population = _POPULATION_PER_TRIAL * search.trials_per_round
    options = {
        "cost_model": _cost_model(model, seed, cores, search.warm_up),
        "num_trials_per_iter": search.trials_per_round,
        "strategy": ms.search_strategy.EvolutionarySearch(
            population_size=population, init_min_unmeasured=population // 2
        ),
        "builder": builder,
        "runner": runner,
        "measure_callbacks": callbacks,
        "seed": seed + 1,
    }
    with TemporaryDirectory() as work, Path(os.devnull).open("w") as nowhere:
        # TVM prints a table of all tasks after each round.
        os.dup2(nowhere.fileno(), 1)
        if search.is_network:
            ms.relax_integration.tune_relax(module, {}, target, work, search.trials, **options)
        else:
            ms.tune_tir(module, target, work, search.trials, **options)
    pd.DataFrame(rows).to_csv(out, index=False, float_format="%.6g")
