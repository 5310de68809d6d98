"""The built-in networks, made from their configurations with seeded random weights."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn

# By name, so that the fork server imports them once, and not each process that times PyTorch.
from transformers import (
    BertConfig,
    BertModel,
    LlamaConfig,
    LlamaForCausalLM,
    MobileNetV2Config,
    MobileNetV2ForImageClassification,
    ResNetConfig,
    ResNetForImageClassification,
    ViTConfig,
    ViTForImageClassification,
)

from harness.networks.sources.decoding import language_network
from harness.networks.sources.operators import Example
from harness.networks.sources.torch_network import TorchNetwork

_CLASSES = 1000
_CALIBRATION_IMAGES = 8


class _FirstOutput(nn.Module):
    """The logits of a classifier, or the hidden states of an encoder."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, data: torch.Tensor) -> torch.Tensor:
        return self.model(data, return_dict=False)[0]


def _calibrated(model: nn.Module, batch: int, size: int) -> Example:
    """Set batch-norm statistics from data. Otherwise activations vanish, and any output would pass a check."""
    network = _FirstOutput(model).eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    side = min(max(size, 64), 224)
    with torch.no_grad():
        network(torch.randn(_CALIBRATION_IMAGES, 3, side, side))
    return network.eval(), (torch.randn(batch, 3, size, size),)


def _resnet18(batch: int, size: int) -> Example:
    config = ResNetConfig(
        depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", num_labels=_CLASSES
    )
    return _calibrated(ResNetForImageClassification(config), batch, size)


def _resnet50(batch: int, size: int) -> Example:
    return _calibrated(ResNetForImageClassification(ResNetConfig(num_labels=_CLASSES)), batch, size)


def _resnext50(batch: int, size: int) -> Example:
    """ResNeXt-50 32x4d: ResNet-50 with bottlenecks twice as wide, whose 3x3 convolutions have 32 groups."""
    model = ResNetForImageClassification(ResNetConfig(num_labels=_CLASSES))
    for stage in model.resnet.encoder.stages:
        for block in stage.layers:
            reduce, middle, expand = block.layer
            width = 2 * middle.convolution.in_channels
            reduce.convolution = nn.Conv2d(reduce.convolution.in_channels, width, 1, bias=False)
            middle.convolution = nn.Conv2d(width, width, 3, middle.convolution.stride, 1, groups=32, bias=False)
            expand.convolution = nn.Conv2d(width, expand.convolution.out_channels, 1, bias=False)
            reduce.normalization, middle.normalization = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
    return _calibrated(model, batch, size)


def _mobilenet_v2(batch: int, size: int) -> Example:
    config = MobileNetV2Config(tf_padding=False, layer_norm_eps=1e-5, num_labels=_CLASSES)
    return _calibrated(MobileNetV2ForImageClassification(config), batch, size)


def _bert(layers: int, width: int, batch: int, sequence: int) -> Example:
    config = BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        max_position_embeddings=max(sequence, 512),
    )
    network = _FirstOutput(BertModel(config, add_pooling_layer=False))
    return network.eval(), (torch.randint(config.vocab_size, (batch, sequence)),)


def _vit_tiny(batch: int, size: int) -> Example:
    config = ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, image_size=size, num_labels=_CLASSES
    )
    return _FirstOutput(ViTForImageClassification(config)).eval(), (torch.randn(batch, 3, size, size),)


def _llama_tiny(shape: Mapping[str, Any]) -> TorchNetwork:
    config = LlamaConfig(
        vocab_size=8192,
        hidden_size=256,
        intermediate_size=704,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        max_position_embeddings=1 << 20,
        # At the usual 0.02, attention is nearly uniform, and a wrong position would pass the check.
        initializer_range=256**-0.5,
    )
    return language_network(LlamaForCausalLM(config), shape)


BUILDERS: dict[str, Callable[..., Example]] = {
    "resnet18": _resnet18,
    "resnet50": _resnet50,
    "resnext50": _resnext50,
    "mobilenet_v2": _mobilenet_v2,
    "bert_tiny": partial(_bert, 2, 128),
    "bert_base": partial(_bert, 12, 768),
    "vit_tiny": _vit_tiny,
}


def make_network(name: str, shape: Mapping[str, Any], for_export: bool) -> TorchNetwork:
    network = _llama_tiny(shape) if name == "llama_tiny" else TorchNetwork.of(*BUILDERS[name](**shape))
    if for_export:
        # Plain matrix products become tasks, where PyTorch's fused attention would not.
        network.module.model.set_attn_implementation("eager")
    return network
