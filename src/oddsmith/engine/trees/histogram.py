"""Histograms: sums of `grad_hess` by feature and bin. Integers make subtraction and any order exact."""

import numpy as np

from oddsmith.core.arrays import Int32s, Int64s, UInt8s, UInt32s
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import peek, poke, prefetch
from oddsmith.engine.jit.simd import Vector, full, lane, load, store
from oddsmith.engine.trees.layout import LANE, PANEL, Layout, RowCodes

_PREFETCH_ROWS = 48  # the rows of a small node lie far apart, so fetch them about one memory latency early
_ROWS_PER_PASS = 4096  # whose codes stay in the second-level cache until the tile's last pass
_BINS_PER_PASS = 6144  # which stay in the first-level cache


@helper
def clear(histogram: Int64s, start: int, stop: int) -> None:
    for at in range(start, stop, PANEL):
        store(histogram, at, full(np.int64(0), PANEL))


@helper
def combine(histogram: Int64s, other: Int64s, sign: int, start: int, stop: int) -> None:
    """`histogram[start:stop] += sign * other[start:stop]`, for a sign of 1 or -1."""
    for at in range(start, stop, PANEL):
        sums = load(histogram, at, PANEL)
        store(histogram, at, sums + load(other, at, PANEL) if sign > 0 else sums - load(other, at, PANEL))


@helper
def accumulate(
    histogram: Int64s, by_row: RowCodes, layout: Layout, rows: UInt32s, grad_hess: Int64s, panels: range
) -> None:
    """Add the `grad_hess` of some rows to some panels of a histogram."""
    if by_row.is_sparse:
        _add_sparse(histogram, by_row, layout, rows, grad_hess, panels)
        return
    width = by_row.tiles.shape[2]
    first_lane = panels.start * PANEL
    end = min(panels.stop * PANEL, layout.n_features)
    while first_lane < end:
        tile = first_lane // width
        tile_end = min(end, (tile + 1) * width)
        for first_row in range(0, len(rows), _ROWS_PER_PASS):
            some_rows = rows[first_row : first_row + _ROWS_PER_PASS]
            start = first_lane
            while start < tile_end:
                stop = min(tile_end, start + 2 * PANEL)
                if (stop - start) * layout.lanes[LANE.n_bins, start] > _BINS_PER_PASS:
                    stop = start + PANEL
                offsets = layout.lanes[LANE.offset, start:stop]
                _add_pass(histogram, by_row.tiles[tile], start - tile * width, offsets, some_rows, grad_hess)
                start = stop
        first_lane = tile_end


@helper
def _add_pass(
    histogram: Int64s, tile: UInt8s, first_lane: int, offsets: Int32s, rows: UInt32s, grad_hess: Int64s
) -> None:
    """Add to the one or two panels from a tile's `first_lane`. This is the innermost loop of a fit."""
    width = tile.shape[1]
    n_lanes = len(offsets)
    # Bin 0 of lane k is at `base + k`, with one base for each panel.
    first_base = np.int64(peek(offsets, 0))
    second_base = np.int64(peek(offsets, PANEL)) - PANEL if n_lanes > PANEL else 0
    for position in range(-_PREFETCH_ROWS, len(rows)):
        if position + _PREFETCH_ROWS < len(rows):
            later_row = peek(rows, position + _PREFETCH_ROWS)
            prefetch(tile, later_row * width + first_lane)
            prefetch(tile, later_row * width + first_lane + n_lanes - 1)
            prefetch(grad_hess, later_row)
        if position < 0:
            continue
        row = peek(rows, position)
        addend = peek(grad_hess, row)
        first_code = row * width + first_lane
        # Fixed bounds let LLVM unroll both loops. The last group of four may add to lanes that are padding.
        for group in range(0, 2 * PANEL, 4):
            if group >= n_lanes:
                break
            for k in range(group, group + 4):
                code = np.int64(peek(tile, first_code + k))
                at = (first_base if group < PANEL else second_base) + k + PANEL * code
                poke(histogram, at, peek(histogram, at) + addend)


@helper
def _add_sparse(
    histogram: Int64s, by_row: RowCodes, layout: Layout, rows: UInt32s, grad_hess: Int64s, panels: range
) -> None:
    """Add the stored entries. What a feature's bins then lack of the rows' total goes to its bin for zero."""
    if len(rows) == 0:
        return
    start, stop = layout.panel_starts[panels.start], layout.panel_starts[panels.stop]
    total = lane(_sum_over_bins(histogram, layout, panels.start), 0)  # of the rows that were added earlier
    for row in rows:
        addend = peek(grad_hess, row)
        total += addend
        for entry in range(peek(by_row.row_starts, row), peek(by_row.row_starts, row + 1)):
            at = peek(by_row.entry_offsets, entry)
            if start <= at < stop:
                poke(histogram, at, peek(histogram, at) + addend)
    for panel in panels:
        lacking = total - _sum_over_bins(histogram, layout, panel)
        for k in range(PANEL):
            zero_code = layout.lanes[LANE.zero_code, panel * PANEL + k]
            at = layout.lanes[LANE.offset, panel * PANEL + k] + PANEL * zero_code
            poke(histogram, at, peek(histogram, at) + lane(lacking, k))


@helper
def _sum_over_bins(histogram: Int64s, layout: Layout, panel: int) -> Vector:
    sums = full(np.int64(0), PANEL)
    for at in range(layout.panel_starts[panel], layout.panel_starts[panel + 1], PANEL):
        sums += load(histogram, at, PANEL)
    return sums
