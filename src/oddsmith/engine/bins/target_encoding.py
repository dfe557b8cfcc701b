"""Ordered target encoding: a category is replaced by how common a class is among its rows.

A row's encoding must not depend on its own label. So the rows are divided into blocks, at random or by time,
and each block is encoded from the blocks before it. These are the ordered target statistics of Prokhorenkova
et al. (2018), "CatBoost: unbiased boosting with categorical features", taken a block at a time. Encoding
from all the other blocks would leak: their rate is low just when the block's own is high, and trees learn it.

For one category and one class, with the validation rows as a last block that has no weight:

    block                        0    1    2    validation
    weight of its rows           4    2    3    0               `TargetStats.sum_by_block`
    weight of those in the class 1    2    0    0
    earlier weight               0    4    6    9               `sum_earlier_blocks`
    earlier weight in the class  0    1    3    3

The category's rows in block 2 are encoded from 3 in 6. Validation rows and new rows get 3 in 9. Block sums
add up over partitions, so a partitioned table gets the same encoding as one in memory.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Int64s, Integers
from oddsmith.core.rows import RowMetadata
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke

_MAX_ENCODED_CLASSES = 8
_SMOOTHING = 6.0  # every category starts with this many rows' worth of the overall prevalence


def choose_encoded_classes(class_counts: Integers) -> Integers:
    """The classes that get a target encoding: the second of two, or else the commonest."""
    if len(class_counts) == 2:
        return np.array([1])
    return np.sort(np.argsort(-class_counts, kind="stable")[:_MAX_ENCODED_CLASSES])


@dataclass(frozen=True)
class TargetStats:
    """The labels that one fold's encodings may learn from, and the block of each row."""

    weights: Floats  # 0 for a row that is not for training
    events: Floats  # (n_encoded_classes, n_rows): the row's weight if it is of that class, and otherwise 0
    blocks: Int64s
    n_blocks: int

    @classmethod
    def from_labels(
        cls, metadata: RowMetadata, is_training: Bools, classes: Integers, blocks: Integers, n_blocks: int
    ) -> "TargetStats":
        """For the encoded `classes`. Class weights only steer the trees, so they have no part here."""
        # Multiples of 2**-16 add up exactly, in any order.
        rounded = 1.0 if metadata.weights is None else np.round(metadata.weights * 2.0**16) * 2.0**-16
        used = np.where(is_training, rounded, 0.0)
        blocks = np.where(used > 0, blocks, n_blocks)  # all other rows form a last block
        return cls(
            used,
            (metadata.labels == classes[:, None]) * used,
            blocks.astype(np.int64, copy=False),
            n_blocks + 1,
        )

    def sum_by_block(self, indices: Integers, n_categories: int, n_classes: int) -> Floats:
        """(1 + n_classes, n_blocks, n_categories): the sums of the weights, then of each class's events."""
        indices = indices.astype(np.int64)
        sums = np.zeros((1 + n_classes, self.n_blocks, n_categories))
        for out, values in zip(sums, [self.weights, *self.events[:n_classes]], strict=True):
            _add_by_block(out, self.blocks, indices, values)
        return sums

    def sum_earlier_by_row(self, indices: Integers, n_categories: int, n_classes: int) -> list["Sums"]:
        """What each row would look up in `sum_earlier_blocks` of `sum_by_block`, without those tables."""
        indices = indices.astype(np.int64)
        order, ends = self._rows_by_block
        found = []
        for values, totals in zip(
            [self.weights, *self.events[:n_classes]], self._earlier_totals, strict=False
        ):
            found.append(Sums(np.empty(len(indices)), totals))
            _sum_earlier_rows(found[-1].category, np.zeros(n_categories), order, ends, indices, values)
        return found

    @cached_property
    def _rows_by_block(self) -> tuple[Int64s, Int64s]:
        order = np.argsort(self.blocks.astype(np.uint8), kind="stable")
        return order, np.cumsum(np.bincount(self.blocks))

    @cached_property
    def _earlier_totals(self) -> list[Floats]:
        totals = self.sum_by_block(np.zeros_like(self.blocks), 1, len(self.events))
        return [sum_earlier_blocks(each)[self.blocks, 0] for each in totals]


@kernel
def _add_by_block(sums: Floats, blocks: Int64s, indices: Int64s, values: Floats) -> None:
    for row in range(len(indices)):
        at = peek(blocks, row) * sums.shape[1] + peek(indices, row)
        poke(sums, at, peek(sums, at) + peek(values, row))


@kernel
def _sum_earlier_rows(
    out: Floats, sums: Floats, order: Int64s, ends: Int64s, indices: Int64s, values: Floats
) -> None:
    """The rows of a block read their categories' `sums`, which start as zeros, before any adds to them."""
    start = 0
    for end in ends:
        for k in range(start, end):
            row = peek(order, k)
            poke(out, row, peek(sums, peek(indices, row)))
        for k in range(start, end):
            row = peek(order, k)
            poke(sums, peek(indices, row), peek(sums, peek(indices, row)) + peek(values, row))
        start = end


def sum_earlier_blocks(block_sums: Floats) -> Floats:
    """From (n_blocks, n_categories) sums within each block to sums over the blocks before it."""
    return block_sums.cumsum(axis=0) - block_sums


class Sums(NamedTuple):
    """Summed weights or events, in shapes that broadcast together."""

    category: Floats
    total: Floats  # over all categories


def encode_target(events: Sums, weights: Sums) -> Floats:
    """A category's smoothed odds ratio for one class, mapped to between 0 and 1. An average one gets 1/2."""
    prevalence = (events.total + 0.5) / (weights.total + 1)
    others = weights.category - events.category
    odds_ratio = (events.category / prevalence + _SMOOTHING) / (others / (1 - prevalence) + _SMOOTHING)
    root = np.sqrt(odds_ratio)
    return root / (1 + root)
