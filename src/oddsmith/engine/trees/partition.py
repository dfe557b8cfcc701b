"""Row indices, sorted into the nodes of the tree that is growing.

`row_indices` is two lists. Nodes of even depth keep their rows in the first, and those of odd depth in the
second, so a split copies from one to the other and nothing is copied back. `node_ranges` has each node's
start and stop in its list. Two children share their parent's range. The left child's rows keep their order,
and the right child's are reversed, so a node's rows either rise or fall.
"""

import numpy as np

from oddsmith.core.arrays import Int64s, UInt8s, UInt32s
from oddsmith.engine.jit.compress import compress
from oddsmith.engine.jit.decorators import helper, inline
from oddsmith.engine.jit.intrinsics import count_ones, peek, poke, prefetch
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.simd import bits, load, store, take
from oddsmith.engine.trees.records import Split
from oddsmith.engine.trees.route import is_outside

_ALL_LANES = (1 << N_LANES) - 1
_PREFETCH_ROWS = 192
_NEAR_ROWS = 16  # rows this close share cache lines, and the processor fetches those ahead by itself


@inline
def get_node_rows(row_indices: UInt32s, node_ranges: Int64s, node: int, depth: int) -> UInt32s:
    return row_indices[depth % 2][node_ranges[node, 0] : node_ranges[node, 1]]


@helper
def partition(
    row_indices: UInt32s, node_ranges: Int64s, node: int, child: int, depth: int, split: Split, codes: UInt8s
) -> None:
    """Send a node's rows to nodes `child` (left) and `child + 1` (right). Its own list stays as it was."""
    source = row_indices[depth % 2]
    target = row_indices[1 - depth % 2]
    start, stop = node_ranges[node, 0], node_ranges[node, 1]
    low, span = np.uint8(split.low), np.uint8(split.span)
    left, right = start, stop - 1  # the next free places: the children fill the range from its two ends
    done = start
    is_spread = stop > start and abs(np.int64(source[stop - 1]) - source[start]) > _NEAR_ROWS * (stop - start)
    while stop - done >= 2 * N_LANES:  # both stores must fit between the two ends
        later = min(done + _PREFETCH_ROWS, stop - N_LANES)
        prefetch(codes, peek(source, later))
        if is_spread:
            for k in range(1, N_LANES):
                prefetch(codes, peek(source, later + k))
        left_bits = _ALL_LANES ^ bits(is_outside(take(codes, source, done, N_LANES), low, span))
        rows = compress(load(source, done, N_LANES), left_bits)
        store(target, left, rows)
        store(target, right - N_LANES + 1, rows)
        left += count_ones(left_bits)
        right += count_ones(left_bits) - N_LANES
        done += N_LANES
    for position in range(done, stop):
        # Write to both ends and move only one. That spares a branch that cannot be predicted.
        row = peek(source, position)
        poke(target, left, row)
        poke(target, right, row)
        goes_left = 1 - is_outside(peek(codes, row), low, span)
        left += goes_left
        right += goes_left - 1
    node_ranges[child, 0], node_ranges[child, 1] = start, left
    node_ranges[child + 1, 0], node_ranges[child + 1, 1] = left, stop
