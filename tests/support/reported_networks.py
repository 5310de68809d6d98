"""Small networks of kinds that a check on one input lets through, or that TVM's frontends refuse.

Each is a function of its inputs and then its layers. `FRESH` has further inputs for each, which the check never saw.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from tests.support.hard_networks import random_array, save_graph

NETWORKS, FRESH = {}, {}
randn, randint = torch.randn, torch.randint


class Apply(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def network(example, fresh, layers=tuple):
    """The three are functions, so that their random numbers are drawn under the caller's seed."""

    def register(function):
        NETWORKS[function.__name__], FRESH[function.__name__] = lambda: (Apply(function, *layers()), example()), fresh
        return NETWORKS[function.__name__]

    return register


def image(*shape):
    def fresh():
        return [(randn(shape) * 100,), (randn(shape) + 300,), (torch.ones(shape),), (torch.full(shape, 0.5),)]

    return lambda: (torch.rand(shape),), fresh


def far_from_zero(*shape):
    return lambda: (randn(shape),), lambda: [(randn(shape) + mean,) for mean in (100, 1000)]


def dense(size=16):
    return lambda: [nn.Linear(size, size)]


@network(*far_from_zero(2, 8, 6, 6), lambda: [nn.GroupNorm(2, 8), nn.InstanceNorm2d(8), nn.LayerNorm([6, 6])])
def norms_of_images(x, *norms):
    return tuple(norm(x) for norm in norms)


@network(*far_from_zero(2, 4, 50), lambda: [nn.InstanceNorm1d(4, affine=True)])
def norms_of_signals(x, norm):
    return norm(x), x.var(-1), x.std((1, 2), correction=0), F.batch_norm(x, None, None, training=True)


@network(*image(1, 3, 16, 16), lambda: [nn.Conv2d(3, 8, 3, padding=1), nn.GroupNorm(4, 8)])
def normed_convolution(x, conv, norm):
    return F.silu(norm(conv(x)))


@network(lambda: (torch.rand(1, 1, 768, 768),), lambda: [(torch.full((1, 1, 768, 768), 0.7),)])
def mean_of_a_large_image(x):
    return F.adaptive_avg_pool2d(x, 1), x.sum()


@network(*image(1, 2, 9, 9))
def poolings(x):
    return (
        F.avg_pool2d(x, 2, divisor_override=3),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.avg_pool2d(x, 4, 3, 1, ceil_mode=True),
        F.avg_pool3d(x[None], 2, divisor_override=1),
        F.adaptive_avg_pool2d(x, (4, 2)),
        *F.max_pool2d(x, 3, 2, 1, 2, ceil_mode=True, return_indices=True),
    )


@network(*image(1, 2, 9, 7))
def resizes(x):
    return (
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, size=(4, 3), mode="bilinear", antialias=True),
        F.interpolate(x, size=(5, 11), mode="bicubic", antialias=True),
        F.interpolate(x, scale_factor=(1.7, 0.6), mode="nearest"),
        F.interpolate(x, size=(4, 10), mode="nearest-exact"),
    )


@network(
    lambda: (randn(1, 3, 8, 8), torch.rand(1, 16) > 0.8),
    lambda: [(randn(1, 3, 8, 8), torch.ones(1, 16, dtype=torch.bool))],
    lambda: [nn.Conv2d(3, 1, 1)],
)
def masked_policy(board, legal, conv):
    return F.avg_pool2d(conv(board), 2, divisor_override=1).flatten(1).masked_fill(~legal, -1e9)


@network(*image(1, 3, 8, 8), lambda: [nn.Conv2d(3, 6, 1)])
def boxes_beside_scores(x, conv):
    maps = conv(x)
    boxes, scores = F.max_pool2d(maps[:, :4], 2) * 1e3 + 5e3, F.avg_pool2d(maps[:, 4:], 2, divisor_override=1)
    return torch.cat([boxes, scores], 1)


def _signed():
    return [
        (randint(-20, 20, (4, 16)) / 2, randint(-(2**40), 2**40, (4, 16))),
        (-torch.eye(4, 16), -torch.eye(4, 16).long()),
    ]


@network(lambda: (torch.rand(4, 16), randint(1, 50, (4, 16))), _signed)
def floored_floats(x, n):
    return x // 0.1, x % 0.3, torch.div(x, -0.7, rounding_mode="floor"), x.fmod(0.1), n + 1


@network(lambda: (torch.rand(4, 16), randint(1, 50, (4, 16))), _signed)
def floored_integers(x, n):
    return x + 1, -(-n // 3), n % -5, n.fmod(5), torch.div(n, -7, rounding_mode="trunc"), n.clamp(min=-3), (n % 9) ** 13


@network(lambda: (torch.rand(4, 16), randint(3, (4, 16))), _signed)
def any_and_all(x, n):
    return n.any(-1), x.any(0, keepdim=True), n.all(1), (x > 0.5).all()


@network(lambda: (torch.rand(4, 16), randint(3, (4, 16))), _signed, dense())
def boolean_arithmetic(x, n, fc):
    high, odd = x > 0.5, n % 2 == 1
    return torch.logaddexp(fc(x), x), high * odd, high + odd, high.maximum(odd), high > odd, high.amax(0), high.sum(1)


def _step():
    return randn(2, 1, 16), randint(8, (1,)), randn(2, 8, 16)


@network(_step, lambda: [_step()], dense())
def cache_by_index(x, position, cache, fc):
    cache[:, position] = fc(x)
    return cache.sum(1)


@network(_step, lambda: [_step()], dense())
def cache_by_index_copy(x, position, cache, fc):
    return cache.index_copy_(1, position, fc(x))


@network(_step, lambda: [_step()], dense())
def cache_by_copy(x, position, cache, fc):
    cache.copy_(torch.where((torch.arange(8) == position)[:, None], fc(x), cache))
    return cache.mean(1)


def _padded():
    return randn(2, 6, 16), torch.rand(2, 6) > 0.5, torch.rand(16) > 0.5


@network(_padded, lambda: [_padded()], dense())
def assignment_by_masks(x, rows, columns, fc):
    y, z = fc(x), x.clone()
    y[rows] = 0.0
    z[:, :, columns] = -1.0
    z[rows] = y[0, 0]
    return y, z


@network(
    lambda: (randint(100, (1, 6)),), lambda: [(torch.tensor([[0, 99, 1, 2, 3, 4]]),)], lambda: [nn.Embedding(100, 8)]
)
def tokens(ids, table):
    return table(ids).tanh()


@network(
    lambda: (randint(5, (3, 2)),),
    lambda: [(torch.tensor([[0, 0], [9, 47], [3, -2]]),)],
    lambda: [nn.Embedding(10, 8), nn.Embedding(50, 8)],
)
def columns_of_ids(ids, users, items):
    return users(ids[:, 0]) * items(ids[:, 1] + 2)


@network(lambda: (randint(5, (4,)),), lambda: [(torch.tensor([-10, -1, 0, 9]),)], lambda: [nn.Embedding(10, 8)])
def rows_from_the_end(ids, table):
    return table.weight[ids] + 1


@network(lambda: (randint(3, (4,)),), lambda: [(torch.tensor([-3, 1, 0, 3]),)], lambda: [nn.Embedding(10, 8)])
def computed_ids(ids, table):
    return table(ids * ids) + 1


class Stateful(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.fc, self.update, self.steps, self.last = nn.Linear(8, 8), update, 0, torch.zeros(1, 8)
        self.register_buffer("memory", torch.zeros(4, 8))

    def forward(self, x):
        result = self.fc(x) + self.memory.sum(0) + self.last + self.steps
        self.update(self, x)
        return result


STATE = {
    "in_a_buffer": ("memory", lambda module, x: module.memory[1:2].copy_(x)),
    "behind_autograd": ("memory", lambda module, x: module.memory.data.add_(x)),
    "in_a_new_buffer": ("memory", lambda module, x: setattr(module, "memory", module.memory + x)),
    "in_an_attribute": ("last", lambda module, x: setattr(module, "last", x)),
    "in_a_counter": ("steps", lambda module, x: setattr(module, "steps", module.steps + 1)),
    "in_a_weight": ("fc.bias", lambda module, x: module.fc.bias.add_(x[0])),
}
for _name, (_, _update) in STATE.items():
    globals()[_name] = lambda update=_update: (Stateful(update), (randn(1, 8),))


def _weights(gates, directions=1):
    width = 4 * gates
    shapes = {"w": (directions, width, 6), "r": (directions, width, 4), "b": (directions, 2 * width)}
    return {name: random_array(*shape) / 2 for name, shape in shapes.items()}


GRAPHS = {
    "resize_by_fraction": (
        '(float[1,2,13,13] x) => (float[1,2,19,19] y) { y = Resize<mode="linear">(x, , scales) }',
        {"scales": np.array([1, 1, 1.5, 1.5], np.float32)},
    ),
    "antialiased_resize": (
        '(float[1,2,12,9] x) => (float[1,2,5,4] y) { y = Resize<mode="cubic", antialias=1, axes=[2,3]>(x, , , sizes) }',
        {"sizes": np.array([5, 4])},
    ),
    "dilated_poolings": (
        """(float[1,2,9,9] x) => (float[1,2,4,4] y, float[1,2,5,5] z, int64[1,2,5,5] at) {
            y = AveragePool<kernel_shape=[2,2], strides=[2,2], dilations=[3,3], ceil_mode=1>(x)
            z, at = MaxPool<kernel_shape=[2,2], strides=[2,2], auto_pad="SAME_LOWER">(x) }""",
        {},
    ),
    "instance_norm": (
        "(float[1,2,9,9] x) => (float[1,2,9,9] y) { y = InstanceNormalization(x, gain, gain) }",
        {"gain": random_array(2)},
    ),
    "lstm_with_states": (
        """(float[5,2,6] x, float[2,2,4] h, float[2,2,4] c) => (float[5,2,2,4] y, float[2,2,4] h2, float[2,2,4] c2) {
            y, h2, c2 = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, b, lengths, h, c) }""",
        _weights(4, 2) | {"lengths": np.array([5, 3], np.int32)},
    ),
    "gru_with_states": (
        """(float[5,2,6] x, float[1,2,4] h) => (float[5,1,2,4] y, float[1,2,4] h2) {
            y, h2 = GRU<hidden_size=4, linear_before_reset=1>(x, w, r, b, , h) }""",
        _weights(3),
    ),
    "reversed_rnn": (
        """(float[5,2,6] x, float[1,2,4] h) => (float[1,2,4] h2) {
            y, h2 = RNN<hidden_size=4, direction="reverse", activations=["Relu"], clip=2.0>(x, w, r, b, , h) }""",
        _weights(1),
    ),
}
REFUSED_GRAPHS = {
    "window_at_input": (
        "(float[8,4] x, int64[1] start) => (float[N,4] y) { end = Add(start, two)  y = Slice(x, start, end) }",
        {"two": np.array([2])},
    ),
    "odd_activation": (
        '(float[5,2,6] x) => (float[5,1,2,4] y) { y = RNN<hidden_size=4, activations=["Softsign"]>(x, w, r, b) }',
        _weights(1),
    ),
}


def write_graph(name, folder):
    return save_graph(name, *(GRAPHS | REFUSED_GRAPHS)[name], 19, folder)
