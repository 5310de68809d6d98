"""Unconnected layers, for the kinds and shapes of training task that the built-in networks lack."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.nn import functional

Layer = tuple[nn.Module, tuple[int, ...]]
Example = tuple[nn.Module, tuple[torch.Tensor, ...]]

# (size, channels, filters, kernel, stride, groups, dilation)
_CONVOLUTIONS = [
    (112, 3, 24, 3, 2, 1, 1),
    (126, 3, 48, 5, 2, 1, 1),
    (84, 3, 96, 7, 2, 1, 1),
    (56, 24, 48, 3, 1, 1, 1),
    (56, 48, 96, 3, 2, 1, 1),
    (42, 32, 80, 3, 1, 1, 1),
    (35, 48, 64, 5, 1, 1, 1),
    (28, 96, 160, 3, 1, 1, 1),
    (28, 48, 48, 3, 1, 1, 2),
    (27, 32, 128, 3, 1, 1, 1),
    (21, 112, 224, 3, 2, 1, 1),
    (17, 128, 192, (1, 7), 1, 1, 1),
    (14, 160, 320, 3, 1, 1, 1),
    (13, 192, 384, 3, 1, 1, 1),
    (7, 384, 384, 3, 1, 1, 1),
    (112, 24, 72, 1, 1, 1, 1),
    (56, 40, 160, 1, 1, 1, 1),
    (56, 192, 48, 1, 1, 1, 1),
    (28, 80, 480, 1, 1, 1, 1),
    (28, 384, 96, 1, 1, 1, 1),
    (28, 320, 640, 1, 2, 1, 1),
    (14, 112, 672, 1, 1, 1, 1),
    (14, 768, 192, 1, 1, 1, 1),
    (7, 1152, 192, 1, 1, 1, 1),
    (7, 640, 1536, 1, 1, 1, 1),
    (42, 96, 96, 3, 1, 12, 1),
    (28, 192, 192, 3, 1, 24, 1),
    (14, 384, 384, 3, 1, 16, 1),
    (14, 640, 640, 3, 2, 20, 1),
    (112, 16, 16, 3, 1, 16, 1),
    (56, 72, 72, 5, 2, 72, 1),
    (28, 240, 240, 3, 1, 240, 1),
    (28, 96, 96, 7, 1, 96, 1),
    (14, 672, 672, 5, 1, 672, 1),
    (7, 1152, 1152, 3, 1, 1152, 1),
]
# (rows, inputs, outputs)
_DENSE = [
    (1, 1536, 800),
    (4, 1024, 2048),
    (16, 640, 2560),
    (32, 2048, 512),
    (49, 384, 1536),
    (64, 256, 1024),
    (64, 1024, 256),
    (80, 512, 512),
    (100, 320, 1280),
    (128, 384, 384),
    (128, 1024, 640),
    (160, 96, 384),
    (256, 256, 768),
    (384, 160, 160),
]
# (heads, tokens, width)
_ATTENTION = [(4, 64, 32), (8, 80, 64), (6, 128, 48), (16, 49, 32), (3, 256, 40)]


class Function(nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, data: torch.Tensor) -> torch.Tensor:
        return self.function(data)


class _SideBySide(nn.ModuleList):
    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(layer(data) for layer, data in zip(self, inputs, strict=True))


def side_by_side(layers: list[Layer]) -> Example:
    return _SideBySide(layer for layer, _ in layers), tuple(torch.randn(shape) for _, shape in layers)


def channels_last(*layers: nn.Module) -> nn.Module:
    """As inside a tuned network, so that no layout copy becomes a task."""
    return nn.Sequential(Function(lambda x: x.permute(0, 3, 1, 2)), *layers, Function(lambda x: x.permute(0, 2, 3, 1)))


def convolutions() -> Example:
    layers: list[Layer] = []
    for size, channels, filters, kernel, stride, groups, dilation in _CONVOLUTIONS:
        window = kernel if isinstance(kernel, tuple) else (kernel, kernel)
        padding = [dilation * (side // 2) for side in window]
        convolution = nn.Conv2d(channels, filters, window, stride, padding, dilation, groups)
        layers.append((channels_last(convolution, nn.ReLU()), (1, size, size, channels)))
    return side_by_side(layers)


def _attend(tokens: torch.Tensor) -> torch.Tensor:
    return (tokens @ tokens.transpose(1, 2)).softmax(-1) @ tokens


def products() -> Example:
    dense: list[Layer] = [(nn.Linear(inputs, outputs), (rows, inputs)) for rows, inputs, outputs in _DENSE]
    return side_by_side([*dense, *((Function(_attend), shape) for shape in _ATTENTION)])


def reductions() -> Example:
    pools = [
        (partial(functional.max_pool2d, kernel_size=2), (1, 48, 84, 84)),
        (partial(functional.max_pool2d, kernel_size=3, stride=2), (1, 96, 55, 55)),
        (partial(functional.avg_pool2d, kernel_size=2), (1, 192, 28, 28)),
        (partial(functional.adaptive_avg_pool2d, output_size=1), (1, 672, 14, 14)),
    ]
    norms: list[Layer] = [(nn.LayerNorm(shape[-1]), shape) for shape in [(49, 384), (256, 512), (64, 1024), (784, 96)]]
    return side_by_side([*((Function(pool), shape) for pool, shape in pools), *norms, (nn.Softmax(-1), (8, 3000))])
