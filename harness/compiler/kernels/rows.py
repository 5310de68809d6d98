"""Rounds a product's rows up where their number, such as a vision transformer's 197, has no factor to tile by."""

import math
from typing import Any

from tvm import te

from cost_models.programs.blocks import identity
from harness.compiler.cpu.loops import variables
from harness.compiler.kernels.products import Product, indices
from harness.compiler.passes.rewriting import kernel_pass

_USEFUL_ROWS = range(4, 9)
# Six rows fill the registers of both AVX2 and AVX-512.
_ROWS = 6


@kernel_pass
def with_tileable_rows(_: str, function: Any) -> Any:
    """The last row is read again for the extra ones, whose results are dropped. Nothing is copied."""
    if not (product := Product.of(function)):
        return function
    left, right, axes = product.term.a, product.term.b, product.block.iter_vars[: len(product.shape)]
    left_only = variables(*left.indices) - variables(*right.indices)
    rows = {place: product.shape[place] for place, axis in enumerate(axes) if identity(axis.var) in left_only}
    count = math.prod(rows.values())
    is_direct = all(product.place_of(operand.source) is not None for operand in (left, right))
    if not is_direct or count < 4 * _ROWS or any(count % tile == 0 for tile in _USEFUL_ROWS):
        return function
    row = max(rows, key=lambda place: rows[place])
    shape = [-(-size // _ROWS) * _ROWS if place == row else size for place, size in enumerate(product.shape)]
    summed = [te.reduce_axis(indices(0, size), f"k{place}") for place, size in enumerate(product.summed)]

    def total(*index: Any) -> Any:
        inside = [te.min(at, rows[row] - 1) if place == row else at for place, at in enumerate(index)]
        return te.sum(product.value(product.block, product.term, [*inside, *(axis.var for axis in summed)], {}), summed)

    padded = te.compute(indices(*shape), total, product.block.name_hint)
    result = te.compute(product.result.shape, lambda *at: product.result_at(at, padded), "rows")
    return product.rebuilt(product.inputs, result)
