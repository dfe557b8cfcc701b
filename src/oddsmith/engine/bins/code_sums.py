"""Sums of a few numbers for each row, by feature and code."""

from oddsmith.core.arrays import Float32s, UInt8s
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek
from oddsmith.engine.jit.simd import load, store

NARROW = 2
WIDE = 16
_FEATURES_AT_ONCE = 8  # an addition to a sum must wait for the one before, so others come between


@kernel
def add_by_code(sums: Float32s, codes: UInt8s, values: Float32s) -> None:
    """Add (n_rows, width) `values` to (n_features, n_codes, width) `sums`. It is `NARROW` or `WIDE`."""
    n_rows, width = values.shape
    for first in range(0, len(sums), _FEATURES_AT_ONCE):
        for row in range(n_rows):
            for feature in range(first, min(first + _FEATURES_AT_ONCE, len(sums))):
                place = (feature * sums.shape[1] + peek(codes, feature * n_rows + row)) * width
                if width == NARROW:
                    store(sums, place, load(sums, place, NARROW) + load(values, row * NARROW, NARROW))
                else:
                    store(sums, place, load(sums, place, WIDE) + load(values, row * WIDE, WIDE))
