"""Pruner (Qiao et al. 2025): an analyser drafts a shortlist for PaCM, which adds dataflow to TenSet's features."""

import copy
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import nn
from torch.nn import functional

from cost_models import Context, Programs, register
from cost_models.features.operator_flags import FLAGGED_WIDTH, flagged
from cost_models.features.pruner import ACCESS_WIDTH, ACCESSES, dataflow, draft_seconds
from cost_models.features.shortlists import verified_first
from cost_models.interface import Use, why_not_learning
from cost_models.neural.layers import ColumnScale, Residual, perceptron, segment_sum
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.neural.training import TrainingSet
from cost_models.programs.gpu_blocks import LEVELS
from cost_models.programs.rows import Rows

_ROUNDS_A_REFIT = 4
_DRAFTING = ("share", "multiprocessors", "gigaflops", "gigabytes_a_second")


class PatternNetwork(nn.Module):
    """A program's dataflow follows the statement features in its first row."""

    def __init__(self) -> None:
        super().__init__()
        self.statements = nn.Sequential(ColumnScale(FLAGGED_WIDTH), perceptron(FLAGGED_WIDTH, 256, 256))
        self.accesses = nn.Sequential(ColumnScale(ACCESS_WIDTH), perceptron(ACCESS_WIDTH, 64, 128))
        self.attention = nn.MultiheadAttention(128, 4, batch_first=True)
        self.join, self.norm = perceptron(384, 256), nn.BatchNorm1d(256)
        self.head = nn.Sequential(Residual(256), Residual(256), nn.Linear(256, 1))

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        flows = values[counts.cumsum(0) - counts, FLAGGED_WIDTH:].reshape(-1, ACCESS_WIDTH)
        flows = self.accesses(flows).unflatten(0, (-1, ACCESSES))
        flows = flows + self.attention(flows, flows, flows, need_weights=False)[0]
        statements = segment_sum(self.statements(values[:, :FLAGGED_WIDTH]), counts)
        joined = self.join(torch.cat([statements, flows.sum(1)], 1))
        # One program has no variance.
        norm, is_batch = self.norm, self.training and len(counts) > 1
        joined = functional.batch_norm(joined, norm.running_mean, norm.running_var, norm.weight, norm.bias, is_batch)
        return self.head(joined)[:, 0]


@register("pruner")
class Pruner(NeuralModel):
    views = ("statements", "tiles")
    adjustable = ("momentum", *_DRAFTING)

    class Settings(NeuralSettings):
        loss: Literal["lambdarank", "mse"] = "lambdarank"
        share: float = Field(1 / 3, gt=0, le=1)
        momentum: float | None = Field(None, ge=0, le=1)
        multiprocessors: int = Field(80, ge=1)
        gigaflops: float = Field(15_700, gt=0)
        gigabytes_a_second: float = Field(900, gt=0)

        @model_validator(mode="after")
        def _momentum_learns(self) -> Self:
            if self.momentum is not None and self.frozen is None:
                self.frozen = False
            return self

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._rounds = 0
        self._slow: dict[str, torch.Tensor] = {}

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        idle = super().idle_settings(settings, use)
        if not use.on_gpu:
            # With a share of 1 nothing is drafted on any device.
            idle |= dict.fromkeys(_DRAFTING[1:] if settings.share == 1 else _DRAFTING, "it drafts only on a GPU")
        if reason := why_not_learning(use, cls.is_frozen(settings, use.has_weights)):
            idle["momentum"] = reason
        elif not use.has_weights:
            idle["momentum"] = "there are no weights to adapt"
        elif settings.momentum is not None:
            del idle["batch_size"]
        return idle

    def build(self) -> nn.Module:
        return PatternNetwork()

    def features(self, programs: Programs) -> Rows:
        rows = flagged(programs.statements, programs.task)
        flows, described = np.zeros((len(rows.values), ACCESSES * ACCESS_WIDTH), np.float32), rows.counts > 0
        if programs.device.is_gpu:
            flows[rows.starts[described]] = dataflow(programs.statements)[described].reshape(-1, flows.shape[1])
        return Rows(np.hstack([rows.values, flows]), rows.counts)

    def predict(self, programs: Programs) -> np.ndarray:
        task, settings = programs.task, self.settings
        verify = super().predict
        is_drafted = task.nest.levels == LEVELS and all(sketch.axis_columns for sketch in task.sketches)
        if not (is_drafted and len(programs)) or settings.share == 1:
            return verify(programs)
        operations, bandwidth = 1e9 * settings.gigaflops, 1e9 * settings.gigabytes_a_second
        seconds = draft_seconds(programs.tiles, settings.multiprocessors, operations, bandwidth)
        return verified_first(-np.log(seconds), settings.share, lambda shortlist: verify(programs[shortlist]))

    def learn_online(self, examples: TrainingSet) -> None:
        """With momentum, each refit starts from slow weights, which then move a little towards its result."""
        self._rounds += 1
        if self.settings.momentum is None or not self.is_pretrained:
            super().learn_online(examples)
        elif self._rounds % _ROUNDS_A_REFIT == 0:
            self._slow = self._slow or copy.deepcopy(self.network.state_dict())
            self.network.load_state_dict(self._slow)
            self.trainer(1, self.settings.batch_size).refine(examples, _ROUNDS_A_REFIT * self.settings.steps_per_round)
            for name, fast in self.network.state_dict().items():
                if fast.is_floating_point():
                    self._slow[name].lerp_(fast, 1 - self.settings.momentum)
