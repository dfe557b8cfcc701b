"""Fitted trees, as plain arrays.

A tree's splits are listed in the order in which they were made. Split k takes leaf LEAF, keeps the rows
whose code of FEATURE is from LOW to LOW + SPAN, and sends the others to the new leaf k + 1. That is all
that `route` needs. LEFT and RIGHT serve a walk from the root: each names a later split or, as ~leaf, a leaf.

For example, this tree splits its root, and then the root's left child:

    split 0:  LEAF 0   LEFT  1 (split 1)   RIGHT ~1 (leaf 1)
    split 1:  LEAF 0   LEFT ~0 (leaf 0)    RIGHT ~2 (leaf 2)

A tree adds to WIDTH consecutive scores, from score OUTPUT. Its values have the shape (WIDTH, n_leaves).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Float32s, Int32s, Int64s
from oddsmith.core.storage import Storable, require, stored
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import peek
from oddsmith.engine.jit.lookup import LOOKUP_PADDING

N_SPLIT_FIELDS = 6
FEATURE, LOW, SPAN, LEAF, LEFT, RIGHT = range(N_SPLIT_FIELDS)  # the columns of a table of splits
N_TREE_FIELDS = 5
N_SPLITS, OUTPUT, WIDTH, FIRST_SPLIT, FIRST_VALUE = range(N_TREE_FIELDS)  # those of a table of trees


class PackedTrees(NamedTuple):
    """Trees as kernels take them."""

    trees: Int64s  # (n_trees, N_TREE_FIELDS)
    splits: Int32s
    values: Float32s  # padded for `lookup`


class Tree(NamedTuple):
    """One row of `PackedTrees.trees`."""

    n_splits: int
    output: int
    width: int
    first_split: int
    first_value: int


@helper
def get_tree(packed: PackedTrees, index: int) -> Tree:
    at = index * N_TREE_FIELDS
    first_split, first_value = peek(packed.trees, at + FIRST_SPLIT), peek(packed.trees, at + FIRST_VALUE)
    output, width = peek(packed.trees, at + OUTPUT), peek(packed.trees, at + WIDTH)
    return Tree(peek(packed.trees, at + N_SPLITS), output, width, first_split, first_value)


@helper
def get_field(splits: Int32s, split: int, column: int) -> int:
    """`splits[split, column]`, without the tests for negative indices."""
    return peek(splits, split * N_SPLIT_FIELDS + column)


class TreeArrays(NamedTuple):
    """The fields of `Trees`, unchecked. Boosters collect many of these, where checks would cost time."""

    table: Int32s
    splits: Int32s
    gains: Float32s
    values: Float32s


@stored("trees")
@dataclass(frozen=True)
class Trees:
    """Any number of trees. Their splits, gains and values lie end to end."""

    table: Int32s  # (n_trees, 3): N_SPLITS, OUTPUT and WIDTH
    splits: Int32s  # (n_splits, N_SPLIT_FIELDS)
    gains: Float32s  # by split; only each feature's total counts
    values: Float32s
    packed: PackedTrees = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        trees, splits = self.table, self.splits
        require(trees.dtype == splits.dtype == np.int32, "int32 trees")
        require(self.gains.dtype == self.values.dtype == np.float32, "float32 values")
        has_shapes = trees.shape[1:] == (3,) and splits.shape[1:] == (N_SPLIT_FIELDS,)
        require(has_shapes, "tables of trees and splits")
        require((trees >= 0).all() and (trees[:, WIDTH] > 0).all(), "trees of positive size")
        n_splits = trees[:, N_SPLITS].astype(np.int64)
        n_values = (n_splits + 1) * trees[:, WIDTH]
        require(self.gains.shape == (n_splits.sum(),) == splits.shape[:1], "as many splits as the trees have")
        require(self.values.shape == (n_values.sum(dtype=float),), "a value for each leaf")
        require(np.isfinite(self.values).all() and np.isfinite(self.gains).all(), "finite values")
        table = np.column_stack([trees, np.cumsum(n_splits) - n_splits, np.cumsum(n_values) - n_values])
        padded = np.concatenate([self.values, np.zeros(LOOKUP_PADDING, np.float32)])
        object.__setattr__(self, "packed", PackedTrees(table, np.ascontiguousarray(splits), padded))

    def to_file(self) -> dict[str, Storable]:
        """The children follow from the leaves, and the other columns compress best one by one."""
        columns = tuple(self.splits[:, :LEFT].T)
        return {"table": self.table, "splits": columns, "gains": self.gains, "values": self.values}

    @classmethod
    def from_file(cls, table: Int32s, splits: Int32s | tuple[Int32s, ...], **others: Float32s) -> Self:
        if not isinstance(splits, tuple):  # format 1 has all the columns, in one array
            return cls(table, splits, **others)
        trees = cls(table, np.stack([*splits, splits[LEAF], splits[LEAF]], axis=1), **others)
        trees._link_splits()
        return trees

    def _link_splits(self) -> None:
        """Fill in LEFT and RIGHT. A child is the next split of that side's leaf, or else that leaf."""
        first_splits = self.packed.trees[:, FIRST_SPLIT].repeat(self.table[:, N_SPLITS])
        numbers = np.arange(len(self.splits)) - first_splits
        leaves = self.splits[:, LEAF]
        require(((leaves >= 0) & (leaves <= numbers)).all(), "known leaves")
        self.splits[:, LEFT] = ~leaves
        self.splits[:, RIGHT] = ~(numbers + 1)
        order = np.argsort(first_splits + leaves, kind="stable")  # by tree, then by leaf
        is_later = np.diff((first_splits + leaves)[order], prepend=-1) == 0
        self.splits[order[:-1][is_later[1:]], LEFT] = numbers[order[is_later]]
        firsts = order[~is_later & (leaves[order] > 0)]  # split k made leaf k + 1
        self.splits[first_splits[firsts] + leaves[firsts] - 1, RIGHT] = numbers[firsts]

    def check_links(self) -> None:
        """Check that each tree is a tree. Kernels take that on trust, and a file may be damaged."""
        splits = self.splits
        tree = np.repeat(self.packed.trees, self.table[:, N_SPLITS], axis=0)  # of each split
        number = np.arange(len(splits)) - tree[:, FIRST_SPLIT]  # within its tree
        require((splits[:, : LEAF + 1] >= 0).all() and (splits[:, LEAF] <= number).all(), "known leaves")
        require((splits[:, LOW].astype(np.int64) + splits[:, SPAN] < 256).all(), "splits on byte codes")
        n_parents = (number == 0).astype(np.int64)  # a root counts as having one
        for child, leaf in (splits[:, LEFT], splits[:, LEAF]), (splits[:, RIGHT], number + 1):
            is_split = child >= 0
            is_later_split = (number < child) & (child < tree[:, N_SPLITS])
            require(np.where(is_split, is_later_split, ~child == leaf).all(), "sound links")
            child_splits = (tree[:, FIRST_SPLIT] + child)[is_split]
            require((splits[child_splits, LEAF] == leaf[is_split]).all(), "links that match leaves")
            n_parents += np.bincount(child_splits, minlength=len(splits))
        require((n_parents == 1).all(), "one way to each split")

    def __len__(self) -> int:
        return len(self.table)

    def slice(self, start: int, stop: int) -> "Trees":
        """The trees from `start` up to `stop`."""
        bounds = np.vstack([self.packed.trees[:, FIRST_SPLIT:], [len(self.splits), len(self.values)]])
        splits, values = map(slice, bounds[start], bounds[stop])
        return Trees(self.table[start:stop], self.splits[splits], self.gains[splits], self.values[values])

    def scale(self, factor: float) -> Self:
        """The trees with their values and gains multiplied by `factor`."""
        return replace(self, gains=self.gains * np.float32(factor), values=self.values * np.float32(factor))

    @classmethod
    def concatenate(cls, parts: Sequence["Trees | TreeArrays"]) -> Self:
        empty = np.zeros((0, 3), np.int32), np.zeros((0, N_SPLIT_FIELDS), np.int32), *np.zeros((2, 0), "f4")
        fields = [(part.table, part.splits, part.gains, part.values) for part in parts]
        return cls(*map(np.concatenate, zip(empty, *fields, strict=True)))
