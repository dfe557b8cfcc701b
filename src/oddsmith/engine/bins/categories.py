"""The features of a category column, or of a pair of them. There are up to three kinds, in this order:

- The category itself, if there are few. A split takes one against the rest, as with one-hot encoding.
- A target encoding for each encoded class. It lines the categories up by their rates, so that a split can
  take many against many. A column of few categories gets it only if `EncodingParams` asks.
- A frequency encoding: how common the category is.

Pair features treat each combination of two columns' categories as one category, and encode that.
The special values of a numeric column are categories too, beside one for all its ordinary values.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Floats, Int64s, Integers, UInt8s
from oddsmith.data.codes import find_codes
from oddsmith.data.schema import Column
from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Encoding, pair_key, pair_keys
from oddsmith.engine.bins.codes import MAX_BINS, UNSEEN
from oddsmith.engine.bins.target_encoding import Sums, TargetStats, encode_target, sum_earlier_blocks

_MAX_ONE_HOT_CATEGORIES = 32
_MIN_TARGET_CATEGORIES = 25
_MIN_FEW_CATEGORIES = 4  # with fewer, every split is of one against the rest
_MIN_ROWS_PER_CATEGORY = 25  # on average and for each encoded class, if few categories are to be encoded
_MIN_FREQUENCY_CATEGORIES = 16
_TARGET_BINS = 63
_AVERAGE_TARGET_CODE = 1 + _TARGET_BINS // 2
_FREQUENCY_BINS = 31
_MIN_SINGLETONS = 20  # categories of one row each, from which trees can learn what an unseen category means
_MAX_GRID_PER_ROW = 32


@dataclass(frozen=True)
class EncodingParams:
    """How many bins and derived features to make of a table."""

    max_bins: int = MAX_BINS  # for each number, at most
    max_paired_columns: int = 0  # pairs are drawn from this many columns, those with the most categories
    max_pair_features: int = 0  # a limit on the target encodings of pairs, of which each pair has one a class
    max_pair_categories: float = math.inf  # a limit on the product of a pair's numbers of categories
    max_differences: int = 0  # difference features, at most
    max_combinations: int = 0  # ratios, products and the like that pass the screen, at most
    encodes_few_categories: bool = False  # whether columns of few categories get target encodings too
    # If no training row is held out, those can be the same for training rows as for new ones. Like a split,
    # such an encoding then learns a few numbers from all rows, and is less noisy than an ordered one.
    holds_out_rows: bool = True


class CategoryCounts(NamedTuple):
    """The category indices that occur in a column, or the `pair_keys` in a pair, with their row counts."""

    keys: Integers
    counts: Integers

    @classmethod
    def from_table(cls, table: Table, columns: tuple[int, ...]) -> "CategoryCounts":
        if len(columns) == 2:
            return cls(*np.unique(pair_keys(*map(table.column, columns)), return_counts=True))
        counts = np.bincount(table.column(columns[0]) + 1)
        return cls(np.flatnonzero(counts) - 1, counts[counts > 0])

    def merge(self, other: "CategoryCounts") -> "CategoryCounts":
        if not (len(self.keys) and len(other.keys)):  # an empty array's dtype must not widen the other's
            return self if len(self.keys) else other
        keys, indices = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        counts = np.bincount(indices, np.append(self.counts, other.counts))
        return CategoryCounts(keys, counts.astype(np.int64))


@dataclass(frozen=True)
class CategoryEncoder:
    """Makes the features of one column or pair, for training rows and then as an `Encoding` for new ones."""

    columns: tuple[int, ...]
    counts: Int64s  # the training rows at each index of the `Encoding`
    keys: Int64s
    is_one_hot: bool
    n_target_features: int
    special_values: tuple[float, ...] = ()
    is_in_sample: bool = False  # whether the target encodings of training rows come from all of them
    kept_codes: UInt8s | None = None  # in a warm start, the earlier target encodings, which stay as they are

    @classmethod
    def for_column(
        cls, position: int, column: Column, found: CategoryCounts, n_classes: int, params: EncodingParams
    ) -> Self:
        counts = np.zeros(len(column.categories) + 2, np.int64)
        counts[found.keys] = found.counts
        n_rows = int(counts.sum())
        n_found = len(found.keys)
        is_one_hot = n_found <= _MAX_ONE_HOT_CATEGORIES
        has_enough = _MIN_FEW_CATEGORIES <= n_found <= n_rows / (_MIN_ROWS_PER_CATEGORY * n_classes)
        encodes_few = params.encodes_few_categories and is_one_hot and has_enough
        n_target_features = n_classes if encodes_few or n_found >= _MIN_TARGET_CATEGORIES else 0
        encoder = cls((position,), counts, np.zeros(0, np.int64), is_one_hot, n_target_features)
        return replace(encoder, is_in_sample=encodes_few and not params.holds_out_rows)

    @classmethod
    def for_special_values(cls, position: int, special_values: tuple[float, ...]) -> Self:
        counts = np.zeros(len(special_values) + 2, np.int64)  # none are needed, with no other encoding
        return cls((position,), counts, np.zeros(0, np.int64), True, 0, special_values)

    @classmethod
    def for_pair(cls, columns: tuple[int, ...], found: CategoryCounts, n_classes: int) -> Self:
        return cls(columns, np.append(found.counts, 0), found.keys.astype(np.int64), False, n_classes)

    def continue_from(self, earlier: Encoding) -> Self:
        """The encoder for a warm start. Few categories keep their target encodings, whatever the new rows."""
        if not self.is_one_hot or self.n_categories >= _MIN_TARGET_CATEGORIES:
            return self
        codes = earlier.codes[1 : len(earlier.codes) - self.has_frequency]
        kept_codes = np.where(codes == UNSEEN, _AVERAGE_TARGET_CODE, codes)
        return replace(self, n_target_features=len(kept_codes), kept_codes=kept_codes)

    @property
    def n_categories(self) -> int:
        return int(np.count_nonzero(self.counts))

    @property
    def has_frequency(self) -> bool:
        return self.n_categories >= _MIN_FREQUENCY_CATEGORIES

    @property
    def features(self) -> list[tuple[int, bool]]:
        """Each feature's number of bins, with one for `MISSING`, and whether its bins are in order."""
        one_hot = [(len(self.counts) + 1, False)] if self.is_one_hot else []
        frequency = [(_FREQUENCY_BINS + 1, True)] if self.has_frequency else []
        return one_hot + [(_TARGET_BINS + 1, True)] * self.n_target_features + frequency

    def find_indices(self, table: Table) -> Integers:
        """Each training row's index in the `Encoding`, in the smallest dtype that holds it."""
        columns = [table.column(position) for position in self.columns]
        if self.special_values:
            columns = [find_codes(columns[0], self.special_values)]
        indices = columns[0] % len(self.counts) if len(columns) == 1 else self._find_pairs(*columns)
        return indices.astype(np.min_scalar_type(len(self.counts)))

    def _find_pairs(self, first: Integers, second: Integers) -> Integers:
        height, width = (int(indices.max(initial=0)) + 2 for indices in (first, second))  # they start at -1
        if height * width > _MAX_GRID_PER_ROW * len(first):
            return np.searchsorted(self.keys, pair_keys(first, second))
        # A table of all possible pairs is many times quicker than searching. A partition may lack some keys.
        key_firsts, key_seconds = np.divmod(self.keys, pair_key(0, -1))
        (places,) = np.nonzero((key_firsts < height) & (key_seconds < width))
        grid = np.zeros((height, width), np.int32)
        grid[key_firsts[places], key_seconds[places]] = places
        return grid.take((first.astype(np.intp) + 1) * width + (second + 1))

    def sum_by_block(self, indices: Integers, stats: TargetStats) -> Floats:
        return stats.sum_by_block(indices, len(self.counts), self.n_target_features)

    def write_codes(self, indices: Integers, stats: TargetStats, codes: UInt8s, sums: Floats | None) -> None:
        """Write training rows' codes. `sums` are the whole table's block sums, if these rows are a part."""
        n_rows = len(indices)
        if self.is_one_hot:
            codes[0, :n_rows] = indices + 1
            codes = codes[1:]
        if not len(codes):
            return
        # Encode whichever is smaller: the table of blocks by categories, or the rows.
        has_few_categories = stats.n_blocks * len(self.counts) < n_rows
        uses_all_rows = self.is_in_sample or self.kept_codes is not None
        if sums is None and not (has_few_categories or uses_all_rows):
            by_row = stats.sum_earlier_by_row(indices, len(self.counts), self.n_target_features)
            codes[:, :n_rows] = self._encode(by_row)
            return
        if sums is None:
            sums = self.sum_by_block(indices, stats)
        earlier = map(sum_earlier_blocks, sums)
        flat_indices = stats.blocks * len(self.counts) + indices
        if has_few_categories:
            tables = self._encode([Sums(each, each.sum(axis=1)[:, None]) for each in earlier])
            codes[:, :n_rows] = [table.take(flat_indices) for table in tables]
        else:
            by_row = [Sums(each.take(flat_indices), each.sum(axis=1)[stats.blocks]) for each in earlier]
            codes[:, :n_rows] = self._encode(by_row)
        if uses_all_rows:
            targets = self._encode_all_rows(sums)[: self.n_target_features]
            for out, table in zip(codes, targets, strict=False):
                out[:n_rows] = table.take(indices)

    def make_encoding(self, block_sums: Floats) -> Encoding:
        """The codes for new rows, which are encoded from every training row."""
        one_hot = [np.arange(1, len(self.counts) + 1, dtype=np.uint8)] if self.is_one_hot else []
        codes = np.array(one_hot + self._encode_all_rows(block_sums))
        # A singleton is encoded from no earlier rows, just as an unseen category will be.
        learnt_unseen = not self.is_one_hot and np.count_nonzero(self.counts == 1) >= _MIN_SINGLETONS
        if len(self.columns) == 1 and not learnt_unseen:
            codes[:, block_sums[0].sum(axis=0) == 0] = UNSEEN
        return Encoding(self.columns, self.keys, codes, self.special_values)

    def _encode_all_rows(self, block_sums: Floats) -> list[UInt8s]:
        """Each category's target and frequency codes, from every training row."""
        tables = self._encode([Sums(each, each.sum()) for each in block_sums.sum(axis=1)])
        return tables if self.kept_codes is None else [*self.kept_codes, *tables[len(self.kept_codes) :]]

    def _encode(self, sums: list[Sums]) -> list[UInt8s]:
        """The target and frequency codes, from the sums of the weights and then of each class's events."""
        weights, *by_class = sums
        features = [1 + encode_target(events, weights) * _TARGET_BINS for events in by_class]
        if self.has_frequency:
            features.append(1 + _encode_frequency(weights, int(self.counts.sum())) * _FREQUENCY_BINS)
        return [feature.astype(np.uint8) for feature in features]


def _encode_frequency(weights: Sums, n_rows: int) -> Floats:
    """The rows that a category is expected to have in the whole table, on a log scale from 0 to below 1."""
    return np.log1p(weights.category * (n_rows / np.maximum(weights.total, 1))) / np.log1p(n_rows + 1)
