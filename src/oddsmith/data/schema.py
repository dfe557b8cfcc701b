"""The columns that a model was fitted on. Their types are inferred once; later tables are read to match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from oddsmith.core.storage import require, stored
from oddsmith.data.codes import replace_columns
from oddsmith.data.column_options import NO_OPTIONS, ColumnOptions, ColumnRequest
from oddsmith.data.frame import FLOAT_DTYPES, Frame, find_huge_columns
from oddsmith.data.inference import TEXT_IDENTIFIER, type_columns, warn_of_identifiers
from oddsmith.data.limits import MAX_COLUMNS
from oddsmith.data.summaries import AS_ASKED
from oddsmith.data.table import Matrix, Table, is_sparse
from oddsmith.data.text.formats import CATEGORY, DATE, NUMBER, TEXT, Kind
from oddsmith.data.text.free_text import TextReader
from oddsmith.data.typed_column import Column
from oddsmith.errors import InputError, listed, suggest

__all__ = ["AS_ASKED", "CATEGORY", "DATE", "NUMBER", "TEXT", "TEXT_IDENTIFIER", "Column", "Kind", "Schema"]

_MAX_COPIED_CELLS = 1 << 22  # a larger matrix is viewed column by column, to blank its dropped ones


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The columns of a training table, in order."""

    columns: tuple[Column, ...]
    named: bool
    is_all_numbers: bool = field(init=False)  # whether a matrix of floats needs no conversion

    def __post_init__(self) -> None:
        require(self.columns and all(isinstance(column, Column) for column in self.columns), "columns")
        is_all_numbers = all(c.kind == NUMBER and not (c.origin or c.levels) for c in self.columns)
        object.__setattr__(self, "is_all_numbers", is_all_numbers)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def numeric_positions(self) -> list[int]:
        """The positions of the numbers and the dates."""
        return [position for position, column in enumerate(self.columns) if not column.is_categorical]

    @cached_property
    def text_positions(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.kind == TEXT]

    @cached_property
    def dropped_positions(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.dropped]

    @property
    def needed_names(self) -> list[str]:
        """The columns that a later table must have, if it has names."""
        return [column.name for column in self.columns if not column.dropped]

    @classmethod
    def infer(cls, frame: Frame, options: ColumnOptions = NO_OPTIONS) -> tuple["Schema", Table]:
        """Type a training table, and read it."""
        check_width(frame)
        requests = options.resolve(frame.names)
        if frame.matrix is None:
            typed = type_columns(frame, range(len(frame.names)), requests)
            columns, arrays = zip(*typed, strict=True)
            warn_of_identifiers(columns)
            return cls(columns, frame.named), Table(frame.n_rows, None, list(arrays))
        if is_sparse(frame.matrix):
            _check_sparse_requests(requests, frame.names)
        # In a matrix of numbers, only a few columns need a look.
        asked = [k for k, request in requests.items() if request.type or request.special_values]
        positions = sorted({*asked, *find_huge_columns(frame.matrix).tolist()})
        numbers = list(map(Column, frame.names))
        for position, (column, _) in zip(positions, type_columns(frame, positions, requests), strict=True):
            numbers[position] = column
        schema = cls(tuple(numbers), frame.named)
        return schema, schema.read(frame)

    def drop(self, reasons: Mapping[int, str]) -> "Schema":
        """Drop columns, given by position."""
        columns = list(self.columns)
        for position, reason in reasons.items():
            columns[position] = columns[position].drop(reason, in_matrix=not self.named)
        return Schema(tuple(columns), self.named) if reasons else self

    def reread(self, table: Table, earlier: "Schema") -> Table:
        """A table that was read by the `earlier` schema that this one was made of, as this would read it."""
        changed = {}
        for position in self.text_positions:
            column = self.columns[position]
            if (names := earlier.columns[position].categories) != column.categories:
                positions = TextReader(column.categories).locate(names)
                cells = changed[position] = table.cells(position).copy()
                cells["category"] = np.append(positions, [len(column.categories), -1])[cells["category"]]
        return self.blank_dropped(replace_columns(table, changed))

    def blank_dropped(self, table: Table) -> Table:
        """A table that was read before `drop`, as it would be read now."""
        if not self.dropped_positions:
            return table
        if table.sparse:
            matrix = table.matrix.copy()
            matrix.data[np.isin(matrix.indices, self.dropped_positions)] = 0
            matrix.eliminate_zeros()
            return Table(table.n_rows, matrix)
        if table.matrix is not None and self.is_all_numbers and table.matrix.size <= _MAX_COPIED_CELLS:
            matrix = table.matrix.copy()
            matrix[:, self.dropped_positions] = 0
            return Table(table.n_rows, matrix)
        arrays = [
            c.make_blank(table.n_rows) if c.dropped else table.cells(k) for k, c in enumerate(self.columns)
        ]
        return Table(table.n_rows, None, arrays)

    def read(self, frame: Frame) -> Table:
        """Read columns by name if both sides have names, and otherwise by position."""
        positions = self.find_positions(frame)
        if frame.matrix is not None and self.is_all_numbers and frame.matrix.dtype in FLOAT_DTYPES:
            return self.blank_dropped(Table(frame.n_rows, frame.matrix))
        if is_sparse(frame.matrix) and all(column.kind == NUMBER for column in self.columns):
            return self.blank_dropped(Table(frame.n_rows, self._read_sparse(frame)))
        pairs = zip(self.columns, positions, strict=True)
        arrays = [
            c.make_blank(frame.n_rows) if c.dropped else c.read(frame.column(k), frame.row_number)
            for c, k in pairs
        ]
        return Table(frame.n_rows, None, arrays)

    def _read_sparse(self, frame: Frame) -> Matrix:
        """The matrix as floats. A column with an origin is stored in full, since its zeros move."""
        from scipy.sparse import csr_array

        matrix = frame.matrix.astype(np.float64)
        for position, column in enumerate(self.columns):
            if column.origin:
                matrix.data[matrix.indices == position] = 0
                coordinates = np.arange(frame.n_rows), np.full(frame.n_rows, position)
                matrix = matrix + csr_array((column.read(frame.column(position)), coordinates), matrix.shape)
        return matrix

    def find_positions(self, frame: Frame) -> Sequence[int]:
        """Where each of these columns is in the frame."""
        if not (self.named and frame.named):
            if self.named and len(frame.names) == len(self.needed_names):  # without the dropped columns
                return (np.cumsum([not column.dropped for column in self.columns]) - 1).tolist()
            if len(frame.names) != len(self.columns):
                raise InputError(
                    f"X has {len(frame.names)} features, but Oddsmith is expecting {len(self.columns)} "
                    "features as input; give the columns that it was fitted on, in the same order"
                )
            return range(len(self.columns))
        positions = {name: position for position, name in enumerate(frame.names)}
        if absent := [name for name in self.needed_names if name not in positions]:
            hint = suggest(absent[0], [name for name in frame.names if name not in self.names])
            is_typo = hint.endswith("?")
            advice = f"for {absent[0]!r}, {hint}" if is_typo else "add it, with missing values if need be"
            raise InputError(f"X has no column {listed(absent)}, which the model was fitted on; {advice}")
        return [positions.get(name, -1) for name in self.names]


def check_width(frame: Frame) -> None:
    if not 0 < len(frame.names) <= MAX_COLUMNS:
        raise InputError(  # in the words that scikit-learn's checks look for
            f"X has {len(frame.names)} feature(s) (shape=({frame.n_rows}, {len(frame.names)})) while a "
            f"minimum of 1 is required. The maximum is {MAX_COLUMNS:,}"
        )


def _check_sparse_requests(requests: Mapping[int, ColumnRequest], names: Sequence[str]) -> None:
    for position, request in requests.items():
        if request.special_values:
            raise InputError("special_values needs a dense table; call .toarray() on X, or leave it out")
        if request.type in (CATEGORY, DATE, TEXT):
            raise InputError(
                f"a sparse table holds only numbers, so {names[position]!r} cannot be a {request.type}"
            )
