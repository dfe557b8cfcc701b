"""The trees' score for a lone row, none of whose codes is unseen.

A batch takes many rows through one tree at a time. Here one row goes through many trees at a time: a vector
has a lane for each tree, and step k applies split k of them all. Trees of like size share a vector. The lanes
hold bytes, so with more features or leaves than a byte can number, the trees are descended from their roots.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int32s, Int64s, Integers, UInt8s, UInt32s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.lookup import lookup
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import full, load, store, where
from oddsmith.engine.trees.arrays import FEATURE, LEAF, LEFT, LOW, N_SPLIT_FIELDS, SPAN, Trees
from oddsmith.engine.trees.plan import count_within, find_starts, round_for_exact_sums
from oddsmith.engine.trees.route import is_outside

N_BYTE_VALUES = 256

_LANES = 64
_CODES_PER_LOOKUP = 64
_STEP_SIZE = (LEAF + 1) * _LANES  # a vector each for FEATURE, LOW, SPAN and LEAF
_FEATURES, _LOWS, _SPANS, _LEAVES = range(0, _STEP_SIZE, _LANES)


class RowTrees:
    """Trees, arranged for a lone row. Each has a *slot* in an array of the leaves that the row reaches."""

    def __init__(self, trees: Trees, base_score: Floats) -> None:
        n_splits, outputs, widths, _, first_values = trees.packed.trees.T
        n_features = int(trees.splits[:, FEATURE].max(initial=0)) + 1
        order = np.argsort(-n_splits, kind="stable")
        slots = np.argsort(order)
        self._n_slots = round_up(len(trees), _LANES)
        self._is_in_lanes = max(n_splits.max(initial=0) + 1, n_features) <= N_BYTE_VALUES
        if self._is_in_lanes:
            self._routing: tuple[object, ...] = *_arrange_in_lanes(trees, n_splits[order], slots), n_features
        else:
            self._routing = _arrange_for_descent(trees, order[: np.count_nonzero(n_splits)], slots)

        # A summand is a tree's slot, and the start of its leaves' values for one output.
        owners = np.arange(len(trees)).repeat(widths)
        within = count_within(widths)
        summands = np.column_stack([slots[owners], first_values[owners] + within * (n_splits[owners] + 1)])
        summed_into = outputs[owners] + within
        self._sums = (
            summands[np.argsort(summed_into, kind="stable")].astype(np.uint32),
            np.bincount(summed_into, minlength=len(base_score)),
            round_for_exact_sums(trees.values),
            base_score,
        )

    def bind(self, scores: Floats, codes: UInt8s) -> Callable[[], None]:
        """Make a call that writes the scores. `codes` must be padded to at least `N_BYTE_VALUES`."""
        if self._is_in_lanes:
            leaves = aligned(self._n_slots, np.uint8)
            return partial(_score_in_lanes, scores, codes, leaves, *self._routing, *self._sums)
        leaves, reached = np.zeros((2, self._n_slots), np.int32)
        return partial(_score_by_descent, scores, codes, leaves, reached, *self._routing, *self._sums)


def _arrange_in_lanes(trees: Trees, sorted_sizes: Integers, slots: Integers) -> tuple[UInt8s, Int64s]:
    """Give the steps, and how many each vector of trees has. Padding sends no row to the right."""
    n_splits = sorted_sizes[slots]
    n_steps = sorted_sizes[::_LANES].copy()
    steps = aligned((int(n_steps.sum()), LEAF + 1, _LANES), np.uint8)
    steps[:, SPAN] = N_BYTE_VALUES - 1
    vectors, lanes = np.divmod(slots.repeat(n_splits), _LANES)
    steps[find_starts(n_steps)[vectors] + count_within(n_splits), :, lanes] = trees.splits[:, : LEAF + 1]
    return steps, n_steps


def _arrange_for_descent(trees: Trees, split_trees: Integers, slots: Integers) -> tuple[Int32s, Int32s]:
    """Give the splits and the roots. A link to a split is now its offset, and LEAF holds the tree's slot."""
    n_splits, _, _, first_splits, _ = trees.packed.trees.T
    splits = trees.splits.copy()
    links = splits[:, LEFT:]
    links[:] = np.where(links < 0, links, (links + first_splits.repeat(n_splits)[:, None]) * N_SPLIT_FIELDS)
    splits[:, LEAF] = slots.repeat(n_splits)
    return splits, (first_splits[split_trees] * N_SPLIT_FIELDS).astype(np.int32)


@kernel
def _score_in_lanes(
    scores: Floats,
    codes: UInt8s,
    leaves: UInt8s,
    steps: UInt8s,
    n_steps: Int64s,
    n_features: int,
    summands: UInt32s,
    n_summands: Int64s,
    values: Float32s,
    base_score: Floats,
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
    _sum_leaves(scores, leaves, summands, n_summands, values, base_score)


@kernel
def _score_by_descent(
    scores: Floats,
    codes: UInt8s,
    leaves: Int32s,
    reached: Int32s,
    splits: Int32s,
    roots: Int32s,
    summands: UInt32s,
    n_summands: Int64s,
    values: Float32s,
    base_score: Floats,
) -> None:
    """All trees go down one level at a time, so that their loads overlap. `reached` lists their splits."""
    n_unfinished = len(roots)
    for k in range(n_unfinished):
        poke(reached, k, peek(roots, k))
    while n_unfinished:
        n_listed = n_unfinished
        for k in range(n_listed):
            split = peek(reached, k)
            code = peek(codes, peek(splits, split + FEATURE))
            is_right = is_outside(code, peek(splits, split + LOW), peek(splits, split + SPAN))
            child = peek(splits, split + LEFT + is_right)
            poke(leaves, peek(splits, split + LEAF), ~child)  # if it is no leaf, a later level writes again
            poke(reached, k, child)
        n_unfinished = 0
        for k in range(n_listed):  # apart from the loop above, whose loads would wait for these stores
            child = peek(reached, k)
            poke(reached, n_unfinished, child)
            n_unfinished += child >= 0
    _sum_leaves(scores, leaves, summands, n_summands, values, base_score)


@helper
def _sum_leaves(
    scores: Floats, leaves: Array, summands: UInt32s, n_summands: Int64s, values: Float32s, base_score: Floats
) -> None:
    """The values add up exactly in any order, so two sums run side by side."""
    at = 0
    for output in range(len(n_summands)):
        total = 0.0
        other_total = 0.0
        for _ in range(peek(n_summands, output)):
            value = peek(values, peek(summands, at + 1) + peek(leaves, peek(summands, at)))
            total, other_total = other_total + value, total
            at += 2
        poke(scores, output, peek(base_score, output) + (total + other_total))
