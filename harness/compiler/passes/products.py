"""Lets a product read its half-precision operands as they are, and add up in float32."""

from typing import Any

import numpy as np
import tvm
from tvm import relax

from harness.compiler.frontends.values import HALF, PRODUCTS, array_of, changed, constant, dtype_of, operator_name
from harness.compiler.passes.rewrites import mutated


@relax.expr_functor.mutator
class _Products(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        if operator_name(call) not in PRODUCTS or dtype_of(call.args[0]) != "float32":
            return call
        for dtype in HALF:
            left = self._narrow(call.args[0], dtype)
            if left is not None and (right := self._narrow(call.args[1], dtype)) is not None:
                return changed(call, [left, right], out_dtype="float32")
        return call

    def _narrow(self, value: Any, dtype: str) -> Any:
        """The same values in that type, if they came from it."""
        if (array := array_of(value)) is not None:
            with np.errstate(over="ignore"):
                return constant(narrow) if np.array_equal(narrow := array.astype(dtype), array) else None
        bound: Any = self.lookup_binding(value) if isinstance(value, tvm.ir.Var) else None
        return bound.args[0] if operator_name(bound) == "relax.astype" and dtype_of(bound.args[0]) == dtype else None


@tvm.transform.module_pass(opt_level=0)
def narrow_products(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    return mutated(module, _Products)
