"""The space that a suite gets unless it names another."""

import math

from cost_models.spaces.space import Space


class DefaultSpace(Space):
    def most_unrolling(self) -> float:
        # TVM also offers 512 steps. On a CPU those take several times as long to compile, and only short reductions
        # gain from them.
        return 64 if self.task.kind in ("conv", "dense") and not self.device.is_gpu else math.inf
