"""Operators of PyTorch in terms of its simpler ones, where PyTorch has no decomposition with fixed shapes."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional

aten = torch.ops.aten


def _distances(differences: Tensor, p: float) -> Tensor:
    if p == 0:
        return (differences != 0).sum(-1).to(differences.dtype)
    return differences.abs().amax(-1) if math.isinf(p) else differences.abs().pow(p).sum(-1).pow(1 / p)


def _cdist(left: Tensor, right: Tensor, p: float, _compute_mode: int | None) -> Tensor:
    return _distances(left[..., None, :] - right[..., None, :, :], p)


def _pdist(rows: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(rows), len(rows), 1)
    return _distances(rows[first] - rows[second], p)


def _ranks(mask: Tensor, count: int) -> Tensor:
    """For each true entry, how many come before it."""
    return (mask.reshape(-1).cumsum(0) - 1).clamp(0, count - 1).reshape(mask.shape)


def _masked_scatter(data: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    data, mask = torch.broadcast_tensors(data, mask)
    return torch.where(mask, source.reshape(-1)[_ranks(mask, source.numel())], data)


def assign_by_mask(data: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """`data[:, mask] = values`, with one value for all chosen places or a row of values for each."""
    (axis, mask), *others = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if others:
        raise ValueError("a mask cannot be combined with other indices; apply them one after the other")
    mask, trailing = mask.bool(), data.ndim - axis - mask.ndim
    values = values.reshape((1,) * (axis + 1 + trailing - values.ndim) + values.shape)
    if values.shape[axis] == 1:
        values = values.unflatten(axis, [1] * mask.ndim)
    else:
        values = values[(slice(None),) * axis + (_ranks(mask, values.shape[axis]),)]
    return torch.where(mask.reshape(mask.shape + (1,) * trailing), data + values if accumulate else values, data)


def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_grad_by_freq: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor]:
    """Its other results serve only the gradient."""
    ends = offsets[1:] if include_last_offset else functional.pad(offsets[1:], (0, 1), value=len(indices))
    places = torch.arange(len(indices))
    members = (offsets[: len(ends), None] <= places) & (places < ends[:, None]) & (indices != padding_idx)
    rows = functional.embedding(indices, weight)
    if mode == 2:
        largest = torch.where(members[..., None], rows, -math.inf).amax(1)
        return (torch.where(members.any(1, keepdim=True), largest, 0),)
    sums = members.to(rows.dtype) @ (rows if per_sample_weights is None else rows * per_sample_weights[:, None])
    return (sums / members.sum(1, keepdim=True).clamp(min=1) if mode == 1 else sums,)


def transposed_convolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    _transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Tensor:
    """A plain convolution by the mirrored kernel, over the data with zeros between its entries."""
    axes = range(2, data.ndim)
    widths: list[int] = []
    for axis, step, pad, gap, extra in zip(axes, stride, padding, dilation, output_padding, strict=True):
        spread = functional.pad(data.movedim(axis, -1)[..., None], (0, step - 1)).flatten(-2)
        data, reach = spread.movedim(-1, axis), gap * (weight.shape[axis] - 1) - pad
        widths = [reach, reach + extra - (step - 1), *widths]
    kernel = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(list(axes))
    ones, zeros = [1] * len(axes), [0] * len(axes)
    return aten.convolution(functional.pad(data, widths), kernel, bias, ones, zeros, dilation, False, zeros, groups)


def _unnormalised(coordinates: Tensor, size: int, padding: int, align_corners: bool) -> Tensor:
    low, span = (0, size - 1) if align_corners else (-0.5, size)
    coordinates = (coordinates + 1) * (span / 2) + low
    if padding == 2 and span:
        coordinates = span - ((coordinates - low) % (2 * span) - span).abs() + low
    return coordinates.clamp(0, size - 1) if padding else coordinates


def grid_sample(data: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    """In any number of dimensions. The modes are linear, nearest and cubic; the paddings zeros, border and mirror."""
    if mode == 2:
        return decomposition_table[aten.grid_sampler_2d.default](data, grid, mode, padding, align_corners)
    sides, taps = data.shape[2:], []
    for size, along in zip(sides, grid.flatten(1, -2).unbind(-1)[::-1], strict=True):
        at = _unnormalised(along, size, padding, align_corners)
        pairs = [(at.round(), 1)] if mode else [(at.floor(), 1 - (at - at.floor())), (at.floor() + 1, at - at.floor())]
        taps.append(
            [(place.clamp(0, size - 1).long(), ((place >= 0) & (place < size)) * share) for place, share in pairs]
        )
    total = 0
    for corner in itertools.product(*taps):
        position, weight = corner[0]
        for size, (place, share) in zip(sides[1:], corner[1:], strict=True):
            position, weight = position * size + place, weight * share
        total = total + data.flatten(2).gather(2, position[:, None].expand(-1, data.shape[1], -1)) * weight[:, None]
    return torch.reshape(total, (*data.shape[:2], *grid.shape[1:-1]))


def _batch_norm(
    data: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, training: bool, momentum: float, eps: float
) -> Any:
    """Its last two results are the new running statistics."""
    if not training:
        found = aten._native_batch_norm_legit_no_training(data, weight, bias, mean, variance, momentum, eps)
        return found[0], torch.empty(0), torch.empty(0), mean, variance
    found = aten._native_batch_norm_legit.no_stats(data, weight, bias, True, momentum, eps)
    unbiased = data.var([0, *range(2, data.ndim)])
    return *found, mean + momentum * (found[1] - mean), variance + momentum * (unbiased - variance)


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "_cdist_forward.default": _cdist,
    "_pdist_forward.default": _pdist,
    "grid_sampler_2d.default": grid_sample,
    "grid_sampler_3d.default": grid_sample,
    "masked_scatter.default": _masked_scatter,
    "_embedding_bag.default": _embedding_bag,
    "_embedding_bag_forward_only.default": _embedding_bag,
    "_native_batch_norm_legit_functional.default": _batch_norm,
    "select_scatter.default": lambda data, src, dim, index: data.slice_scatter(
        src.unsqueeze(dim), dim, index % data.shape[dim], index % data.shape[dim] + 1
    ),
}
