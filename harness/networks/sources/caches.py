"""A cache of transformers as named tensors: keys and values for each token, and the states of other kinds of layer."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers.cache_utils import (
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    LinearAttentionAndFullAttentionLayer,
    LinearAttentionAndSlidingWindowAttentionLayer,
)

_PER_TOKEN = ("key", "value")


def is_per_token(name: str) -> bool:
    return name.partition("_")[0] in _PER_TOKEN


def contents(cache: Any, new: int) -> dict[str, torch.Tensor]:
    """Keys and values are those of the last `new` tokens."""
    found: dict[str, torch.Tensor] = {}
    for number, layer in enumerate(cache.layers):
        if getattr(layer, "keys", None) is not None:
            found |= {f"key_{number}": layer.keys[:, :, -new:], f"value_{number}": layer.values[:, :, -new:]}
        for kind in ("conv", "recurrent"):
            for index, state in getattr(layer, f"{kind}_states", {}).items():
                if state is not None:
                    found[f"{kind}_{number}_{index}"] = state
    return found


def _unwindowed(layer: Any) -> Any:
    """A library's cache has one length for all layers, and the mask makes the window."""
    if type(layer) is LinearAttentionAndSlidingWindowAttentionLayer:
        return LinearAttentionAndFullAttentionLayer(layer.number_of_states)
    return DynamicLayer() if type(layer) is DynamicSlidingWindowLayer else layer


def filled(config: Any, past: Mapping[str, torch.Tensor]) -> DynamicCache:
    cache = DynamicCache(config=config)
    cache.layers = [_unwindowed(layer) for layer in cache.layers]
    for name, tensor in past.items():
        kind, *numbers = name.split("_")
        if kind == "key":
            cache.update(tensor, past[f"value_{numbers[0]}"], int(numbers[0]))
        elif kind != "value":
            getattr(cache, f"update_{kind}_state")(tensor, *map(int, numbers))
    return cache


def without_gaps(mask: torch.Tensor, past: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Moves the filled places, in their order, up to the new token."""
    context = mask.shape[1] - 1
    order = ((mask[:, :-1] != 0) * context + torch.arange(context, device=mask.device)).argsort(1)
    moved = {
        name: tensor.gather(2, order[:, None, :, None].expand_as(tensor)) if is_per_token(name) else tensor
        for name, tensor in past.items()
    }
    return torch.cat([mask.gather(1, order), mask[:, -1:]], 1), moved
