"""A MetaSchedule cost model as one of ours."""

from pathlib import Path
from typing import Any

import numpy as np
from tvm.s_tir import meta_schedule as ms

from cost_models.interface import Context, CostModel
from cost_models.programs.batch import Programs
from cost_models.programs.rows import FEATURELESS_SCORE
from cost_models.programs.scheduling import scheduler_for

_FILE = "model"


def runner_results(seconds: np.ndarray) -> list[Any]:
    result = ms.runner.RunnerResult
    return [result([time], None) if np.isfinite(time) else result(None, "failed") for time in seconds.tolist()]


class _Wrapped(CostModel):
    views = ("schedules",)
    kind: Any
    arguments: dict[str, Any]

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.inner = self.kind(**self.arguments)

    def predict(self, programs: Programs) -> np.ndarray:
        scores = np.full(len(programs), FEATURELESS_SCORE)
        if candidates := _candidates(programs):
            scores[list(candidates)] = self.inner.predict(_tune_context(programs), list(candidates.values()))
        return scores

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        if candidates := _candidates(programs):
            results = runner_results(seconds[list(candidates)])
            self.inner.update(_tune_context(programs), list(candidates.values()), results)


class _Stored(_Wrapped):
    def save(self, folder: Path) -> None:
        self.inner.save(str(Path(folder) / _FILE))

    def load(self, folder: Path) -> None:
        self.inner.load(str(Path(folder) / _FILE))


def _tune_context(programs: Programs) -> Any:
    return scheduler_for(programs.task, programs.device).context


def _candidates(programs: Programs) -> dict[int, Any]:
    """The programs that TVM accepts, by their places in the batch."""
    return {
        place: ms.MeasureCandidate(schedule, ms.arg_info.ArgInfo.from_entry_func(schedule.mod, True))
        for place, schedule in enumerate(programs.schedules)
        if schedule is not None
    }


def from_tvm(model_class: Any, /, **arguments: Any) -> type[CostModel]:
    """A MetaSchedule `PyCostModel` class as one to `register`. Each cell makes its own, with `arguments`."""
    # TVM's decorator hides the class that the user wrote.
    written = getattr(model_class, "_cls", model_class)
    can_store = getattr(written, "save", ms.cost_model.PyCostModel.save) is not ms.cost_model.PyCostModel.save
    members = {"kind": staticmethod(model_class), "arguments": arguments, "__module__": written.__module__}
    return type(written.__name__, (_Stored if can_store else _Wrapped,), members | {"__doc__": written.__doc__})
