"""Writes attention as two products that read heads where they lie, around one softmax.

Only the keys are copied, once for all heads that share them. Every result keeps the tokens outermost, so a thread goes
on with the rows that it wrote.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from harness.compiler.frontends.values import array_of, dtype_of, operator_name, sizes_of
from harness.compiler.passes.reshapes import OPAQUE
from harness.compiler.passes.rewriting import axes_of, call_pass, made_by

_HEADS_FIRST = (0, 2, 1, 3)
# The keys are rounded up to whole vectors: to two of the widest, where that adds little.
_VECTOR, _MOST_WASTE = 16, 1.15


@dataclass(frozen=True)
class _Operand:
    """A tensor of (batch, head, row, column), as a view of another."""

    source: Any
    order: tuple[int, ...]
    """For each of those axes, the source's."""
    repeats: int = 1
    """How many heads in a row are one head of the source."""

    def read(self, tensor: te.Tensor, *index: Any) -> Any:
        return tensor(*(index[self.order.index(axis)] for axis in range(4)))


def _rounded(keys: int) -> int:
    wide, narrow = (-(-keys // step) * step for step in (2 * _VECTOR, _VECTOR))
    return wide if wide <= _MOST_WASTE * keys else narrow


class _Attention:
    def __init__(self, builder: Any) -> None:
        self._builder, self._made_by = builder, partial(made_by, builder)

    def _unshaped(self, value: Any) -> Any:
        """Before the reshapes that only join the batch and the heads, or part them."""
        while (call := self._made_by(value, "reshape")) is not None and sizes_of(call.args[0])[-2:] == sizes_of(value)[
            -2:
        ]:
            value = call.args[0]
        return value

    def _operand(self, value: Any, batch: int, heads: int) -> _Operand:
        shape, order = (batch, heads, *sizes_of(value)[-2:]), tuple(range(4))
        value = self._unshaped(value)
        while sizes_of(value) == shape and (call := self._made_by(value, "permute_dims")) is not None:
            value, order = call.args[0], tuple(axes_of(call)[axis] for axis in order)
            shape = sizes_of(value)
        if order[:2] == (0, 1) and (call := self._made_by(self._unshaped(value), "broadcast_to")) is not None:
            grouped, one = sizes_of(call), sizes_of(call.args[0])
            if len(grouped) == 5 and grouped[0] == batch and one == (*grouped[:2], 1, *shape[2:]):
                return _Operand(self._shaped(call.args[0], (*grouped[:2], *shape[2:])), order, grouped[2])
        return _Operand(self._shaped(value, shape), order)

    def _shaped(self, value: Any, shape: tuple[int, ...]) -> Any:
        if (call := self._made_by(value, "expand_dims")) is not None:
            value = call.args[0]
        return value if sizes_of(value) == shape else self._builder.emit(relax.op.reshape(value, shape))

    def _kernel(self, name: str, function: Callable[..., te.Tensor], *arguments: Any) -> Any:
        return self._builder.emit_te(
            function, *arguments, primfunc_name_hint=name, primfunc_attrs={"op_pattern": OPAQUE}
        )

    def _scores(self, value: Any) -> tuple[Any, float, Any] | None:
        """The product of queries and keys, its scale, and the mask that is added or None."""
        mask, scale = None, 1.0
        if (call := self._made_by(value, "add")) is not None and sizes_of(call.args[0]) == sizes_of(value):
            value, mask = call.args
        while (call := self._made_by(self._unshaped(value), "multiply", "divide")) is not None:
            if (factor := array_of(call.args[1])) is None or factor.shape or not 0 < factor < np.inf:
                return None
            value, scale = call.args[0], scale * float(factor) ** (1 if operator_name(call) == "multiply" else -1)
        product = self._made_by(self._unshaped(value), "matmul")
        return (product, scale, mask) if product is not None and _is_batched(product) else None

    def rewritten(self, call: Any) -> Any:
        if operator_name(call) != "matmul" or not _is_batched(call):
            return None
        softmax = self._made_by(self._unshaped(call.args[0]), "nn.softmax")
        if softmax is None or len(sizes_of(softmax)) != 4 or softmax.attrs.axis not in (-1, 3):
            return None
        if (found := self._scores(softmax.args[0])) is None:
            return None
        (product, scale, mask), (batch, heads, _, _) = found, sizes_of(softmax)
        queries, keys, values = (self._operand(value, batch, heads) for value in (*product.args, call.args[1]))
        if queries.repeats > 1 or keys.repeats != values.repeats:
            return None
        if mask is not None:
            mask = self._shaped(mask, (1,) * (4 - len(sizes_of(mask))) + sizes_of(mask))
        mixed = self._attend(queries, keys, values, scale, mask, sizes_of(softmax))
        by_token = relax.op.reshape(mixed, [*sizes_of(mixed)[:2], heads, sizes_of(mixed)[-1]])
        return relax.op.reshape(relax.op.permute_dims(by_token, _HEADS_FIRST), sizes_of(call))

    def _attend(
        self, queries: _Operand, keys: _Operand, values: _Operand, scale: float, mask: Any, shape: tuple[int, ...]
    ) -> Any:
        (batch, heads, tokens, count), repeats = shape, keys.repeats
        depth, width = sizes_of(keys.source)[keys.order[2]], sizes_of(values.source)[values.order[3]]
        rows, padded = (batch, tokens, heads // repeats, repeats), _rounded(count)

        def pack(source: te.Tensor) -> te.Tensor:
            packed = (batch, heads // repeats, depth, padded)
            return te.compute(packed, lambda b, h, d, t: keys.read(source, b, h, d, te.min(t, count - 1)), "keys")

        def score(source: te.Tensor, packed: te.Tensor, added: te.Tensor) -> te.Tensor:
            d = te.reduce_axis((0, depth), "d")
            sums = te.compute(
                (*rows, padded),
                lambda b, s, h, g, t: te.sum(queries.read(source, b, h * repeats + g, s, d) * packed[b, h, d, t], d),
                "matmul",
            )

            def masked(b: Any, s: Any, h: Any, g: Any, t: Any) -> Any:
                at = zip((b, h * repeats + g, s, t), added.shape, strict=True)
                return sums[b, s, h, g, t] * scale + added(*(index if int(size) > 1 else 0 for index, size in at))

            return te.compute(sums.shape, masked, "masked")

        def mix(weights: te.Tensor, source: te.Tensor) -> te.Tensor:
            t = te.reduce_axis((0, count), "t")
            return te.compute(
                (*rows, width),
                lambda b, s, h, g, d: te.sum(weights[b, s, h, g, t] * values.read(source, b, h, t, d), t),
                "matmul",
            )

        packed, added = self._kernel("pack_keys", pack, keys.source), self._padded_mask(mask, count, padded)
        scores = self._kernel("matmul_scores", score, queries.source, packed, added)
        return self._kernel("matmul_values", mix, self._builder.emit(relax.op.nn.softmax(scores)), values.source)

    def _padded_mask(self, mask: Any, count: int, padded: int) -> Any:
        """The extra keys get no weight."""
        if mask is None:
            mask = relax.const(np.zeros((1, 1, 1, count), np.float32))
        if padded == count:
            return mask

        def pad(added: te.Tensor) -> te.Tensor:
            def value(b: Any, h: Any, s: Any, t: Any) -> Any:
                return tirx.if_then_else(t < count, added[b, h, s, t if int(added.shape[3]) > 1 else 0], -np.inf)

            return te.compute((*added.shape[:3], padded), value, "mask")

        return self._kernel("pad_mask", pad, mask)


def _is_batched(product: Any) -> bool:
    left, right = map(sizes_of, product.args)
    is_single = all(dtype_of(value) == "float32" for value in (product, *product.args))
    return is_single and len(left) == len(right) > 2 and left[:-2] == right[:-2]


by_heads = call_pass(lambda builder, call: _Attention(builder).rewritten(call))
