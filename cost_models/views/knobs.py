"""The `knobs` view: each program's sketch and decisions, which every log has."""

import numpy as np

from cost_models import Programs, Task, View


class KnobsView(View):
    @classmethod
    def skip_reason(cls, task: Task) -> None:
        return None

    def compute(self, programs: Programs) -> np.ndarray:
        return programs.vectors.copy()
