"""Derived features: numbers that are computed from a row's columns, and then binned like any other."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table

MAX_COPIED_ROWS = 256  # up to here, copying all features at once is quicker than a call for each


class CutPoints(NamedTuple):
    """Values of one numeric column at which a score may change. A row's are values · scale + shift."""

    values: Floats
    row_shifts: Floats | None = None  # (n_rows,), if the cuts differ from row to row
    row_scales: Floats | None = None  # (n_rows,); only beside `row_shifts`


class DerivedFeatures(ABC):
    """A set of derived features of one kind, as a model stores it. Each kind is a `@stored` dataclass.

    The tables that it is given are dense, and have NaN in place of special values.
    """

    @property
    @abstractmethod
    def sources(self) -> list[tuple[int, ...]]:
        """For each feature, the positions of the columns that it is made from. They share its credit."""

    @abstractmethod
    def check_against(self, schema: Schema) -> None:
        """Raise `ModelFileError` unless the features can be computed from tables of this schema."""

    @abstractmethod
    def compute(self, table: Table) -> Floats:
        """Compute (n_features, n_rows) float64 values. NaN is missing."""

    @abstractmethod
    def bind_row(self, row: Row, out: Floats) -> Step:
        """Make a step that writes a lone row's features, with the same bits as from `compute`."""

    def name_features(self, schema: Schema) -> list[str]:
        """Name each feature for a reader, or give no names if they are reported in another way."""
        return []

    def find_cut_points(self, table: Table, feature: int, position: int, thresholds: Floats) -> CutPoints:
        """Find the values of the numeric column at `position` that take a feature across its thresholds."""
        return CutPoints(np.zeros(0))


@dataclass(frozen=True)
class Derivation:
    """A set of derived features, and what only training needs to know of it.

    Features that have learnt from some rows' labels must not be computed for those rows. Their out-of-fold
    values are given instead.
    """

    features: DerivedFeatures
    for_all_members: bool = True  # if not, only the members that use pairs see them
    learnt_rows: Integers = field(default_factory=lambda: np.zeros(0, np.intp))  # rising, in the whole table
    out_of_fold: Floats | None = None  # (n_features, len(learnt_rows))

    def compute(self, table: Table, rows: Integers) -> Floats:
        """Compute the values of some training rows, which have these numbers in the whole table."""
        if self.out_of_fold is None:
            return self.features.compute(table)
        places = np.searchsorted(self.learnt_rows, rows)
        values = self.out_of_fold.take(places, axis=1, mode="clip").astype(np.float64, copy=False)
        others = np.flatnonzero(self.learnt_rows.take(places, mode="clip") != rows)
        if len(others):
            values[:, others] = self.features.compute(table.take(others))
        return values


class DerivedPlan(NamedTuple):
    """The derived features of a training table, and what they mean for its columns' own bins."""

    derivations: Sequence[Derivation] = ()
    edge_limits: Mapping[int, float] = {}  # by numeric column: its bins get no edge from here on


NO_DERIVED = DerivedPlan()


def read_columns(table: Table, positions: Integers) -> Floats:
    """Copy numeric columns of a dense table into (n_positions, n_rows) float64 values."""
    if table.matrix is not None:
        return table.matrix.T[positions].astype(np.float64, copy=False)
    columns = [table.arrays[position] for position in positions.tolist()]
    return np.array(columns, np.float64).reshape(len(columns), table.n_rows)


def join_features(values: Sequence[Floats], n_rows: int) -> Table:
    """The values of several sets, as a table with a column for each feature."""
    if n_rows > MAX_COPIED_ROWS:
        return Table(n_rows, None, [feature for each in values for feature in each])
    return Table(n_rows, np.concatenate([np.zeros((0, n_rows)), *values]).T)
