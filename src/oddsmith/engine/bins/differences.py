"""Difference features: one column minus a multiple of another.

Where two columns nearly repeat each other, the rows lie in a thin diagonal band. Trees would need many
splits on the two columns to cut along that band, but only one on their difference. Sums, and the gaps
between dates, are features of the same form.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int64s, Integers
from oddsmith.core.storage import require, stored
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import DATE, Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.derived import MAX_COPIED_ROWS, CutPoints, DerivedFeatures, read_columns
from oddsmith.engine.jit.decorators import helper, kernel

_MIN_CORRELATION = 0.3
_MIN_STANDARD_ERRORS = 4.5  # so that a short, wide table's chance correlations are passed over
_MIN_DISTINCT_VALUES = 11  # a column with fewer is hardly continuous
_MAX_CANDIDATE_COLUMNS = 1000
_COLUMNS_PER_ROW = 2  # a short table has fewer candidates, since it is quick to fit
_MAX_PAIRS_PER_COLUMN = 6
_CANDIDATES_PER_PAIR = 50
_TRIMMED_ONE_IN = 200  # values at each end


@stored("difference_features")
@dataclass(frozen=True)
class DifferenceFeatures(DerivedFeatures):
    """The features first − factor · second, in float64."""

    pairs: Int64s  # (n_features, 2): the positions of the first and the second column
    factors: Floats

    def __post_init__(self) -> None:
        require(self.pairs.dtype == np.int64 and self.factors.dtype == float, "typed pairs and factors")
        require(
            self.factors.ndim == 1 and self.pairs.shape == (len(self.factors), 2), "a factor for each pair"
        )

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [tuple(pair) for pair in self.pairs.tolist()]

    def check_against(self, schema: Schema) -> None:
        require(np.isin(self.pairs, schema.numeric_positions).all(), "differences of numeric columns")

    def compute(self, table: Table) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):  # inf − inf is missing
            if table.n_rows <= MAX_COPIED_ROWS:
                firsts, seconds = (read_columns(table, positions) for positions in self.pairs.T)
                return _subtract(firsts, seconds, self.factors[:, None])
            differences = np.empty((len(self.pairs), table.n_rows))
            for out, (first, second), factor in zip(differences, self.sources, self.factors, strict=True):
                out[:] = _subtract(table.column(first), table.column(second), factor)
        return differences

    def bind_row(self, row: Row, out: Floats) -> Step:
        return partial(_write_differences, out, row.ordinary, np.array(self.pairs, order="C"), self.factors)

    def name_features(self, schema: Schema) -> list[str]:
        names = []
        for pair, factor in zip(self.sources, self.factors, strict=True):
            first, second = (schema.columns[position] for position in pair)
            sign = "-" if factor > 0 else "+"
            multiple = "" if abs(factor) == 1 else f"{abs(factor):.3g} * "
            is_gap = first.kind == DATE and factor == 1
            gap = f"gap between {first.name} and {second.name}"
            names.append(gap if is_gap else f"{first.name} {sign} {multiple}{second.name}")
        return names

    def take(self, features: Integers) -> "DifferenceFeatures":
        return DifferenceFeatures(self.pairs[features], self.factors[features])

    def find_cut_points(self, table: Table, feature: int, position: int, thresholds: Floats) -> CutPoints:
        first, second = self.pairs[feature].tolist()
        factor = self.factors[feature]
        if position == first:
            return CutPoints(thresholds, table.column(second).astype(np.float64) * factor)
        return CutPoints(-thresholds / factor, table.column(first).astype(np.float64) / factor)


@helper
def _subtract(first: Any, second: Any, factor: Any) -> Any:
    """For arrays, or in a kernel for numbers. The factor is a NumPy float64, and so is the result."""
    return first - second * factor


@kernel
def _write_differences(out: Floats, values: Floats, pairs: Int64s, factors: Floats) -> None:
    for k in range(len(out)):
        out[k] = _subtract(values[pairs[k, 0]], values[pairs[k, 1]], factors[k])


def choose_differences(sample: Table, positions: Sequence[int], max_pairs: int) -> DifferenceFeatures:
    """The pairs with the strongest Spearman correlation, and the factors that put both on one scale."""
    continuous = (k for k in positions if len(np.unique(sample.column(k))) >= _MIN_DISTINCT_VALUES)
    columns = np.fromiter(
        islice(continuous, min(_MAX_CANDIDATE_COLUMNS, _COLUMNS_PER_ROW * sample.n_rows)), np.int64
    )
    if len(columns) < 2:
        return DifferenceFeatures(np.zeros((0, 2), np.int64), np.zeros(0))
    ranks, stds = zip(*(_compute_ranks_and_std(sample.column(k)) for k in columns.tolist()), strict=True)
    products = np.array(ranks) @ np.array(ranks).T  # whole numbers, so exact on any number of threads
    norms = np.sqrt(products.diagonal()) + 1e-9
    correlation = np.triu(products / norms / norms[:, None], 1)
    min_correlation = max(_MIN_CORRELATION, _MIN_STANDARD_ERRORS / math.sqrt(sample.n_rows))
    strengths = np.abs(correlation).ravel()
    strong = np.flatnonzero(strengths >= min_correlation)
    strongest = strong[np.argsort(-strengths[strong], kind="stable")[: _CANDIDATES_PER_PAIR * max_pairs]]
    uses_left = np.where(np.array(stds) > 0, _MAX_PAIRS_PER_COLUMN, 0)
    pairs: list[Int64s] = []
    factors = []
    for a, b in zip(*np.unravel_index(strongest, correlation.shape), strict=True):
        if len(pairs) == max_pairs:
            break
        if uses_left[a] and uses_left[b]:
            uses_left[[a, b]] -= 1
            pairs.append(columns[[a, b]])
            factors.append(np.sign(correlation[a, b]) * stds[a] / stds[b])
    return DifferenceFeatures(np.array(pairs, np.int64).reshape(-1, 2), np.array(factors))


def _compute_ranks_and_std(values: Array) -> tuple[Floats, float]:
    """Twice the centred mid-ranks, 0 where missing; and the trimmed standard deviation, 0 if unusable."""
    is_finite = np.isfinite(values)
    distinct, indices, counts = np.unique(values[is_finite], return_inverse=True, return_counts=True)
    ranks = np.zeros(len(values))
    ranks[is_finite] = (2 * np.cumsum(counts) - counts - len(indices))[indices]
    n_trimmed = len(indices) // _TRIMMED_ONE_IN
    trimmed = np.repeat(distinct, counts)[n_trimmed : len(indices) - n_trimmed].astype(float)
    with np.errstate(all="ignore"):
        std = float(trimmed.std()) if len(trimmed) else 0.0
    return ranks, std if 1e-100 < std < 1e100 else 0.0  # so that a ratio of two stays finite
