"""Table lookups against NumPy's indexing."""

import numpy as np
import pytest

from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.lookup import LOOKUP_PADDING, lookup
from oddsmith.engine.jit.simd import load, store


@kernel
def look_up(table, size, indices, result):
    store(result, 0, lookup(table, 3, size, load(indices, 0, 64)))


@pytest.mark.parametrize(("dtype", "index_type", "max_size"), [("f4", "i4", 300), ("u1", "u1", 64)])
def test_lookup_reads_tables_of_any_size(dtype, index_type, max_size):
    rng = np.random.default_rng(0)
    result = np.zeros(64, dtype)
    for size in range(1, max_size + 1):
        table = rng.uniform(0, 256, 3 + size + LOOKUP_PADDING).astype(dtype)
        indices = rng.integers(0, size, 64).astype(index_type)
        look_up(table, size, indices, result)
        np.testing.assert_array_equal(result, table[3 + indices])
