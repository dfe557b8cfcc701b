"""Rows to leaves, and the leaves' values onto scores."""

from typing import Any

import numpy as np

from oddsmith.bins.codes import BLOCK
from oddsmith.inputs import Array
from oddsmith.runtime.intrinsics import peek, poke
from oddsmith.runtime.jit import helper, kernel
from oddsmith.runtime.simd import cast, full, load, lookup, store, where
from oddsmith.trees.forest import (
    FEATURE,
    FIELDS,
    FIRST_SPLIT,
    FIRST_VALUE,
    LEAF,
    LEFT,
    LOW,
    OUTPUT,
    SPAN,
    SPLITS,
    WIDTH,
    Packed,
)

_LANES = 16
_MOST_REPLAYED = 255  # leaf numbers must fit a byte


def scratch_for_leaves() -> Array:
    return np.zeros(2 * BLOCK, np.int32)


@helper
def goes_right(splits: Array, at: int, code: Any) -> Any:
    """Whether a code, or each of a vector of them, is outside the range of the split at offset `at`."""
    return (code - np.uint8(peek(splits, at + LOW))) & 255 > np.uint8(peek(splits, at + SPAN))


@helper
def find_leaves(leaves: Array, splits: Array, codes: Array, start: int, staged: bool) -> None:
    """Write the leaves of the block of rows at `start`. Staged codes have a line a split, not a feature."""
    if len(splits) > _MOST_REPLAYED:
        _descend(leaves, splits, codes, start, staged)
        return
    current, stride = full(np.uint8(0), BLOCK), codes.shape[1]
    for number in range(len(splits)):
        at = number * FIELDS
        line = number if staged else peek(splits, at + FEATURE)
        moved = goes_right(splits, at, load(codes, line * stride + start, BLOCK))
        current = where((current == peek(splits, at + LEAF)) & moved, number + 1, current)
    store(leaves, 0, cast(current, np.int32))


@helper
def _descend(leaves: Array, splits: Array, codes: Array, start: int, staged: bool) -> None:
    """Take all rows of a block down a large tree a level at a time, so that their loads overlap."""
    stride, walking = codes.shape[1], BLOCK
    for row in range(BLOCK):
        poke(leaves, row, ~0)
        poke(leaves, BLOCK + row, row)  # the rows still on their way
    while walking:
        count, walking = walking, 0
        for k in range(count):
            row = peek(leaves, BLOCK + k)
            number = ~peek(leaves, row)
            at = number * FIELDS
            line = number if staged else peek(splits, at + FEATURE)
            child = peek(splits, at + LEFT + goes_right(splits, at, peek(codes, line * stride + start + row)))
            poke(leaves, row, ~child)
            poke(leaves, BLOCK + walking, row)
            walking += child >= 0


@helper
def add_values(scores: Array, offset: int, leaves: Array, values: Array, first: int, count: int) -> None:
    for row in range(0, BLOCK, _LANES):
        found = cast(lookup(values, first, count, load(leaves, row, _LANES)), np.float64)
        store(scores, offset + row, load(scores, offset + row, _LANES) + found)


@helper
def add_tree(
    scores: Array, forest: Packed, index: int, codes: Array, start: int, staged: bool, leaves: Array
) -> None:
    """Add one tree to the (outputs, rows) scores of the block at `start`."""
    tree = forest.trees[index]
    count = tree[SPLITS] + 1
    find_leaves(
        leaves, forest.splits[tree[FIRST_SPLIT] : tree[FIRST_SPLIT] + count - 1], codes, start, staged
    )
    for k in range(tree[WIDTH]):
        offset = (tree[OUTPUT] + k) * scores.shape[1] + start
        add_values(scores, offset, leaves, forest.values, tree[FIRST_VALUE] + k * count, count)


@kernel
def add_forest(scores: Array, forest: Packed, codes: Array, rows: int, leaves: Array) -> None:
    """Add every tree, in order, to the first `rows` scores."""
    for start in range(0, rows, BLOCK):
        for index in range(len(forest.trees)):
            add_tree(scores, forest, index, codes, start, False, leaves)
