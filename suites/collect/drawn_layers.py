"""Sets of unconnected layers whose shapes are drawn from what networks really have. Each set has a seed of its own."""

import random
from collections.abc import Callable
from functools import partial

import torch
from layers import Example, Function, Layer, channels_last, side_by_side
from torch import nn
from torch.nn import functional

_SIZES = (6, 7, 8, 10, 12, 13, 14, 16, 19, 20, 24, 26, 28, 32, 38, 40, 48, 52, 56, 64, 80, 96, 112)
_CHANNELS = (16, 24, 32, 40, 48, 64, 72, 80, 96, 112, 128, 144, 160, 192, 256, 320, 384, 480, 512, 640, 768, 1024)
_WIDTHS = (64, 96, 128, 192, 256, 320, 384, 512, 576, 640, 768, 896, 1024, 1152, 1280, 1536, 2048, 3072)
_TOKENS = (16, 24, 32, 48, 50, 64, 80, 96, 100, 128, 160, 192, 256, 384)
_ACTIVATIONS = (nn.Identity, nn.ReLU, nn.ReLU, nn.ReLU6, nn.SiLU, nn.GELU)
# In multiplications. A smaller layer is all overhead, and a larger one takes longer to time than to build.
_LEAST_WORK, _MOST_WORK = 2e5, 1.2e8
_LARGEST_TENSOR = 1.5e6
Drawn = tuple[Callable[[], Layer], int, int]
"""What makes the layer, its multiplications, and the elements of its largest input or output."""


def _convolution(rng: random.Random, kernel: int, stride: int, group: int | None = None) -> Drawn:
    size, channels = rng.choice(_SIZES), rng.choice(_CHANNELS)
    filters, groups = (channels, channels // group) if group else (rng.choice(_CHANNELS), 1)
    activation = rng.choice(_ACTIVATIONS)

    def make() -> Layer:
        layer = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups)
        return channels_last(layer, activation()), (1, size * stride, size * stride, channels)

    work = size**2 * filters * kernel**2 * channels // groups
    return make, work, size**2 * max(filters, channels * stride**2)


def _stem(rng: random.Random) -> Drawn:
    size, filters, kernel = rng.choice(_SIZES[-7:]), rng.choice(_CHANNELS[:6]), rng.choice((3, 3, 5, 7))

    def make() -> Layer:
        layer = nn.Conv2d(3, filters, kernel, 2, kernel // 2)
        return nn.Sequential(layer, nn.ReLU(), Function(lambda x: x.permute(0, 2, 3, 1))), (1, 3, 2 * size, 2 * size)

    return make, size**2 * filters * kernel**2 * 3, size**2 * filters


def _dense(rng: random.Random, counts: tuple[int, ...]) -> Drawn:
    rows, inputs, outputs = rng.choice(counts), rng.choice(_WIDTHS), rng.choice(_WIDTHS)
    activation = rng.choice((nn.Identity, nn.Identity, nn.GELU, nn.SiLU))

    def make() -> Layer:
        return nn.Sequential(nn.Linear(inputs, outputs), activation()), (1, rows, inputs)

    return make, rows * inputs * outputs, rows * max(inputs, outputs)


def _attend(heads: int, tokens: torch.Tensor) -> torch.Tensor:
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (tokens, -tokens, tokens.relu()))
    weights = functional.softmax(query @ key.transpose(2, 3) * query.shape[-1] ** -0.5, dim=-1)
    return (weights @ value).transpose(1, 2).flatten(2)


def _attention(rng: random.Random) -> Drawn:
    tokens, heads, width = rng.choice(_TOKENS), rng.choice((2, 3, 4, 6, 8, 12)), rng.choice((32, 32, 48, 64, 64, 128))

    def make() -> Layer:
        return Function(partial(_attend, heads)), (1, tokens, heads * width)

    return make, 2 * heads * tokens**2 * width, heads * tokens * max(tokens, width)


_KINDS: list[Callable[[random.Random], Drawn]] = [
    # These also give the tasks of Winograd's method.
    *[partial(_convolution, kernel=3, stride=1)] * 2,
    *[partial(_convolution, kernel=3, stride=2)] * 2,
    *[partial(_convolution, kernel=1, stride=1)] * 5,
    partial(_convolution, kernel=1, stride=2),
    *(partial(_convolution, kernel=kernel, stride=stride, group=1) for kernel, stride in ((3, 1), (3, 2), (5, 1))),
    partial(_convolution, kernel=3, stride=1, group=8),
    _stem,
    *[partial(_dense, counts=_TOKENS)] * 5,
    # The products of a decoding step.
    *[partial(_dense, counts=(1, 1, 1, 2, 4, 8))] * 2,
    *[_attention] * 2,
]


def _layers(seed: int) -> Example:
    rng, layers = random.Random(seed), []
    for kind in _KINDS:
        make, work, elements = kind(rng)
        while not (_LEAST_WORK <= work <= _MOST_WORK and elements <= _LARGEST_TENSOR):
            make, work, elements = kind(rng)
        layers.append(make())
    return side_by_side(layers)


def __getattr__(name: str) -> Callable[[], Example]:
    """`set_7` is the set with seed 7."""
    if not (seed := name.removeprefix("set_")).isdigit():
        raise AttributeError(name)
    return partial(_layers, int(seed))
