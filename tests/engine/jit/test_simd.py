"""Every vector operation and intrinsic agrees with NumPy. Run this file on each new kind of processor."""

import numpy as np
import pytest

from oddsmith.engine.jit import intrinsics, simd, vector_math
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.simd import view

RNG = np.random.default_rng(0)
FLOATS = (RNG.normal(size=(2, 1024)) * 100).astype(np.float32)
INTEGERS = RNG.integers(-(2**31), 2**31, size=(2, 1024)).astype(np.int32)
BYTES = RNG.integers(0, 256, size=(2, 1024)).astype(np.uint8)


def apply(operation, inputs, lanes, expected):
    """`operation` on each pair of vectors in `inputs`, in an array like `expected`."""
    operation = helper(operation)
    step = len(expected) * lanes // inputs.shape[1]

    @kernel
    def run(first, second, result):
        for k in range(len(first) // lanes):
            vectors = simd.load(first, k * lanes, lanes), simd.load(second, k * lanes, lanes)
            simd.store(result, k * step, operation(*vectors))

    result = np.zeros_like(expected)
    run(*inputs, result)
    return result


def by_vector(values):
    return values.reshape(-1, 16)


def masks(flags):
    return (by_vector(flags) << np.arange(16)).sum(axis=1)


CASES = {
    "arithmetic": (FLOATS, 16, lambda a, b: (a * b + a) / b - 1, lambda a, b: (a * b + a) / b - 1),
    "where": (FLOATS, 16, lambda a, b: simd.where(a < b, a, b), np.minimum),
    "where on bytes": (
        BYTES,
        64,
        lambda a, b: simd.where(a - 7 <= b, a, b),
        lambda a, b: np.where(a - 7 <= b, a, b),
    ),
    "floor": (FLOATS, 16, lambda a, b: simd.floor(a), lambda a, b: np.floor(a)),
    "absolute": (FLOATS, 16, lambda a, b: simd.absolute(a), lambda a, b: abs(a)),
    "to int32": (FLOATS, 16, lambda a, b: simd.cast(a, np.int32), lambda a, b: a.astype(np.int32)),
    "to int64": (
        FLOATS,
        16,
        lambda a, b: simd.cast(a * 2**24, np.int64),
        lambda a, b: (a * 2**24).astype(np.int64),
    ),
    "to float64": (FLOATS, 16, lambda a, b: simd.cast(a, np.float64), lambda a, b: a.astype(np.float64)),
    "to float32": (INTEGERS, 16, lambda a, b: simd.cast(a, np.float32), lambda a, b: a.astype(np.float32)),
    "to bytes": (INTEGERS, 16, lambda a, b: simd.cast(a, np.uint8), lambda a, b: a.astype(np.uint8)),
    "from bytes": (BYTES, 64, lambda a, b: simd.cast(a, np.int32), lambda a, b: a.astype(np.int32)),
    "shifts": (INTEGERS, 16, lambda a, b: (a >> 5) ^ (b << 3), lambda a, b: (a >> 5) ^ (b << 3)),
    "unsigned": (
        INTEGERS,
        16,
        lambda a, b: view(a, np.uint32) >> 5,
        lambda a, b: a.view(np.uint32) >> 5,
    ),
    "interleave": (INTEGERS, 16, lambda a, b: simd.interleave(a, b), lambda a, b: np.c_[a, b].ravel()),
    "every other": (INTEGERS, 32, lambda a, b: simd.every_other(a, 1), lambda a, b: a[1::2].copy()),
    "reverse": (INTEGERS, 16, lambda a, b: simd.reverse(a), lambda a, b: by_vector(a)[:, ::-1].ravel()),
    "arange": (
        INTEGERS,
        16,
        lambda a, b: a + simd.arange(16),
        lambda a, b: (by_vector(a) + np.arange(16, dtype=np.int32)).ravel(),
    ),
    "lane": (FLOATS, 16, lambda a, b: simd.full(simd.lane(a, 11), 1), lambda a, b: a[11::16].copy()),
    "reduce_sum": (
        INTEGERS,
        16,
        lambda a, b: simd.full(simd.reduce_sum(simd.cast(a, np.int64)), 1),
        lambda a, b: by_vector(a).sum(axis=1, dtype=np.int64),
    ),
    "reduce_max": (
        FLOATS,
        16,
        lambda a, b: simd.full(simd.reduce_max(a), 1),
        lambda a, b: by_vector(a).max(axis=1),
    ),
    "bits": (FLOATS, 16, lambda a, b: simd.full(simd.bits(a < b), 1), lambda a, b: masks(a < b)),
    "count": (
        FLOATS,
        16,
        lambda a, b: simd.full(intrinsics.count_ones(simd.bits(a < b)), 1),
        lambda a, b: by_vector(a < b).sum(axis=1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operation_agrees_with_numpy(name):
    inputs, lanes, operation, with_numpy = CASES[name]
    expected = with_numpy(*inputs)
    np.testing.assert_array_equal(apply(operation, inputs, lanes, expected), expected)


def test_exp_and_log_are_accurate():
    inputs = abs(FLOATS) / 10
    for operation, with_numpy in (
        (lambda a, b: vector_math.exp(a), np.exp),
        (lambda a, b: vector_math.log(a), np.log),
    ):
        expected = with_numpy(inputs[0])
        np.testing.assert_allclose(apply(operation, inputs, 16, expected), expected, rtol=1e-6, atol=2e-7)


def test_compress_keeps_the_chosen_lanes_in_order_for_every_mask():
    @kernel
    def run(result):
        for mask in range(2**16):
            simd.store(result, 16 * mask, simd.compress(simd.arange(16), mask))

    result = np.zeros((2**16, 16), np.int32)
    run(result)
    chosen = np.arange(2**16)[:, None] >> np.arange(16) & 1
    in_front = np.arange(16) < chosen.sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(result[in_front], chosen.nonzero()[1])


@pytest.mark.parametrize("order", "CF")
def test_load_column_reads_a_column_in_any_layout(order):
    @kernel
    def run(matrix, result):
        intrinsics.prefetch(matrix, 10**9)
        simd.store(result, 0, simd.load_column(matrix, 2, 1, 16))

    matrix = np.asarray(RNG.normal(size=(20, 3)), order=order)
    result = np.zeros(16, np.float32)
    run(matrix, result)
    np.testing.assert_array_equal(result, matrix[2:18, 1].astype(np.float32))


def test_atomics_return_the_earlier_value():
    @kernel
    def run(counter):
        return intrinsics.atomic_add(counter, 1, 5), intrinsics.atomic_read(counter, 1)

    assert run(np.array([0, 2])) == (2, 7)
