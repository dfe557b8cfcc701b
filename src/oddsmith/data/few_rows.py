"""Reading a few rows cell by cell, which is many times quicker for them than reading column by column.

Only plain numbers, categories and ISO dates are read here. Any other cell goes to `Column.read`, whose answer
is remembered. If that warns or raises, this reader gives up, and `Schema.read` says what there is to say.
"""

import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Floats
from oddsmith.data.columns import RawColumn, category_name
from oddsmith.data.frame import TableLike, as_frame, list_rows
from oddsmith.data.limits import MAX_TEXT_LENGTH
from oddsmith.data.schema import CATEGORY, DATE, NUMBER, TEXT, Column, Schema
from oddsmith.data.table import TEXT_CELL, Table
from oddsmith.data.typed_column import NANOSECONDS_PER_DAY
from oddsmith.errors import hold_warnings

MAX_ROWS = 16

_MAX_REMEMBERED = 1024  # values in each column
_MAX_REMEMBERED_LENGTH = 100  # characters
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_SCALARS = _NUMBERS | {str, np.str_, type(None)}  # equal values of one such type are read alike
_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[+-][01]\d:[0-5]\d)?)?",
    re.ASCII,
)
_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)

Cells = tuple[bytes, dict[int, str | None]]  # a row's `Row.values` and `Row.texts`


class _UnusualError(ValueError):
    """A cell that `Schema.read` must see."""


_REFUSALS = (KeyError, ValueError, OverflowError, struct.error)  # an `InputError` is a `ValueError`


class FewRowsReader:
    """Reads a dict, a short list of dicts or a short dataframe, for a schema with names."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._pack = struct.Struct(f"{len(schema.columns)}d").pack
        self._cells = [_CellReader(column) for column in schema.columns]
        self._text_columns = {k: schema.columns[k] for k in schema.text_positions}
        self._category_positions = [k for k, column in enumerate(schema.columns) if column.kind == CATEGORY]
        self._n_needed = len(schema.needed_names)
        # A dropped column may be absent, so its blank is made beside the value of another.
        other_name = next(iter(schema.needed_names), "")
        self._plan = [
            (other_name if cell.column.dropped else cell.column.name, cell.plain_types, cell.read)
            for cell in self._cells
        ]

    def read_row(self, X: TableLike) -> Cells | None:
        """Read a dict, alone or in a list. Give None for anything else, or if it needs `Schema.read`."""
        row = X[0] if type(X) is list and len(X) == 1 else X
        try:
            return self._read_dict(row) if type(row) is dict else None
        except _REFUSALS:
            return None

    def read_table(self, X: TableLike) -> Table | None:
        """Give None for a long table, or if it needs `Schema.read`."""
        if cells := self.read_row(X):
            values = np.frombuffer(cells[0]).copy()
            texts = {k: np.array([(int(values[k]), text)], TEXT_CELL) for k, text in cells[1].items()}
            return self._make_table(values[:, None], texts)
        if (listed := list_rows(X, MAX_ROWS)) is None:
            return None
        try:
            return self._read_columns(X, *listed)
        except _REFUSALS:
            return None

    def _read_dict(self, row: dict[Any, Any]) -> Cells:
        values = [
            value if type(value := row[name]) in plain else read(value) for name, plain, read in self._plan
        ]
        if len(row) > self._n_needed and not {str}.issuperset(map(type, row)):
            raise _UnusualError  # two keys may be spelt alike
        texts = {}
        for position, column in self._text_columns.items():
            values[position], texts[position] = _read_text(column, row[column.name])
        return self._pack(*values), texts

    def _read_columns(self, X: TableLike, names: list[Any], rows: Sequence[Sequence[Any]]) -> Table:
        """A column's type and its other cells can bear on a cell. Only where they cannot is it read alone."""
        cells_by_name = dict(zip(names, zip(*rows, strict=True), strict=True))
        if len(cells_by_name) < len(names) or not {str}.issuperset(map(type, names)):
            raise _UnusualError
        frame = None
        columns = []
        texts = {}
        for position, (name, plain, read) in enumerate(self._plan):
            cells = cells_by_name[name]
            reader = self._cells[position]
            if reader.column.dropped or reader.own_types.issuperset(map(type, cells)):
                cells = tuple(map(read, cells))
            elif not plain.issuperset(map(type, cells)):
                frame = frame or as_frame(X)
                cells = _read_quietly(reader.column, frame.column(frame.names.index(name)))
                if reader.column.kind == TEXT:
                    texts[position] = cells
                    cells = cells["category"]
            columns.append(cells)
        return self._make_table(np.array(columns, np.float64), texts)

    def _make_table(self, by_column: Floats, texts: dict[int, Array]) -> Table:
        if self._schema.is_all_numbers:
            return Table(by_column.shape[1], by_column.T)
        arrays = list(by_column)
        for position in self._category_positions:
            arrays[position] = arrays[position].astype(np.int32)
        for position, cells in texts.items():
            arrays[position] = cells
        return Table(by_column.shape[1], None, arrays)


class _CellReader:
    """`read` gives a value as `Table.column` has it. One of the `plain_types` needs no reading.

    Values of the `own_types` are read alike, whatever else their column holds.
    """

    def __init__(self, column: Column) -> None:
        self.column = column
        self.plain_types: frozenset[type] = frozenset()
        self.own_types: frozenset[type] = frozenset()
        self._remember = lru_cache(_MAX_REMEMBERED, typed=True)(partial(_read_alone, column))
        self.read: Callable[[Any], float] = self._read_any
        if column.dropped or column.kind == TEXT:  # text is read apart, since it gives two values
            blank = column.make_blank(1).item()
            self.read = lambda _: blank
        elif column.kind == CATEGORY:
            self.own_types = frozenset({str, int, float})
            self.read = self._read_category
        elif column.kind == DATE:
            self.read = self._read_date
        elif column.kind == NUMBER and not (column.origin or column.levels):
            self.plain_types = _NUMBERS

    def _read_any(self, value: Any) -> float:
        if type(value) not in _SCALARS or (isinstance(value, str) and len(value) > _MAX_REMEMBERED_LENGTH):
            return _read_alone(self.column, value)
        return self._remember(value if value == value else None)  # no NaN equals one that is remembered

    def _read_category(self, value: Any) -> float:
        return self.column.locate(value) if type(value) in _SCALARS else self._read_any(value)

    def _read_date(self, value: Any) -> float:
        """Times of day hardly ever repeat, so it would not help to remember them."""
        time = value
        if type(value) is str and _ISO_DATE.fullmatch(value):
            with suppress(ValueError):
                time = datetime.fromisoformat(value)
        elif isinstance(value, datetime) and hasattr(value, "to_pydatetime"):  # from pandas
            time = value.to_pydatetime(warn=False)
        if type(time) is not datetime or not self.column.fits_time_zone(str(time.tzinfo or "")):
            return self._read_any(value)
        since = time - (_EPOCH_IN_UTC if time.tzinfo else _EPOCH)
        within_day = 1000 * (1_000_000 * since.seconds + since.microseconds)
        return (since.days - self.column.origin) * NANOSECONDS_PER_DAY + within_day


def _read_text(column: Column, value: Any) -> tuple[int, str | None]:
    if type(value) in _SCALARS and len(text := category_name(value) or "") <= MAX_TEXT_LENGTH:
        return column.text_reader.read_one(text)
    return _read_alone(column, value)


def _read_alone(column: Column, value: Any) -> Any:
    """Give what `Column.read` gives for a column of this one value."""
    if np.iterable(value) and not isinstance(value, str | bytes):
        raise _UnusualError  # the dict may hold whole columns
    return _read_quietly(column, as_frame([{column.name: value}]).column(0)).item()


def _read_quietly(column: Column, raw: RawColumn) -> Array:
    with hold_warnings() as held:
        cells = column.read(raw)
    if held:
        raise _UnusualError
    return cells
