"""Relay's convolutions for x86, in the layout NCHWc, which can be told from their keys without a task file.

Such a key has the shapes of the arguments, and the MD5 of the computation as Ansor printed it. So each computation
that fits the shapes is printed, and the one with that hash is taken. The print omits the padding, which is taken to
be half the kernel on each side.
"""

import hashlib
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

Shape = list[int]
_AXES = "ax0, ax1, ax2, ax3, ax4"
_STAGES = {"+": "T_add", "*": "T_multiply"}
_MOST_OPERANDS = 4


class Convolution(NamedTuple):
    shapes: Sequence[Shape]
    stride: int
    operators: Sequence[str]
    """How the result is combined with each further operand."""
    has_relu: bool


def _printed(found: Convolution) -> str:
    image, kernel, *operands, result = found.shapes
    source, lines = "p0", ["p0 = PLACEHOLDER "]
    if kernel[2] > 1:
        source = "data_pad"
        lines.append("data_pad(i0, i1, i2, i3, i4) = Op(tir.if_then_else)")
    rows, columns = (name if found.stride == 1 else f"({name}*{found.stride})" for name in ("oh", "ow"))
    chunk, lane = f"floordiv(ic, {image[4]})", f"floormod(ic, {image[4]})"
    pixel = f"{source}[n, {chunk}, ({rows} + kh), ({columns} + kw), {lane}]"
    weight = f"p1[oc_chunk, {chunk}, kh, kw, {lane}, oc_block]"
    lines += ["p1 = PLACEHOLDER ", f"conv2d_NCHWc(n, oc_chunk, oh, ow, oc_block) += ({pixel}*{weight})"]
    last = "conv2d_NCHWc"
    for number, (shape, operator) in enumerate(zip(operands, found.operators, strict=True), 2):
        indices = ", ".join(f"ax{axis}" if size == result[axis] else "0" for axis, size in enumerate(shape))
        value = f"({last}[{_AXES}]{' + ' if operator == '+' else operator}p{number}[{indices}])"
        last = _STAGES[operator]
        lines += [f"p{number} = PLACEHOLDER ", f"{last}({_AXES}) = {value}"]
    if found.has_relu:
        lines.append(f"T_relu({_AXES}) = max({last}[{_AXES}], 0f)")
    return "".join(f"{line}\n" for line in lines)


def recognise(md5: str, shapes: Sequence[Any]) -> Convolution | None:
    if not (3 <= len(shapes) <= 3 + _MOST_OPERANDS and all(isinstance(shape, list) for shape in shapes)):
        return None
    if [len(shape) for shape in shapes] != [5, 6, *[5] * (len(shapes) - 2)]:
        return None
    for choice in product((1, 2), product(_STAGES, repeat=len(shapes) - 3), (False, True)):
        if (
            hashlib.md5(_printed(found := Convolution(shapes, *choice)).encode(), usedforsecurity=False).hexdigest()
            == md5
        ):
            return found
    return None


def blocked_convolution(found: Convolution) -> list[Any]:
    import tvm
    from tvm import te, topi

    image, kernel, *operands = inputs = [te.placeholder(shape) for shape in found.shapes[:-1]]
    padding = [size // 2 for size in found.shapes[1][2:4]]
    # It asks for a target, and makes no use of it.
    with tvm.target.Target("llvm"):
        result = topi.nn.conv2d_NCHWc(image, kernel, found.stride, padding, 1, "", "")
    for operand, operator in zip(operands, found.operators, strict=True):
        result = topi.add(result, operand) if operator == "+" else topi.multiply(result, operand)
    return [*inputs, topi.nn.relu(result) if found.has_relu else result]
