"""Numbers to codes: a search in two steps of sixteen edges, each one vector comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numba import types

from oddsmith.bins.codes import BLOCK, MISSING, MOST_BINS, UNKNOWN
from oddsmith.inputs import Array, Floats
from oddsmith.runtime.intrinsics import count_ones, peek, poke
from oddsmith.runtime.jit import helper, kernel, kernel_for
from oddsmith.runtime.memory import aligned
from oddsmith.runtime.simd import bits, load
from oddsmith.storage import require, stored

_STEP = 16
_START, _MISSING_CODE = range(2)


@stored("number_bins")
@dataclass(frozen=True)
class NumberBins:
    """The edges of every numeric feature. A value's code is 1 plus the count of edges below it."""

    columns: Array  # int64: each feature's position in the table
    counts: Array  # int64: how many of `edges` are each feature's
    edges: Floats
    had_missing: Array
    index: Array = field(init=False, repr=False)  # (features, 2): _START in `ladder`, and _MISSING_CODE
    ladder: Floats = field(init=False, repr=False)  # by feature: every 16th edge, then all; padded with inf

    def __post_init__(self) -> None:
        counts = self.counts
        require(self.columns.dtype == counts.dtype == np.int64 and self.edges.dtype == float, "typed bins")
        require(
            counts.shape == self.columns.shape == self.had_missing.shape == (len(counts),), "bins by column"
        )
        require(((counts >= 0) & (counts < MOST_BINS)).all() and self.edges.shape == (counts.sum(),), "edges")
        feature = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(feature)) - np.repeat(np.cumsum(counts) - counts, counts)
        require((self.edges[1:] >= self.edges[:-1])[place[1:] > 0].all(), "rising edges")
        sizes = (counts // _STEP + 2) * _STEP
        start, ladder = np.cumsum(sizes) - sizes, aligned(int(sizes.sum()), np.float64)
        ladder[:] = np.inf
        ladder[start[feature] + _STEP + place] = self.edges
        last = place % _STEP == _STEP - 1
        ladder[start[feature[last]] + place[last] // _STEP] = self.edges[last]
        object.__setattr__(self, "ladder", ladder)
        object.__setattr__(
            self, "index", np.column_stack([start, np.where(self.had_missing, MISSING, UNKNOWN)])
        )

    @classmethod
    def of(cls, columns: Sequence[int], edges: Sequence[Floats]) -> Self:
        counts = np.array([len(own) for own in edges], np.int64)
        return cls(
            np.array(columns, np.int64), counts, np.concatenate([[], *edges]), np.ones(len(counts), bool)
        )

    def edges_of(self, feature: int) -> Floats:
        start = self.index[feature, _START] + _STEP
        return self.ladder[start : start + self.counts[feature]]

    def code_entries(self, values: Array, features: Array) -> Array:
        """The codes of scattered values, each of its own feature."""
        codes = np.empty(len(values), np.uint8)
        _code_entries(values.astype(np.float64), features.astype(np.int64), self.index, self.ladder, codes)
        return codes


@helper
def code_of(value: float, index: Array, ladder: Array, feature: int) -> int:
    start = peek(index, 2 * feature + _START)
    steps = count_ones(bits(load(ladder, start, _STEP) < value)) * _STEP
    code = 1 + steps + count_ones(bits(load(ladder, start + _STEP + steps, _STEP) < value))
    return code if value == value else peek(index, 2 * feature + _MISSING_CODE)


def any_layout(dtype: Any) -> Any:
    return types.Array(dtype, 2, "A", readonly=True)


_REST = (types.int64[:, ::1], types.float64[::1], types.int64, types.uint8[:, ::1], types.int64)


@kernel_for((any_layout(types.float32), *_REST), (any_layout(types.float64), *_REST))
def code_block(
    values: Array, index: Array, ladder: Array, first_feature: int, codes: Array, first_row: int
) -> int:
    """Write the codes of a (rows, features) block of values, and return how many are unknown."""
    rows, unknown = np.uint64(len(values)), 0
    for start in range(np.uint64(0), rows, np.uint64(BLOCK)):  # few enough rows to stay in cache
        for column in range(np.uint64(values.shape[1])):
            feature = first_feature + np.int64(column)
            line = feature * codes.shape[1] + first_row
            for row in range(start, min(start + np.uint64(BLOCK), rows)):
                code = code_of(np.float64(values[row, column]), index, ladder, feature)
                poke(codes, line + np.int64(row), code)
                unknown += code == UNKNOWN
    return unknown


@kernel
def _code_entries(values: Array, features: Array, index: Array, ladder: Array, codes: Array) -> None:
    for entry in range(len(values)):
        codes[entry] = code_of(values[entry], index, ladder, features[entry])
