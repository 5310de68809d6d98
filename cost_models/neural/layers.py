"""Layers and array helpers. A network takes all rows of a batch, and how many belong to each program."""

from itertools import pairwise

import torch
from torch import nn


def perceptron(*widths: int, last_activation: bool = True) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*(layers if last_activation else layers[:-1]))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values + self.layer(values).relu()


class ColumnScale(nn.Module):
    """Divides each column by its largest training value."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("largest", torch.zeros(width))
        self.is_observing = False

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if self.is_observing and len(values):
            self.largest.copy_(torch.maximum(self.largest, values.abs().amax(dim=0)))
        # A column that was always zero taught nothing, so its untrained weights must stay silent.
        return torch.where(self.largest > 0, values / self.largest.clamp(min=1e-6), 0)


def owners(counts: torch.Tensor) -> torch.Tensor:
    """The program that each row belongs to."""
    return torch.repeat_interleave(counts)


def starts(counts: torch.Tensor) -> torch.Tensor:
    """For each row, the first row of its program."""
    return (counts.cumsum(0) - counts)[owners(counts)]


def segment_sum(values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    return values.new_zeros(len(counts), *values.shape[1:]).index_add(0, owners(counts), values)


def padded(values: torch.Tensor, counts: torch.Tensor, length: int) -> torch.Tensor:
    """(programs, length, columns): each program's leading rows, then zeros."""
    places = torch.arange(len(values), device=values.device) - starts(counts)
    kept = places < length
    blank = values.new_zeros(len(counts), length, values.shape[1])
    return blank.index_put((owners(counts)[kept], places[kept]), values[kept])
