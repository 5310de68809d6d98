"""The two phases of a language model, as networks of plain tensors."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import Cache

from harness.compiler.frontends.tensors import to_array
from harness.compiler.signatures import Arrays
from harness.errors import InputError
from harness.networks.check.comparing import error_of, tolerance_for, usual_size
from harness.networks.example import Probe
from harness.networks.sources import caches
from harness.networks.sources.torch_network import TorchNetwork

Tensors = dict[str, torch.Tensor]
# Fewer tokens than most windows hold, and enough to show a wrong distance.
_FEW_TOKENS = 10


def most_positions(config: Any) -> int | None:
    """XLNet has no limit, and says -1."""
    most = getattr(config, "max_target_positions", None) or getattr(config, "max_position_embeddings", None)
    return most if most and most > 0 else None


def _has_cache(model: Any) -> bool:
    return "cache" in inspect.signature(model.forward).parameters


class _Step(nn.Module):
    """Gives the last position's logits, and each layer's keys and values for the new tokens, or its new state."""

    def __init__(self, model: Any, past_names: list[str] | None = None, closes_gaps: bool = False) -> None:
        super().__init__()
        self.model, self.past_names, self.closes_gaps = model, past_names or [], closes_gaps

    def forward(self, tokens: torch.Tensor, *rest: torch.Tensor) -> Tensors:
        if not _has_cache(self.model):
            return {"logits": self.model(input_ids=tokens).logits[:, -1]}
        known = dict(zip(("attention_mask", "position_ids"), rest, strict=False))
        past = dict(zip(self.past_names, rest[2:], strict=True))
        if not any(map(caches.is_per_token, past)):
            # A model of states alone would apply the cache's mask to its one token.
            known = {}
        elif self.closes_gaps:
            known["attention_mask"], past = caches.without_gaps(known["attention_mask"], past)
        cache = caches.filled(self.model.config, past)
        result = self.model(input_ids=tokens, cache=cache, use_cache=True, logits_to_keep=1, **known)
        return {"logits": result.logits[:, -1]} | caches.contents(cache, tokens.shape[1])


def _arrays(tensors: Tensors) -> Arrays:
    return {name: to_array(tensor).copy() for name, tensor in tensors.items()}


@torch.no_grad()
def _plain_pass(model: Any, tokens: torch.Tensor, new: int) -> Arrays:
    """What the model gives its user for these tokens, with its cache's entries for the last `new` ones."""
    result = model(input_ids=tokens, use_cache=True, logits_to_keep=1)
    # Found by its type, so that the check misses no keys and values if transformers renames the argument again.
    cache = next((part for part in result.values() if isinstance(part, Cache)), None)
    entries = {} if cache is None else caches.contents(cache, new)
    if any(caches.is_per_token(name) and tensor.shape[2] < new for name, tensor in entries.items()):
        # The model's own cache has dropped what lies outside a window.
        entries = {name: tensor for name, tensor in _Step(model)(tokens).items() if name != "logits"}
    return _arrays({"logits": result.logits[:, -1]} | entries)


def _tokens(model: Any, batch: int, length: int) -> torch.Tensor:
    return torch.randint(model.config.get_text_config().vocab_size, (batch, length))


def _ends_of_table(model: Any, batch: int, length: int) -> torch.Tensor:
    return (torch.arange(length).flip(0).expand(batch, -1) + 1) % 2 * (model.config.get_text_config().vocab_size - 1)


def _prefill_probes(model: Any, inputs: Mapping[str, torch.Tensor]) -> Iterator[Probe]:
    batch, length = inputs["input_ids"].shape
    for name, draw in (("random tokens", _tokens), ("the first and the last token of the table", _ends_of_table)):
        tokens = draw(model, batch, length)
        yield Probe(name, _arrays({"input_ids": tokens}), _plain_pass(model, tokens, length))


@torch.no_grad()
def _decoding_inputs(model: Any, tokens: torch.Tensor, context: int, start: int = 0) -> Tensors:
    """All tokens but the last lie in the cache, from `start` on. Its other places hold other numbers."""
    batch, known = len(tokens), tokens.shape[1] - 1
    mask, past = torch.zeros(batch, context + 1, dtype=torch.int64), {}
    mask[:, start : start + known] = mask[:, -1] = 1
    for name, entries in _Step(model)(tokens[:, : max(known, 1)]).items():
        if caches.is_per_token(name):
            past[f"past_{name}"] = torch.randn(*entries.shape[:2], context, entries.shape[3]).to(entries.dtype)
            past[f"past_{name}"][:, :, start : start + known] = entries[:, :, :known]
        elif name != "logits":
            past[f"past_{name}"] = entries.clone() if known else torch.zeros_like(entries)
    position = torch.full((batch, 1), known)
    return {"input_ids": tokens[:, -1:], "attention_mask": mask, "position_ids": position, **past}


def _decoding_probes(model: Any, inputs: Mapping[str, torch.Tensor]) -> Iterator[Probe]:
    batch, context = len(inputs["input_ids"]), inputs["attention_mask"].shape[1] - 1
    few = min(_FEW_TOKENS, context // 2)
    for name, tokens, start in (
        ("a full cache", _tokens(model, batch, context + 1), 0),
        (f"{few} tokens at the front of the cache", _ends_of_table(model, batch, few + 1), 0),
        (f"{few} tokens at the back of the cache", _tokens(model, batch, few + 1), context - few),
        ("an empty cache", _ends_of_table(model, batch, 1) * 0, 0),
    ):
        yield Probe(name, _arrays(_decoding_inputs(model, tokens, context, start)), _plain_pass(model, tokens, 1))


@torch.no_grad()
def _minds_gaps(step: _Step, batch: int, context: int) -> bool:
    """transformers measures windows, and some models their distances, in places of the cache and not in positions."""
    few = min(_FEW_TOKENS, context // 2)
    tokens = _tokens(step.model, batch, few + 1)
    front, back = (
        to_array(step(*_decoding_inputs(step.model, tokens, context, start).values())["logits"])
        for start in (0, context - few)
    )
    return error_of(front, back, usual_size(back)) > tolerance_for([back.dtype]) / 10


def language_network(model: Any, shape: Mapping[str, Any]) -> TorchNetwork:
    """Decoding also takes a mask and a position, so that one library serves a cache that is only partly filled."""
    model, batch, is_prefill = model.eval(), shape["batch"], shape["phase"] == "prefill"
    length = shape["sequence"] if is_prefill else shape["context"] + 1
    if length > (most := most_positions(model.config.get_text_config()) or length):
        raise InputError(f"the model takes at most {most} positions; lower {'sequence' if is_prefill else 'context'}")
    tokens = _tokens(model, batch, length)
    if is_prefill:
        expected = partial(_plain_pass, model, tokens, length)
        return TorchNetwork(
            _Step(model).eval(), {"input_ids": tokens}, expected=expected, probes=partial(_prefill_probes, model)
        )
    if not _has_cache(model):
        raise InputError("the model keeps no keys and values, so it has no phase decode; use phase: prefill")
    # A few empty places, so that the example shows the mask at work.
    tokens = tokens[:, : length - length // 8]
    inputs = _decoding_inputs(model, tokens, length - 1)
    step = _Step(model, [name.removeprefix("past_") for name in list(inputs)[3:]]).eval()
    # Closing them copies the cache, so only a model that needs it pays for it.
    step.closes_gaps = _minds_gaps(step, batch, length - 1)
    return TorchNetwork(
        step, inputs, expected=partial(_plain_pass, model, tokens, 1), probes=partial(_decoding_probes, model)
    )
