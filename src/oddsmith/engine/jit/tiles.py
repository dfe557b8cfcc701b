"""Copying a *tile*, a few columns of a few rows, from a user's matrix into float32 columns."""

from llvmlite import ir
from numba import types

from oddsmith.core.arrays import Array, Float32s
from oddsmith.engine.jit.decorators import inline
from oddsmith.engine.jit.intrinsics import Definition, Emitter, Type, operation, poke, prefetch_element
from oddsmith.engine.jit.simd import VectorType, shuffle, store

TILE_ROWS = 64
TILE_COLUMNS = 4
_LANES = 16


@inline
def prefetch_next_tile(X: Array, row: int, column: int) -> None:
    """Called for each column in turn, this fetches the next `TILE_ROWS` rows, in their order in memory."""
    for ahead in range(0, TILE_ROWS, _LANES):
        if X.strides[1] == X.itemsize:
            prefetch_element(X, row + TILE_ROWS, column * TILE_ROWS + ahead)
        else:
            prefetch_element(X, row + TILE_ROWS + ahead, column)


@inline
def copy_tile(tile: Float32s, X: Array, row: int, column: int) -> None:
    """`tile[:] = X[row : row + TILE_ROWS, column : column + TILE_COLUMNS].T`, for the columns that exist."""
    n_columns = min(TILE_COLUMNS, X.shape[1] - column)
    if X.strides[1] == X.itemsize and n_columns == TILE_COLUMNS:
        for start in range(0, TILE_ROWS, _LANES):
            first, second, third, fourth = _load_transposed(X, row + start, column)
            store(tile, start, first)
            store(tile, TILE_ROWS + start, second)
            store(tile, 2 * TILE_ROWS + start, third)
            store(tile, 3 * TILE_ROWS + start, fourth)
        return
    for k in range(n_columns):
        if X.strides[0] == X.itemsize:
            store(tile, k * TILE_ROWS, _load_adjacent(X, row, column + k))
        else:
            for place in range(TILE_ROWS):
                poke(tile, k * TILE_ROWS + place, X[row + place, column + k])


def _load(emit: Emitter, n_rows_down: int, n_lanes: int) -> ir.Value:
    """Adjacent elements of a matrix, as float32."""
    loaded = emit.llvm_type(VectorType(emit.types[0].dtype, n_lanes))
    address = emit.builder.bitcast(emit.matrix_address(n_rows_down), loaded.as_pointer())
    return emit.builder.fptrunc(emit.builder.load(address, align=1), ir.VectorType(ir.FloatType(), n_lanes))


@operation
def _load_adjacent(matrix: Type, row: Type, column: Type) -> Definition:
    return VectorType(types.float32, TILE_ROWS), lambda emit: _load(emit, 0, TILE_ROWS)


@operation
def _load_transposed(matrix: Type, row: Type, column: Type) -> Definition:
    """Four columns of 16 rows. The shuffles stay within runs of four lanes, which is quick everywhere."""
    result = types.UniTuple(VectorType(types.float32, _LANES), TILE_COLUMNS)

    def load_rows(emit: Emitter, rows: range) -> ir.Value:
        if len(rows) == 1:
            return _load(emit, rows[0], TILE_COLUMNS)
        half = len(rows) // 2
        return shuffle(emit, range(4 * len(rows)), load_rows(emit, rows[:half]), load_rows(emit, rows[half:]))

    def mix(emit: Emitter, pattern: list[int], first: ir.Value, second: ir.Value) -> list[ir.Value]:
        """Apply a pattern to the lower half of each run of four lanes, and then to the upper half."""
        lanes = ([run + half + k for run in range(0, _LANES, 4) for k in pattern] for half in (0, 2))
        return [shuffle(emit, each, first, second) for each in lanes]

    def write(emit: Emitter) -> ir.Value:
        rows = [load_rows(emit, range(first, _LANES, 4)) for first in range(4)]
        pairs = (mix(emit, [0, _LANES, 1, _LANES + 1], *rows[k : k + 2]) for k in (0, 2))
        halves = (mix(emit, [0, 1, _LANES, _LANES + 1], *each) for each in zip(*pairs, strict=True))
        return emit.context.make_tuple(emit.builder, result, [column for half in halves for column in half])

    return result, write
