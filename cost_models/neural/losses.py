"""Training losses. Each takes a batch's scores and its labels."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional


@dataclass(frozen=True)
class Labels:
    throughput: torch.Tensor
    """The task's least time over the program's: 1 for the best, 0 for a failure."""
    log_seconds: torch.Tensor
    """A failure's is infinite."""
    tasks: torch.Tensor
    devices: torch.Tensor

    def take(self, indices: torch.Tensor) -> "Labels":
        return Labels(*(column[indices] for column in vars(self).values()))

    def to(self, place: torch.device) -> "Labels":
        return Labels(*(column.to(place) for column in vars(self).values()))


Loss = Callable[[torch.Tensor, Labels], torch.Tensor]


def lambda_rank(scores: torch.Tensor, labels: Labels) -> torch.Tensor:
    """As in TenSet and TLP: the batch is one list, so pairs cross tasks."""
    order = scores.detach().argsort(descending=True, stable=True)
    scores, throughput = scores[order], labels.throughput[order]
    discounts = 1 / torch.log2(2 + torch.arange(len(scores), device=scores.device, dtype=scores.dtype))
    gains = 2**throughput - 1
    gains = gains / (gains.sort(descending=True).values * discounts).sum().clamp(min=1e-10)
    weights = (discounts[:, None] - discounts).abs() * (gains[:, None] - gains).clamp(min=0)
    return (weights * functional.softplus(scores - scores[:, None])).sum() / torch.tensor(2.0).log()


def squared_error(scores: torch.Tensor, labels: Labels) -> torch.Tensor:
    """The sigmoid of a score stands for its throughput."""
    return functional.mse_loss(scores.sigmoid(), labels.throughput)


def _pairwise(penalty: Callable[[torch.Tensor], torch.Tensor]) -> Loss:
    def loss(scores: torch.Tensor, labels: Labels) -> torch.Tensor:
        faster = (labels.tasks[:, None] == labels.tasks) & (labels.throughput[:, None] > labels.throughput)
        return penalty((scores[:, None] - scores)[faster]).sum() / faster.sum().clamp(min=1)

    return loss


def log_latency(scores: torch.Tensor, labels: Labels) -> torch.Tensor:
    """A score is minus the logarithm of milliseconds. A failure has no latency, and teaches nothing."""
    valid = labels.log_seconds.isfinite()
    errors = scores[valid] + labels.log_seconds[valid] + torch.tensor(1e3).log()
    return errors.square().sum() / valid.sum().clamp(min=1)


LOSSES: dict[str, Loss] = {
    "lambdarank": lambda_rank,
    "mse": squared_error,
    "logistic": _pairwise(lambda margin: functional.softplus(-margin)),
    "hinge": _pairwise(lambda margin: functional.relu(1 - margin)),
    "log-latency": log_latency,
}
WITHIN_TASK = ("logistic", "hinge")
"""These compare only programs of one task, so a batch must hold several of each."""
