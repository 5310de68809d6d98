"""MTL-TLP (Zhai et al. 2023): TLP's trunk, with a head for each device. Only the target's head scores."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from cost_models import Context, Programs, register
from cost_models.builtin.tlp import TLP, AttentionNetwork
from cost_models.interface import Measured
from cost_models.neural.layers import segment_sum
from cost_models.programs.rows import Rows


class ManyHeads(nn.Module):
    """The last column of each row names its program's head. Head 0 is the target's."""

    def __init__(self, target: AttentionNetwork, sources: int) -> None:
        super().__init__()
        self.target = target
        self.sources = nn.ModuleList(copy.deepcopy(target.head) for _ in range(sources))

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        shared, copies, distinct = self.target.trunk(values[:, :-1], counts)
        heads = values[counts.cumsum(0) - 1, -1].repeat_interleave(distinct)
        scores = shared.new_zeros(len(shared))
        for number, head in enumerate([self.target.head, *self.sources]):
            scores[heads == number] = head(shared[heads == number])[:, 0]
        return segment_sum(scores * copies, distinct)


@register("mtl-tlp")
class MultiTaskTLP(TLP):
    """The sources' heads exist only while it trains, so its weights are the same size for any number of devices."""

    loss_by_device = True
    target_share = 0.07

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._heads: dict[str, int] = {}

    def features(self, programs: Programs) -> Rows:
        rows = super().features(programs)
        if not self._heads:
            return rows
        heads = np.full((len(rows.values), 1), self._heads[programs.device.name], dtype=np.float32)
        return Rows(np.hstack([rows.values, heads]), rows.counts)

    def learn_offline(self, train: Measured, validation: Measured) -> None:
        devices = sorted({programs.device.name for programs, _ in (*train, *validation)})
        devices.sort(key=lambda name: name != self.context.device.name)
        target = self.network
        self._heads = {name: number for number, name in enumerate(devices)}
        self.network = ManyHeads(target, len(devices) - 1)
        try:
            super().learn_offline(train, validation)
        finally:
            self.network, self._heads = target, {}
