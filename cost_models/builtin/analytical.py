"""The hand-written baseline of Kaufman et al. (2021): the larger of compute time and memory time."""

import numpy as np
from pydantic import BaseModel, Field

from cost_models import CostModel, Programs, register
from cost_models.features.footprints import roofline_cycles


@register("analytical")
class Analytical(CostModel):
    views = ("tiles",)

    class Settings(BaseModel):
        gigahertz: float = Field(3.0, gt=0)

    def predict(self, programs: Programs) -> np.ndarray:
        return -np.log(self.predict_seconds(programs))

    def predict_seconds(self, programs: Programs) -> np.ndarray:
        if not len(programs):
            return np.empty(0)
        cycles = roofline_cycles(programs.tiles, programs.device) * programs.task.nest.steps
        return cycles / (self.settings.gigahertz * 1e9)
