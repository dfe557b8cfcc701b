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
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers
from oddsmith.core.rows import RowMetadata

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
    blocks: Integers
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
        return cls(used, (metadata.labels == classes[:, None]) * used, blocks, n_blocks + 1)

    def sum_by_block(self, indices: Integers, n_categories: int, n_classes: int) -> Floats:
        """(1 + n_classes, n_blocks, n_categories): the sums of the weights, then of each class's events."""
        flat_indices = self.blocks * n_categories + indices
        sums = np.empty((1 + n_classes, self.n_blocks * n_categories))
        for out, values in zip(sums, [self.weights, *self.events[:n_classes]], strict=True):
            out[:] = np.bincount(flat_indices, values, len(out))
        return sums.reshape(len(sums), self.n_blocks, n_categories)


def sum_earlier_blocks(block_sums: Floats) -> Floats:
    """From (n_blocks, n_categories) sums within each block to sums over the blocks before it."""
    earlier = np.zeros_like(block_sums)
    for block in range(1, len(block_sums)):  # several times quicker than `cumsum` down the columns
        np.add(earlier[block - 1], block_sums[block - 1], out=earlier[block])
    return earlier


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
