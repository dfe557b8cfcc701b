"""Matrix arithmetic for kernels. Unlike BLAS, it gives the same bits on any processor and any threads.

Each element of a product is summed in order, in a lane of its own, so the width of a vector does not matter.
There is no fused multiply-add, which some processors lack.
"""

import numpy as np

from oddsmith.core.arrays import Array, Float32s
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import Definition, Type, operation, peek, poke
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.simd import VectorType, full, lane, load, store

ROW_MULTIPLE = 4  # the rows of a product must be a multiple of this, and its columns of the next
COLUMN_MULTIPLE = 32
LANES = 16
# For `multiply`. Numba would compile it again for each of Python's own True and False.
TRANSPOSED = np.bool_(True)
AS_IT_IS = np.bool_(False)
_STRIP_BYTES = 8 * N_LANES  # two registers, so that the sums of four rows stay in eight


@operation
def _load_strip(array: Type, offset: Type) -> Definition:
    """As `simd.load`, with as many lanes of float32 or float64 as fill `_STRIP_BYTES`."""
    strip = VectorType(array.dtype, 8 * _STRIP_BYTES // array.dtype.bitwidth)
    return strip, lambda emit: emit.builder.load(
        emit.flat_address(emit.llvm_type(strip), strip.n_lanes), align=1
    )


@helper
def multiply(product: Array, left: Array, right: Array, transposes_left: np.bool_) -> None:
    """Write the first rows of `left @ right`, or of `left.T @ right`, as many as `product` has."""
    n_rows, n_columns = product.shape
    row_step = 1 if transposes_left else left.shape[1]
    inner_step = left.shape[1] if transposes_left else 1
    for column in range(0, n_columns, _STRIP_BYTES // product.itemsize):
        for row in range(0, n_rows, ROW_MULTIPLE):
            place = row * row_step
            strip = _load_strip(right, column)
            first = strip * peek(left, place)
            second = strip * peek(left, place + row_step)
            third = strip * peek(left, place + 2 * row_step)
            fourth = strip * peek(left, place + 3 * row_step)
            for inner in range(1, len(right)):
                place += inner_step
                strip = _load_strip(right, inner * n_columns + column)
                first += strip * peek(left, place)
                second += strip * peek(left, place + row_step)
                third += strip * peek(left, place + 2 * row_step)
                fourth += strip * peek(left, place + 3 * row_step)
            store(product, row * n_columns + column, first)
            store(product, (row + 1) * n_columns + column, second)
            store(product, (row + 2) * n_columns + column, third)
            store(product, (row + 3) * n_columns + column, fourth)


@helper
def transpose(transposed: Array, matrix: Array) -> None:
    """Write `matrix.T` into the first columns of `transposed`."""
    n_rows, n_columns = matrix.shape
    for row in range(0, n_rows, ROW_MULTIPLE):
        for column in range(n_columns):
            for k in range(row, row + ROW_MULTIPLE):
                poke(transposed, column * transposed.shape[1] + k, peek(matrix, k * n_columns + column))


@helper
def measure_norm(matrix: Float32s) -> float:
    """The square root of the sum of the squares."""
    sums = full(np.float32(0), LANES)
    for start in range(0, matrix.size, LANES):
        values = load(matrix, start, LANES)
        sums += values * values
    total = 0.0
    for k in range(LANES):
        total += lane(sums, k)
    return np.sqrt(total)
