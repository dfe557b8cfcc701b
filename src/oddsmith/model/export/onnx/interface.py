"""What an exported graph takes and gives, and tables put into that form.

ONNX has no null, no date, and no float that holds every 64-bit integer. So missing text is spelt out, and a
date or a huge integer comes as two floats that are each exact.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats
from oddsmith.core.onnx import make_unique
from oddsmith.data.columns import Categories, Dates, Numbers
from oddsmith.data.frame import TableLike, as_frame
from oddsmith.data.schema import DATE, TEXT, Column
from oddsmith.errors import InputError, listed, suppress_warnings
from oddsmith.model.export.description import ModelDescription
from oddsmith.model.state import ModelState

# After the empty string come those that onnxruntime silently makes of Python's missing values.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DIVISOR = 2**32  # a huge integer comes as its quotient and remainder


class Input(NamedTuple):
    name: str
    dtype: type
    width: int | None  # None for one value in each row
    meaning: str


@dataclass(frozen=True)
class Interface:
    """A graph's inputs, and the names of its two outputs."""

    columns: tuple[Input, ...]  # one for each column that is not dropped, or else one matrix of them all
    is_matrix: bool
    offset: Input | None
    probabilities: str
    label: str

    @classmethod
    def from_model(cls, model: ModelState | ModelDescription) -> Self:
        schema = model.schema
        names = set(schema.names)
        used = [column for column in schema.columns if not column.dropped]
        is_matrix = not (schema.named or any(is_text(column) or has_two_parts(column) for column in used))
        matrix = Input("X", float, len(schema.columns), "the table's numbers; NaN if missing")
        offset_width = model.n_outputs if model.n_outputs > 1 else None
        offset = Input(make_unique("offset", names), float, offset_width, "log odds to add")
        return cls(
            (matrix,) if is_matrix else tuple(map(_describe_input, used)),
            is_matrix,
            offset if model.needs_offset else None,
            make_unique("probabilities", names),
            make_unique("label", names),
        )

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.columns, self.offset) if self.offset else self.columns


def make_inputs(model: ModelState, X: TableLike, offset: ArrayLike | None) -> dict[str, Array]:
    """Put a table into the form that the model's graph takes."""
    interface = Interface.from_model(model)
    frame = as_frame(X)
    table = model.schema.read(frame)
    model.missing_codes.warn_of(model.missing_codes.find(table))  # the graph finds them too, but is silent
    arrays = []
    for position, column in enumerate(model.schema.columns):
        if column.dropped:
            arrays += [np.full(table.n_rows, np.nan)] if interface.is_matrix else []
        elif column.kind == TEXT:
            arrays.append(_as_free_texts(column, table.texts(position)))
        elif is_text(column):
            arrays.append(_as_texts(column, table.column(position)))
        elif has_two_parts(column):  # the table's floats may have lost digits, so read the frame again
            is_by_name = model.schema.named and frame.named
            raw = frame.column(frame.names.index(column.name) if is_by_name else position)
            with suppress_warnings():  # reading the table has given them
                values = column.convert(raw)
            assert not isinstance(values, Categories)
            arrays.append(_split_dates(values) if isinstance(values, Dates) else _split_integers(values))
        else:
            arrays.append(table.column(position))
    if interface.is_matrix:
        arrays = [np.column_stack(arrays)]
    if (offsets := model.read_offset(offset, table.n_rows)) is not None:
        if interface.offset is None:
            raise InputError("this model was fitted without an offset, so its graph takes none")
        arrays.append(offsets.T if interface.offset.width else offsets[0])
    pairs = zip(interface.inputs, arrays, strict=True)
    return {given.name: np.ascontiguousarray(array, given.dtype) for given, array in pairs}


def is_text(column: Column) -> bool:
    return column.is_categorical or bool(column.levels)


def list_names(column: Column) -> tuple[str, ...]:
    """List the categories of a column, ordered or not."""
    return column.levels or column.categories


def list_missing_texts(column: Column) -> list[str]:
    """List the texts that stand for a missing value. One that is a category stays that category."""
    if texts := [text for text in _MISSING_TEXTS if text not in list_names(column)]:
        return texts
    raise InputError(
        f"column {column.name!r} cannot be exported: {listed(_MISSING_TEXTS)} are all among its categories, "
        "which leaves no text to mean a missing value; rename one and fit again"
    )


def has_two_parts(column: Column) -> bool:
    return column.kind == DATE or column.origin != 0


def split_origin_and_unit(column: Column, unit: float) -> tuple[Floats, Floats]:
    """For a column in two parts. Its feature is the sum of (parts − origin) · unit."""
    if column.kind == DATE:
        return np.array([column.origin, 0.0]), np.array([unit, 1.0])
    return np.array(divmod(column.origin, _DIVISOR), float), np.array([_DIVISOR, 1.0])


def _describe_input(column: Column) -> Input:
    name = column.name
    if not name:
        raise InputError("a column with an empty name cannot be exported; name it or drop it, and fit again")
    if is_text(column):
        return Input(name, object, None, f'text; "{list_missing_texts(column)[0]}" if missing')
    if column.kind == DATE:
        return Input(name, float, 2, "days since 1970-01-01 UTC, nanoseconds into the day; NaN if missing")
    if column.origin:
        return Input(name, float, 2, "quotient and remainder on division by 2^32; NaN if missing")
    return Input(name, float, None, "a number; NaN if missing")


def _as_texts(column: Column, values: Array) -> Array:
    names = list_names(column)
    new_category = max([*names, *_MISSING_TEXTS], key=len) + "?"  # like no known text
    places = np.nan_to_num(values, nan=-1).astype(np.intp)
    return np.array([*names, new_category, list_missing_texts(column)[0]], object)[places]


def _as_free_texts(column: Column, texts: Array) -> Array:
    """Respell what the graph would misread, in ways that leave the words as they are."""
    missing_texts = list_missing_texts(column)

    def respell(text: str | None) -> str:
        if text is None:
            return missing_texts[0]
        return f"{text} " if text in missing_texts else _SURROGATE.sub(",", text)  # ONNX takes only Unicode

    return np.array(list(map(respell, texts)), object)


def _split_dates(dates: Dates) -> Floats:
    days = dates.values.astype("datetime64[D]")
    days_since_1970 = (days - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return np.column_stack([days_since_1970, (dates.values - days) / np.timedelta64(1, "ns")])


def _split_integers(numbers: Numbers) -> Floats:
    values = numbers.values
    if values.dtype.kind in "iu" and values.itemsize == 8:
        parts = np.column_stack(np.divmod(values, _DIVISOR)).astype(float)
    else:  # one float holds these exactly
        parts = np.column_stack([np.zeros(len(values)), values])
    return parts if numbers.missing is None else np.where(numbers.missing[:, None], np.nan, parts)
