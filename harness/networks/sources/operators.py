"""Single operators as one-task networks."""

from collections.abc import Callable

import torch
from torch import nn

Example = tuple[nn.Module, tuple[torch.Tensor, ...]]


class _ChannelsLast(nn.Module):
    """Takes and gives NHWC, as a convolution inside a tuned network does, so no layout copy is tuned."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.convolution(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _BatchMatmul(nn.Module):
    def forward(self, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return torch.bmm(left, right)


def _conv2d(
    batch: int, size: int, channels: int, filters: int, kernel: int, stride: int, padding: int, groups: int
) -> Example:
    convolution = nn.Conv2d(channels, filters, kernel, stride, padding, groups=groups, bias=False)
    return _ChannelsLast(convolution), (torch.randn(batch, size, size, channels),)


def _depthwise(channels: int, **shape: int) -> Example:
    return _conv2d(channels=channels, filters=channels, groups=channels, **shape)


def _dense(m: int, n: int, k: int) -> Example:
    return nn.Linear(k, n, bias=False), (torch.randn(m, k),)


def _batch_matmul(batch: int, m: int, n: int, k: int) -> Example:
    return _BatchMatmul(), (torch.randn(batch, m, k), torch.randn(batch, k, n))


BUILDERS: dict[str, Callable[..., Example]] = {
    "conv2d": _conv2d,
    "depthwise": _depthwise,
    "dense": _dense,
    "batch_matmul": _batch_matmul,
}
