"""The `statements` view: MetaSchedule's features for each store of the lowered program."""

import numpy as np
from tvm.s_tir import meta_schedule as ms

from cost_models.programs.rows import STATEMENT_WIDTH
from cost_models.programs.scheduling import scheduler_for
from cost_models.programs.task import Device, Task


def extract(task: Task, device: Device, sketches: np.ndarray, decisions: np.ndarray) -> list[np.ndarray]:
    replay = scheduler_for(task, device)
    extractor = ms.feature_extractor.PerStoreFeature()

    def rows(sketch: int, vector: np.ndarray) -> np.ndarray:
        schedule = replay.schedule(sketch, vector)
        if schedule is not None:
            try:
                (features,) = extractor.extract_from(replay.context, [ms.MeasureCandidate(schedule, [])])
                return features.numpy().astype(np.float32).reshape(-1, STATEMENT_WIDTH)
            except (RuntimeError, ValueError):
                pass  # TVM cannot lower it, so it has no stores to describe.
        return np.empty((0, STATEMENT_WIDTH), dtype=np.float32)

    return [rows(sketch, vector) for sketch, vector in zip(sketches, decisions, strict=True)]
