"""The best split of a node, from its histogram, for sixteen features at a time.

With a = H_left + λ and b = H_right + λ, the second-order gain G_left²/a + G_right²/b − G²/(H + λ) is
(G_left·b − G_right·a)² / (a·b·(a + b)) plus a constant. That form has no cancellation, so float32 is
enough, and the sign of its bracket says which side scores higher.
"""

from typing import Any

import numpy as np

from oddsmith.inputs import Array
from oddsmith.runtime.chance import below, derive, uniforms
from oddsmith.runtime.intrinsics import peek
from oddsmith.runtime.jit import helper
from oddsmith.runtime.simd import (
    arange,
    bits,
    cast,
    every_other,
    full,
    interleave,
    lane,
    largest,
    load,
    view,
    where,
)
from oddsmith.trees.layout import BINS, DIRECTION, ORDERED, PANEL, Layout, gradient_of, hessian_of

BARRED, ANY_BIN = -2, -1  # other entries of `offers` name the one bin that a lane may split at


@helper
def make_offers(offers: Array, node: Any, layout: Layout, rules: Any) -> None:
    """Say for each lane where this node may split it: column sampling, constraints, random thresholds."""
    left = 0
    for at in range(layout.features):
        left += (peek(layout.sets, at) & node.sets) != 0
    wanted = rules.features_a_node
    for at in range(layout.features):
        offer = BARRED
        if peek(layout.sets, at) & node.sets:
            if wanted >= left or below(derive(node.key, 2 * at + 2), left) < wanted:  # selection sampling
                wanted -= 1
                offer = ANY_BIN
                if rules.random_thresholds and layout.lanes[ORDERED, at]:
                    offer = 1 + below(derive(node.key, 2 * at + 3), max(1, layout.lanes[BINS, at] - 2))
            left -= 1
        offers[at] = offer


@helper
def search(
    best: Any, node: Any, histogram: Array, offers: Array, layout: Layout, panel: int, l2: float, rules: Any
) -> None:
    """Put the panel's best split into `best`, if it gains more than the one there."""
    if not bits(load(offers, panel * PANEL, PANEL) > BARRED):
        return
    start, stop = layout.panel_start[panel], layout.panel_start[panel + 1]
    has_missing = bits(load(histogram, start, PANEL) == 0) != (1 << PANEL) - 1
    for first_bin in range(1 + has_missing):  # missing values go left, and then right
        merits, bins = _sweep(node, histogram, offers, layout.lanes, panel, start, stop, first_bin, l2, rules)
        merit = largest(merits)
        if merit <= 0:
            continue
        gradient, hessian = float(gradient_of(node.sums)), hessian_of(node.sums) + l2
        gain = (merit - gradient * gradient * l2 / hessian) / (hessian + l2)
        if gain > best.gain:
            place = 0
            while lane(merits, place) < merit:
                place += 1
            best.gain, best.lane = gain, panel * PANEL + place
            _describe(best, node, histogram, layout.lanes, start + place, first_bin, lane(bins, place))


@helper
def _sweep(
    node: Any,
    histogram: Array,
    offers: Array,
    lanes: Array,
    panel: int,
    start: int,
    stop: int,
    first_bin: int,
    l2: float,
    rules: Any,
) -> tuple[Any, Any]:
    """Each lane's greatest merit, and the last bin on the left side of that split."""
    offer = load(offers, panel * PANEL, PANEL)
    anywhere = offer == ANY_BIN
    direction = cast(load(lanes[DIRECTION], panel * PANEL, PANEL), np.float32)
    ordered = load(lanes[ORDERED], panel * PANEL, PANEL)
    carried = interleave(ordered, ordered)  # a category's left side is its own bin alone
    gradient, hessian = gradient_of(node.sums), hessian_of(node.sums)
    least = np.int64(node.min_hessian)
    left = carried & 0
    merits, bins = full(np.float32(0), PANEL), full(np.int32(0), PANEL)
    at = bins + first_bin
    luck = uniforms(node.key, arange(PANEL) + panel * PANEL)
    favour, dice = 1 - luck * rules.feature_noise, view(luck, np.uint32) * 0x9E3779B1
    middle, spread = favour * (1 - rules.threshold_noise / 2), favour * (rules.threshold_noise * 2.0**-32)
    for cell in range(start + first_bin * PANEL, stop, PANEL):
        left = (left & carried) + view(load(histogram, cell, PANEL), np.int32)
        left_hessian, left_gradient = every_other(left, 0), every_other(left, 1)
        right_hessian = hessian - left_hessian
        a, b = cast(left_hessian, np.float32) + l2, cast(right_hessian, np.float32) + l2
        contrast = cast(left_gradient, np.float32) * b - cast(gradient - left_gradient, np.float32) * a
        dice += dice << 5
        dice += 0x9E3779B1
        merit = contrast / (a * b) * contrast * (middle + spread * cast(view(dice, np.int32), np.float32))
        allowed = (left_hessian >= least) & (right_hessian >= least) & (contrast * direction >= 0)
        better = allowed & (anywhere | (offer == at)) & (merit > merits)
        merits, bins = where(better, merit, merits), where(better, at, bins)
        at += 1
    return merits, bins


@helper
def _describe(
    best: Any, node: Any, histogram: Array, lanes: Array, first_cell: int, low: int, last: int
) -> None:
    if not lanes[ORDERED, best.lane]:
        best.low, best.span, best.left_sums = last, 0, peek(histogram, first_cell + last * PANEL)
        return
    sums = 0
    for code in range(low, last + 1):
        sums += peek(histogram, first_cell + code * PANEL)
    if last > 0:  # cut in the middle of the bins that the node leaves empty
        beyond = last + 1
        while beyond < lanes[BINS, best.lane] and peek(histogram, first_cell + beyond * PANEL) == 0:
            beyond += 1
        last = (last + beyond - 1) // 2 if beyond < lanes[BINS, best.lane] else beyond - 1
    if peek(histogram, first_cell) == 0:  # with none here to learn from, missing values join the larger side
        low = int(2 * hessian_of(sums) < hessian_of(node.sums))
    best.low, best.span, best.left_sums = low, last - low, sums
