"""Sorting the lanes of a register by a mask, which is how kernels divide lists of rows without a branch."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from oddsmith.engine.jit import processor
from oddsmith.engine.jit.intrinsics import INT32, INT64, Definition, Emitter, Type, operation
from oddsmith.engine.jit.simd import shuffle

_BYTE = ir.IntType(8)


@operation
def compress(vector: Type, chosen: Type) -> Definition:
    """The lanes whose bits are set in `chosen`, in order, and then the other lanes in reverse order.

    The lanes must have 32 bits. It is quick for `processor.N_LANES` of them.
    """
    assert vector.dtype.bitwidth == 32 and isinstance(vector.dtype, types.Integer)
    quick = {("+avx512f", 16): _with_avx512, ("+avx2", 8): _with_avx2, ("+neon", 8): _with_neon}
    known = (quick.get((feature, vector.n_lanes)) for feature in processor.FEATURES)
    return vector, next(filter(None, known), _one_by_one)


def _with_avx512(emit: Emitter) -> ir.Value:
    """Only here is LLVM's own intrinsic used. On ARM with SVE, LLVM 20 to 22 compile it wrongly."""
    builder = emit.builder
    vector = emit.values[0]
    packed = builder.trunc(emit.values[1], ir.IntType(16))

    def move_to_front(chosen: ir.Value, rest: ir.Value) -> ir.Value:
        mask = builder.bitcast(chosen, ir.VectorType(ir.IntType(1), 16))
        return emit.call("llvm.experimental.vector.compress.v16i32", vector.type, vector, mask, rest)

    others = move_to_front(builder.not_(packed), ir.Constant(vector.type, None))
    return move_to_front(packed, shuffle(emit, range(15, -1, -1), others))


def _with_avx2(emit: Emitter) -> ir.Value:
    vector = emit.values[0]
    order = emit.builder.zext(_load_order(emit, 1), vector.type)
    return emit.call("llvm.x86.avx2.permd", vector.type, vector, order)


def _with_neon(emit: Emitter) -> ir.Value:
    """NEON picks only bytes, sixteen at a time."""
    order = _load_order(emit, 4)
    as_bytes = emit.builder.bitcast(emit.values[0], order.type)
    halves = range(16), range(16, 32)
    registers = [shuffle(emit, half, as_bytes) for half in halves]
    picked = (
        emit.call("llvm.aarch64.neon.tbl2.v16i8", registers[0].type, *registers, shuffle(emit, half, order))
        for half in halves
    )
    return emit.builder.bitcast(shuffle(emit, range(32), *picked), emit.values[0].type)


def _load_order(emit: Emitter, n_parts: int) -> ir.Value:
    """For eight lanes of `n_parts` each, where each part of the result comes from. A table has all masks."""
    lanes = np.arange(8)
    is_chosen = np.arange(256)[:, None] >> lanes & 1
    orders = np.argsort(np.where(is_chosen, lanes, 15 - lanes))
    parts = (orders[:, :, None] * n_parts + np.arange(n_parts)).astype(np.uint8)
    builder = emit.builder
    table = emit.context.insert_const_bytes(builder.module, parts.tobytes())
    rows = builder.bitcast(table, ir.VectorType(_BYTE, 8 * n_parts).as_pointer())
    mask = builder.and_(emit.argument(1, types.int64), INT64(255))
    return builder.load(builder.gep(rows, [mask]), align=1)


def _one_by_one(emit: Emitter) -> ir.Value:
    builder = emit.builder
    vector = emit.values[0]
    result = cgutils.alloca_once(builder, vector.type)
    first = builder.bitcast(result, INT32.as_pointer())
    n_chosen = INT64(0)
    for k in range(vector.type.count):
        is_chosen = builder.and_(builder.lshr(emit.argument(1, types.int64), INT64(k)), INT64(1))
        from_back = builder.add(n_chosen, INT64(vector.type.count - 1 - k))
        place = builder.select(builder.trunc(is_chosen, ir.IntType(1)), n_chosen, from_back)
        builder.store(builder.extract_element(vector, INT32(k)), builder.gep(first, [place]))
        n_chosen = builder.add(n_chosen, is_chosen)
    return builder.load(result)
