"""From numbers to codes. A value's code is 1 plus the number of its feature's edges that lie below it.

There are two searches. The examples call a feature's edges e0, e1, and so on.

The exact search (`find_code`) places one value by two vector comparisons of 16 edges each. A feature's part
of `search_edges` holds the last edge of each full group of 16, and then all the groups. With 40 edges:

    e15 e31 inf ... inf | e0 ... e15 | e16 ... e31 | e32 ... e39 inf ... inf

For a value between e20 and e21, the first comparison finds one edge below it, so one group is skipped. The
second finds five in the next group, e16 to e20. The code is 1 + 16 + 5.

The batch search (`_search_strip`) takes many values down a binary tree together, in float32. With 5 edges:

    level 0               e3
    level 1        e1            inf
    level 2     e0    e2      e4     inf

A value between e2 and e3 goes left, right and right. That is 011 in binary, so three edges lie below it.
Rounding to float32 keeps the order of values, so only a value that ties with an edge needs the exact search.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numba import types

from oddsmith.core.arrays import Array, Bools, Float32s, Floats, Int64s, Integers, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.table import Table
from oddsmith.engine.bins.codes import MAX_BINS, MISSING, UNSEEN
from oddsmith.engine.jit.decorators import helper, inline, kernel, kernel_for, readable
from oddsmith.engine.jit.intrinsics import count_ones, peek, poke
from oddsmith.engine.jit.lookup import LOOKUP_PADDING, lookup
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.simd import Vector, bits, cast, full, load, store, view, where
from oddsmith.engine.jit.tiles import TILE_COLUMNS, TILE_ROWS, copy_tile, prefetch_next_tile

_GROUP = 16  # edges in one comparison
_STRIP = 4 * N_LANES  # rows in one batch search: four vectors, whose searches overlap in the processor
_TOP_LEVELS = 3  # of a tree. Their edges fit one register
_TREE_SIZE = 256
# The fields of `search_info`: a feature's start in `search_edges`, its code for NaN, and its tree's depth.
_N_FIELDS = 3
_START, _MISSING_CODE, _DEPTH = range(_N_FIELDS)
NO_LIMITS = np.zeros((0, 2))


@stored("number_bins")
@dataclass(frozen=True)
class NumberBins:
    """The edges of every numeric feature."""

    columns: Int64s  # each feature's position in the table
    counts: Int64s  # each feature's number of edges
    edges: Floats  # one feature after another
    had_missing: Bools  # if not, a missing value is `UNSEEN`
    search_info: Int64s = field(init=False, repr=False)  # (n_features, _N_FIELDS)
    search_edges: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        counts = self.counts
        require(self.columns.dtype == counts.dtype == np.int64 and self.edges.dtype == float, "typed bins")
        require(counts.shape == self.columns.shape == self.had_missing.shape == (len(counts),), "bin counts")
        require(((counts >= 0) & (counts < MAX_BINS)).all() and self.edges.shape == (counts.sum(),), "edges")
        feature = np.repeat(np.arange(len(counts)), counts)  # of each edge
        rank = np.arange(len(feature)) - self.first_edges[feature]  # of each edge, within its feature
        require((self.edges[1:] >= self.edges[:-1])[rank[1:] > 0].all(), "rising edges")

        sizes = (counts // _GROUP + 2) * _GROUP
        starts = np.cumsum(sizes) - sizes
        padded = aligned(int(sizes.sum()), np.float64)
        padded[:] = np.inf
        padded[starts[feature] + _GROUP + rank] = self.edges
        ends_group = rank % _GROUP == _GROUP - 1
        padded[starts[feature[ends_group]] + rank[ends_group] // _GROUP] = self.edges[ends_group]
        info = [starts, np.where(self.had_missing, MISSING, UNSEEN), _bit_length(counts)]
        object.__setattr__(self, "search_edges", padded)
        object.__setattr__(self, "search_info", np.column_stack(info))

    @classmethod
    def from_edges(cls, columns: Sequence[int], edges: Sequence[Floats]) -> "NumberBins":
        """From an array of edges for each feature. Missing values get the code `MISSING`."""
        counts = np.array([len(each) for each in edges], np.int64)
        had_missing = np.ones(len(counts), bool)
        return cls(np.array(columns, np.int64), counts, np.concatenate([[], *edges]), had_missing)

    @cached_property
    def first_edges(self) -> Int64s:
        """Each feature's start in `edges`."""
        return np.cumsum(self.counts) - self.counts

    def get_edges(self, feature: int) -> Floats:
        start = self.search_info[feature, _START] + _GROUP
        return self.search_edges[start : start + self.counts[feature]]

    def extend(self, other: "NumberBins") -> "NumberBins":
        """These bins, cut also at as many of `other`'s edges as there is room for, evenly chosen."""
        merged = []
        for feature in range(len(self.counts)):
            kept = self.get_edges(feature)
            new = np.setdiff1d(other.get_edges(feature), kept)
            n_added = min(len(new), MAX_BINS - 1 - len(kept))
            merged.append(np.union1d(kept, new[np.arange(n_added) * len(new) // max(1, n_added)]))
        return replace(self.from_edges(self.columns.tolist(), merged), had_missing=self.had_missing)

    def write_codes(self, table: Table, codes: UInt8s, first_row: int = 0, limits: Floats = NO_LIMITS) -> int:
        """Write a dense table's codes into the first features of `codes`. Return how many are `UNSEEN`.

        A value that reaches its feature's (low, high) `limits` is counted too, though it keeps its code.
        Testing that here saves the caller a pass over the table.
        """
        search = self.search_info, self.search_edges, self._search_trees, limits
        tile = aligned(TILE_COLUMNS * TILE_ROWS, np.float32)
        if table.matrix is not None:
            return _write_codes(table.matrix, *search, 0, codes, first_row, tile)
        return sum(
            _write_codes(table.arrays[position][:, None], *search, feature, codes, first_row, tile)
            for feature, position in enumerate(self.columns.tolist())
        )

    def find_codes(self, values: Array, features: Integers) -> UInt8s:
        """The code of each `values[i]` as a value of `features[i]`, as for the entries of a sparse matrix."""
        codes = np.empty(len(values), np.uint8)
        values = values.astype(np.float64)
        _find_codes(values, features.astype(np.int64), self.search_info, self.search_edges, codes)
        return codes

    @cached_property
    def _search_trees(self) -> Float32s:
        """Each feature's binary tree, level by level. The root is node 1; n has children 2n and 2n + 1."""
        node = np.arange(_TREE_SIZE)
        n_bits = np.maximum(_bit_length(node), 1)
        # The nodes of a level lie at odd fractions of the edges: at 1/2; at 1/4 and 3/4; at 1/8, 3/8, ...
        numerator = 2 * node + 1 - (1 << n_bits)
        rank = (numerator << self.search_info[:, _DEPTH, None] >> n_bits) - 1
        rank = np.clip(rank, 0, self.counts[:, None])  # just past the last edge lies an inf
        edges = self.search_edges[self.search_info[:, _START, None] + _GROUP + rank]
        trees = aligned(edges.size + LOOKUP_PADDING, np.float32)
        with np.errstate(over="ignore"):
            trees[: edges.size] = edges.ravel()
        trees += 0  # turns -0 into 0, as `_descend` needs
        return trees


def _bit_length(integers: Integers) -> Integers:
    return np.frexp(integers)[1]


@helper
def find_code(value: float, info: Int64s, edges: Floats, feature: int) -> int:
    """The exact search. `info` and `edges` are a `NumberBins`' `search_info` and `search_edges`."""
    start = peek(info, _N_FIELDS * feature + _START)
    is_one_group = 1 << peek(info, _N_FIELDS * feature + _DEPTH) <= _GROUP  # usual with many columns
    n_skipped = 0 if is_one_group else count_ones(bits(load(edges, start, _GROUP) < value)) * _GROUP
    code = 1 + n_skipped + count_ones(bits(load(edges, start + _GROUP + n_skipped, _GROUP) < value))
    return code if value == value else peek(info, _N_FIELDS * feature + _MISSING_CODE)


@kernel
def _find_codes(values: Floats, features: Int64s, info: Int64s, edges: Floats, codes: UInt8s) -> None:
    for k in range(len(values)):
        codes[k] = find_code(values[k], info, edges, features[k])


@inline
def _descend(path: Vector, least_gap: Vector, edges: Vector, strip: Vector) -> tuple[Vector, Vector]:
    """Go down a level. An edge less a value has its sign bit set if it lies below, and no bit if it ties."""
    gap = view(edges - strip, np.uint32)
    return path << 1 | gap >> 31, where(gap < least_gap, gap, least_gap)


@inline
def _search_strip(strip: Vector, trees: Float32s, start: int, depth: int) -> tuple[Vector, Vector]:
    """The batch search: the codes of a vector of values, and whether each is clear of every edge."""
    path = full(np.uint32(0), _STRIP)
    least_gap = full(np.uint32(1), _STRIP)
    for level in range(min(depth, _TOP_LEVELS)):  # a loop of their own is short enough to be unrolled
        edges = lookup(trees, start + (1 << level), 1 << _TOP_LEVELS, path)
        path, least_gap = _descend(path, least_gap, edges, strip)
    for level in range(_TOP_LEVELS, depth):
        edges = lookup(trees, start + (1 << level), min(1 << level, _TREE_SIZE // 2), path)
        path, least_gap = _descend(path, least_gap, edges, strip)
    return cast(path, np.uint8) + 1, least_gap > 0


def any_layout(dtype: types.Type) -> types.Array:
    """The Numba type of a user's matrix, which may be read-only and have any strides."""
    return readable(dtype, 2, "A")


_SEARCH_TYPES = readable(types.int64, 2), readable(types.float64), readable(types.float32)
_OTHER_TYPES = (
    *_SEARCH_TYPES,
    readable(types.float64, 2),
    types.int64,
    types.uint8[:, ::1],
    types.int64,
    types.float32[::1],
)


@kernel_for((any_layout(types.float32), *_OTHER_TYPES), (any_layout(types.float64), *_OTHER_TYPES))
def _write_codes(
    X: Array,
    info: Int64s,
    edges: Floats,
    trees: Float32s,
    limits: Floats,
    first_feature: int,
    codes: UInt8s,
    first_row: int,
    tile: Float32s,
) -> int:
    n_rows = len(X)
    n_unusual = 0
    for row in range(0, n_rows, TILE_ROWS):
        for column in range(X.shape[1]):
            feature = first_feature + column
            start = feature * codes.shape[1] + first_row
            missing_code = peek(info, _N_FIELDS * feature + _MISSING_CODE)
            low = np.float32(peek(limits, 2 * feature) if len(limits) else np.nan)
            high = np.float32(peek(limits, 2 * feature + 1) if len(limits) else np.nan)
            if row + TILE_ROWS <= n_rows:
                prefetch_next_tile(X, row, column)
                if column % TILE_COLUMNS == 0:
                    copy_tile(tile, X, row, column)
                in_tile = column % TILE_COLUMNS * TILE_ROWS
                depth = peek(info, _N_FIELDS * feature + _DEPTH)
                floor = low if low == low else np.float32(-np.inf)
                ceiling = high if high == high else np.float32(np.inf)
                pending = ~0
                for first in range(0, TILE_ROWS, _STRIP):
                    strip = load(tile, in_tile + first, _STRIP)
                    found, is_clear = _search_strip(strip, trees, feature * _TREE_SIZE, depth)
                    store(codes, start + row + first, found)
                    pending ^= bits(is_clear & (strip > floor) & (strip < ceiling)) << first
                if pending:  # missing values are among those, and need no search
                    values = load(tile, in_tile, TILE_ROWS)
                    as_present = load(codes, start + row, TILE_ROWS)
                    store(codes, start + row, where(values == values, as_present, missing_code))
                    n_unusual += count_ones(~bits(values == values)) * (missing_code == UNSEEN)
                    pending &= bits(values == values)
            else:
                pending = (1 << (n_rows - row)) - 1  # every row of a last, short tile
            while pending:  # a bit for each row that needs the exact search
                exact_row = row + count_ones(pending ^ (pending - 1)) - 1  # the lowest bit
                value = X[exact_row, column]
                code = find_code(np.float64(value), info, edges, feature)
                poke(codes, start + exact_row, code)
                if code == UNSEEN or np.float32(value) <= low or np.float32(value) >= high:
                    n_unusual += 1
                pending &= pending - 1
    return n_unusual
