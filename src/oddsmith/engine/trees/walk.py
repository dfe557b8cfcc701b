"""Scoring rows with values that training never saw, and measuring the fractions for that.

Such a row goes down both sides of a split on that value, weighted by the fraction of training rows that
went each way. The result is the prediction averaged over what the value might have been.
"""

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int32s, UInt8s
from oddsmith.engine.bins.codes import BLOCK_ROWS, UNSEEN
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import full, load, store, where
from oddsmith.engine.trees.arrays import (
    FEATURE,
    LEAF,
    LEFT,
    N_SPLITS,
    RIGHT,
    PackedTrees,
    get_field,
    get_tree,
)
from oddsmith.engine.trees.route import find_leaves, goes_right

N_PARTIAL_SUMS = 4
_LANES = 16
_STRIP = 128  # rows that go through a tree together


def score_by_weights(
    packed: PackedTrees, fractions: Float32s, n_outputs: int, codes: UInt8s, n_rows: int
) -> Floats:
    """The (n_outputs, n_rows) sum of the trees, from each row's weight in every leaf."""
    scores = aligned((n_outputs, round_up(n_rows, _LANES)), np.float64)
    max_leaves = int(packed.trees[:, N_SPLITS].max(initial=0)) + 1
    weights = aligned((max_leaves, min(_STRIP, scores.shape[1])), np.float64)
    _add_weighted_leaves(scores, packed, fractions, codes, weights)
    return scores[:, :n_rows]


@kernel
def _add_weighted_leaves(
    scores: Floats, packed: PackedTrees, fractions: Float32s, codes: UInt8s, weights: Floats
) -> None:
    strip = weights.shape[1]
    for start in range(0, scores.shape[1], _STRIP):
        n_rows = min(strip, scores.shape[1] - start)
        for index in range(len(packed.trees)):
            tree = get_tree(packed, index)
            for row in range(0, n_rows, _LANES):
                store(weights, row, full(1.0, _LANES))
            for number in range(tree.n_splits):
                split = tree.first_split + number
                first_code = get_field(packed.splits, split, FEATURE) * codes.shape[1] + start
                left = get_field(packed.splits, split, LEAF) * strip
                right_fraction = 1 - np.float64(peek(fractions, split))
                for row in range(0, n_rows, _LANES):
                    code = load(codes, first_code + row, _LANES)
                    arrived = load(weights, left + row, _LANES)
                    if_seen = where(goes_right(packed.splits, split, code), arrived, 0)
                    sent_right = where(code == UNSEEN, arrived * right_fraction, if_seen)
                    store(weights, left + row, arrived - sent_right)
                    store(weights, (number + 1) * strip + row, sent_right)
            n_leaves = tree.n_splits + 1
            for k in range(tree.width):
                first_value = tree.first_value + k * n_leaves
                for row in range(0, n_rows, _LANES):
                    total = full(0.0, _LANES)
                    for leaf in range(n_leaves):
                        value = peek(packed.values, first_value + leaf)
                        total += load(weights, leaf * strip + row, _LANES) * value
                    at = (tree.output + k) * scores.shape[1] + start + row
                    store(scores, at, load(scores, at, _LANES) + total)


@kernel
def add_leaf_weights(
    totals: Floats, packed: PackedTrees, codes: UInt8s, weights: Floats, leaves: Int32s
) -> None:
    """Add each row's weight to its leaf in each tree. `totals` has the leaves of all trees, end to end.

    A leaf has `N_PARTIAL_SUMS` totals, which take turns, since an addition must wait for the last to its sum.
    """
    for start in range(0, len(weights), BLOCK_ROWS):
        for index in range(len(packed.trees)):
            tree = get_tree(packed, index)
            splits = packed.splits[tree.first_split : tree.first_split + tree.n_splits]
            find_leaves(leaves, splits, codes, start, False)
            first_leaf = tree.first_split + index  # each earlier tree has one leaf more than it has splits
            for row in range(min(BLOCK_ROWS, len(weights) - start)):
                at = (first_leaf + peek(leaves, row)) * N_PARTIAL_SUMS + (row & N_PARTIAL_SUMS - 1)
                poke(totals, at, peek(totals, at) + peek(weights, start + row))


@kernel
def set_left_fractions(
    fractions: Float32s, packed: PackedTrees, leaf_weights: Floats, split_weights: Floats
) -> None:
    """From the leaves' weights, the fraction of each split's that goes left. `split_weights` is zeros."""
    for index in range(len(packed.trees)):
        tree = get_tree(packed, index)
        first = tree.first_split
        for split in range(first + tree.n_splits - 1, first - 1, -1):  # children before their parents
            for side in LEFT, RIGHT:
                child = packed.splits[split, side]
                weight = split_weights[first + child] if child >= 0 else leaf_weights[first + index + ~child]
                split_weights[split] += weight
            fractions[split] = 1 - weight / split_weights[split]  # the last `weight` is the right child's
