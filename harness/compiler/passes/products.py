"""Lets a product read its half-precision operands as they are, and add up in float32."""

from typing import Any

import numpy as np

from harness.compiler.frontends.values import HALF, PRODUCTS, array_of, changed, constant, dtype_of, operator_name
from harness.compiler.passes.rewriting import call_pass, made_by


def _narrow(builder: Any, value: Any, dtype: str) -> Any:
    """The same values in that type, if they came from it."""
    if (array := array_of(value)) is not None:
        with np.errstate(over="ignore"):
            return constant(narrow) if np.array_equal(narrow := array.astype(dtype), array) else None
    cast = made_by(builder, value, "astype")
    return cast.args[0] if cast is not None and dtype_of(cast.args[0]) == dtype else None


@call_pass
def narrow_products(builder: Any, call: Any) -> Any:
    if operator_name(call) in PRODUCTS and dtype_of(call.args[0]) == "float32":
        for dtype in HALF:
            left = _narrow(builder, call.args[0], dtype)
            if left is not None and (right := _narrow(builder, call.args[1], dtype)) is not None:
                return changed(call, [left, right], out_dtype="float32")
    return None
