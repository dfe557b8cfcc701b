"""A table's values: as users gave them, as text, and changed for a what-if."""

import math

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.data.codes import find_codes
from oddsmith.data.schema import DATE, TEXT, Column, Schema
from oddsmith.data.table import Table
from oddsmith.data.typed_column import NANOSECONDS_PER_DAY

_NEW_CATEGORY = "(new)"
_FREE_TEXT = "(free text)"  # it is not quoted, since reasons and plots are passed on to others

UserValue = str | int | float | np.datetime64 | None


def get_unit(column: Column) -> float:
    """What a whole number, or a whole day, is in a `Table`."""
    return NANOSECONDS_PER_DAY if column.kind == DATE else 1.0


def restore_value(column: Column, value: float) -> UserValue:
    """Turn one value of a `Table` back into a category, a date or a number. None is missing."""
    if column.is_categorical:
        if value < 0:
            return None
        if value < len(column.categories):
            return column.categories[int(value)]
        return _FREE_TEXT if column.kind == TEXT else _NEW_CATEGORY
    if math.isnan(value):
        return None
    if column.levels:
        return column.levels[int(value)]
    if column.kind == DATE:
        days, nanoseconds = divmod(float(value), NANOSECONDS_PER_DAY)
        day = np.datetime64(column.origin + int(days), "D")
        return day + np.timedelta64(round(nanoseconds / 1000), "us") if nanoseconds else day
    return column.origin + round(value) if column.origin and math.isfinite(value) else float(value)


def format_value(column: Column, value: float) -> str:
    """Write one value of a `Table` as text."""
    if codes := column.special_values:  # with all their digits
        place = find_codes(np.array([value]), codes)[0]
        if 0 <= place < len(codes):
            return f"{codes[place]:.12g}"
    restored = restore_value(column, value)
    if isinstance(restored, float):  # large amounts are written in full, with no exponent
        return f"{restored:.0f}" if 1e5 <= abs(restored) < 1e15 else f"{restored:.6g}"
    if isinstance(restored, np.datetime64):
        return str(np.datetime_as_string(restored, "auto", "UTC" if column.time_zone else "naive"))
    return "missing" if restored is None else str(restored)


def format_values(column: Column, values: Array, prefix: str = "") -> Array:
    distinct, places = np.unique(values, return_inverse=True)  # each is formatted once
    return np.array([prefix + format_value(column, value) for value in distinct.tolist()], object)[places]


def to_numbers(column: Column, values: Array) -> Floats:
    """Give a column of a `Table` as plain floats: a category's position, or a date's days since 1970."""
    if column.is_categorical:
        return np.where(values < 0, np.nan, values)
    return values.astype(np.float64) / get_unit(column) + float(column.origin)


def describe_values(schema: Schema, table: Table, positions: Integers) -> Array:
    """Write text like "age = 71" for one column of each row, and "" where the position is negative."""
    texts = np.full(len(positions), "", dtype=object)
    if len(positions) == 1 and (position := int(positions[0])) >= 0:  # one request has nothing to group
        column = schema.columns[position]
        texts[0] = f"{column.name} = {format_value(column, table.column(position).item())}"
        return texts
    order = np.argsort(positions, kind="stable")
    distinct_positions, starts = np.unique(positions[order], return_index=True)
    for position, rows in zip(distinct_positions.tolist(), np.split(order, starts)[1:], strict=True):
        if position >= 0:
            column = schema.columns[position]
            values = table.take(rows).column(position) if table.sparse else table.column(position)[rows]
            texts[rows] = format_values(column, values, f"{column.name} = ")
    return texts


def name_term(schema: Schema, positions: tuple[int, ...]) -> str:
    """Name a term of an additive model by its column, or by both of a pair."""
    return " × ".join(schema.columns[position].name for position in positions)


def change_column(table: Table, rows: Integers | slice, position: int, values: Array) -> Table:
    """Copy some rows, with new values in one column."""
    taken = table.take(rows)
    if taken.matrix is None:
        arrays = [values if k == position else old for k, old in enumerate(taken.arrays)]
        return Table(taken.n_rows, None, arrays)
    matrix = taken.matrix.astype(np.float64, copy=isinstance(rows, slice))  # a slice is only a view
    if not taken.sparse:
        matrix[:, position] = values
        return Table(taken.n_rows, matrix)
    matrix.data[matrix.indices == position] = 0
    new_column = type(matrix)(
        (values, np.full(taken.n_rows, position), np.arange(taken.n_rows + 1)), matrix.shape
    )
    return Table(taken.n_rows, matrix + new_column)
