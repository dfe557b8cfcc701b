"""Arranging trees for `masks.score`, for rows that all have unseen values in the same features, or in none.

Such rows go down both sides of a split on one of those features. So the split is dropped, and the leaves
below it are weighted. A row can then reach several leaves of a tree, and the leaves are sorted into *layers*,
in each of which it reaches one at most. A side that is the same for every row needs no layer: its value is
added to the leaves of the other side.
"""

import math

import numpy as np

from oddsmith.core.arrays import Array, Bools, Float32s, Floats, Int32s, Integers, UInt8s
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.lookup import LOOKUP_PADDING
from oddsmith.engine.trees.arrays import FEATURE, LEAF, LOW, SPAN, PackedTrees, Trees, get_field, get_tree
from oddsmith.engine.trees.masks import (
    ALL_ROWS,
    FIRST_CHILD,
    GROUP_MULTIPLE,
    MAX_GROUP_SIZE,
    NO_ROWS,
    VALUE_BYTES,
    WORDS,
    Plan,
)

_EXACT_UNIT = 2.0**-40
_MAX_VALUE_BITS = 55  # with a sign, seven bytes
_NO_LAYER = -1  # for a leaf whose value is added to others


def make_plan(trees: Trees, fractions: Float32s, n_outputs: int, unseen_features: tuple[int, ...]) -> Plan:
    """`fractions` is by split, as `set_left_fractions` gives it."""
    n_splits, outputs, widths, _, first_values = trees.packed.trees.T
    n_leaves = n_splits + 1
    max_leaves = int(n_leaves.max(initial=1))
    is_dropped = np.isin(trees.splits[:, FEATURE], unseen_features)
    parents = np.empty(len(trees.splits), np.int32)
    n_layers = np.empty((len(trees.splits), 2), np.int32)
    masks, layers = np.zeros((2, n_leaves.sum()), np.int32)
    _trace_leaves(parents, n_layers, masks, layers, trees.packed, is_dropped)
    values = np.append(trees.values, 0.0)  # the padding of a group takes this last value
    if is_dropped.any():
        _weigh_leaves(values, trees.packed, fractions, is_dropped, n_layers, *np.empty((3, max_leaves)))

    leaf_trees = np.arange(len(trees)).repeat(n_leaves)
    group_trees, sizes, leaves = _group_leaves(leaf_trees, layers)
    split_trees = np.arange(len(trees)).repeat(n_splits)
    n_steps = np.zeros_like(sizes)  # a tree's steps come before its first group
    n_steps[_find_run_starts(group_trees)] = np.bincount(split_trees[~is_dropped], minlength=len(trees))
    conditions, by_split = _find_conditions(trees.splits[~is_dropped])

    # A group has a table of values for each output of its tree.
    table_groups = np.arange(len(sizes)).repeat(widths[group_trees])
    table_trees = group_trees[table_groups]
    within_tree = count_within(widths[group_trees])
    table_sizes = sizes[table_groups]
    entries = leaves[find_starts(sizes)[table_groups].repeat(table_sizes) + count_within(table_sizes)]
    shifts = (first_values - find_starts(n_leaves))[table_trees] + within_tree * n_leaves[table_trees]
    table_values = values[np.where(entries < 0, -1, entries + shifts.repeat(table_sizes))]

    value_bytes, least_values, unit = _split_into_bytes(table_values, table_sizes)
    table_starts = find_starts(table_sizes)
    tables, byte_numbers = np.nonzero(np.bitwise_or.reduceat(value_bytes, table_starts, axis=1).T)
    table_outputs = outputs[table_trees] + within_tree
    offsets = byte_numbers * len(table_values) + table_starts[tables]
    return Plan(
        conditions,
        _join_columns(by_split * WORDS, parents[~is_dropped] * WORDS),
        _join_columns(n_steps, sizes, np.bincount(table_groups[tables], minlength=len(sizes))),
        np.where(leaves < 0, NO_ROWS, masks[leaves]) * np.int32(WORDS),
        _join_columns(offsets, table_outputs[tables] * VALUE_BYTES + byte_numbers),
        np.append(value_bytes, np.zeros(LOOKUP_PADDING, np.uint8)),
        unit,
        constants=np.bincount(table_outputs, least_values, n_outputs).astype(float),
        n_masks=FIRST_CHILD + 2 * max_leaves,
    )


def round_for_exact_sums(values: Array) -> Array:
    """Round to multiples of `_EXACT_UNIT`, which add up exactly in float64, in any order."""
    return (np.rint(values.astype(float) / _EXACT_UNIT) * _EXACT_UNIT).astype(values.dtype)


def find_starts(sizes: Integers) -> Integers:
    return np.cumsum(sizes) - sizes


def count_within(sizes: Integers) -> Integers:
    """0, 1, 2, 0, 1 for the sizes 3 and 2."""
    return np.arange(sizes.sum()) - find_starts(sizes).repeat(sizes)


def _find_run_starts(sorted_keys: Integers) -> Integers:
    return np.flatnonzero(np.diff(sorted_keys, prepend=-1))


def _join_columns(*columns: Integers) -> Int32s:
    return np.stack(columns, axis=1, dtype=np.int32)


def _find_conditions(splits: Int32s) -> tuple[Int32s, Integers]:
    """One split for each distinct condition, in the order of the features, and each split's number there."""
    keys = splits[:, FEATURE].astype(np.int64) << 16 | splits[:, LOW] << 8 | splits[:, SPAN]
    distinct, by_split = np.unique(keys, return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[by_split] = np.arange(len(splits))
    return splits[examples], by_split


def _group_leaves(leaf_trees: Integers, layers: Int32s) -> tuple[Integers, Integers, Integers]:
    """Cut the layers into groups. Give each group's tree and size, and all their leaves, with -1 for none.

    A row may be in none of a group's leaves, unless its tree has no other group. The group then starts
    with -1, for such rows.
    """
    keys = leaf_trees << 32 | layers
    leaves = np.flatnonzero(layers != _NO_LAYER)
    leaves = leaves[np.argsort(keys[leaves], kind="stable")]
    layer_starts = _find_run_starts(keys[leaves])
    layer_sizes = np.diff(layer_starts, append=len(leaves))
    layer_trees = leaf_trees[leaves[layer_starts]]
    is_partial = (np.bincount(layer_trees)[layer_trees] > 1) | (layer_sizes > MAX_GROUP_SIZE)
    capacities = MAX_GROUP_SIZE - is_partial
    n_groups = -(-layer_sizes // capacities)
    group_layers = np.arange(len(layer_sizes)).repeat(n_groups)
    n_left = layer_sizes[group_layers] - count_within(n_groups) * capacities[group_layers]
    counts = np.minimum(n_left, capacities[group_layers])
    sizes = -(-(counts + is_partial[group_layers]) // GROUP_MULTIPLE) * GROUP_MULTIPLE
    padded = np.full(sizes.sum(), -1)
    padded[(find_starts(sizes) + is_partial[group_layers]).repeat(counts) + count_within(counts)] = leaves
    return layer_trees[group_layers], sizes, padded


def _split_into_bytes(values: Floats, table_sizes: Integers) -> tuple[UInt8s, Floats, float]:
    """Write each value as its table's least plus a count of the largest unit that divides them all.

    Return the (n_bytes, n_values) bytes of the counts, lowest first; each table's least value; and the unit.
    """
    _, exponent = math.frexp(np.abs(values).max(initial=0))
    unit = 2.0 ** (exponent - _MAX_VALUE_BITS)
    counts = np.rint(values / unit).astype(np.int64)
    least = np.minimum.reduceat(counts, find_starts(table_sizes))
    counts -= least.repeat(table_sizes)
    used_bits = int(np.bitwise_or.reduce(counts)) or 1
    n_unused = (used_bits & -used_bits).bit_length() - 1  # below the lowest used bit
    shifts = range(n_unused, used_bits.bit_length(), 8)
    return (
        np.array([(counts >> shift).astype(np.uint8) for shift in shifts]),
        least * unit,
        unit * 2**n_unused,
    )


@kernel
def _trace_leaves(
    parents: Int32s, n_layers: Int32s, masks: Int32s, layers: Int32s, packed: PackedTrees, is_dropped: Bools
) -> None:
    """Find each split's parent and the layers that its two sides need, and each leaf's mask and layer."""
    for index in range(len(packed.trees)):
        tree = get_tree(packed, index)
        first_leaf = tree.first_split + index
        for split in range(tree.first_split + tree.n_splits - 1, tree.first_split - 1, -1):
            left = first_leaf + get_field(packed.splits, split, LEAF)
            n_left = peek(layers, left)  # going up, this holds the count of layers below each leaf's place
            n_right = peek(layers, split + index + 1)
            poke(n_layers, 2 * split, n_left)
            poke(n_layers, 2 * split + 1, n_right)
            poke(layers, left, n_left + n_right if is_dropped[split] else max(n_left, n_right, 1))
        poke(layers, first_leaf, 0)
        poke(masks, first_leaf, ALL_ROWS)
        child = FIRST_CHILD
        for split in range(tree.first_split, tree.first_split + tree.n_splits):
            left = first_leaf + get_field(packed.splits, split, LEAF)
            right = split + index + 1
            poke(parents, split, peek(masks, left))
            poke(masks, right, peek(masks, left))
            poke(layers, right, peek(layers, left))
            if not is_dropped[split]:
                poke(masks, left, child)
                poke(masks, right, child + 1)
                child += 2
            elif peek(n_layers, 2 * split + 1) == 0:
                poke(layers, right, _NO_LAYER)
            elif peek(n_layers, 2 * split) == 0:
                poke(layers, left, _NO_LAYER)
            else:
                poke(layers, right, peek(layers, left) + peek(n_layers, 2 * split))


@kernel
def _weigh_leaves(
    values: Floats,
    packed: PackedTrees,
    fractions: Float32s,
    is_dropped: Bools,
    n_layers: Int32s,
    left_means: Floats,
    weights: Floats,
    added: Floats,
) -> None:
    """Weigh each leaf's value, and add those of the sides that have no layer. The last three are buffers."""
    for index in range(len(packed.trees)):
        tree = get_tree(packed, index)
        n_leaves = tree.n_splits + 1
        for first in range(tree.first_value, tree.first_value + tree.width * n_leaves, n_leaves):
            means = values[first : first + n_leaves]  # of the leaves below the split that made each leaf
            for number in range(tree.n_splits - 1, -1, -1):
                left = get_field(packed.splits, tree.first_split + number, LEAF)
                fraction = np.float64(fractions[tree.first_split + number])
                left_means[number] = means[left]
                means[left] = fraction * means[left] + (1 - fraction) * means[number + 1]
            weights[0] = 1
            added[0] = 0
            for number in range(tree.n_splits):
                split = tree.first_split + number
                left = get_field(packed.splits, split, LEAF)
                right = number + 1
                weights[right] = weights[left]
                added[right] = added[left]
                if is_dropped[split]:
                    weights[left] *= fractions[split]
                    weights[right] -= weights[left]
                    if n_layers[split, 1] == 0:
                        added[left] += weights[right] * means[right]
                    elif n_layers[split, 0] == 0:
                        added[right] += weights[left] * left_means[number]
                    else:
                        added[right] = 0
            for leaf in range(n_leaves):
                values[first + leaf] = added[leaf] + weights[leaf] * peek(packed.values, first + leaf)
