"""The training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from cost_models.history import Examples
from cost_models.neural.layers import ColumnScale
from cost_models.neural.losses import LOSSES, WITHIN_TASK, Labels
from cost_models.neural.snapshots import restore, snapshot
from cost_models.programs.rows import Rows
from cost_models.progress import Epochs, TaskScores, task_scores

_SCORING_BATCH = 512
_PROGRAMS_A_GROUP = 32
_WEIGHT_DECAY = 1e-6
_NEGLIGIBLE = 1e-15
_WARM_UP = 0.05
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
        self._optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=_WEIGHT_DECAY, fused=True)
        self._rng = np.random.default_rng(seed)

    def fit(self, train: TrainingSet, validation: TrainingSet | None, epochs: int, decays: bool = False) -> None:
        def one_pass(epoch: int) -> float:
            batches, losses = list(self._batches(train, self._rng)), []
            for number, batch in enumerate(batches):
                if decays:
                    done = (epoch - 1 + (number + 0.5) / len(batches)) / epochs
                    share = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
                    self._optimizer.param_groups[0]["lr"] = share * self._optimizer.defaults["lr"]
                losses.append(self._step(train, batch))
            return float(torch.stack(losses).mean())

        left = Epochs(epochs)
        if not left.saved:
            # A loss can explode within the first epoch, which only the loss before it shows.
            left.report(0, self._starting_loss(train))
        self._keep_best(one_pass, validation, left, can_resume=True)

    def keep_best_epoch(
        self, learn: Callable[[], float | None], validation: TrainingSet | None, epochs: int, title: str
    ) -> None:
        """`learn` returns its loss. Its state is unknown here, so a killed training starts this stage again."""
        self._keep_best(lambda _: learn(), validation, Epochs(epochs, title), can_resume=False)

    def _keep_best(
        self, learn: Callable[[int], float | None], validation: TrainingSet | None, epochs: Epochs, can_resume: bool
    ) -> None:
        """Ends with the epoch of least validation loss, or without validation the last."""
        parts = self._network, self._optimizer, self._rng
        least, chosen, best = restore(epochs.saved, *parts) if epochs.saved else (math.inf, 0, None)
        for epoch in epochs:
            with _flushing_denormals():
                loss = learn(epoch)
            zero_negligible(self._network)
            validation_loss, scores = self._validate(validation) if validation else (None, ())
            if validation_loss is not None and validation_loss < least:
                least, chosen, best = validation_loss, epoch, copy.deepcopy(self._network.state_dict())
            state = partial(snapshot, *parts, (least, chosen, best)) if can_resume else None
            epochs.report(epoch, loss, scores, validation_loss=validation_loss, state=state)
        if best:
            self._network.load_state_dict(best)
            epochs.choose(chosen)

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

    def _batch_loss(self, examples: TrainingSet, batch: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss, and the scores."""
        scores = forward(self._network, examples.rows.take(batch))
        labels = examples.labels.take(torch.tensor(batch)).to(scores.device)
        loss = LOSSES[self._loss]
        if not self._by_device:
            return loss(scores, labels), scores
        lists = [labels.devices == device for device in labels.devices.unique()]
        return torch.stack([loss(scores[chosen], labels.take(chosen)) for chosen in lists]).sum(), scores

    def _step(self, examples: TrainingSet, batch: np.ndarray) -> torch.Tensor:
        self._network.train()
        self._optimizer.zero_grad()
        loss, _ = self._batch_loss(examples, batch)
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), GRADIENT_NORM)
        self._optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def _starting_loss(self, examples: TrainingSet) -> float:
        """The loss of one batch."""
        self._network.eval()
        with torch.random.fork_rng(devices=[]):
            return float(self._batch_loss(examples, next(self._batches(examples, np.random.default_rng(0))))[0])

    @torch.no_grad()
    def _validate(self, examples: TrainingSet) -> tuple[float, TaskScores]:
        self._network.eval()
        losses, scores = [], np.empty(len(examples.rows))
        # The same batches every epoch, since a ranking loss depends on which programs meet.
        for batch in self._batches(examples, np.random.default_rng(0)):
            loss, scored = self._batch_loss(examples, batch)
            losses.append(float(loss))
            scores[batch] = scored.cpu().numpy()
        seconds = examples.labels.log_seconds.double().exp().numpy()
        return sum(losses) / len(losses), task_scores(scores, seconds, examples.labels.tasks.numpy())
