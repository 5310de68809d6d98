"""A plugin as release 0.1.0 documented it, with every optional member."""

import json

import numpy as np
from pydantic import BaseModel

from cost_models import Context, CostModel, Device, Programs, Task, register


def _steps(schedule):
    return len(schedule.trace.insts)


@register("inner-tile")
class InnerTile(CostModel):
    """Prefers the innermost tile that has been fastest."""

    views = ("tiles", "knobs")
    target_share = 0.5

    class Settings(BaseModel):
        start: float = 16

    def __init__(self, settings, context: Context):
        super().__init__(settings, context)
        assert isinstance(context.device, Device) and context.threads >= 1 and context.seed >= 0
        self.size = settings.start

    def predict(self, programs: Programs):
        assert isinstance(programs.task, Task) and "tiles" in programs.task.views
        return -np.abs(programs.tiles.factors[:, -1].prod(axis=1) - self.size) - programs.knobs[:, 0] / 16

    def predict_seconds(self, programs):
        return 1e-6 * (1 - self.predict(programs))

    def update(self, programs, seconds):
        if np.isfinite(seconds).any():
            self.size = float(programs[int(seconds.argmin())].tiles.sizes[0, -1].prod())

    def fit(self, train, validation):
        for programs, seconds in train:
            self.update(programs, seconds)

    def save(self, folder):
        (folder / "size.json").write_text(json.dumps(self.size))

    def load(self, folder):
        self.size = json.loads((folder / "size.json").read_text())

    def should_measure(self, programs, scores):
        return True


@register("every-view")
class EveryView(CostModel):
    def predict(self, programs):
        first = programs[:1]
        rows = [view.values[: view.counts[0]] for view in (first.primitives, first.loops, first.statements)]
        assert [matrix.shape[1] for matrix in rows] == [23, 29, 164] and (first.statements[0] == rows[2]).all()
        assert len(first.graph.opcodes) == len(first.graph.features) == len(first.graph.operands)
        assert len(first.graph.configurations) == len(first.tiles.unroll) == len(first.tiles.placement) == 1
        assert first.map(_steps) == [_steps(first.schedules[0])] and first.tiles.nest.extents
        return -1.0 * programs.knobs.sum(axis=1)
