"""After AutoTVM's neural model (Chen et al. 2018): a GRU up the loop tree, on each loop's context."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from cost_models import Programs, register
from cost_models.neural.layers import ColumnScale, padded, perceptron, starts
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.programs.rows import Rows, signed_log
from cost_models.views.loops import WIDTH, Column

_CONTEXT = WIDTH - Column.EXTENT


class TreeNetwork(nn.Module):
    def __init__(self, width: int, slots: int) -> None:
        super().__init__()
        self.embedding = nn.Sequential(ColumnScale(_CONTEXT), perceptron(_CONTEXT, width))
        self.cell = nn.GRUCell(width, width)
        self.scatter = nn.Linear(width, slots, bias=False)
        self.head = nn.Linear(slots * width, 1)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        parents, depths = values[:, 0].long() + starts(counts), values[:, 1].long()
        embedded = self.embedding(values[:, 2:])
        # With the loops sorted by depth, each level is one slice, and takes the sum of its children's states.
        order = depths.argsort(stable=True)
        sizes = depths.bincount()
        position = order.argsort()
        places = position - (sizes.cumsum(0) - sizes)[depths]
        levels = list(zip(embedded[order].split(sizes.tolist()), order.split(sizes.tolist()), strict=True))
        states: list[torch.Tensor] = []
        below = None
        for inputs, loops in reversed(levels):
            children = torch.zeros_like(inputs)
            if below is not None:
                children = children.index_add(0, places[parents[below]], states[0])
            states.insert(0, self.cell(inputs, children))
            below = loops
        trees = padded(torch.cat(states)[position], counts, int(counts.max()))
        slots = self.scatter(trees).softmax(dim=2).transpose(1, 2) @ trees
        return self.head(slots.flatten(1))[:, 0]


@register("treegru")
class TreeGRU(NeuralModel):
    views = ("loops",)

    class Settings(NeuralSettings):
        loss: Literal["logistic", "mse"] = "logistic"
        width: int = Field(128, ge=1)
        slots: int = Field(8, ge=1)

    def build(self) -> nn.Module:
        return TreeNetwork(self.settings.width, self.settings.slots)

    def features(self, programs: Programs) -> Rows:
        values = programs.loops.values
        tree = values[:, [Column.PARENT, Column.DEPTH]]
        return Rows(np.hstack([tree, signed_log(values[:, Column.EXTENT :])]), programs.loops.counts)
