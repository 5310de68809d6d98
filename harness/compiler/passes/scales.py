"""Folds batch norm, and any other constant scale or shift of each channel, into the convolution before it."""

from collections import Counter
from typing import Any

import numpy as np
import tvm
from tvm import relax

from harness.compiler.frontends.values import array_of, changed, constant, dtype_of, operator_name, shape_of, sizes_of
from harness.compiler.passes.rewriting import graph_pass, made_by, mutated

_CONVOLUTIONS = {f"nn.conv{rank}d": layout for rank, layout in ((1, "NCW"), (2, "NCHW"), (3, "NCDHW"))}
_COMMUTING = ("add", "multiply")


@relax.expr_functor.mutator
class _Normalisations(relax.PyExprMutator):
    """Batch norm with constant statistics becomes a product and a sum."""

    def visit_tuple_getitem_(self, item: Any) -> Any:
        item = self.visit_expr_post_order(item)
        call = made_by(self.builder_, item.tuple_value, "nn.batch_norm")
        if call is None or item.index or call.attrs.training:
            return item
        data, *rest = call.args
        arrays = [array.astype(np.float64) for array in map(array_of, rest) if array is not None]
        if len(arrays) < len(rest) or not (call.attrs.scale and call.attrs.center):
            return item
        ones = [1] * (data.ty.ndim - 1 - call.attrs.axis % data.ty.ndim)
        gain, shift, mean, variance = (array.reshape(-1, *ones) for array in arrays)
        scale = gain / np.sqrt(variance + call.attrs.epsilon)
        scaled = relax.op.multiply(data, constant(scale, dtype_of(data)))
        return relax.op.add(scaled, constant(shift - mean * scale, dtype_of(data)))


@relax.expr_functor.mutator
class _Scales(relax.PyExprMutator):
    def __init__(self, module: tvm.IRModule) -> None:
        super().__init__(module)
        self.uses: Counter[Any] = Counter()
        relax.analysis.post_order_visit(module["main"], self._count)
        self.folded: dict[Any, tuple[Any, np.ndarray, np.ndarray]] = {}
        """For a variable that is a scaled and shifted convolution: the call, the scale and the shift."""

    def _count(self, node: Any) -> None:
        operands = node.args if isinstance(node, relax.Call) else node.fields if isinstance(node, relax.Tuple) else ()
        self.uses.update(operand for operand in operands if isinstance(operand, relax.DataflowVar))

    def visit_var_binding_(self, binding: Any) -> None:
        if found := self._folded(binding.value):
            self.folded[binding.var] = found
        self.builder_.emit_normalized(
            relax.VarBinding(binding.var, self._written_out(*found) if found else binding.value)
        )

    def _written_out(self, call: Any, scale: np.ndarray, shift: np.ndarray) -> Any:
        dtype, weights, ones = dtype_of(call), array_of(call.args[1]), [1] * (call.ty.ndim - 2)
        if (scale != 1).any():
            call = changed(call, [call.args[0], constant(weights * scale.reshape(-1, 1, *ones), dtype)])
        shifted = relax.op.add(call, constant(shift.reshape(1, -1, *ones), dtype)) if shift.any() else call
        return self.builder_.normalize(shifted)

    def _folded(self, value: Any) -> tuple[Any, np.ndarray, np.ndarray] | None:
        name = operator_name(value)
        if name in _CONVOLUTIONS:
            is_plain = value.attrs.out_layout == _CONVOLUTIONS[name] and value.attrs.kernel_layout.startswith("OI")
            if is_plain and dtype_of(value) in ("float32", "float64") and array_of(value.args[1]) is not None:
                channels = sizes_of(value.args[1])[0]
                return value, np.ones(channels), np.zeros(channels)
        if name not in (*_COMMUTING, "subtract", "divide"):
            return None
        source, other = value.args if name not in _COMMUTING or value.args[0] in self.folded else value.args[::-1]
        if source not in self.folded or self.uses[source] != 1 or (array := array_of(other)) is None:
            return None
        call, scale, shift = self.folded[source]
        sizes = (1,) * (call.ty.ndim - array.ndim) + array.shape
        if shape_of(value) != shape_of(call) or array.size != sizes[1] or not np.isfinite(array).all():
            return None
        array = array.reshape(-1).astype(np.float64)
        if name in ("add", "subtract"):
            return call, scale, shift + (array if name == "add" else -array)
        if name == "divide" and not array.all():
            return None
        factor = array if name == "multiply" else 1 / array
        return call, scale * factor, shift * factor


@graph_pass
def fold_scales(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    return mutated(relax.transform.CanonicalizeBindings()(mutated(module, _Normalisations)), _Scales)
