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
    return [result([own], None) if np.isfinite(own) else result(None, "failed") for own in seconds.tolist()]


class _Wrapped(CostModel):
    views = ("schedules",)
    kind: Any
    arguments: dict[str, Any]

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.inner = self.kind(**self.arguments)

    def predict(self, programs: Programs) -> np.ndarray:
        scores, (accepted, *candidates) = np.full(len(programs), FEATURELESS_SCORE), _candidates(programs)
        if accepted:
            scores[accepted] = self.inner.predict(*candidates)
        return scores

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        accepted, *candidates = _candidates(programs)
        if accepted:
            self.inner.update(*candidates, runner_results(seconds[accepted]))


class _Stored(_Wrapped):
    def save(self, folder: Path) -> None:
        self.inner.save(str(Path(folder) / _FILE))

    def load(self, folder: Path) -> None:
        self.inner.load(str(Path(folder) / _FILE))


def _candidates(programs: Programs) -> tuple[list[int], Any, list[Any]]:
    """Which programs TVM accepts, their context, and those programs."""
    accepted = [index for index, schedule in enumerate(programs.schedules) if schedule is not None]
    schedules = [programs.schedules[index] for index in accepted]
    candidates = [ms.MeasureCandidate(own, ms.arg_info.ArgInfo.from_entry_func(own.mod, True)) for own in schedules]
    return accepted, scheduler_for(programs.task, programs.device).context, candidates


def from_tvm(kind: Any, arguments: dict[str, Any]) -> type[CostModel]:
    # TVM's decorator hides the class that the user wrote.
    written = getattr(kind, "_cls", kind)
    can_store = getattr(written, "save", ms.cost_model.PyCostModel.save) is not ms.cost_model.PyCostModel.save
    members = {"kind": staticmethod(kind), "arguments": arguments, "__module__": written.__module__}
    return type(written.__name__, (_Stored if can_store else _Wrapped,), members | {"__doc__": written.__doc__})
