"""The training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from cost_models import progress
from cost_models.history import Examples
from cost_models.neural.layers import ColumnScale
from cost_models.neural.losses import LOSSES, WITHIN_TASK, Labels
from cost_models.programs.rows import Rows

_SCORING_BATCH = 512
_PROGRAMS_A_GROUP = 32
_WEIGHT_DECAY = 1e-6
_NEGLIGIBLE = 1e-15
GRADIENT_NORM = 0.5


@dataclass(frozen=True)
class TrainingSet:
    rows: Rows
    labels: Labels

    @classmethod
    def of(cls, examples: Examples) -> "TrainingSet":
        throughput = torch.tensor(examples.throughput, dtype=torch.float32)
        log_seconds = torch.tensor(np.log(examples.seconds), dtype=torch.float32)
        labels = Labels(throughput, log_seconds, torch.tensor(examples.tasks), torch.tensor(examples.devices))
        return cls(examples.rows, labels)


def tensors_for(network: nn.Module, rows: Rows) -> tuple[torch.Tensor, torch.Tensor]:
    place = next(network.parameters()).device
    return torch.tensor(rows.values, device=place), torch.tensor(rows.counts, device=place)


def forward(network: nn.Module, rows: Rows) -> torch.Tensor:
    return network(*tensors_for(network, rows))


@torch.no_grad()
def scores_of(network: nn.Module, rows: Rows) -> np.ndarray:
    network.eval()
    parts = np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _SCORING_BATCH))
    return torch.cat([forward(network, rows.take(part)) for part in parts]).cpu().double().numpy()


def observe_columns(network: nn.Module, rows: Rows) -> None:
    scales = [layer for layer in network.modules() if isinstance(layer, ColumnScale)]
    if scales:
        for scale in scales:
            scale.is_observing = True
        scores_of(network, rows)
        for scale in scales:
            scale.is_observing = False


@torch.no_grad()
def zero_negligible(network: nn.Module) -> None:
    """Decay leaves unused weights tiny. Their products are denormal, which some CPUs compute several times slower."""
    for weights in network.parameters():
        weights.masked_fill_(weights.abs() < _NEGLIGIBLE, 0)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class Trainer:
    """With `by_device`, each device's programs are a list of their own, and the losses are summed."""

    def __init__(
        self, network: nn.Module, loss: str, rate: float, batch_size: int, seed: int, by_device: bool = False
    ) -> None:
        self._network, self._loss, self._batch_size, self._by_device = network, loss, batch_size, by_device
        self._optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=_WEIGHT_DECAY)
        self._rng = np.random.default_rng(seed)

    def fit(self, train: TrainingSet, validation: TrainingSet | None, epochs: int) -> None:
        def one_pass() -> None:
            for batch in self._batches(train, self._rng):
                self._step(train, batch)

        self.keep_best_epoch(one_pass, validation, epochs, "epochs")

    def keep_best_epoch(
        self, learn: Callable[[], None], validation: TrainingSet | None, epochs: int, title: str
    ) -> None:
        """Ends with the epoch of least validation loss, or without validation the last."""
        least, best = math.inf, None
        for epoch in range(epochs):
            with _flushing_denormals():
                learn()
            zero_negligible(self._network)
            if validation and (loss := self._validation_loss(validation)) < least:
                least, best = loss, copy.deepcopy(self._network.state_dict())
            progress.advance(title, epoch + 1, epochs)
        if best:
            self._network.load_state_dict(best)

    def refine(self, examples: TrainingSet, steps: int) -> None:
        """A fixed amount of work, however much has been measured."""
        for _ in range(steps):
            self._step(examples, next(self._batches(examples, self._rng)))

    def _batches(self, examples: TrainingSet, rng: np.random.Generator) -> Iterator[np.ndarray]:
        order = rng.permutation(len(examples.rows))
        if self._loss in WITHIN_TASK:
            by_task = order[np.argsort(examples.labels.tasks.numpy()[order], kind="stable")]
            groups = np.array_split(by_task, math.ceil(len(order) / _PROGRAMS_A_GROUP))
            order = np.concatenate([groups[index] for index in rng.permutation(len(groups))])
        yield from np.array_split(order, math.ceil(len(order) / self._batch_size))

    def _batch_loss(self, examples: TrainingSet, batch: np.ndarray) -> torch.Tensor:
        scores = forward(self._network, examples.rows.take(batch))
        labels = examples.labels.take(torch.tensor(batch)).to(scores.device)
        loss = LOSSES[self._loss]
        if not self._by_device:
            return loss(scores, labels)
        lists = [labels.devices == device for device in labels.devices.unique()]
        return torch.stack([loss(scores[chosen], labels.take(chosen)) for chosen in lists]).sum()

    def _step(self, examples: TrainingSet, batch: np.ndarray) -> None:
        self._network.train()
        self._optimizer.zero_grad()
        self._batch_loss(examples, batch).backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), GRADIENT_NORM)
        self._optimizer.step()

    @torch.no_grad()
    def _validation_loss(self, examples: TrainingSet) -> float:
        self._network.eval()
        # The same batches every epoch, since a ranking loss depends on which programs meet.
        batches = self._batches(examples, np.random.default_rng(0))
        return sum(float(self._batch_loss(examples, batch)) for batch in batches)
