"""Rows that a schema has read. Compiled code imports this file, so it imports little itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, RowIndex
from oddsmith.core.inputs import is_instance

Matrix = Any  # a two-dimensional NumPy array or a SciPy sparse array

# A cell of a text column is its whole text, and also its index among the column's common values.
TEXT_CELL = np.dtype([("category", np.int32), ("text", object)], align=True)


@dataclass(frozen=True)
class Table:
    """Rows read by a schema: one matrix of floats, dense or sparse, or else an array for each column."""

    n_rows: int
    matrix: Matrix = None
    arrays: Sequence[Array] = ()

    @property
    def sparse(self) -> bool:
        return is_sparse(self.matrix)

    @property
    def n_columns(self) -> int:
        return len(self.arrays) or self.matrix.shape[1]

    def column(self, position: int) -> Array:
        """A column's numbers, or the indices of its categories. A text column has categories too."""
        cells = self.cells(position)
        return cells["category"].copy() if cells.dtype.names else cells

    def texts(self, position: int) -> Array:
        """A text column's strings, with None where one is missing."""
        return self.arrays[position]["text"]

    def cells(self, position: int) -> Array:
        """A column with all that it holds, for copying to other rows or to another table."""
        if self.sparse:
            return self.matrix[:, [position]].toarray()[:, 0]
        return self.arrays[position] if self.matrix is None else self.matrix[:, position]

    def take(self, rows: RowIndex) -> "Table":
        if self.matrix is not None:
            matrix = self.matrix[rows]
            return Table(matrix.shape[0], matrix)
        arrays = [array[rows] for array in self.arrays]
        return Table(len(arrays[0]), None, arrays)

    def concatenate(self, other: "Table") -> "Table":
        """These rows, and then those of `other`."""
        n_rows = self.n_rows + other.n_rows
        if self.sparse:
            from scipy.sparse import csr_array, vstack

            below = np.column_stack(other.arrays) if other.matrix is None else other.matrix
            return Table(n_rows, vstack([self.matrix, csr_array(below)]))
        positions = range(self.n_columns)
        return Table(n_rows, None, [np.concatenate([self.cells(k), other.cells(k)]) for k in positions])


def is_sparse(X: object) -> bool:
    return is_instance(X, "scipy.sparse", "sparray") or is_instance(X, "scipy.sparse", "spmatrix")
