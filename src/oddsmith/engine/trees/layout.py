"""How byte codes and histograms lie in memory while trees grow.

Features are sorted by their count of bins, most first, and a feature's place in that order is its *lane*.
Sixteen lanes make a *panel*. A panel's histogram has the shape (n_bins, 16), so one vector holds the same
bin of sixteen features, and a running sum over bins needs no shuffle. A node's histogram is that of each
panel, end to end. Up to four panels make a *tile*, in which a row's codes lie together, in about one cache
line.

For example, if the first panel has 100 bins, the second starts at offset 1,600. Bin 3 of lane 18, the
third lane of that panel, is then at 1,600 + 3 × 16 + 2.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Bools, Int32s, Int64s, Integers, UInt8s, UInt64s
from oddsmith.engine.bins.codes import BLOCK_ROWS, Codes, SparseCodes
from oddsmith.engine.jit.decorators import helper, inline, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import cast, full, lane, load, store
from oddsmith.engine.jit.threads import ThreadPool

PANEL = 16
EVERY_SET = -1  # all bits set: the feature may share a branch with any other

_MAX_TILE_LANES = 4 * PANEL
_FEW_BINS = 32  # up to here, a search tries every threshold of a feature, whatever the stride
_ROWS_PER_TASK = 1 << 16


@dataclass(frozen=True)
class FeatureInfo:
    """What the trees must know of each feature."""

    n_bins: Integers  # one more than the highest code
    ordered: Bools  # False where a split sets one category against the rest
    direction: Integers  # +1 or -1 where the score may only rise or only fall with the feature, else 0
    interaction_sets: Int64s  # a bit for each set of features that may share a branch; 0 bars the feature

    def without(self, barred: Bools) -> Self:
        return replace(self, interaction_sets=np.where(barred, 0, self.interaction_sets))


class _LaneRows(NamedTuple):
    """The rows of `Layout.lanes`."""

    feature: int = 0
    n_bins: int = 1
    offset: int = 2  # of its bin 0 in a histogram
    ordered: int = 3  # all bits set or none, to serve as a mask
    direction: int = 4
    zero_code: int = 5  # the code of a sparse feature's absent entries
    n_unstrided_bins: int = 6  # the first bins of its panel, which a search tries one by one


LANE = _LaneRows()


class Layout(NamedTuple):
    n_features: int  # that are not barred
    lanes: Int32s  # (len(LANE), n_lanes), padded to whole panels
    interaction_sets: Int64s  # by lane
    panel_starts: Int64s  # each panel's offset in a histogram, and then the size of a histogram


class RowCodes(NamedTuple):
    """The codes row by row, for histograms. Either `tiles` or the two sparse arrays are empty."""

    is_sparse: bool
    tiles: UInt8s  # (n_tiles, padded rows, lanes in a tile)
    row_starts: Int64s  # as in a CSR matrix
    entry_offsets: Int32s  # where in a histogram each stored entry is counted


class FeatureCodes(NamedTuple):
    """The codes feature by feature, for partitions and routing. See `get_feature_codes`."""

    is_sparse: bool
    codes: UInt8s  # (n_features, padded rows); if sparse, room to unpack the feature of each split of a tree
    feature_starts: Int64s  # these three as in a CSC matrix
    entry_rows: Int32s
    entry_codes: UInt8s
    zero_codes: UInt8s


def make_layout(features: FeatureInfo, codes: Codes | None = None) -> Layout:
    """Sort the features into lanes. The codes are needed only if they are sparse."""
    order = np.argsort(-features.n_bins, kind="stable")
    order = order[features.interaction_sets[order] != 0]
    lanes = np.zeros((len(LANE), round_up(len(order), PANEL)), np.int32)
    used = lanes[:, : len(order)]
    used[LANE.feature] = order
    used[LANE.n_bins] = features.n_bins[order]
    used[LANE.ordered] = np.where(features.ordered[order], -1, 0)
    used[LANE.direction] = features.direction[order]
    used[LANE.zero_code] = codes.zero_codes[order] if isinstance(codes, SparseCodes) else 0
    # A search in strides must not skip a category, or one of a feature's few values.
    n_bins = lanes[LANE.n_bins]
    n_unstrided = np.where((n_bins <= _FEW_BINS) | (lanes[LANE.ordered] == 0), n_bins, 1)
    lanes[LANE.n_unstrided_bins] = n_unstrided.reshape(-1, PANEL).max(axis=1).repeat(PANEL)
    panel_starts = np.concatenate([[0], np.cumsum(n_bins[::PANEL].astype(np.int64) * PANEL)])
    lanes[LANE.offset] = (panel_starts[:-1, None] + np.arange(PANEL)).ravel()
    return Layout(len(order), lanes, features.interaction_sets[order].astype(np.int64), panel_starts)


def arrange_by_row(codes: Codes, layout: Layout, pool: ThreadPool) -> RowCodes:
    order = layout.lanes[LANE.feature, : layout.n_features]
    if isinstance(codes, SparseCodes):
        entries = codes.entries[:, order].tocsr()  # a column for each lane
        entry_offsets = layout.lanes[LANE.offset, entries.indices] + PANEL * entries.data.astype(np.int32)
        return RowCodes(True, np.zeros((0, 0, 0), np.uint8), entries.indptr.astype(np.int64), entry_offsets)
    n_rows = codes.shape[1]
    n_tiles = math.ceil(len(order) / _MAX_TILE_LANES)
    width = round_up(math.ceil(len(order) / n_tiles), PANEL) if n_tiles > 1 else round_up(len(order), 8)
    tiles = aligned((n_tiles, n_rows, width), np.uint8)
    pool.map(partial(_transpose, codes, order, tiles.view(np.uint64)), range(0, n_rows, _ROWS_PER_TASK))
    return RowCodes(False, tiles, np.zeros(0, np.int64), np.zeros(0, np.int32))


@kernel
def _transpose(codes: UInt8s, order: Int32s, tiles: UInt64s, start: int) -> None:
    """Copy one task's rows from `codes` into `tiles`, a block at a time, and eight codes to a word."""
    n_rows, width = tiles.shape[1:]
    for block in range(start, min(start + _ROWS_PER_TASK, n_rows), BLOCK_ROWS):
        for first in range(0, len(order), 8):
            target = first // 8 // width * n_rows * width + first // 8 % width
            for row in range(block, block + BLOCK_ROWS, 16):
                words = full(np.uint64(0), 16)
                for k in range(min(8, len(order) - first)):
                    words |= cast(load(codes, peek(order, first + k) * n_rows + row, 16), np.uint64) << 8 * k
                for k in range(16):
                    poke(tiles, target + (row + k) * width, lane(words, k))


def arrange_by_feature(codes: Codes, max_splits: int) -> FeatureCodes:
    if isinstance(codes, SparseCodes):
        unpacked = aligned((max_splits, codes.shape[1]), np.uint8)
        starts = codes.entries.indptr.astype(np.int64)
        rows = codes.entries.indices.astype(np.int32, copy=False)
        return FeatureCodes(True, unpacked, starts, rows, codes.entries.data, codes.zero_codes)
    no_codes = np.zeros(0, np.uint8)
    return FeatureCodes(False, codes, np.zeros(0, np.int64), np.zeros(0, np.int32), no_codes, no_codes)


@inline
def get_feature_codes(by_feature: FeatureCodes, feature: int, split: int, start: int, stop: int) -> UInt8s:
    """A feature's codes. A sparse one is unpacked, for rows `start` to `stop`, into `codes[split]`."""
    if by_feature.is_sparse:
        _unpack(by_feature.codes[split], by_feature, feature, start, stop)
    return by_feature.codes[split if by_feature.is_sparse else feature]


@helper
def _unpack(unpacked: UInt8s, by_feature: FeatureCodes, feature: int, start: int, stop: int) -> None:
    for row in range(start, stop, 64):
        store(unpacked, row, full(by_feature.zero_codes[feature], 64))
    for entry in range(by_feature.feature_starts[feature], by_feature.feature_starts[feature + 1]):
        row = peek(by_feature.entry_rows, entry)
        if start <= row < stop:
            poke(unpacked, row, peek(by_feature.entry_codes, entry))
