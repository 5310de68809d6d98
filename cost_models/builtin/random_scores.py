"""The floor that every model must beat."""

from typing import Any

import numpy as np

from cost_models import Context, CostModel, Programs, register


@register("random")
class RandomScores(CostModel):
    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._rng = np.random.default_rng(context.seed)

    def predict(self, programs: Programs) -> np.ndarray:
        return self._rng.random(len(programs))
