"""Short vectors (SIMD) for kernels, in portable LLVM IR. Each element of a vector is a *lane*.

LLVM's own vectoriser gives up on running sums, byte routing and `exp`, so kernels state their vectors
outright. Operators work lane by lane, and broadcast a scalar to the vector's type. Every operation is
exactly rounded, so a result is the same on any processor. Offsets count elements from an array's start,
whatever its shape, and are checked only under NUMBA_BOUNDSCHECK. A count of lanes must be a constant.

For example, this doubles the first 16 elements of an array, and sets the negative ones to zero:

    values = load(array, 0, 16)
    store(array, 0, where(values > 0, values * 2, 0))
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from oddsmith.engine.jit import processor
from oddsmith.engine.jit.intrinsics import INT32, INT64, Definition, Emitter, Type, operation

Vector: TypeAlias = Any  # a vector in a kernel


class VectorType(types.Type):
    def __init__(self, dtype: Type, n_lanes: int) -> None:
        self.dtype = dtype
        self.n_lanes = n_lanes
        super().__init__(f"Vector({dtype}, {n_lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager[vector.dtype].get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.n_lanes))


def _is_float(dtype: Type) -> bool:
    return isinstance(dtype, types.Float)


def _constant(values: Sequence[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(INT32, len(values)), list(values))


def shuffle(emit: Emitter, lanes: Sequence[int], first: ir.Value, second: ir.Value = None) -> ir.Value:
    """Some lanes of a vector, or of two laid end to end."""
    return emit.builder.shuffle_vector(first, second or first, _constant(lanes))


def from_scalars(emit: Emitter, vector: VectorType, scalars: Iterable[ir.Value]) -> ir.Value:
    result = ir.Constant(emit.llvm_type(vector), ir.Undefined)
    for k, scalar in enumerate(scalars):
        result = emit.builder.insert_element(result, scalar, INT32(k))
    return result


def _broadcast(emit: Emitter, index: int, vector: VectorType) -> ir.Value:
    """Argument `index` as a vector, repeating it if it is a scalar."""
    if isinstance(emit.types[index], VectorType):
        return emit.values[index]
    in_first_lane = from_scalars(emit, vector, [emit.argument(index, vector.dtype)])
    return shuffle(emit, [0] * vector.n_lanes, in_first_lane)


def _first_vector(*arguments: Type) -> Type:
    return next((argument for argument in arguments if isinstance(argument, VectorType)), None)


def _llvm_suffix(vector: VectorType) -> str:
    """The end of an LLVM intrinsic's name: "v16f32" for sixteen float32s."""
    return f"v{vector.n_lanes}{'f' if _is_float(vector.dtype) else 'i'}{vector.dtype.bitwidth}"


def _define_operator(name: str, floats: str, signed: str, unsigned: str, comparison: str = "") -> None:
    """Define a Python operator on vectors, from the IR builder's method for each kind of lane."""

    def result_type(left: Type, right: Type) -> VectorType | None:
        vector = _first_vector(left, right)
        if vector is None or (isinstance(right, VectorType) and right != vector):
            return None
        return VectorType(types.boolean, vector.n_lanes) if comparison else vector

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
        emit = Emitter(context, builder, signature.args, values)
        vector = _first_vector(*signature.args)
        integers = signed if getattr(vector.dtype, "signed", True) else unsigned
        method = getattr(builder, floats if _is_float(vector.dtype) else integers)
        operands = _broadcast(emit, 0, vector), _broadcast(emit, 1, vector)
        return method(comparison, *operands) if comparison else method(*operands)

    type_callable(getattr(operator, name))(lambda _: result_type)
    for operand_types in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(getattr(operator, name), *operand_types)(lower)


for _name, _methods in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", "", ""),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    _define_operator(f"__{_name}__", *_methods)
    _define_operator(f"__i{_name}__", *_methods)
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define_operator(_name, "fcmp_ordered", "icmp_signed", "icmp_unsigned", _symbol)


@operation
def load(array: Type, offset: Type, n_lanes: Type) -> Definition:
    """`array.flat[offset : offset + n_lanes]`."""
    result = VectorType(array.dtype, n_lanes.literal_value)
    return result, lambda emit: emit.builder.load(_vector_address(emit, result), align=1)


@operation
def store(array: Type, offset: Type, vector: Type) -> Definition:
    assert vector.dtype == array.dtype
    return types.void, lambda emit: emit.builder.store(emit.values[2], _vector_address(emit, vector), align=1)


def _vector_address(emit: Emitter, vector: VectorType) -> ir.Value:
    return emit.flat_address(emit.llvm_type(vector), vector.n_lanes)


@operation
def load_column(matrix: Type, row: Type, column: Type, n_lanes: Type) -> Definition:
    """`matrix[row : row + n_lanes, column]` as float32, from a matrix of any layout."""
    loaded = VectorType(matrix.dtype, n_lanes.literal_value)
    result = VectorType(types.float32, loaded.n_lanes)

    def write(emit: Emitter) -> ir.Value:
        values = (emit.builder.load(emit.matrix_address(k)) for k in range(loaded.n_lanes))
        return emit.builder.fptrunc(from_scalars(emit, loaded, values), emit.llvm_type(result))

    return result, write


@operation
def take(array: Type, indices: Type, offset: Type, n_lanes: Type) -> Definition:
    """`array.flat[indices[offset : offset + n_lanes]]`, of two arrays. A processor's gather is slower."""
    result = VectorType(array.dtype, n_lanes.literal_value)

    def read(emit: Emitter, array_type: Type, array: ir.Value, at_type: Type, at: ir.Value) -> ir.Value:
        pair = Emitter(emit.context, emit.builder, (array_type, at_type), (array, at))
        return emit.builder.load(pair.flat_address(emit.llvm_type(array_type.dtype)))

    def write(emit: Emitter) -> ir.Value:
        places = (emit.builder.add(emit.argument(2, types.int64), INT64(k)) for k in range(result.n_lanes))
        wanted = (read(emit, indices, emit.values[1], types.int64, place) for place in places)
        values = (read(emit, array, emit.values[0], indices.dtype, index) for index in wanted)
        return from_scalars(emit, result, values)

    return result, write


@operation
def full(scalar: Type, n_lanes: Type) -> Definition:
    result = VectorType(types.unliteral(scalar), n_lanes.literal_value)
    return result, lambda emit: _broadcast(emit, 0, result)


@operation
def arange(n_lanes: Type) -> Definition:
    return VectorType(types.int32, n_lanes.literal_value), lambda _: _constant(range(n_lanes.literal_value))


@operation
def lane(vector: Type, index: Type) -> Definition:
    """`vector[index]`."""
    return vector.dtype, lambda emit: emit.builder.extract_element(*emit.values)


@operation
def where(mask: Type, if_true: Type, if_false: Type) -> Definition:
    """As in NumPy. One of the two choices may be a scalar."""
    result = _first_vector(if_true, if_false)
    return result, lambda emit: emit.builder.select(
        emit.values[0], _broadcast(emit, 1, result), _broadcast(emit, 2, result)
    )


@operation
def cast(vector: Type, dtype: Type) -> Definition:
    """Convert each lane's value. Floats are cut toward zero, and must fit."""
    result = VectorType(dtype.dtype, vector.n_lanes)
    is_wider = result.dtype.bitwidth > vector.dtype.bitwidth
    if _is_float(vector.dtype) and _is_float(result.dtype):
        method = "fpext" if is_wider else "fptrunc"
    elif _is_float(vector.dtype):
        method = "fptosi"
        if is_wider and not {"+avx512dq", "+neon"} & set(processor.FEATURES):
            return result, _float32_to_int64
    elif _is_float(result.dtype):
        method = "sitofp" if vector.dtype.signed else "uitofp"
    else:
        method = ("sext" if vector.dtype.signed else "zext") if is_wider else "trunc"
    return result, lambda emit: getattr(emit.builder, method)(emit.values[0], emit.llvm_type(result))


def _float32_to_int64(emit: Emitter) -> ir.Value:
    """AVX2 converts whole vectors only to int32, which is used if all lanes fit."""
    builder = emit.builder
    values = emit.values[0]
    n_lanes = values.type.count
    result = cgutils.alloca_once(builder, ir.VectorType(INT64, n_lanes))
    sizes = emit.call(f"llvm.fabs.v{n_lanes}f32", values.type, values)
    is_large = builder.fcmp_ordered(">=", sizes, ir.Constant(values.type, [2.0**31] * n_lanes))
    any_is_large = emit.call(f"llvm.vector.reduce.or.v{n_lanes}i1", ir.IntType(1), is_large)
    with builder.if_else(any_is_large, likely=False) as (then, otherwise):
        with then:
            builder.store(builder.fptosi(values, result.allocated_type), result)
        with otherwise:
            narrow = builder.fptosi(values, ir.VectorType(INT32, n_lanes))
            builder.store(builder.sext(narrow, result.allocated_type), result)
    return builder.load(result)


@operation
def view(vector: Type, dtype: Type) -> Definition:
    """The same bits as another type."""
    n_bits = vector.n_lanes * vector.dtype.bitwidth
    result = VectorType(dtype.instance_type, n_bits // dtype.instance_type.bitwidth)
    return result, lambda emit: emit.builder.bitcast(emit.values[0], emit.llvm_type(result))


@operation
def every_other(vector: Type, first: Type) -> Definition:
    """`vector[first::2]`."""
    lanes = range(first.literal_value, vector.n_lanes, 2)
    return VectorType(vector.dtype, len(lanes)), lambda emit: shuffle(emit, lanes, emit.values[0])


@operation
def interleave(even: Type, odd: Type) -> Definition:
    """`even[0], odd[0], even[1], odd[1]` and so on."""
    lanes = [start + k for k in range(even.n_lanes) for start in (0, even.n_lanes)]
    return VectorType(even.dtype, len(lanes)), lambda emit: shuffle(emit, lanes, *emit.values)


def _from_llvm(name: str) -> Callable[[Vector], Any]:
    """An LLVM intrinsic of one vector. It gives a vector, or a scalar if it is a reduction."""

    def define(vector: Type) -> Definition:
        result = vector.dtype if name.startswith("vector.reduce") else vector
        full_name = f"llvm.{name}.{_llvm_suffix(vector)}"
        return result, lambda emit: emit.call(full_name, emit.llvm_type(result), *emit.values)

    return operation(define)


absolute = _from_llvm("fabs")
floor = _from_llvm("floor")
reduce_sum = _from_llvm("vector.reduce.add")  # of integers only
reduce_max = _from_llvm("vector.reduce.fmax")  # of floats only


@operation
def bits(mask: Type) -> Definition:
    """A mask as an integer, with lane 0 in the lowest bit."""
    packed = ir.IntType(mask.n_lanes)
    return types.int64, lambda emit: emit.builder.zext(emit.builder.bitcast(emit.values[0], packed), INT64)
