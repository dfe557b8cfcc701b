"""What typing needs to know of a column. The summaries of partitions merge into that of the whole."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Final, NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Array, Integers
from oddsmith.data import columns as raw_columns
from oddsmith.data.column_options import ColumnRequest
from oddsmith.data.columns import MAX_EXACT_INTEGER, Categories, Dates, Numbers, RawColumn, category_name
from oddsmith.data.frame import Frame
from oddsmith.data.text.formats import CATEGORY, DATE, NUMBER, TEXT, Kind
from oddsmith.data.text.guessing import may_hold_values
from oddsmith.errors import InputError

AS_ASKED: Final = "as asked"
NESTED: Final = "not plain values"

ValueCounts = tuple[Array, Integers]  # distinct values in rising order, and how many rows hold each

_MAX_SAMPLED_CELLS = 5_000
_N_FIRST_VALUES = 1_000
_LONG_INTEGER = re.compile(r"-?\d{16,}")


class CellCounts(NamedTuple):
    """A column's distinct values as text, and the rows that hold each."""

    texts: list[str]
    counts: Integers
    has_nulls: bool
    sampled_from: float | None = None  # for a sample, the rows for each distinct value in the whole

    @classmethod
    def from_column(cls, raw: RawColumn) -> "CellCounts":
        raw = raw_columns.as_categories(raw)
        counts = raw.count_rows()
        if set(map(type, raw.values)) == {str}:
            texts = list(compress(raw.values, counts.tolist()))
            counts = counts[counts > 0]
        else:
            rows: Counter[str] = Counter()
            for index, value in raw.find_used().items():
                if (name := category_name(value)) is not None:
                    rows[name] += counts[index]
            texts = list(rows)
            counts = np.array(list(rows.values()), np.intp)
        return cls(texts, counts, bool(counts.sum() < len(raw.indices)))

    def merge(self, other: "CellCounts") -> "CellCounts":
        rows = Counter(self.to_dict())
        rows.update(other.to_dict())
        counts = np.array(list(rows.values()), np.intp)
        return CellCounts(
            list(rows), counts, self.has_nulls or other.has_nulls, self.sampled_from or other.sampled_from
        )

    @property
    def rows_per_text(self) -> float:
        return self.sampled_from or float(self.counts.sum()) / max(1, len(self.texts))

    def to_dict(self) -> dict[str, int]:
        return dict(zip(self.texts, self.counts.tolist(), strict=True))

    def sample(self) -> "CellCounts":
        """The cells of evenly spaced rows, as if equal cells stood together; or all, if they are few."""
        if len(self.texts) <= _MAX_SAMPLED_CELLS:
            return self
        ends = np.cumsum(self.counts)
        rows = np.arange(0, ends[-1], ends[-1] // _MAX_SAMPLED_CELLS + 1)
        cells, counts = np.unique(np.searchsorted(ends, rows, "right"), return_counts=True)
        return CellCounts(
            [self.texts[cell] for cell in cells], counts, self.has_nulls, sampled_from=self.rows_per_text
        )


@dataclass(frozen=True)
class ColumnSummary:
    """What some rows show of a column's type."""

    name: str
    kind: Kind = NUMBER  # "category" for all text, until it is typed
    is_blank: bool = False  # every value is missing, so another partition may overrule the kind
    needs_origin: bool = False
    is_flag: bool = False
    is_clock: bool = False
    cells: CellCounts | None = None
    source: raw_columns.Source = "categorical"
    levels: tuple[str, ...] = ()
    dropped: str | None = None
    time_zone: str = ""
    is_boolean: bool = False

    @classmethod
    def from_column(cls, name: str, raw: RawColumn) -> Self:
        if isinstance(raw, Categories):
            cells = CellCounts.from_column(raw)
            is_text = raw.source in ("cells", "objects")
            if (
                is_text
                and len(cells.texts) > _MAX_SAMPLED_CELLS
                and may_hold_values(cells.texts, cells.counts)
            ):
                cells = cells.sample()
            levels = tuple(str(category_name(level)) for level in raw.levels)
            is_long = is_text and any(map(_LONG_INTEGER.fullmatch, cells.texts[:_N_FIRST_VALUES]))
            return cls(
                name, CATEGORY, not cells.texts, is_long, cells=cells, source=raw.source, levels=levels
            )
        if isinstance(raw, Dates):
            is_blank = bool(np.isnat(raw.values[:1]).all() and np.isnat(raw.values).all())
            return cls(name, DATE, is_blank, True, time_zone=raw.time_zone)
        values = _get_present(raw)
        # Often one value settles both questions.
        is_blank = all(map(math.isnan, values[:1])) and bool(np.isnan(values).all())
        is_flag = all(map(_could_be_flag, values[:1].tolist())) and bool(
            _could_be_flag(values[:_N_FIRST_VALUES]).all()
        )
        is_huge = _has_huge_integers(values)
        return cls(name, NUMBER, is_blank, is_huge, is_flag, raw.is_clock, is_boolean=values.dtype == bool)

    @property
    def is_text(self) -> bool:
        return self.source in ("cells", "objects")

    def get_all_cells(self) -> CellCounts | None:
        """None if only a sample of them was kept."""
        return None if self.cells is None or self.cells.sampled_from else self.cells

    def merge(self, other: Self) -> Self:
        if self.is_blank or other.is_blank:
            filled = other if self.is_blank else self
            return replace(filled, cells=filled.cells and filled.cells._replace(has_nulls=True))
        if self.kind != other.kind:
            raise InputError(
                f"column {self.name!r} is a {self.kind} in some partitions and a {other.kind} in others; "
                "give it one type"
            )
        if self.source == "ordered" and self.levels != other.levels:
            raise InputError(
                f"the partitions of column {self.name!r} differ in their ordered categories; align them"
            )
        return replace(
            self,
            needs_origin=self.needs_origin or other.needs_origin,
            is_flag=self.is_flag and other.is_flag,
            is_boolean=self.is_boolean and other.is_boolean,
            cells=self.cells and other.cells and self.cells.merge(other.cells),
        )


def summarise_column(
    frame: Frame, position: int, request: ColumnRequest
) -> tuple[ColumnSummary, RawColumn | None]:
    """A column's summary, and the column itself unless it is dropped unread."""
    name = frame.names[position]
    if request.type == "drop":
        return ColumnSummary(name, dropped=AS_ASKED), None
    try:
        raw = raw_columns.infer_type(frame.column(position), name)
    except raw_columns.NestedError:
        if not frame.conventions.is_file:  # a file's columns are not the user's choice
            raise
        return ColumnSummary(name, dropped=NESTED), None
    if request.type in (CATEGORY, TEXT):
        raw = raw_columns.as_categories(raw)
    elif request.type == NUMBER and isinstance(raw, Dates):
        raise InputError(f"column {name!r} holds dates, and cannot be read as numbers; leave its type alone")
    elif (request.type == DATE or name in frame.conventions.serial_columns) and isinstance(raw, Numbers):
        return ColumnSummary.from_column(name, raw_columns.as_categories(raw)), raw
    return ColumnSummary.from_column(name, raw), raw


def count_values(raw: RawColumn) -> ValueCounts:
    """What a column's origin is chosen from: its numbers, or the days of its dates, with their counts."""
    values = np.zeros(0) if isinstance(raw, Categories) else _get_present(raw)
    return np.unique(values[~np.isnan(values)], return_counts=True)


def needs_origin(raw: RawColumn) -> bool:
    return isinstance(raw, Dates) or (isinstance(raw, Numbers) and _has_huge_integers(_get_present(raw)))


def _could_be_flag(values: Any) -> Any:
    """Whether a number, or each in an array, is 0, 1 or NaN."""
    return (values == 0) | (values == 1) | (values != values)


def _has_huge_integers(values: Array) -> bool:
    if values.dtype.kind not in "iu":
        return False
    return max(int(values.max(initial=0)), -int(values.min(initial=0))) > MAX_EXACT_INTEGER


def _get_present(raw: Numbers | Dates) -> Array:
    """The numbers, or the days of the dates, that are not marked as missing. Floats keep their NaN."""
    if isinstance(raw, Dates):
        return raw.values[~np.isnat(raw.values)].astype("datetime64[D]").astype(np.int64)
    return raw.values if raw.missing is None else raw.values[~raw.missing]
