"""Constants and types in Relax."""

from typing import Any

import numpy as np
import tvm
from tvm import relax

HALF = ("float16", "bfloat16")
PRODUCTS = ("relax.matmul", *(f"relax.nn.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")))


def dtype_of(value: Any) -> str:
    return str(getattr(value.ty.dtype, "dtype", value.ty.dtype))


def shape_of(value: Any) -> tuple[int, ...] | None:
    """None unless it is fixed."""
    sizes = getattr(getattr(value.ty, "shape", None), "values", None)
    is_fixed = sizes is not None and all(isinstance(size, tvm.tirx.IntImm) for size in sizes)
    return tuple(map(int, sizes or ())) if is_fixed else None


def is_tensor(value: Any) -> bool:
    return isinstance(getattr(value, "ty", None), relax.TensorType)


def array_of(value: Any) -> np.ndarray | None:
    """None unless it is a constant."""
    return value.value.numpy() if isinstance(value, tvm.ir.GenericConst) else None


def constant(array: Any, dtype: Any = None) -> Any:
    return relax.const(tvm.runtime.tensor(np.asarray(array, dtype, order="C")))


def emit(value: Any) -> Any:
    """Binds it in the function that is being built, which gives it its type."""
    is_bound = isinstance(value, tvm.ir.Var | tvm.ir.GenericConst)
    return value if is_bound else relax.BlockBuilder.current().emit(value)


def sizes_of(value: Any) -> tuple[int, ...]:
    return shape_of(emit(value)) or ()


def like(other: Any, value: Any) -> Any:
    """A number or an array becomes a constant of the other's type."""
    return value if is_tensor(value) else constant(np.asarray(value).astype(dtype_of(emit(other))))


def as_type(value: Any, dtype: str) -> Any:
    return cast(relax.BlockBuilder.current(), emit(value), dtype)


def reshaped(value: Any, shape: Any) -> Any:
    value = emit(value)
    if (array := array_of(value)) is not None:
        return constant(array.reshape(shape))
    return value if shape_of(value) == tuple(shape) else emit(relax.op.reshape(value, list(shape)))


def sliced(value: Any, axis: int, start: int, end: int) -> Any:
    return emit(relax.op.strided_slice(value, [axis], [start], [end]))


def cast(builder: Any, value: Any, dtype: str) -> Any:
    if not is_tensor(value) or dtype_of(value) == dtype:
        return value
    array = array_of(value)
    return builder.emit(relax.op.astype(value, dtype)) if array is None else constant(array.astype(dtype))


def operator_name(value: Any) -> str:
    """Empty for anything but the call of an operator."""
    return str(value.op.name) if isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op) else ""


def changed(call: Any, arguments: Any, **attributes: Any) -> Any:
    """The same operator on other arguments, and with some other attributes."""
    own = call.attrs
    if attributes:
        kind = type(own).__tvm_ffi_type_info__
        own = tvm.ir.make_node(kind.type_key, **{f.name: getattr(own, f.name) for f in kind.fields} | attributes)
    return relax.Call(call.op, list(arguments), own)
