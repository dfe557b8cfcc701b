"""The trees' score for a lone row, none of whose codes is unseen.

`route` takes many rows through one tree at a time. Here one row goes through many trees at a time: a vector
has a lane for each tree, and step k applies split k of them all. Trees of like size share a vector.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int32s, Int64s, UInt8s, UInt32s
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.lookup import lookup
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import full, load, store, where
from oddsmith.engine.trees.arrays import FEATURE, LEAF, SPAN, PackedTrees, Trees
from oddsmith.engine.trees.route import add_trees_to_row, is_outside, make_leaf_buffer

N_BYTE_VALUES = 256  # the lanes hold the numbers of features and leaves as bytes

_LANES = 64
_CODES_PER_LOOKUP = 64
_STEP_SIZE = (LEAF + 1) * _LANES
_FEATURES, _LOWS, _SPANS, _LEAVES = range(0, _STEP_SIZE, _LANES)


class TreesInLanes(NamedTuple):
    steps: UInt8s  # (n_steps, 4, _LANES): FEATURE, LOW, SPAN and LEAF. Padding sends no row to the right
    n_steps: Int64s  # by vector of trees
    summands: UInt32s  # (n, 2): a tree's lane, and the place of its leaves' values. By output, then by tree
    n_summands: Int64s  # by output

    @classmethod
    def from_trees(cls, trees: Trees, n_outputs: int) -> Self | None:
        """None if the features or the leaves are too many."""
        n_splits, outputs, widths, first_splits, first_values = trees.packed.trees.T
        if max(n_splits.max(initial=0), trees.splits[:, FEATURE].max(initial=0)) >= N_BYTE_VALUES:
            return None
        order = np.argsort(-n_splits, kind="stable")
        lanes = np.argsort(order)
        n_steps = n_splits[order[::_LANES]]
        steps = aligned((int(n_steps.sum()), LEAF + 1, _LANES), np.uint8)
        steps[:, SPAN] = N_BYTE_VALUES - 1
        shifts = (np.cumsum(n_steps) - n_steps)[lanes // _LANES] - first_splits  # from a split to its step
        step_of_split = np.arange(len(trees.splits)) + shifts.repeat(n_splits)
        steps[step_of_split, :, lanes.repeat(n_splits) % _LANES] = trees.splits[:, : LEAF + 1]

        owners = np.arange(len(trees)).repeat(widths)
        within = np.arange(len(owners)) - (np.cumsum(widths) - widths)[owners]
        summands = np.column_stack([lanes[owners], first_values[owners] + within * (n_splits[owners] + 1)])
        summed_into = outputs[owners] + within
        by_output = summands[np.argsort(summed_into, kind="stable")].astype(np.uint32)
        return cls(steps, n_steps, by_output, np.bincount(summed_into, minlength=n_outputs))


def bind_trees(
    scores: Floats, base_score: Floats, trees: Trees, in_lanes: TreesInLanes | None, codes: UInt8s
) -> Callable[[], None]:
    """Make a call that writes the scores. `codes` must be padded to at least `N_BYTE_VALUES`."""
    if in_lanes is None:
        return partial(_descend, scores, base_score, *trees.packed, codes[:, None], make_leaf_buffer())
    leaves = aligned(round_up(len(trees), _LANES), np.uint8)
    n_features = int(trees.splits[:, FEATURE].max(initial=0)) + 1
    return partial(_score, scores, base_score, *in_lanes, trees.values, codes, n_features, leaves)


@kernel
def _score(
    scores: Floats,
    base_score: Floats,
    steps: UInt8s,
    n_steps: Int64s,
    summands: UInt32s,
    n_summands: Int64s,
    values: Float32s,
    codes: UInt8s,
    n_features: int,
    leaves: UInt8s,
) -> None:
    at = 0
    for vector in range(len(n_steps)):
        current = full(np.uint8(0), _LANES)
        for step in range(peek(n_steps, vector)):
            features = load(steps, at + _FEATURES, _LANES)
            places = features & (_CODES_PER_LOOKUP - 1)
            found = lookup(codes, 0, n_features, places)
            for start in range(_CODES_PER_LOOKUP, n_features, _CODES_PER_LOOKUP):
                found = where(features >= start, lookup(codes, start, n_features - start, places), found)
            is_right = is_outside(found, load(steps, at + _LOWS, _LANES), load(steps, at + _SPANS, _LANES))
            current = where((current == load(steps, at + _LEAVES, _LANES)) & is_right, step + 1, current)
            at += _STEP_SIZE
        store(leaves, vector * _LANES, current)
    at = 0
    for output in range(len(n_summands)):
        total = peek(base_score, output)
        for _ in range(peek(n_summands, output)):  # in the trees' order, so as to round as a batch does
            total += peek(values, peek(summands, at + 1) + peek(leaves, peek(summands, at)))
            at += 2
        poke(scores, output, total)


@kernel
def _descend(
    scores: Floats,
    base_score: Floats,
    trees: Int64s,
    splits: Int32s,
    values: Float32s,
    codes: UInt8s,
    leaves: Int32s,
) -> None:
    for output in range(len(base_score)):
        poke(scores, output, peek(base_score, output))
    add_trees_to_row(scores, PackedTrees(trees, splits, values), codes, leaves)
