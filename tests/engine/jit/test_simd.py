"""Every vector operation and intrinsic agrees with NumPy. Run this file on each new kind of processor."""

import numpy as np
import pytest

from oddsmith.engine.jit import intrinsics, processor, simd, vector_math
from oddsmith.engine.jit.compress import compress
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
    "to small int64": (FLOATS, 16, lambda a, b: simd.cast(a, np.int64), lambda a, b: a.astype(np.int64)),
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


def test_floats_become_int64_without_avx512(monkeypatch):
    monkeypatch.setattr(processor, "FEATURES", [])
    inputs = FLOATS * np.float32([1, 2**23, 2**24, 2**50]).repeat(256)
    inputs[0, [3, 20, 40]] = 2**31, -(2**31), 2**31 - 128
    expected = inputs[0].astype(np.int64)
    np.testing.assert_array_equal(apply(lambda a, b: simd.cast(a, np.int64), inputs, 16, expected), expected)


@pytest.mark.parametrize(("feature", "n_lanes"), [("+avx512f", 16), ("+avx2", 8), ("+neon", 8), (None, 8)])
def test_compress_puts_the_chosen_lanes_first_for_every_mask(feature, n_lanes, monkeypatch):
    if feature and feature not in processor.FEATURES:
        pytest.skip(f"this processor lacks {feature}")
    monkeypatch.setattr(processor, "FEATURES", [feature])

    @kernel
    def run(values, result):
        for mask in range(len(result)):
            simd.store(result, n_lanes * mask, compress(simd.load(values, 0, n_lanes), mask))

    result = np.zeros((2**n_lanes, n_lanes), np.int32)
    run(INTEGERS, result)
    chosen = np.arange(2**n_lanes)[:, None] >> np.arange(n_lanes) & 1 == 1
    in_front = np.arange(n_lanes) < chosen.sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(result[in_front], INTEGERS[0, chosen.nonzero()[1]])
    np.testing.assert_array_equal(result[:, ::-1][~in_front[:, ::-1]], INTEGERS[0, (~chosen).nonzero()[1]])


def test_take_reads_at_the_listed_places():
    @kernel
    def run(values, indices, result):
        simd.store(result, 0, simd.take(values, indices, 5, 16))

    indices = RNG.integers(1024, size=21).astype(np.uint32)
    result = np.zeros(16, np.uint8)
    run(BYTES[0], indices, result)
    np.testing.assert_array_equal(result, BYTES[0, indices[5:]])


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
