"""The best split of a node, from its histogram, for a vector of features at a time.

With a = H_left + λ and b = H_right + λ, the second-order gain G_left²/a + G_right²/b − G²/(H + λ) is
(G_left·b − G_right·a)² / (a·b·(a + b)) plus a constant. That form has no cancellation, so float32 is
enough. Its bracket is the *contrast*, whose sign says which side scores higher. Since a + b is the same
for all splits of a node, they are compared by their *raw gain*, contrast² / (a·b).

Noise, where asked for, scales each raw gain down at random. Near-equal splits then take turns from tree
to tree, which smooths the ensemble, while a split that stands out still wins.
A stride smooths more: a node tries only one threshold in so many, from a random first one.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Float32s, Int32s, Int64s
from oddsmith.engine.jit import simd
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import count_ones, peek, poke, prefetch
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.random import hash_key, random_below, random_uniforms
from oddsmith.engine.jit.simd import Vector, arange, bits, cast, full, lane, load, store, view, where
from oddsmith.engine.trees.grow import Grower, can_split
from oddsmith.engine.trees.layout import LANE, PANEL, Layout
from oddsmith.engine.trees.records import Node, Split, TreeParams, get_gradient, get_hessian

_ALL_LANES = (1 << PANEL) - 1
_SCRAMBLE = 0x61C88647  # an odd number with well-mixed bits: 2^32 / φ²


class SplitContext(NamedTuple):
    """What a search needs to know besides the histogram."""

    node: Node
    l2: float  # in integer units
    threshold_noise: float
    stride: int


@helper
def start_search(best: Split, node: Node, weights: Float32s, params: TreeParams, layout: Layout) -> None:
    """Empty `best`, and give each lane a factor for its raw gains: 0 if a constraint or sampling bars it."""
    best.gain = 0
    if not can_split(node, params):
        return
    # Booleans are counted by arithmetic here, since branches on random draws cannot be predicted.
    n_candidates = 0
    for k in range(layout.n_features):
        is_allowed = (peek(layout.interaction_sets, k) & node.interaction_sets) != 0
        poke(weights, k, is_allowed)
        n_candidates += is_allowed
    n_wanted = params.n_features_per_node
    if n_wanted < n_candidates:  # selection sampling: take each with the chance n_wanted / n_candidates
        for k in range(layout.n_features):
            is_allowed = peek(weights, k) > 0
            key = hash_key(node.key, k + 2)  # counters 0 and 1 make the children's keys
            is_chosen = is_allowed & (random_below(key, n_candidates) < n_wanted)
            poke(weights, k, is_chosen)
            n_wanted -= is_chosen
            n_candidates -= is_allowed
    if params.feature_noise != 0:
        for k in range(0, layout.n_features, PANEL):
            factors = 1 - random_uniforms(node.key, arange(PANEL) + k) * params.feature_noise
            store(weights, k, load(weights, k, PANEL) * factors)


@helper
def search_panels(
    best: Split,
    node: Node,
    histogram: Int64s,
    weights: Float32s,
    grower: Grower,
    layout: Layout,
    panels: range,
) -> None:
    """Put the node's best split within some panels into `best`, if it gains more than the one there."""
    params = grower.params
    if can_split(node, params):
        context = SplitContext(node, params.l2 * grower.state.scale, params.threshold_noise, params.stride)
        for panel in panels:
            search_panel(best, context, histogram, weights, layout, panel)


@helper
def search_panel(
    best: Split, context: SplitContext, histogram: Int64s, lane_weights: Float32s, layout: Layout, panel: int
) -> None:
    sums = histogram[peek(layout.panel_starts, panel) : peek(layout.panel_starts, panel + 1)]
    gradient = float(get_gradient(context.node.grad_hess))
    hessian = get_hessian(context.node.grad_hess) + context.l2
    # Missing values are in bin 0. A scan from there sends them left, and a scan from bin 1 right.
    has_missing = bits(load(sums, 0, PANEL) == 0) != _ALL_LANES
    low = high = -1
    for first_bin in range(2 if has_missing else 1):
        for first_lane in range(panel * PANEL, (panel + 1) * PANEL, N_LANES):
            weights = load(lane_weights, first_lane, N_LANES)
            if not bits(weights > 0):
                continue
            raw_gains, last_bins = _scan_bins(context, sums, weights, layout.lanes, first_lane, first_bin)
            raw_gain = simd.reduce_max(raw_gains)
            gain = (raw_gain - gradient * gradient * context.l2 / hessian) / (hessian + context.l2)
            if gain > best.gain:
                is_best = bits(raw_gains == raw_gain)
                k = count_ones(~is_best & (is_best - 1))  # the first of those lanes
                best.gain = gain
                best.lane = first_lane + k
                low, high = first_bin, lane(last_bins, k)
    if low >= 0:
        _set_range(best, context.node.grad_hess, sums[best.lane % PANEL :], layout.lanes, low, high)


@helper
def _scan_bins(
    context: SplitContext, sums: Int64s, weights: Vector, lanes: Int32s, first_lane: int, first_bin: int
) -> tuple[Vector, Vector]:
    """For some lanes of a panel: the greatest raw gain, and the last bin on the left side of that split."""
    n_lanes = lanes.shape[1]
    direction = cast(load(lanes, LANE.direction * n_lanes + first_lane, N_LANES), np.float32)
    is_constrained = bits(direction * direction > 0) != 0
    ordered = load(lanes, LANE.ordered * n_lanes + first_lane, N_LANES)
    carry_mask = simd.interleave(ordered, ordered)  # a category's left side is its own bin alone
    gradient, hessian = get_gradient(context.node.grad_hess), get_hessian(context.node.grad_hess)
    min_hessian = int(context.node.min_hessian)

    # `noise` is a random int32 in each lane. It gives factors from weight · (1 − threshold_noise) to weight.
    noise = view(random_uniforms(~context.node.key, arange(N_LANES) + first_lane), np.int32) * _SCRAMBLE
    mean_factor = weights * (1 - context.threshold_noise / 2)
    noise_scale = weights * (context.threshold_noise * 2.0**-32)
    n_skipped = random_below(context.node.key, context.stride)
    strides_from = len(sums)
    if context.stride > 1:
        strides_from = PANEL * peek(lanes, LANE.n_unstrided_bins * n_lanes + first_lane)

    left = view(full(np.int64(0), N_LANES), np.int32)  # each lane's hessian and gradient, side by side
    best_gains = full(np.float32(0), N_LANES)
    best_bins = full(np.int32(0), N_LANES)
    bins = best_bins + first_bin
    at = first_bin * PANEL + first_lane % PANEL
    while at < len(sums):
        for ahead in range(0, N_LANES, 8):  # a wide table's histograms do not fit the cache
            prefetch(sums, at + ahead + 4 * len(sums))
        left = (left & carry_mask) + view(load(sums, at, N_LANES), np.int32)
        if at >= strides_from:
            for _ in range(min(n_skipped, (len(sums) - 1 - at) // PANEL)):
                bins += 1
                at += PANEL
                left += view(load(sums, at, N_LANES), np.int32)
            n_skipped = context.stride - 1
        left_hessian, left_gradient = simd.every_other(left, 0), simd.every_other(left, 1)
        right_hessian = hessian - left_hessian
        a = cast(left_hessian, np.float32) + context.l2
        b = cast(right_hessian, np.float32) + context.l2
        contrast = cast(left_gradient, np.float32) * b - cast(gradient - left_gradient, np.float32) * a
        raw_gains = contrast / (a * b) * contrast
        if context.threshold_noise != 0:
            noise = noise + (noise << 5) + _SCRAMBLE  # one step of a linear congruential generator
            raw_gains *= mean_factor + noise_scale * cast(noise, np.float32)
        else:
            raw_gains *= weights
        if is_constrained:
            raw_gains = where(contrast * direction >= 0, raw_gains, 0)
        smaller_hessian = where(left_hessian < right_hessian, left_hessian, right_hessian)
        raw_gains = where(smaller_hessian >= min_hessian, raw_gains, 0)
        is_better = raw_gains > best_gains
        best_gains = where(is_better, raw_gains, best_gains)
        best_bins = where(is_better, bins, best_bins)
        bins += 1
        at += PANEL
    return best_gains, best_bins


@helper
def _set_range(best: Split, grad_hess: int, sums: Int64s, lanes: Int32s, low: int, high: int) -> None:
    """Fill in the codes that go left, bins `low` to `high`, and their sum. Bin k is at `sums[k * PANEL]`."""
    if not lanes[LANE.ordered, best.lane]:
        best.low, best.span = high, 0
        best.left_grad_hess = peek(sums, high * PANEL)
        return
    left = 0
    for code in range(low, high + 1):
        left += peek(sums, code * PANEL)
    # Cut in the middle of the bins that the node leaves empty: between rows in bins 3 and 10, after bin 6.
    n_bins = lanes[LANE.n_bins, best.lane]
    before, after = high, high + 1
    while before > 0 and peek(sums, before * PANEL) == 0:
        before -= 1
    while after < n_bins and peek(sums, after * PANEL) == 0:
        after += 1
    if before == 0:  # only missing values go left
        high = 0
    elif after == n_bins:  # only missing values go right
        high = n_bins - 1
    else:
        high = (before + after - 1) // 2
    if peek(sums, 0) == 0:  # with no missing values here to learn from, they join the larger side
        low = 1 if 2 * get_hessian(left) < get_hessian(grad_hess) else 0
    best.low, best.span = low, high - low
    best.left_grad_hess = left
