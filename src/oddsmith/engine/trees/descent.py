"""Taking a lone row down many trees from their roots, a level at a time, so that the loads overlap.

A *node* sends a row to its first child if the row's input for FEATURE is from LOW to LOW + SPAN, and
otherwise to the next node after that child. A leaf is a node that sends every row to itself.

The inputs are bin codes, or else *keys*: integers in the same order as the row's numbers, with the least
integer for NaN. Keys take far less time to make than codes, which matters with hundreds of columns.
"""

from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int32s, Int64s, Integers, UInt8s
from oddsmith.engine.bins.codes import MISSING
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.trees import arrays

_N_FIELDS = 4
_FEATURE, _LOW, _SPAN, _FIRST_CHILD = range(_N_FIELDS)
_SLOT_SHIFT = 32  # in place of LOW, a leaf has its tree's slot above these bits, and its own number in them
_LEVELS_PER_PASS = 3  # between two looks at which trees have finished
_MISSING_KEY = np.iinfo(np.int64).min
_MAX_KEY = np.iinfo(np.int64).max


def make_nodes(trees: arrays.Trees, slots: Integers, bins: NumberBins | None) -> Int64s:
    """List the roots, and then each split's two children. With `bins`, the nodes take keys, not codes."""
    features, lows, spans = trees.splits[:, : arrays.LEAF].T.astype(np.int64)
    if bins is not None:
        lows, spans = _find_key_ranges(bins, features, lows, lows + spans)
    first_children = len(trees) + 2 * np.arange(len(trees.splits))

    n_splits, _, _, first_splits, _ = trees.packed.trees.T
    links = np.append(np.where(n_splits, 0, ~0), trees.splits[:, arrays.LEFT :])
    owners = np.append(np.arange(len(trees)), np.arange(len(trees)).repeat(2 * n_splits))
    nodes = aligned((len(links), _N_FIELDS), np.int64)
    nodes[:, _LOW] = slots[owners] << _SLOT_SHIFT | ~links
    nodes[:, _SPAN] = -1  # read without a sign, this is the largest integer
    nodes[:, _FIRST_CHILD] = np.arange(len(links))
    splits = (first_splits[owners] + links)[links >= 0]
    nodes[links >= 0] = np.column_stack([features, lows, spans, first_children])[splits]
    return nodes


def _find_key_ranges(
    bins: NumberBins, features: Integers, first_codes: Integers, last_codes: Integers
) -> tuple[Int64s, Int64s]:
    edge_keys = np.append(_to_key(bins.edges.view(np.int64)), _MAX_KEY)

    def find_last_keys(codes: Integers) -> Int64s:
        places = np.where(codes <= bins.counts[features], bins.first_edges[features] + codes - 1, -1)
        return np.where(codes == MISSING, _MISSING_KEY, edge_keys[np.maximum(places, -1)])

    below = find_last_keys(first_codes - 1)
    highs = find_last_keys(last_codes)
    is_empty = (first_codes > MISSING) & (below == highs)
    lows = np.where(first_codes == MISSING, _MISSING_KEY, below + 1)
    return np.where(is_empty, _MAX_KEY, lows), np.where(is_empty, 0, highs - lows)  # no number has that key


@helper
def _to_key(bits: Any) -> Any:
    """From the bits of one float64, or of an array of them. Both zeros have the key 0."""
    sign = bits >> 63
    return (bits & _MAX_KEY ^ sign) - sign


@helper
def write_keys(keys: Int64s, values: Floats, had_missing: UInt8s) -> bool:
    """Tell whether a value is missing where training had none."""
    has_unseen = False
    for feature in range(len(keys)):
        value = peek(values, feature)
        is_missing = value != value
        poke(keys, feature, _MISSING_KEY if is_missing else _to_key(np.float64(value).view(np.int64)))
        has_unseen |= is_missing & (peek(had_missing, feature) == 0)
    return has_unseen


@helper
def descend(leaves: Int32s, nodes: Int64s, inputs: Array, lists: Int64s) -> None:
    """Write each tree's leaf in its slot. `lists` has room for the unfinished nodes, and then the leaves."""
    n_trees = len(leaves)
    for tree in range(n_trees):
        poke(lists, tree, tree)
    n_unfinished = n_trees
    while n_unfinished:
        n_listed = n_unfinished
        for _ in range(_LEVELS_PER_PASS):
            for k in range(n_listed):
                at = peek(lists, k) * _N_FIELDS
                above_low = peek(inputs, peek(nodes, at + _FEATURE)) - peek(nodes, at + _LOW)
                is_outside = np.uint64(above_low) > np.uint64(peek(nodes, at + _SPAN))
                poke(lists, k, peek(nodes, at + _FIRST_CHILD) + is_outside)
        # Each node is written to both lists, and counted in one. That spares a branch.
        n_unfinished = 0
        finished = 2 * n_trees - n_listed
        for k in range(n_listed):
            node = peek(lists, k)
            poke(lists, n_unfinished, node)
            poke(lists, finished + k - n_unfinished, node)
            n_unfinished += peek(nodes, node * _N_FIELDS + _FIRST_CHILD) != node
    for k in range(n_trees, 2 * n_trees):
        slot_and_leaf = peek(nodes, peek(lists, k) * _N_FIELDS + _LOW)
        poke(leaves, slot_and_leaf >> _SLOT_SHIFT, slot_and_leaf & (1 << _SLOT_SHIFT) - 1)
