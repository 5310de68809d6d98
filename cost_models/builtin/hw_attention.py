"""After Verma et al. (2023): a bidirectional LSTM and attention over the schedule, with task and hardware features."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from cost_models import Device, Programs, Task, register
from cost_models.features.alignment import AlignmentChoice
from cost_models.features.operator_flags import FLAGS, flagged
from cost_models.features.steps import one_hot_steps, step_width
from cost_models.neural.layers import ColumnScale, padded, perceptron
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.programs.rows import Rows, signed_log

_HEADS = 4
_GPU_LIMITS = ("max_shared_memory_per_block", "max_threads_per_block", "max_vthread_extent", "thread_warp_size")
_SETTING_WIDTH = 3 + 5 + len(_GPU_LIMITS) + FLAGS


def _setting(task: Task, device: Device) -> np.ndarray:
    extents, reduces = np.array(task.nest.extents, dtype=np.float64), np.array(task.nest.reduces, dtype=bool)
    work = [task.flops, extents[~reduces].prod(), extents[reduces].prod()]
    cpu = [device.threads, device.vector_bytes, device.vector_registers, *(*device.cache_bytes, 0, 0)[:2]]
    gpu = [device.target.get(limit, 0) for limit in _GPU_LIMITS]
    # Devices differ by small factors, which logarithms would all but erase.
    return np.array([*signed_log(np.array(work)), *cpu, *gpu], np.float32)


class JointNetwork(nn.Module):
    """Task and hardware make one more token, which attends to the schedule's steps as they attend to it."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.scale = ColumnScale(inputs + _SETTING_WIDTH)
        self.step, self.setting = perceptron(inputs, width), perceptron(_SETTING_WIDTH, width, width)
        self.onwards, self.backwards = (nn.LSTM(width, width // 2, batch_first=True) for _ in range(2))
        self.attention = nn.MultiheadAttention(width, _HEADS, batch_first=True)
        self.head = perceptron(2 * width, width, 1, last_activation=False)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        rows = padded(self.scale(values), counts, int(counts.max()))
        steps, setting = self.step(rows[..., :-_SETTING_WIDTH]), self.setting(rows[:, :1, -_SETTING_WIDTH:])
        places = torch.arange(rows.shape[1] + 1, device=counts.device)
        # Each program is reversed within its own length, so that padding never reaches a real step.
        mirror = (counts[:, None] - 1 - places[:-1]).clamp(min=0)[..., None]
        backwards = self.backwards(steps.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        tokens = torch.cat([setting, torch.cat([self.onwards(steps)[0], backwards], dim=2)], dim=1)
        is_padding = places > counts[:, None]
        tokens = tokens + self.attention(tokens, tokens, tokens, key_padding_mask=is_padding, need_weights=False)[0]
        mean = tokens.masked_fill(is_padding[..., None], 0).sum(dim=1) / (counts[:, None] + 1)
        return self.head(torch.cat([tokens[:, 0], mean], dim=1))[:, 0]


@register("hw-attention")
class HardwareAttention(NeuralModel):
    views = ("primitives",)
    features_version = 2

    class Settings(NeuralSettings, AlignmentChoice):
        loss: Literal["mse", "lambdarank", "logistic"] = "mse"
        width: int = Field(128, ge=_HEADS, multiple_of=_HEADS)

    def build(self) -> nn.Module:
        return JointNetwork(step_width(self.settings.alignment), self.settings.width)

    def features(self, programs: Programs) -> Rows:
        steps = one_hot_steps(programs, logarithms=True, alignment=self.settings.alignment)
        setting = np.tile(_setting(programs.task, programs.device), (len(steps.values), 1))
        return flagged(Rows(np.hstack([steps.values, setting]), steps.counts), programs.task)
