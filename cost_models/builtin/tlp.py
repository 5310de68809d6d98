"""TLP (Zhai et al. 2023): self-attention over schedule primitives. It never replays or lowers a schedule."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from cost_models import Programs, register
from cost_models.features.primitives import ARGUMENTS, KINDS
from cost_models.features.rows import Rows, signed_log
from cost_models.neural.layers import Residual, padded, perceptron
from cost_models.neural.model import NeuralModel, NeuralSettings


class AttentionNetwork(nn.Module):
    """As published, without positional encoding, padding mask, dropout or layer norm."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.rows = rows
        self.encoder = perceptron(len(KINDS) + ARGUMENTS, 64, 128, 256, 256)
        self.attention = nn.MultiheadAttention(256, 8, batch_first=True)
        self.residuals = nn.Sequential(Residual(256), Residual(256))
        self.head = perceptron(256, 256, 128, 64, 1, last_activation=False)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        encoded = self.encoder(padded(values, counts, self.rows))
        attended = encoded + self.attention(encoded, encoded, encoded, need_weights=False)[0]
        return self.head(self.residuals(attended)).sum(dim=(1, 2))


@register("tlp")
class TLP(NeuralModel):
    views = ("primitives",)

    class Settings(NeuralSettings):
        loss: Literal["lambdarank", "mse"] = "lambdarank"
        rows: int = Field(20, ge=1)
        arguments: Literal["raw", "log"] = "raw"

    def build(self) -> nn.Module:
        return AttentionNetwork(self.settings.rows)

    def features(self, programs: Programs) -> Rows:
        rows = programs.primitives
        kinds, arguments = rows.values[:, :1] == np.arange(len(KINDS)), rows.values[:, 1:]
        arguments = signed_log(arguments) if self.settings.arguments == "log" else arguments
        return Rows(np.hstack([kinds, arguments]), rows.counts)
