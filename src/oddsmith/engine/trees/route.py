"""Sending rows to their leaves one tree at a time, as a fit does. No code may be unseen.

A tree of up to 255 splits is applied split by split to a whole block of rows, as one vector of bytes.
A larger tree is descended from the root.
"""

import numpy as np

from oddsmith.core.arrays import Array, Int32s, UInt8s
from oddsmith.engine.bins.codes import BLOCK_ROWS
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import peek, poke, prefetch
from oddsmith.engine.jit.lookup import lookup
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.simd import Vector, cast, full, load, store, where
from oddsmith.engine.trees.arrays import FEATURE, LEAF, LEFT, LOW, SPAN, PackedTrees, get_field, get_tree

_LANES = 64
_MAX_VECTOR_SPLITS = 255  # leaf numbers must fit a byte

# A leaf buffer has two sections, each with room for BLOCK_ROWS rows: their leaves (or ~split, on the way
# there), and a list of the rows that have not yet reached a leaf.
_UNFINISHED = BLOCK_ROWS
LEAF_BUFFER_SIZE = 2 * BLOCK_ROWS


def make_leaf_buffer() -> Int32s:
    return aligned(LEAF_BUFFER_SIZE, np.int32)


@helper
def is_outside(code: int | Vector, low: int | Vector, span: int | Vector) -> bool | Vector:
    """Whether a code, or each of a vector of them, is outside a split's range. One below it wraps around."""
    return (code - low) & 255 > span


@helper
def goes_right(splits: Int32s, split: int, code: int | Vector) -> bool | Vector:
    return is_outside(code, np.uint8(get_field(splits, split, LOW)), np.uint8(get_field(splits, split, SPAN)))


@helper
def find_leaves(leaves: Int32s, splits: Int32s, codes: UInt8s, start: int, by_split: bool) -> None:
    """Write the leaves of one tree for the block of rows at `start`.

    `codes[k]` holds the codes of feature k, or with `by_split` those of the feature of split k.
    """
    if len(splits) > _MAX_VECTOR_SPLITS:
        _descend(leaves, splits, codes, start, by_split)
        return
    current = full(np.uint8(0), BLOCK_ROWS)
    for split in range(len(splits)):
        feature = split if by_split else get_field(splits, split, FEATURE)
        first_code = feature * codes.shape[1] + start
        for row in range(BLOCK_ROWS, 2 * BLOCK_ROWS, 64):  # a processor cannot follow so many streams
            prefetch(codes, first_code + row)
        is_right = goes_right(splits, split, load(codes, first_code, BLOCK_ROWS))
        current = where((current == get_field(splits, split, LEAF)) & is_right, split + 1, current)
    store(leaves, 0, cast(current, np.int32))


@helper
def _descend(leaves: Int32s, splits: Int32s, codes: UInt8s, start: int, by_split: bool) -> None:
    """Take a block's rows to their leaves, all one level at a time, so that their loads overlap."""
    for row in range(BLOCK_ROWS):
        poke(leaves, row, ~0)
        poke(leaves, _UNFINISHED + row, row)
    n_unfinished = BLOCK_ROWS
    while n_unfinished:
        n_listed = n_unfinished
        n_unfinished = 0
        for k in range(n_listed):
            row = peek(leaves, _UNFINISHED + k)
            split = ~peek(leaves, row)
            feature = split if by_split else get_field(splits, split, FEATURE)
            code = peek(codes, feature * codes.shape[1] + start + row)
            child = get_field(splits, split, LEFT + goes_right(splits, split, code))
            poke(leaves, row, ~child)
            # Always list the row, and count it only if it goes on. That spares a branch.
            poke(leaves, _UNFINISHED + n_unfinished, row)
            n_unfinished += child >= 0


@helper
def add_tree(
    scores: Array, packed: PackedTrees, index: int, codes: UInt8s, start: int, by_split: bool, leaves: Int32s
) -> None:
    """Add one tree to the (n_outputs, padded rows) float32 or float64 scores of the block at `start`."""
    tree = get_tree(packed, index)
    n_leaves = tree.n_splits + 1
    splits = packed.splits[tree.first_split : tree.first_split + tree.n_splits]
    find_leaves(leaves, splits, codes, start, by_split)
    for k in range(tree.width):
        first_value = tree.first_value + k * n_leaves
        for row in range(0, BLOCK_ROWS, _LANES):
            values = lookup(packed.values, first_value, n_leaves, load(leaves, row, _LANES))
            at = (tree.output + k) * scores.shape[1] + start + row
            store(scores, at, load(scores, at, _LANES) + cast(values, scores.dtype))
