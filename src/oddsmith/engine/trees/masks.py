"""Scoring a batch with many trees, 512 rows at a time.

A *mask* has a bit for each of those rows. Bit j of its byte i is for row 64j + i. There are four steps:

1. Each distinct condition of the splits is tested once. That gives the mask of the rows that go right.
2. A split divides its parent's mask between its children, in two bitwise operations.
3. The masks of a *group* of up to 64 leaves become a byte for each row: the number of its leaf.
4. Leaf values are whole multiples of a unit. Each byte of them is looked up, and summed, on its own.

The sums are of integers, so the order of the trees does not matter. `plan.py` arranges trees for this.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith.core.arrays import Floats, Int32s, Int64s, UInt8s, UInt64s
from oddsmith.engine.bins.codes import BLOCK_ROWS
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.lookup import lookup
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import Vector, cast, full, interleave, load, store, view, where
from oddsmith.engine.trees.arrays import FEATURE, get_field
from oddsmith.engine.trees.route import goes_right

MASK_ROWS = 2 * BLOCK_ROWS
WORDS = 8  # of 64 bits, in a mask
MAX_GROUP_SIZE = 64
GROUP_MULTIPLE = 8
# A tree's masks. Its split k writes the two from FIRST_CHILD + 2k.
NO_ROWS, ALL_ROWS, FIRST_CHILD = range(3)
VALUE_BYTES = 8

_MASK_BYTES = 8 * WORDS
_LOOKUP_ROWS = 128
_LOOKUP_PAIRS = _LOOKUP_ROWS // 2
_MAX_TERMS = 256  # so many bytes can be summed in 16 bits


class Plan(NamedTuple):
    """Trees as `score` takes them. Masks are named by their offsets in words."""

    conditions: Int32s  # one split for each distinct condition
    steps: Int32s  # (n_splits, 2): the masks of each split's condition and of its parent
    groups: Int32s  # (n_groups, 3): the steps to take before it, its padded count of leaves, and its tables
    leaves: Int32s  # the masks of the groups' leaves. A row in none of a group's counts as in its first
    tables: Int32s  # (n_tables, 2): its offset in `values`, and VALUE_BYTES × its output + which byte it has
    values: UInt8s  # padded for `lookup`
    unit: float
    constants: Floats  # by output
    n_masks: int  # of the largest tree


class _Buffers(NamedTuple):
    conditions: UInt64s  # the mask of each
    masks: UInt64s  # of one tree
    leaves: UInt8s  # each row's leaf in one group
    sums: NDArray[np.uint16]  # (n_outputs × VALUE_BYTES, MASK_ROWS), as `_add_table` says
    n_terms: Int64s  # in each of those sums


def score(plan: Plan, codes: UInt8s, n_rows: int) -> Floats:
    """The (n_outputs, n_rows) sum of the trees."""
    n_sums = len(plan.constants) * VALUE_BYTES
    buffers = _Buffers(
        aligned((len(plan.conditions), WORDS), np.uint64),
        aligned((plan.n_masks, WORDS), np.uint64),
        aligned(MASK_ROWS, np.uint8),
        aligned((n_sums, MASK_ROWS), np.uint16),
        np.zeros(n_sums, np.int64),
    )
    buffers.masks[ALL_ROWS] = ~np.uint64(0)
    scores = aligned((len(plan.constants), round_up(n_rows, MASK_ROWS)), np.float64)
    scores[:] = plan.constants[:, None]
    _add_trees(scores, plan, codes, buffers)
    return scores[:, :n_rows]


@kernel
def _add_trees(scores: Floats, plan: Plan, codes: UInt8s, buffers: _Buffers) -> None:
    for start in range(0, scores.shape[1], MASK_ROWS):
        _test_conditions(buffers.conditions, plan.conditions, codes, start)
        first_step = first_leaf = first_table = 0
        for group in range(len(plan.groups)):
            n_steps = peek(plan.groups, 3 * group)
            n_leaves = peek(plan.groups, 3 * group + 1)
            n_tables = peek(plan.groups, 3 * group + 2)
            _divide_rows(buffers.masks, buffers.conditions, plan.steps, first_step, n_steps)
            _number_leaves(buffers.leaves, buffers.masks, plan.leaves, first_leaf, n_leaves)
            for table in range(first_table, first_table + n_tables):
                which: Any = np.int64(peek(plan.tables, 2 * table + 1))
                _add_table(
                    buffers.sums, which, plan.values, peek(plan.tables, 2 * table), n_leaves, buffers.leaves
                )
                poke(buffers.n_terms, which, peek(buffers.n_terms, which) + 1)
                if peek(buffers.n_terms, which) == _MAX_TERMS:
                    _move_sums(scores, start, buffers.sums, buffers.n_terms, which, plan.unit)
            first_step += n_steps
            first_leaf += n_leaves
            first_table += n_tables
        for which in range(len(buffers.n_terms)):
            if peek(buffers.n_terms, which):
                _move_sums(scores, start, buffers.sums, buffers.n_terms, which, plan.unit)


@helper
def _test_conditions(masks: UInt64s, conditions: Int32s, codes: UInt8s, start: int) -> None:
    # The codes may end after the first block. It is then read twice, and the second scores are not used.
    second_block = BLOCK_ROWS if start + BLOCK_ROWS < codes.shape[1] else 0
    for condition in range(len(conditions)):
        first = get_field(conditions, condition, FEATURE) * codes.shape[1] + start
        mask = full(np.uint8(0), _MASK_BYTES)
        for bit in range(8):
            at = first + (bit >> 2) * second_block + (bit & 3) * _MASK_BYTES
            is_right = goes_right(conditions, condition, load(codes, at, _MASK_BYTES))
            mask |= where(is_right, full(np.uint8(1 << bit), _MASK_BYTES), 0)
        store(masks, condition * WORDS, view(mask, np.uint64))


@helper
def _divide_rows(masks: UInt64s, conditions: UInt64s, steps: Int32s, first_step: int, n_steps: int) -> None:
    child = FIRST_CHILD * WORDS
    for step in range(first_step, first_step + n_steps):
        parent = load(masks, peek(steps, 2 * step + 1), WORDS)
        right = parent & load(conditions, peek(steps, 2 * step), WORDS)
        store(masks, child, parent ^ right)
        store(masks, child + WORDS, right)
        child += 2 * WORDS


@helper
def _number_leaves(numbers: UInt8s, masks: UInt64s, leaves: Int32s, first_leaf: int, n_leaves: int) -> None:
    """Write the number of each row's leaf. `bit2`, for one, is the mask of the rows in which it has bit 2."""
    bit0 = bit1 = bit2 = bit3 = bit4 = bit5 = none = full(np.uint64(0), WORDS)
    for first in range(0, n_leaves, GROUP_MULTIPLE):
        at = first_leaf + first
        leaf3 = load(masks, peek(leaves, at + 3), WORDS)
        leaf7 = load(masks, peek(leaves, at + 7), WORDS)
        leaves13 = load(masks, peek(leaves, at + 1), WORDS) | leaf3
        leaves57 = load(masks, peek(leaves, at + 5), WORDS) | leaf7
        leaves23 = load(masks, peek(leaves, at + 2), WORDS) | leaf3
        leaves67 = load(masks, peek(leaves, at + 6), WORDS) | leaf7
        last_four = load(masks, peek(leaves, at + 4), WORDS) | leaves57 | leaves67
        bit0 |= leaves13 | leaves57
        bit1 |= leaves23 | leaves67
        bit2 |= last_four
        all_eight = load(masks, peek(leaves, at), WORDS) | leaves13 | leaves23 | last_four
        bit3 |= all_eight & -(first >> 3 & 1)
        bit4 |= all_eight & -(first >> 4 & 1)
        bit5 |= all_eight & -(first >> 5 & 1)
    # Transpose each byte's 8 × 8 bits, by swapping single bits, then pairs, and then halves.
    bit0, bit1 = _swap_bits(bit0, bit1, 1)
    bit2, bit3 = _swap_bits(bit2, bit3, 1)
    bit4, bit5 = _swap_bits(bit4, bit5, 1)
    bit0, bit2 = _swap_bits(bit0, bit2, 2)
    bit1, bit3 = _swap_bits(bit1, bit3, 2)
    bit4, bit6 = _swap_bits(bit4, none, 2)
    bit5, bit7 = _swap_bits(bit5, none, 2)
    _store_swapped(numbers, 0, bit0, bit4)
    _store_swapped(numbers, 1, bit1, bit5)
    _store_swapped(numbers, 2, bit2, bit6)
    _store_swapped(numbers, 3, bit3, bit7)


@helper
def _swap_bits(first: Vector, second: Vector, n_bits: int) -> tuple[Vector, Vector]:
    """In each run of 2 × `n_bits`, swap the upper half of the first with the lower half of the second."""
    lower_halves = 0x0101010101010101 * (255 // ((1 << n_bits) + 1))  # bytes of 0x55, 0x33 or 0x0F
    differences = (first >> n_bits ^ second) & lower_halves
    return first ^ differences << n_bits, second ^ differences


@helper
def _store_swapped(numbers: UInt8s, place: int, first: Vector, second: Vector) -> None:
    first, second = _swap_bits(first, second, 4)
    store(numbers, place * _MASK_BYTES, view(first, np.uint8))
    store(numbers, (place + 4) * _MASK_BYTES, view(second, np.uint8))


@helper
def _add_table(
    sums: NDArray[np.uint16], which: int, values: UInt8s, offset: int, n_leaves: int, numbers: UInt8s
) -> None:
    """Add each row's byte. Two rows' bytes are summed as one word, and the second row's also on their own."""
    for row in range(0, MASK_ROWS, _LOOKUP_ROWS):
        pairs = view(lookup(values, offset, n_leaves, load(numbers, row, _LOOKUP_ROWS)), np.uint16)
        both = which * MASK_ROWS + row // 2
        second = both + MASK_ROWS // 2
        store(sums, both, load(sums, both, _LOOKUP_PAIRS) + pairs)
        store(sums, second, load(sums, second, _LOOKUP_PAIRS) + (pairs >> 8))


@helper
def _move_sums(
    scores: Floats, start: int, sums: NDArray[np.uint16], n_terms: Int64s, which: int, unit: float
) -> None:
    """Add one of the sums to the scores, and clear it."""
    factor = unit * (1 << 8 * (which % VALUE_BYTES))
    for row in range(0, MASK_ROWS, 16):
        both = which * MASK_ROWS + row // 2
        second = load(sums, both + MASK_ROWS // 2, 8)
        by_row = cast(interleave(load(sums, both, 8) - (second << 8), second), np.int32)
        at = which // VALUE_BYTES * scores.shape[1] + start + row
        store(scores, at, load(scores, at, 16) + cast(by_row, np.float64) * factor)
        store(sums, both, second ^ second)
        store(sums, both + MASK_ROWS // 2, second ^ second)
    poke(n_terms, which, 0)
