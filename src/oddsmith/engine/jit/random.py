"""Counter-based random numbers: each is a hash of a key and a counter, such as a row's number.

No thread or worker holds a generator, so the numbers do not depend on how the rows are divided.
"""

from typing import Any, TypeAlias

import numpy as np

from oddsmith.core.arrays import Array
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.simd import Vector, cast, view

Key: TypeAlias = Any  # a np.uint64. Numba would compile a kernel again for a Python int

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2^64 / φ, which takes consecutive counters far apart


@helper
def hash_key(key: Key, counter: int | Array) -> Key:
    """A new key for each counter under `key`. It is the output function of the SplitMix64 generator."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * _GOLDEN_RATIO
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def hash_keys(key: int | np.uint64 | Array, counters: int | Array) -> Array:
    """`hash_key` for NumPy arrays."""
    with np.errstate(over="ignore"):  # hashing wraps around on purpose
        return hash_key(key, counters)


@helper
def random_below(key: Key, limit: int) -> int:
    """A whole number from 0 to `limit` − 1: the key's upper 32 bits, as a fraction of `limit`."""
    return np.int64(((key >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))  # type: ignore[return-value]


@helper
def random_uniforms(key: Key, counters: Vector) -> Vector:
    """A float32 in [0, 1) for each lane's int32 counter, from 24 bits of MurmurHash3's finaliser."""
    z = view(counters, np.uint32) * 0x9E3779B1 + key
    z = (z ^ (z >> 16)) * 0x85EBCA6B
    z = (z ^ (z >> 13)) * 0xC2B2AE35
    return cast(view(z >> 8, np.int32), np.float32) * 2.0**-24
