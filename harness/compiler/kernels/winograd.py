"""A 3x3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016), with its weights transformed beforehand."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import te, tirx

from cost_models.programs.blocks import identity
from cost_models.programs.nests import describe_nest
from harness.compiler.cpu import winograd as names
from harness.compiler.kernels.products import Product, indices, sizes_of

WEIGHTS_ATTRIBUTE = "tunebench.winograd_weights"
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
# With fewer channels, the transforms cost more than the products save.
_LEAST_CHANNELS = 16
# The larger tile has 4 times the weights, which an image of few patches reads for little work.
_LEAST_SIDE = {2: 4, 4: 8}
_MOST_PIXELS_FOR_SMALL_TILE = 400
# Of an NHWC image and HWIO weights, along n, y, x, output channel, window row, window column and input channel.
_SLOPES = ([(0,), (1, 4), (2, 5), (6,)], [(4,), (5,), (6,), (3,)])


def _matrices(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Toom and Cook's matrices for the input, the weights and the output, at the points and at infinity."""
    points = np.array(_POINTS[tile], float)
    others = [np.delete(points, place) for place in range(len(points))]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    inputs = np.array([*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(points)[::-1]])
    scales = [*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1]
    return inputs, powers(3) / np.array(scales)[:, None], powers(tile).T


def transformed_weights(weights: np.ndarray, tile: int) -> np.ndarray:
    matrix = _matrices(tile)[1]
    both = np.kron(matrix, matrix) @ weights.reshape(9, -1)
    return both.astype(np.float32).reshape(tile + 2, tile + 2, *weights.shape[2:])


def _times(matrix: np.ndarray, row: Any, vector: Callable[[int], Any]) -> Any:
    """One entry of a matrix times a vector. Once the row's loop is unrolled, only that row's terms are left."""

    def entry(weights: Sequence[float]) -> Any:
        return reduce(
            add, (vector(place) * np.float32(weight).item() for place, weight in enumerate(weights) if weight)
        )

    value = entry(matrix[-1])
    for number in reversed(range(len(matrix) - 1)):
        value = tirx.Select(row == number, entry(matrix[number]), value)
    return value


def tiles_for(product: Product) -> list[int]:
    """The tile sizes that are worth measuring. There are none unless it has stride 1, and constant weights."""
    weights = product.place_of(product.term.b.source)
    if len(product.shape) != 4 or product.summed[:2] != [3, 3] or len(product.summed) != 3:
        return []
    if weights not in list(product.function.attrs.get("layout_free_buffers", [])):
        return []
    nest = describe_nest(product.block, "")
    wanted = [[tuple(float(a in axes and nest.extents[a] > 1) for a in range(7)) for axes in read] for read in _SLOPES]
    images, height, width, outputs = product.shape
    if [list(read.slopes) for read in nest.reads] != wanted or min(outputs, product.summed[2]) < _LEAST_CHANNELS:
        return []
    tiles = [4, 2] if images * height * width <= _MOST_PIXELS_FOR_SMALL_TILE else [4]
    return [tile for tile in tiles if min(height, width) >= _LEAST_SIDE[tile]]


def by_winograd(product: Product, tile: int) -> Any:
    """The kernel takes the same arguments as before, apart from its transformed weights."""
    (images, height, width, outputs), channels, side = product.shape, product.summed[2], tile + 2
    forward, _, back = _matrices(tile)
    patches, place = (images, -(-height // tile), -(-width // tile)), product.place_of(product.term.b.source) or 0
    weights = te.placeholder(indices(side, side, channels, outputs), name="weights")
    summed = te.reduce_axis(indices(0, channels))

    def stage(name: str, shape: tuple[int, int, int], value: Callable[..., Any]) -> te.Tensor:
        return te.compute(indices(*shape[:2], *patches, shape[2]), value, name)

    def pixel(i: Any, j: Any, n: Any, y: Any, x: Any, c: Any) -> Any:
        row, column = y * tile + i, x * tile + j
        value = product.read(product.term.a.source, [n, row, column, c], {})
        return tirx.if_then_else(tirx.all(row < height + 2, column < width + 2), value, 0.0)

    def step(i: Any, j: Any, n: Any, y: Any, x: Any, k: Any) -> Any:
        return te.sum(whole[i, j, n, y, x, summed] * weights[i, j, summed, k], summed)

    def output(i: Any, j: Any, n: Any, y: Any, x: Any, k: Any) -> Any:
        total = _times(back, j, lambda at: half_back(i, at, n, y, x, k))
        return product.result_at([n, y * tile + i, x * tile + j, k], lambda *_: total)

    square = (side, side, channels)
    patch = stage(names.PATCH, square, pixel)
    half = stage(names.HALF_INPUT, square, lambda i, *rest: _times(forward, i, lambda at: patch(at, *rest)))
    whole = stage(names.INPUT, square, lambda i, j, *rest: _times(forward, j, lambda at: half(i, at, *rest)))
    sums = stage(names.PRODUCT, (side, side, outputs), step)
    shape = (tile, side, outputs)
    half_back = stage(names.HALF_OUTPUT, shape, lambda i, *rest: _times(back, i, lambda at: sums(at, *rest)))
    inputs = [weights if number == place else tensor for number, tensor in enumerate(product.inputs)]
    function = product.rebuilt(inputs, stage(names.OUTPUT, (tile, tile, outputs), output))
    return _writing_pixels(function, product, tile).with_attrs({names.TILE_ATTRIBUTE: tile, WEIGHTS_ATTRIBUTE: place})


def _writing_pixels(function: Any, product: Product, tile: int) -> Any:
    """The last stage runs over patches but writes an image, which a tensor expression cannot say."""
    result = tirx.decl_buffer(product.result.shape, "float32", "result")
    _, height, width, _ = sizes_of(result)

    def redirect(block: Any) -> Any:
        if not block.writes or identity(block.writes[0].source) != identity(function.params[-1]):
            return block
        i, j, n, y, x, k = block.body.indices
        at = [n, y * tile + i, x * tile + j, k]
        store = tirx.IfThenElse(
            tirx.all(at[1] < height, at[2] < width), tirx.BufferStore(result, block.body.value, at), None
        )
        written = tirx.BufferRegion(result, [tvm.ir.Range.from_min_extent(index, *indices(1)) for index in at])
        return tvm.s_tir.SBlock(block.iter_vars, block.reads, [written], block.name_hint, store)

    body = tvm_ffi.structural_map(function.body, (tvm.s_tir.SBlock, redirect))
    return tirx.PrimFunc([*function.params[:-1], result], body, attrs=function.attrs)
