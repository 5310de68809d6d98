"""After Moses (Zhao et al. 2022): an MLP pretrained on one device, adapted to another while it searches."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from cost_models import Context, Programs, register
from cost_models.features.knobs import ViewChoice, perceptron_rows, perceptron_width
from cost_models.history import task_name
from cost_models.interface import Measured, Use, why_not_learning
from cost_models.neural.adaptation import Adapter
from cost_models.neural.layers import ColumnScale, perceptron, segment_sum
from cost_models.neural.model import NeuralModel, NeuralSettings
from cost_models.neural.training import TrainingSet, scores_of
from cost_models.programs.rows import Rows

_SOURCE_ROWS = 512
_STEPS_A_PHASE = 16
_ADAPTING = ("adaptation_rate", "transferable", "decay", "adversarial")
_STOPPING = ("stop_variation", "stop_window")


class AdaptableNetwork(nn.Module):
    """It keeps a sample of its source programs, which the adversary needs long after training."""

    width = 512

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(ColumnScale(inputs), perceptron(inputs, self.width, self.width))
        self.head = nn.Linear(self.width, 1)
        self.register_buffer("source_values", torch.zeros(_SOURCE_ROWS, inputs))
        self.register_buffer("source_counts", torch.zeros(_SOURCE_ROWS, dtype=torch.int64))

    def represent(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        return segment_sum(self.encoder(values), counts)

    def forward(self, values: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        return self.head(self.represent(values, counts))[:, 0]

    def keep_source(self, rows: Rows, rng: np.random.Generator) -> None:
        order = rng.permutation(len(rows))
        kept = rows.take(order[np.cumsum(rows.counts[order]) <= _SOURCE_ROWS])
        self.source_counts.zero_()[: len(kept)] = torch.tensor(kept.counts)
        self.source_values[: len(kept.values)] = torch.tensor(kept.values)

    @property
    def source(self) -> Rows:
        counts = self.source_counts[self.source_counts > 0].cpu().numpy()
        return Rows(self.source_values[: counts.sum()].cpu().numpy(), counts)


@register("moses")
class Moses(NeuralModel):
    views = ("statements",)
    adjustable = (*_ADAPTING, *_STOPPING)

    class Settings(NeuralSettings, ViewChoice):
        frozen: bool = False
        loss: Literal["lambdarank"] = "lambdarank"
        epochs: int = Field(30, ge=1)
        learning_rate: float = Field(1e-3, gt=0)
        adaptation_rate: float = Field(1e-4, gt=0, le=0.1)
        transferable: float = Field(0.5, gt=0, le=1)
        decay: float = Field(0.1, ge=0, le=10)
        adversarial: float = Field(0.01, ge=0)
        stop_variation: float = Field(0.05, ge=0)
        stop_window: int = Field(6, ge=2)

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._adapter: Adapter | None = None
        self._slowest: dict[str, tuple[float, Rows]] = {}
        self._expectations: defaultdict[str, list[float]] = defaultdict(list)

    @classmethod
    def idle_settings(cls, settings: Any, use: Use) -> dict[str, str]:
        idle = super().idle_settings(settings, use)
        if reason := why_not_learning(use, settings.frozen):
            # Such a model never stops a task, which is just what a variation of 0 asks for.
            idle |= dict.fromkeys(_STOPPING if settings.stop_variation else ("stop_window",), reason)
            idle |= {} if use.trains else dict.fromkeys(_ADAPTING, reason)
        elif use.has_weights:
            idle["learning_rate"] = "loaded weights learn at the adaptation_rate"
        else:
            idle |= dict.fromkeys(_ADAPTING, "there are no weights to adapt")
        return idle

    def build(self) -> nn.Module:
        return AdaptableNetwork(perceptron_width(self.settings))

    def features(self, programs: Programs) -> Rows:
        return perceptron_rows(programs, self.settings)

    def learn_offline(self, train: Measured, validation: Measured) -> None:
        """Pretrain on the other devices, and adapt to the target. A lone device is a source to an untrained model."""

        def part(measured: Measured, on_target: bool) -> Measured:
            return [pair for pair in measured if (pair[0].device.name == self.context.device.name) == on_target]

        if not self.is_pretrained and not part(train, False):
            self._pretrain(train, validation)
            return
        self._pretrain(part(train, False), part(validation, False))
        if examples := self.training_set(part(train, True)):
            self._adapt_offline(examples, self.training_set(part(validation, True)))

    def learn_online(self, examples: TrainingSet) -> None:
        if not self.is_pretrained:
            super().learn_online(examples)
            return
        self._adapter = self._adapter or self._new_adapter()
        self._adapter.phase(examples, self.settings.steps_per_round)

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        super().update(programs, seconds)
        if self.settings.frozen or not np.isfinite(seconds).any():
            return
        slowest = int(np.where(np.isfinite(seconds), seconds, 0).argmax())
        rows = self.features(programs).take(np.array([slowest]))
        if rows.counts.all() and seconds[slowest] > self._slowest.get(task_name(programs), (0.0,))[0]:
            self._slowest[task_name(programs)] = seconds[slowest], rows

    def should_measure(self, programs: Programs, scores: np.ndarray) -> bool:
        """Stop once successive batches are all expected to be alike."""
        if (slowest := self._slowest.get(task_name(programs))) is None:
            return True
        # A variation needs a true zero, which ranking scores lack. The task's slowest program serves as one.
        recent = self._expectations[task_name(programs)]
        recent.append(float(scores.mean() - scores_of(self.network, slowest[1])[0]))
        del recent[: -self.settings.stop_window]
        is_steady = np.std(recent) < self.settings.stop_variation * np.mean(recent)
        return not (len(recent) == self.settings.stop_window and is_steady)

    def _pretrain(self, train: Measured, validation: Measured) -> None:
        if examples := self.training_set(train):
            super().learn_offline(train, validation)
            self.network.keep_source(examples.rows, self._rng)

    def _new_adapter(self) -> Adapter:
        return Adapter(self.network, self.network.source, self.settings, self.context.seed)

    def _adapt_offline(self, examples: TrainingSet, checks: TrainingSet | None) -> None:
        adapter, judge = self._new_adapter(), self.trainer(1, self.settings.batch_size)
        judge.keep_best_epoch(lambda: adapter.phase(examples, _STEPS_A_PHASE), checks, self.settings.epochs, "adapting")
