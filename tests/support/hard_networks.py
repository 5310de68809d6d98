"""Small networks that TVM's frontends or passes get wrong by themselves."""

import numpy as np
import onnx
import torch
from onnx import numpy_helper, parser
from torch import nn

from tests.support.random_networks import Apply, trained


def one_token():
    return nn.Sequential(nn.Embedding(300, 16), nn.Linear(16, 16)), torch.tensor([[217]])


def weights_read_in_part():
    return Apply(lambda x, w: x[:, :1] * w[1] + (x @ w)[:, :1], torch.randn(8, 8)), torch.randn(4, 8)


def recurrent():
    """A bias that is inlined into the parts of a split."""
    return Apply(lambda x, lstm: lstm(x)[0], nn.LSTM(4, 4, batch_first=True)), torch.randn(1, 2, 4)


def operators_that_tvm_lacks():
    def function(x, places):
        rounded = torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7)
        return (
            x.scatter_add(0, places, rounded),
            x.scatter(1, x.argsort(1), rounded),
            x.prod(-1),
            (x > 9).any(),
            (x > 0).any(),
        )

    return Apply(function, torch.tensor([[0, 1, 2, 0], [1, 1, 2, 0]])), torch.randn(3, 4)


def accumulated_masks():
    def function(x, places):
        mask, marks = x > 0, x[:2] < 0.5
        combined = [mask.scatter(0, places, marks, reduce=reduce) for reduce in ("add", "multiply")]
        return *combined, mask.index_put((places[:, 1],), marks, accumulate=True)

    return Apply(function, torch.tensor([[0, 1, 2, 0], [1, 1, 2, 0]])), torch.randn(3, 4)


def transposed_convolution():
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.ConvTranspose2d(4, 2, 2, 2)), torch.randn(1, 3, 8, 8)


def patches_then_encoder():
    layers = nn.Conv2d(3, 8, 4, 4), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return Apply(lambda x, conv, encode: encode(conv(x).flatten(2).mT), *layers), torch.randn(1, 3, 8, 8)


def bfloat16():
    return nn.Sequential(nn.Linear(64, 8), nn.LayerNorm(8)).bfloat16(), torch.randn(4, 64).bfloat16()


def float16():
    return nn.Linear(512, 8).half(), torch.randn(4, 512).half()


def float64():
    return nn.Sequential(nn.Linear(64, 8), nn.LayerNorm(8)).double(), torch.randn(4, 64).double()


def integers():
    return Apply(lambda x, w: (x @ w, x > 3), torch.randint(9999, (8, 4))), torch.randint(9999, (2, 8))


def mixed_types():
    return Apply(lambda x, fc: fc(x) + (x > 0).cumsum(-1) * 0.5, nn.Linear(8, 8)), torch.randn(4, 8)


def empty_part():
    return Apply(lambda x, fc: torch.cat([torch.tensor([]), fc(x)], -2), nn.Linear(8, 8)), torch.randn(1, 4, 8)


def negative_indices():
    return Apply(lambda x, w: w[x] + w[x][-1], torch.randn(9, 4)), torch.tensor([-1, 3, -9])


def norm_after_bias():
    return nn.Sequential(nn.Conv2d(4, 4, 3), trained(nn.BatchNorm2d(4)), nn.ReLU()), torch.randn(1, 4, 6, 6)


def neck():
    def function(x, down, mix):
        return mix(torch.cat([nn.functional.interpolate(nn.functional.silu(down(x)), scale_factor=2), x], 1))

    return Apply(function, nn.Conv2d(4, 4, 3, 2, 1), nn.Conv2d(8, 4, 1)), torch.randn(1, 4, 8, 8)


def positives():
    return Apply(lambda x, fc: fc(x)[x > 0], nn.Linear(8, 8)), torch.randn(4, 8)


def branching():
    return Apply(lambda x: x if x.sum() > 0 else -x), torch.randn(4)


def random_array(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


_BYTES = {
    "w": (random_array(4, 4, 3, 3) * 40).clip(-127, 127).astype(np.int8),
    "step": np.float32(0.03),
    "fine": np.array([0.002, 0.001, 0.003, 0.002], np.float32),
    "coarse": np.float32(0.025),
    "middle": np.uint8(128),
    "zero": np.zeros(4, np.int8),
}
_IMAGES = "(float[1,4,6,6] x) => (float[1,4,6,6] y)"
GRAPHS = {
    "non_zero": ("(float[4,8] x) => (int64[2,N] y) { p = MatMul(x, w)  y = NonZero(p) }", {"w": random_array(8, 8)}),
    "scatter": (
        "(float[4,8] x, float[2,8] rows) => (float[4,8] y) { p = MatMul(x, w)  y = ScatterND(p, at, rows) }",
        {"w": random_array(8, 8), "at": np.array([[1], [3]])},
    ),
    "root": ("(float[n,8] x) => (float[n,8] y) { l = Log(x)  y = MatMul(l, w) }", {"w": random_array(8, 8)}),
    "stated_shape": (
        "(float[1,4,5,5] x) => (float[1,2,10,10] y) { y = ConvTranspose<strides=[2,2], output_shape=[10,10]>(x, w) }",
        {"w": random_array(4, 2, 3, 3)},
    ),
    "same_upper": (
        '(float[1,4,5,5] x) => (float[1,2,10,10] y) { y = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER">(x, w) }',
        {"w": random_array(4, 2, 3, 3)},
    ),
    "dequantised": (
        _IMAGES
        + """{ q = QuantizeLinear(x, step, middle)  d = DequantizeLinear(q, step, middle)
            k = DequantizeLinear<axis=0>(w, fine, zero)  c = Conv<pads=[1,1,1,1]>(d, k)
            r = QuantizeLinear(c, coarse, middle)  y = DequantizeLinear(r, coarse, middle) }""",
        _BYTES,
    ),
    "qlinear": (
        _IMAGES
        + """{ q = QuantizeLinear(x, step, middle)
            c = QLinearConv<pads=[1,1,1,1]>(q, step, middle, w, fine, zero, coarse, middle, bias)
            y = DequantizeLinear(c, coarse, middle) }""",
        _BYTES | {"bias": np.array([900, -5000, 0, 70], np.int32)},
    ),
    "dynamic": (
        """(float[4,8] x) => (float[4,4] y) { q, scale, zero = DynamicQuantizeLinear(x)
            p = MatMulInteger(q, w, zero)  f = Cast<to=1>(p)  y = Mul(f, scale) }""",
        {"w": (random_array(8, 4) * 40).astype(np.int8)},
    ),
    "ties": (
        "(float[6] x) => (int8[6] y) { n = Mul(x, none)  t = Add(n, halves)  y = QuantizeLinear(t, one, zero) }",
        {"none": np.float32(0), "one": np.float32(1), "zero": np.int8(0)}
        | {"halves": np.array([0.5, 1.5, 2.5, -0.5, -1.5, 300], np.float32)},
    ),
    "half": (
        "(float16[4,512] x) => (float16[4,8] y) { p = MatMul(x, w)  y = Tanh(p) }",
        {"w": (random_array(512, 8) / 30).astype(np.float16)},
    ),
    "attention": ("(float[1,2,4,8] x) => (float[1,2,4,8] y) { y = Attention<is_causal=1>(x, x, x) }", {}),
    "tokens": (
        "(int64[1,64] ids) => (float[1,64,4] y) { narrow = Cast<to=6>(ids)  y = Gather(table, narrow) }",
        {"table": random_array(500, 4)},
    ),
}


def save_graph(name, text, constants, opset, folder):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), key) for key, array in constants.items())
    onnx.save(model, folder / f"{name}.onnx")
    return f"{name}.onnx"


def write_onnx(name, folder):
    return save_graph(name, *GRAPHS[name], 23 if name == "attention" else 17, folder)
