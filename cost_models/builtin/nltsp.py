"""NLTSP: an LSTM down each path of the loop tree. It never lowers a schedule."""

from typing import Literal

import numpy as np
import torch
from torch import nn

from cost_models import Programs, register
from cost_models.neural.layers import Residual, perceptron, segment_sum
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.programs.rows import Rows, signed_log
from cost_models.views.graph import OPCODES
from cost_models.views.paths import ANNOTATIONS, KINDS, LOOPS, ROLES, Column

_CLASSES = (len(ANNOTATIONS), len(KINDS), len(OPCODES), len(ROLES))


class PathNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = perceptron(Column.ANNOTATION + sum(_CLASSES), 64, 256)
        self.lstm = nn.LSTM(256, 256, batch_first=True)
        self.head = nn.Sequential(Residual(256), Residual(256), perceptron(256, 256, 64, 1, last_activation=False))

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        loops = values.unflatten(1, (LOOPS, -1))
        classes = loops[..., Column.ANNOTATION :].long().unbind(dim=2)
        flags = [nn.functional.one_hot(codes, size) for codes, size in zip(classes, _CLASSES, strict=True)]
        # As published, padding is all zeros, and the LSTM runs over it too.
        loops = torch.cat([loops[..., : Column.ANNOTATION], *flags], dim=2) * (loops[..., Column.EXTENT, None] > 0)
        return self.head(segment_sum(self.lstm(self.encoder(loops))[1][0][0], counts))[:, 0]


@register("nltsp")
class NLTSP(NeuralModel):
    views = ("paths",)
    input_settings = ("extents",)

    class Settings(NeuralSettings):
        loss: Literal["lambdarank", "logistic"] = "lambdarank"
        extents: Literal["raw", "log"] = "log"

    def build(self) -> nn.Module:
        return PathNetwork()

    def features(self, programs: Programs) -> Rows:
        loops = programs.paths.values.reshape(-1, LOOPS, len(Column)).copy()
        scaled = [Column.UNROLL_LIMIT, Column.EXTENT] if self.settings.extents == "log" else [Column.UNROLL_LIMIT]
        loops[..., scaled] = signed_log(loops[..., scaled])
        return Rows(np.reshape(loops, programs.paths.values.shape), programs.paths.counts)
