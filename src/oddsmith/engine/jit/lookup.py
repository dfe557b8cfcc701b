"""Looking up a vector of indices in a small table, by shuffling registers.

A shuffle picks each lane from a table of one to four registers. For a larger table, the lanes are picked
from each half, and one bit of each index chooses between the two. Past some size, loading is quicker.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from oddsmith.engine.jit import processor
from oddsmith.engine.jit.intrinsics import INT32, INT64, Definition, Emitter, Type, operation
from oddsmith.engine.jit.simd import VectorType, from_scalars, shuffle

LOOKUP_PADDING = 128  # the values that `lookup` may read past the end of a table


class _Shuffles(NamedTuple):
    """What the processor has for one type of value."""

    n_lanes: int  # in a register
    min_size: int  # smaller tables are read as if they had this size
    max_size: int  # of the table of one shuffle
    max_useful_size: int  # of a table that is halved down to that
    pick: Callable[[Emitter, ir.Value, ir.Value], ir.Value]  # from a table and indices, both as vectors


def _repeat(like: ir.Value, value: int) -> ir.Constant:
    return ir.Constant(like.type, [value] * like.type.count)


def _cut(emit: Emitter, vector: ir.Value, n_lanes: int) -> list[ir.Value]:
    return [shuffle(emit, range(k, k + n_lanes), vector) for k in range(0, vector.type.count, n_lanes)]


def _permute(name: str, emit: Emitter, table: ir.Value, indices: ir.Value) -> ir.Value:
    return emit.call(f"llvm.x86.{name}", table.type, table, indices)


def _permute_two(emit: Emitter, table: ir.Value, indices: ir.Value) -> ir.Value:
    low, high = _cut(emit, table, 16)
    return emit.call("llvm.x86.avx512.vpermi2var.ps.512", low.type, low, indices, high)


def _shuffle_bytes(name: str, emit: Emitter, table: ir.Value, indices: ir.Value) -> ir.Value:
    """Each 16 bytes of the register pick from their own copy of the table."""
    copies = shuffle(emit, [k % 16 for k in range(indices.type.count)], table)
    return _permute(name, emit, copies, indices)


def _neon_bytes(emit: Emitter, table: ir.Value, indices: ir.Value) -> ir.Value:
    registers = _cut(emit, table, 16)
    return emit.call(f"llvm.aarch64.neon.tbl{len(registers)}.v16i8", indices.type, *registers, indices)


def _neon_floats(emit: Emitter, table: ir.Value, indices: ir.Value) -> ir.Value:
    """NEON picks only bytes, so index i becomes the bytes 4i to 4i + 3."""
    builder = emit.builder
    size = table.type.count
    firsts = builder.mul(builder.and_(indices, _repeat(indices, size - 1)), _repeat(indices, 0x04040404))
    wanted = builder.bitcast(builder.or_(firsts, _repeat(indices, 0x03020100)), _bytes(16))
    picked = _neon_bytes(emit, builder.bitcast(table, _bytes(4 * size)), wanted)
    return builder.bitcast(picked, ir.VectorType(table.type.element, 4))


def _bytes(count: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(8), count)


# For floats and for bytes, the first of these that the processor has is used.
_FLOAT_SHUFFLES = {
    "+avx512f": _Shuffles(16, 32, 32, 256, _permute_two),
    "+avx2": _Shuffles(8, 8, 8, 64, partial(_permute, "avx2.permps")),
    "+neon": _Shuffles(4, 4, 16, 32, _neon_floats),
}
_BYTE_SHUFFLES = {
    "+avx512vbmi": _Shuffles(64, 64, 64, 64, partial(_permute, "avx512.permvar.qi.512")),
    "+avx512bw": _Shuffles(64, 16, 16, 64, partial(_shuffle_bytes, "avx512.pshuf.b.512")),
    "+avx2": _Shuffles(32, 16, 16, 64, partial(_shuffle_bytes, "avx2.pshuf.b")),
    "+ssse3": _Shuffles(16, 16, 16, 64, partial(_shuffle_bytes, "ssse3.pshuf.b.128")),
    "+neon": _Shuffles(16, 16, 64, 64, _neon_bytes),
}


@operation
def lookup(table: Type, offset: Type, size: Type, indices: Type) -> Definition:
    """`table[offset + indices]`, for indices below `size`.

    A float32 table takes a multiple of 16 int32 indices. A uint8 table of at most 64 values takes a multiple
    of 64 uint8 indices. Up to `LOOKUP_PADDING` values past the table may be read.
    """
    result = VectorType(table.dtype, indices.n_lanes)
    is_bytes = table.dtype == types.uint8
    known = _BYTE_SHUFFLES if is_bytes else _FLOAT_SHUFFLES
    shuffles = next((each for feature, each in known.items() if feature in processor.FEATURES), None)

    def one_by_one(emit: Emitter) -> ir.Value:
        builder = emit.builder
        start = emit.flat_address(emit.llvm_type(table.dtype))
        wanted = (builder.extract_element(emit.values[3], INT32(k)) for k in range(indices.n_lanes))
        addresses = (builder.gep(start, [builder.zext(index, INT64)]) for index in wanted)
        return from_scalars(emit, result, map(builder.load, addresses))

    def pick(emit: Emitter, shuffles: _Shuffles, wanted: ir.Value, first: int, count: int) -> ir.Value:
        """Pick from `count` values of the table, halving the work until one shuffle can do it."""
        builder = emit.builder
        n_lanes = wanted.type.count
        if n_lanes > shuffles.n_lanes:
            halves = (pick(emit, shuffles, half, first, count) for half in _cut(emit, wanted, n_lanes // 2))
            return shuffle(emit, range(n_lanes), *halves)
        if count > shuffles.max_size:
            half = count // 2
            # Blends test a lane's top bit, so the bit that tells the halves apart is shifted there.
            shift = _repeat(wanted, indices.dtype.bitwidth - half.bit_length())
            is_upper = builder.icmp_signed("<", builder.shl(wanted, shift), _repeat(wanted, 0))
            upper = pick(emit, shuffles, wanted, first + half, half)
            return builder.select(is_upper, upper, pick(emit, shuffles, wanted, first, half))
        start = emit.flat_address(emit.llvm_type(VectorType(table.dtype, count)), first + count)
        return shuffles.pick(emit, builder.load(builder.gep(start, [INT32(first // count)]), align=1), wanted)

    def branch_on_size(emit: Emitter, shuffles: _Shuffles, max_size: int) -> ir.Value:
        if max_size > shuffles.max_useful_size:
            return one_by_one(emit)
        if is_bytes and max_size == shuffles.max_useful_size:
            return pick(emit, shuffles, emit.values[3], 0, max_size)
        builder = emit.builder
        picked = cgutils.alloca_once(builder, emit.llvm_type(result))
        fits = builder.icmp_signed("<=", emit.argument(2, types.int64), INT64(max_size))
        with builder.if_else(fits) as (then, otherwise):
            with then:
                builder.store(pick(emit, shuffles, emit.values[3], 0, max_size), picked)
            with otherwise:
                builder.store(branch_on_size(emit, shuffles, 2 * max_size), picked)
        return builder.load(picked)

    if shuffles is None:
        return result, one_by_one
    return result, partial(branch_on_size, shuffles=shuffles, max_size=shuffles.min_size)
