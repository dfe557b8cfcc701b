"""Ratios and products of two numbers, and numbers relative to what is typical of their category."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith.core.arrays import Floats, Int64s, Integers
from oddsmith.core.storage import require, stored
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import CATEGORY, Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.derived import CutPoints, DerivedFeatures, read_columns
from oddsmith.engine.jit.decorators import helper, kernel


@stored("product_features")
@dataclass(frozen=True)
class ProductFeatures(DerivedFeatures):
    """The features first · second, or first / second, in float64. Each column is less its centre."""

    pairs: Int64s  # (n_features, 2): the positions of the first and the second column
    centres: Floats  # (n_features, 2)
    is_ratio: bool

    def __post_init__(self) -> None:
        require(self.pairs.dtype == np.int64 and self.centres.dtype == float, "typed pairs and centres")
        require(
            self.pairs.shape[1:] == (2,) and self.centres.shape == self.pairs.shape, "centres for each pair"
        )

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [tuple(pair) for pair in self.pairs.tolist()]

    def check_against(self, schema: Schema) -> None:
        require(np.isin(self.pairs, schema.numeric_positions).all(), "products of numeric columns")

    def compute(self, table: Table) -> Floats:
        firsts, seconds = (read_columns(table, positions) for positions in self.pairs.T)
        with np.errstate(all="ignore"):  # 1 / 0 is infinite, and 0 / 0 is missing
            return _combine(firsts, seconds, self.centres[:, :1], self.centres[:, 1:], self.is_ratio)

    def bind_row(self, row: Row, out: Floats) -> Step:
        arrays = np.array(self.pairs, order="C"), np.array(self.centres, order="C")
        return partial(_write_products, out, row.ordinary, *arrays, self.is_ratio)

    def find_cut_points(self, table: Table, feature: int, position: int, thresholds: Floats) -> CutPoints:
        side = self.pairs[feature].tolist().index(position)
        other = table.column(self.pairs[feature, 1 - side]) - self.centres[feature, 1 - side]
        shifts = np.full(table.n_rows, self.centres[feature, side])
        with np.errstate(all="ignore"):
            if not self.is_ratio:
                return CutPoints(thresholds, shifts, 1 / other)
            if side == 0:
                return CutPoints(thresholds, shifts, other)
            return CutPoints(np.append(1 / thresholds, 0), shifts, other)  # a ratio also jumps at zero

    def name_features(self, schema: Schema) -> list[str]:
        def name(position: int, centre: float) -> str:
            column = schema.columns[position].name
            return f"({column} {'-' if centre > 0 else '+'} {abs(centre):.3g})" if centre else column

        operator = " / " if self.is_ratio else " * "
        return [operator.join(map(name, *each)) for each in zip(self.sources, self.centres, strict=True)]

    def take(self, features: Integers) -> "ProductFeatures":
        return ProductFeatures(self.pairs[features], self.centres[features], self.is_ratio)


@stored("relative_features")
@dataclass(frozen=True)
class RelativeFeatures(DerivedFeatures):
    """A number less, or divided by, its typical value in the row's category."""

    pairs: Int64s  # (n_features, 2): the positions of the number and the category
    typical: tuple[Floats, ...]  # for each category, then "unseen", then "missing"; NaN where unknown
    is_ratio: bool

    def __post_init__(self) -> None:
        require(
            self.pairs.dtype == np.int64 and self.pairs.shape == (len(self.typical), 2), "pairs of columns"
        )
        require(all(values.dtype == float for values in self.typical), "typical values as floats")

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [tuple(pair) for pair in self.pairs.tolist()]

    def check_against(self, schema: Schema) -> None:
        require(np.isin(self.pairs[:, 0], schema.numeric_positions).all(), "relative values of numbers")
        for position, values in zip(self.pairs[:, 1].tolist(), self.typical, strict=True):
            column = schema.columns[position]
            require(position >= 0 and column.kind == CATEGORY, "values relative to categories")
            require(values.shape == (len(column.categories) + 2,), "a typical value for each category")

    def compute(self, table: Table) -> Floats:
        numbers = read_columns(table, self.pairs[:, 0])
        with np.errstate(all="ignore"):
            for feature, values in enumerate(numbers):
                values[:] = _relate(values, self._look_up(table, feature), self.is_ratio)
        return numbers

    def bind_row(self, row: Row, out: Floats) -> Step:
        # A category's index starts at −1 for missing, so that entry goes first.
        typical = np.concatenate([np.zeros(0), *(np.roll(values, 1) for values in self.typical)])
        sizes = np.array([len(values) for values in self.typical], np.int64)
        lines = np.column_stack([self.pairs, np.cumsum(sizes) - sizes + 1]).copy()
        return partial(_write_relatives, out, row.ordinary, lines, typical, self.is_ratio)

    def find_cut_points(self, table: Table, feature: int, position: int, thresholds: Floats) -> CutPoints:
        typical = self._look_up(table, feature)
        if self.is_ratio:
            return CutPoints(thresholds, np.zeros(table.n_rows), typical)
        return CutPoints(thresholds, typical)

    def name_features(self, schema: Schema) -> list[str]:
        names = schema.names
        operator = "/" if self.is_ratio else "-"
        return [
            f"{names[number]} {operator} typical for {names[category]}" for number, category in self.sources
        ]

    def take(self, features: Integers) -> "RelativeFeatures":
        return RelativeFeatures(self.pairs[features], tuple(self.typical[k] for k in features), self.is_ratio)

    def _look_up(self, table: Table, feature: int) -> Floats:
        return self.typical[feature].take(table.column(self.pairs[feature, 1]))


# These two helpers take arrays, or in a kernel numbers.


@helper
def _combine(first: Any, second: Any, first_centre: Any, second_centre: Any, is_ratio: bool) -> Any:
    left = first - first_centre
    right = second - second_centre
    return left / right if is_ratio else left * right


@helper
def _relate(number: Any, typical: Any, is_ratio: bool) -> Any:
    return number / typical if is_ratio else number - typical


@kernel
def _write_products(out: Floats, values: Floats, pairs: Int64s, centres: Floats, is_ratio: bool) -> None:
    for k in range(len(out)):
        out[k] = _combine(values[pairs[k, 0]], values[pairs[k, 1]], centres[k, 0], centres[k, 1], is_ratio)


@kernel
def _write_relatives(out: Floats, values: Floats, lines: Int64s, typical: Floats, is_ratio: bool) -> None:
    """A line has the positions of the number and the category, and the place of category 0 in `typical`."""
    for k in range(len(out)):
        out[k] = _relate(values[lines[k, 0]], typical[lines[k, 2] + int(values[lines[k, 1]])], is_ratio)
