"""What a model stores to turn new rows into codes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Int64s, Integers, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.codes import blank_special_values, find_codes
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.bins.derived import DerivedFeatures, join_features
from oddsmith.engine.bins.numbers import NO_LIMITS, NumberBins
from oddsmith.engine.jit.decorators import helper

_MAX_GRID_SIZE = 1 << 15


@helper
def pair_key(first: Any, second: Any) -> Any:
    """One integer for a pair of int64 category indices. Each index, from -1 up, takes 32 bits."""
    return ((first + 1) << 32) + (second + 1)


def pair_keys(first: Integers, second: Integers) -> Int64s:
    return pair_key(first.astype(np.int64), second)


@stored("encoding")
@dataclass(frozen=True)
class Encoding:
    """The features of one category column, or of a pair of them, as a lookup table of codes.

    For one column, the table holds each category, then "unseen", then "missing" (index -1).
    For a pair, it holds each combination in `keys`, then "any other".
    For a numeric column's `special_values`, it holds each of them, then "ordinary", then "missing".
    """

    columns: tuple[int, ...]
    keys: Int64s  # sorted `pair_keys`; empty for one column
    codes: UInt8s  # (n_features, the table's size)
    special_values: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.columns) in (1, 2) and all(isinstance(c, int) for c in self.columns), "columns")
        require(self.codes.dtype == np.uint8 and self.codes.ndim == 2 and self.codes.size, "a table of codes")
        require(self.keys.dtype == np.int64 and self.keys.ndim == 1, "a list of keys")
        require((self.keys[1:] > self.keys[:-1]).all(), "keys in order")
        require(len(self.columns) == 1 or self.codes.shape[1] - 1 == len(self.keys) > 0, "codes for each key")

    def find_indices(self, table: Table) -> Integers:
        """Each row's index in the lookup table."""
        if self.special_values:
            return find_codes(table.column(self.columns[0]), self.special_values)
        if len(self.columns) == 1:
            return table.column(self.columns[0])
        first, second = map(table.column, self.columns)
        if (grid := self._pair_grid) is not None:
            return grid.take(np.ravel_multi_index((first + 1, second + 1), grid.shape, mode="clip"))
        keys = pair_keys(first, second)
        indices = np.searchsorted(self.keys, keys)
        return np.where(self.keys.take(indices, mode="clip") == keys, indices, -1)

    @cached_property
    def _pair_grid(self) -> Integers | None:
        """The index of every combination, if they are few. The last row and column serve all later ones."""
        first, second = np.divmod(self.keys, 1 << 32)  # this undoes `pair_keys`, but for the 1 that it adds
        shape = int(first.max()) + 2, int(second.max()) + 2
        if first.min() < 0 or shape[0] * shape[1] > _MAX_GRID_SIZE:
            return None
        grid = np.full(shape, len(self.keys), np.intp)
        grid[first, second] = np.arange(len(self.keys))
        return grid


class FeatureOrder:
    """Features are numbered in three runs: numeric columns, encoded categories, and derived features."""

    numbers: NumberBins
    derived_bins: NumberBins
    sources: list[tuple[int, ...]]

    @property
    def first_derived(self) -> int:
        """The number of the first derived feature."""
        return len(self.sources) - len(self.derived_bins.columns)

    def get_edges(self, feature: int) -> Floats | None:
        """The edges of a number or of a derived feature. An encoded feature has none."""
        if feature < len(self.numbers.columns):
            return self.numbers.get_edges(feature)
        if feature >= self.first_derived:
            return self.derived_bins.get_edges(feature - self.first_derived)
        return None


@stored("binning")
@dataclass(frozen=True)
class Binning(FeatureOrder):
    """All the features of a model.

    A special value is missing to its column's number and derived features. An encoding tells which one it is.
    """

    numbers: NumberBins
    encodings: tuple[Encoding, ...]  # single columns first, then pairs
    derived: tuple[DerivedFeatures, ...] = ()
    derived_bins: NumberBins = field(default_factory=lambda: NumberBins.from_edges([], []))  # of all the sets

    def __post_init__(self) -> None:
        require(isinstance(self.numbers, NumberBins), "bins for numbers")
        require(all(isinstance(features, DerivedFeatures) for features in self.derived), "derived features")
        require(isinstance(self.derived_bins, NumberBins), "bins for derived features")
        n_derived = sum(len(features.sources) for features in self.derived)
        require(np.array_equal(self.derived_bins.columns, np.arange(n_derived)), "bins for each of them")
        require(all(isinstance(encoding, Encoding) for encoding in self.encodings), "encodings")

    def check_against(self, schema: Schema) -> None:
        require(self.numbers.columns.tolist() == schema.numeric_positions, "bins for each numeric column")
        for features in self.derived:
            features.check_against(schema)
        for encoding in self.encodings:
            columns = [schema.columns[position] for position in encoding.columns]
            require(min(encoding.columns) >= 0, "encodings of known columns")
            if encoding.special_values:
                require([c.special_values for c in columns] == [encoding.special_values], "special values")
            else:
                require(all(column.is_categorical for column in columns), "categories")
            if len(columns) == 1:
                n_categories = len(encoding.special_values or columns[0].categories)
                require(encoding.codes.shape[1] == n_categories + 2, "codes for each category")

    @cached_property
    def special_values(self) -> dict[int, tuple[float, ...]]:
        """The special values of each column that has some, by position."""
        return {each.columns[0]: each.special_values for each in self.encodings if each.special_values}

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:  # type: ignore[override]
        """The columns that each feature is made from."""
        encoded = [encoding.columns for encoding in self.encodings for _ in encoding.codes]
        derived = [columns for features in self.derived for columns in features.sources]
        return [(position,) for position in self.numbers.columns.tolist()] + encoded + derived

    def enumerate_derived(self) -> Iterator[tuple[int, DerivedFeatures]]:
        """Yield each set of derived features, after the number of its first."""
        start = self.first_derived
        for features in self.derived:
            yield start, features
            start += len(features.sources)

    def write_codes(self, table: Table, codes: UInt8s, limits: Floats = NO_LIMITS) -> bool:
        """Write a dense table's codes into the first rows of `codes`.

        Return False only if none is `UNSEEN`, and no ordinary number reaches its `limits`.
        """
        ordinary = blank_special_values(table, self.special_values)
        n_unseen = self.numbers.write_codes(ordinary, codes, 0, limits)
        feature = len(self.numbers.columns)
        unseen_rows: dict[int, Bools] = {}  # by column
        for encoding in self.encodings:
            features = codes[feature : feature + len(encoding.codes), : table.n_rows]
            indices = encoding.find_indices(table).astype(np.intp, copy=False)
            for out, lookup in zip(features, encoding.codes, strict=True):
                lookup.take(indices, out=out, mode="wrap")
            if len(encoding.columns) == 1 and features[0].max(initial=0) == UNSEEN:
                unseen_rows[encoding.columns[0]] = features[0] == UNSEEN
            for position in unseen_rows.keys() & encoding.columns:  # a pair is unseen if either half is
                features[:, unseen_rows[position]] = UNSEEN
            feature += len(features)
        if len(self.derived_bins.columns):
            derived = join_features([features.compute(ordinary) for features in self.derived], table.n_rows)
            n_unseen += self.derived_bins.write_codes(derived, codes[feature:])
        # Missing values and special ones share a code, so one that is unseen would pass for the others.
        for position in unseen_rows.keys() & self.special_values.keys():
            made_from_it = np.flatnonzero([position in sources for sources in self.sources])
            codes[np.ix_(made_from_it, np.flatnonzero(unseen_rows[position]))] = UNSEEN
        return bool(n_unseen or unseen_rows)
