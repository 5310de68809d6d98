"""Networks that are small enough to run in emulation."""

import torch
import transformers
from torch import nn

from tests.support.random_networks import Apply


def convolutional():
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    layers += [nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU6(), nn.Conv2d(8, 16, 1), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 40), nn.Softmax(-1)).eval(), torch.randn(1, 3, 16, 16)


def attention():
    layer = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=True)
    return layer.eval(), torch.randn(1, 8, 32)


def save_decoder(folder):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, initializer_range=32**-0.5)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def powers():
    """Fast math gets the power wrong, and TVM's scan needs a warp to run in lockstep."""
    return nn.Sequential(nn.Linear(16, 24), Apply(lambda x: (x**4 + x.sin()).cumsum(-1))), torch.randn(4, 16)
