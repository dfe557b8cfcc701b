"""The trees' score for a lone row, none of whose codes is unseen.

A batch takes many rows through one tree at a time. Here one row goes through many trees at a time: a vector
has a lane for each tree, and step k applies split k of them all. Trees of like size share a vector. The lanes
hold bytes, so with more features or leaves than a byte can number, the trees are descended from their roots.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int32s, Int64s, Integers, UInt8s, UInt32s
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.lookup import lookup
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import full, load, store, where
from oddsmith.engine.trees.arrays import FEATURE, LEAF, N_SPLITS, SPAN, Trees
from oddsmith.engine.trees.descent import descend, make_nodes, write_keys
from oddsmith.engine.trees.plan import count_within, find_starts, round_for_exact_sums
from oddsmith.engine.trees.route import is_outside

N_BYTE_VALUES = 256

_LANES = 64
_CODES_PER_LOOKUP = 64
_STEP_SIZE = (LEAF + 1) * _LANES  # a vector each for FEATURE, LOW, SPAN and LEAF
_FEATURES, _LOWS, _SPANS, _LEAVES = range(0, _STEP_SIZE, _LANES)


class RowTrees:
    """Trees, arranged for a lone row. Each has a *slot* in an array of the leaves that the row reaches.

    They read the row's codes. Given the `bins` of all features, they read its numbers instead.
    """

    def __init__(self, trees: Trees, base_score: Floats, bins: NumberBins | None = None) -> None:
        n_splits, outputs, widths, _, first_values = trees.packed.trees.T
        order = np.argsort(-n_splits, kind="stable")
        slots = np.argsort(order)
        self._n_trees = len(trees)
        self._bins = bins
        self._is_in_lanes = bins is None and fits_lanes(trees)
        if self._is_in_lanes:
            self._lanes = *_arrange_in_lanes(trees, n_splits[order], slots), _count_features(trees)
        else:
            self._nodes = make_nodes(trees, slots, bins)

        # A summand is a tree's slot, and the start of its leaves' values for one output.
        owners = np.arange(len(trees)).repeat(widths)
        within = count_within(widths)
        summands = np.column_stack([slots[owners], first_values[owners] + within * (n_splits[owners] + 1)])
        summed_into = outputs[owners] + within
        self._sums: tuple[Any, ...] = (
            summands[np.argsort(summed_into, kind="stable")].astype(np.uint32),
            np.bincount(summed_into, minlength=len(base_score)),
            round_for_exact_sums(trees.values),
            base_score,
        )

    def bind(self, scores: Floats, row: Array) -> Callable[[], object]:
        """Make a call that writes the scores. Codes must be padded to at least `N_BYTE_VALUES`."""
        if self._is_in_lanes:
            lanes = aligned(round_up(self._n_trees, _LANES), np.uint8)
            return partial(_score_in_lanes, scores, row, lanes, *self._lanes, *self._sums)
        descent = np.zeros(self._n_trees, np.int32), self._nodes, np.zeros(2 * self._n_trees, np.int64)
        if self._bins is None:
            return partial(_score_codes, scores, row, *descent, *self._sums)
        had_missing = self._bins.had_missing.astype(np.uint8)
        keys = aligned(len(had_missing), np.int64)
        return partial(_score_numbers, scores, row, had_missing, keys, *descent, *self._sums)


def fits_lanes(trees: Trees) -> bool:
    return max(trees.table[:, N_SPLITS].max(initial=0) + 1, _count_features(trees)) <= N_BYTE_VALUES


def _count_features(trees: Trees) -> int:
    return int(trees.splits[:, FEATURE].max(initial=0)) + 1


def _arrange_in_lanes(trees: Trees, sorted_sizes: Integers, slots: Integers) -> tuple[UInt8s, Array]:
    """Give the steps, and how many each vector of trees has. Padding sends no row to the right."""
    n_splits = sorted_sizes[slots]
    n_steps = sorted_sizes[::_LANES].copy()
    steps = aligned((int(n_steps.sum()), LEAF + 1, _LANES), np.uint8)
    steps[:, SPAN] = N_BYTE_VALUES - 1
    vectors, lanes = np.divmod(slots.repeat(n_splits), _LANES)
    steps[find_starts(n_steps)[vectors] + count_within(n_splits), :, lanes] = trees.splits[:, : LEAF + 1]
    return steps, n_steps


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
def _score_codes(
    scores: Floats,
    codes: UInt8s,
    leaves: Int32s,
    nodes: Int64s,
    lists: Int64s,
    summands: UInt32s,
    n_summands: Int64s,
    values: Float32s,
    base_score: Floats,
) -> None:
    descend(leaves, nodes, codes, lists)
    _sum_leaves(scores, leaves, summands, n_summands, values, base_score)


@kernel
def _score_numbers(
    scores: Floats,
    numbers: Floats,
    had_missing: UInt8s,
    keys: Int64s,
    leaves: Int32s,
    nodes: Int64s,
    lists: Int64s,
    summands: UInt32s,
    n_summands: Int64s,
    values: Float32s,
    base_score: Floats,
) -> bool:
    """Give up at an unseen value."""
    if write_keys(keys, numbers, had_missing):
        return True
    descend(leaves, nodes, keys, lists)
    _sum_leaves(scores, leaves, summands, n_summands, values, base_score)
    return False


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
