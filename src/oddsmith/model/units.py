"""The check for wrong units that every prediction makes.

`UsualMagnitudes.check` decides, but is too slow to run on every column each time. So a kernel first reads a
few values of each column, and names as suspects those whose magnitudes are mostly outside two limits. Only
the suspects get the full check. The limits are a little tighter than the check, so that they miss nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numba import types

from oddsmith.core.arrays import Array, Floats, Int64s
from oddsmith.data.codes import blank_codes
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.drift.units import UsualMagnitudes
from oddsmith.engine.bins.numbers import any_layout
from oddsmith.engine.jit.decorators import kernel, kernel_for, readable
from oddsmith.engine.jit.intrinsics import peek
from oddsmith.model.missing_codes import MissingCodes

_MAX_ROWS_READ = 64
_ROW_STRIDE = 103  # a prime, which scatters the first few reads over the whole batch
_CLEAR_LEAD = 5  # a column is cleared once its usual values outnumber twice the unusual ones by this many
_MEDIAN_FACTOR = 4  # a little short of the factor that `UsualMagnitudes.check` takes for other units
_MAX_NARROW_SPREAD = 1  # powers of ten between the tails of a column
_MAX_EXPONENT = 307  # so that no power of ten overflows


class UnitScreen:
    """Finds the columns whose magnitudes are often outside their (low, high) `limits`."""

    def __init__(self, schema: Schema, scales: UsualMagnitudes, limits: Floats) -> None:
        self.scales = scales
        self._schema = schema
        self._limits = limits
        position_by_name = {name: position for position, name in enumerate(schema.names)}
        self._positions = np.array([position_by_name[name] for name in scales.names], np.int64)
        self._places = np.full(len(schema.columns), -1)  # of each column among those screened
        self._places[self._positions] = np.arange(len(self._positions))

    @classmethod
    def for_batches(cls, schema: Schema, scales: UsualMagnitudes) -> Self:
        """Suspect a column whose values are in a tail of the training values, and far from their median."""
        _, low, median, high, _ = 10 ** np.minimum(scales.magnitudes.T, _MAX_EXPONENT)
        limits = [np.minimum(low, median / _MEDIAN_FACTOR), np.maximum(high, median * _MEDIAN_FACTOR)]
        return cls(schema, scales, np.column_stack(limits))

    @classmethod
    def for_few_rows(cls, schema: Schema, scales: UsualMagnitudes) -> Self:
        """A single value is evidence only in a column of narrow spread, and only beyond the outer fences."""
        _, low, _, high, _ = scales.magnitudes.T
        narrow = scales.take(np.flatnonzero(high - low <= _MAX_NARROW_SPREAD).tolist())
        fences = narrow.magnitudes[:, [0, -1]]
        return cls(schema, narrow, 10 ** np.minimum(fences, _MAX_EXPONENT))

    @property
    def limits_by_column(self) -> Floats:
        """The limits of every column of the table. One that is not screened has 0 and infinity."""
        return np.vstack([self._limits, [0, np.inf]])[self._places]

    def check(self, table: Table, missing_codes: MissingCodes) -> None:
        """Warn of each column that seems to be in other units. Codes are no evidence of that."""
        if not len(self._positions):
            return
        places = np.empty(len(self._positions), np.int64)
        n_suspects = _find_suspects(*self._as_matrix(table), self._limits, places)
        if n_suspects:
            suspects = places[:n_suspects].tolist()
            columns = {}
            for position in self._positions[suspects].tolist():
                column = self._schema.columns[position]
                codes = [*column.special_values, *missing_codes.list_codes(position)]
                columns[column.name] = blank_codes(table.column(position), codes)
            self.scales.take(suspects).check(columns)

    def _as_matrix(self, table: Table) -> tuple[Array, Int64s]:
        """Give a matrix with some or all of the rows, and the positions of the screened columns in it."""
        if table.sparse:
            return self._densify_first_rows(table), np.arange(len(self._positions))
        if table.matrix is not None:
            return table.matrix, self._positions
        rows = slice(None, None, max(1, table.n_rows // _MAX_ROWS_READ))
        values = np.array([table.arrays[position][rows] for position in self._positions.tolist()])
        return values.T, np.arange(len(values))

    def _densify_first_rows(self, table: Table) -> Floats:
        """Read the CSR arrays directly, since SciPy's indexing costs as much as predicting a hundred rows."""
        matrix = table.matrix
        ends = matrix.indptr[: _MAX_ROWS_READ + 1]
        values = np.zeros((len(ends) - 1, len(self._positions) + 1))  # the last column takes the unscreened
        rows = np.repeat(np.arange(len(values)), ends[1:] - ends[:-1])
        values[rows, self._places.take(matrix.indices[: ends[-1]])] = matrix.data[: ends[-1]]
        return values


def bind_screen(values: Floats, unit_limits: Floats, code_limits: Floats) -> Callable[[], bool]:
    """Make a call that tells whether any of a row's values may be in other units or be a code for missing."""
    return partial(_may_need_warning, values, np.hstack([unit_limits, code_limits]).T.copy())


@kernel
def _may_need_warning(values: Floats, limits: Floats) -> bool:
    n_columns = len(values)
    is_far = False
    for column in range(n_columns):  # without branches, so that it is vectorised
        value = peek(values, column)
        is_far |= (value != 0) & (abs(value) < peek(limits, column))
        is_far |= abs(value) > peek(limits, n_columns + column)
        is_far |= np.float32(value) <= np.float32(peek(limits, 2 * n_columns + column))
        is_far |= np.float32(value) >= np.float32(peek(limits, 3 * n_columns + column))
    return is_far


_OTHER_TYPES = (readable(types.int64), any_layout(types.float64), types.int64[::1])


@kernel_for((any_layout(types.float32), *_OTHER_TYPES), (any_layout(types.float64), *_OTHER_TYPES))
def _find_suspects(values: Array, positions: Int64s, limits: Floats, suspects: Int64s) -> int:
    """List in `suspects` the columns with no fewer unusual magnitudes than usual ones, and count them."""
    n_read = min(len(values), _MAX_ROWS_READ)
    n_suspects = 0
    for place in range(len(positions)):
        n_usual = n_unusual = 0
        for k in range(n_read):
            # Visit evenly spaced rows out of order. Of 640 rows: 0, 390, 140, 530 and so on.
            row = (k * _ROW_STRIDE % n_read) * len(values) // n_read
            magnitude = abs(values[row, positions[place]])
            if limits[place, 0] <= magnitude <= limits[place, 1]:
                n_usual += 1
            elif magnitude > 0:
                n_unusual += 1
            if n_usual - 2 * n_unusual >= _CLEAR_LEAD:
                break
        if n_unusual >= max(n_usual, 1):
            suspects[n_suspects] = place
            n_suspects += 1
    return n_suspects
