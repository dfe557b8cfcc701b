"""One column of a fitted schema: its type, and all that is needed to read it in a later table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import get_args

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.storage import require, stored
from oddsmith.data.columns import Categories, Dates, Numbers, RawColumn, as_categories, category_name
from oddsmith.data.frame import FLOAT_DTYPES
from oddsmith.data.limits import check_text_size
from oddsmith.data.text.categories import TextMatcher
from oddsmith.data.text.formats import CATEGORY, NUMBER, PLAIN_FORMAT, TEXT, ColumnFormat, Kind
from oddsmith.data.text.free_text import TextReader
from oddsmith.data.text.reading import ColumnReader
from oddsmith.errors import listed, warn

NANOSECONDS_PER_DAY = 86_400e9
_FEW_VALUES = 100


@stored("column")
@dataclass(frozen=True)
class Column:
    """The defaults describe a column of plain numbers."""

    name: str
    kind: Kind = NUMBER
    origin: int = 0  # subtracted from huge integers and from dates (in days), so that floats stay exact
    categories: tuple[str, ...] = ()  # of a text column, only the values that many people share
    has_missing: bool = False  # whether a category column had missing values at fit
    dropped: str | None = None  # why it is not learnt from; it is then never read
    kept: bool = False  # the user asked for it, so no screening may drop it
    suspected_leak: str | None = None  # the evidence that it gives the label away
    notes: tuple[str, ...] = ()  # what was guessed about it
    special_values: tuple[float, ...] = ()  # codes among its numbers, in rising order, that are no amounts
    levels: tuple[str, ...] = ()  # ordered categories. The kind is then "number": each reads as its position
    format: ColumnFormat = PLAIN_FORMAT  # how its numbers or dates are written, where they come as text
    has_rare: bool = False  # whether some values at fit were too rare to store, and so read as unseen ones
    # The zone sets the hour and weekday of dates, whose values stay in UTC. It is "" if they had none at fit.
    time_zone: str | None = None  # None if that is not known

    def __post_init__(self) -> None:
        require(isinstance(self.name, str) and self.kind in get_args(Kind), "a named, typed column")
        require(isinstance(self.origin, int) and abs(self.origin) <= 2**64, "a whole number as the origin")
        require(all(map(isinstance, self.categories, repeat(str))), "categories as text")
        require(all(isinstance(text, str) for text in self.notes + self.levels), "notes and levels as text")
        require(all(isinstance(text, str | None) for text in (self.dropped, self.suspected_leak)), "reasons")
        require(all(isinstance(code, float) for code in self.special_values), "special values as numbers")
        require(self.kind == NUMBER or not (self.special_values or self.levels), "codes only among numbers")
        require(list(self.special_values) == sorted(set(self.special_values)), "special values in order")
        require(isinstance(self.has_rare, bool), "a flag for rare values")
        require(isinstance(self.time_zone, str | None), "a time zone's name")
        require(isinstance(self.format, ColumnFormat), "a column's format")

    def drop(self, reason: str, in_matrix: bool = False) -> "Column":
        """A dropped column keeps none of its values, and becomes a category that is always missing.

        A number `in_matrix` becomes 0 instead, so that the table can stay one matrix of floats.
        """
        kind: Kind = NUMBER if in_matrix and self.kind == NUMBER else CATEGORY
        return Column(self.name, kind, has_missing=kind == CATEGORY, dropped=reason)

    def make_blank(self, n_rows: int) -> Array:
        """What a dropped column reads as."""
        return np.full(n_rows, -1, np.int32) if self.kind == CATEGORY else np.zeros(n_rows)

    def make_cells(self, values: Array) -> Array:
        """What a `Table` holds for values as `Table.column` gives them. A rare text's words are unknown."""
        if self.kind == TEXT:
            return self.text_reader.make_cells(values.astype(np.intp))
        return values.astype(np.int32 if self.kind == CATEGORY else np.float64, copy=False)

    def add_notes(self, *notes: str) -> "Column":
        return replace(self, notes=self.notes + notes)

    @property
    def is_categorical(self) -> bool:
        """Whether `Table.column` gives the indices of its categories."""
        return self.kind in (CATEGORY, TEXT)

    @property
    def unseen_indices(self) -> list[int]:
        """Of the indices of a new category and a missing one, those that no training row had."""
        return [len(self.categories)] * (not self.has_rare) + [-1] * (not self.has_missing)

    @property
    def is_parsed(self) -> bool:
        """Whether its text spells numbers or dates, and not the names of categories."""
        return not (self.is_categorical or self.levels or self.dropped)

    def convert(self, raw: RawColumn, row_number: Callable[[int], int] = int) -> RawColumn:
        """Turn text, or other objects, into the numbers or dates that this column holds."""
        if not self.is_parsed:
            return as_categories(raw)
        if isinstance(raw, Numbers if self.kind == NUMBER else Dates):
            return raw
        reader = ColumnReader(self.name, self.kind, self.format)
        converted = reader.convert(raw, row_number)
        reader.finish()
        return converted

    def read(self, raw: RawColumn, row_number: Callable[[int], int] = int) -> Array:
        """Numbers as floats, dates as nanoseconds from the origin, and categories as int32 indices.

        A missing category has the index -1, and an unseen one `len(self.categories)`. Text has such an
        index beside each string, as a `TEXT_CELL`.
        """
        raw = self.convert(raw, row_number)
        if isinstance(raw, Numbers):
            return self._read_numbers(raw)
        if isinstance(raw, Dates):
            self.check_time_zone(raw)
            return self._read_dates(raw.values)
        if self.kind == TEXT:
            return self._read_texts(raw)
        # A categorical dtype may list thousands of values that no row holds, and new ones are slow to match.
        used = raw.find_used() if len(raw.values) > _FEW_VALUES else dict(enumerate(raw.values))
        positions = np.full(len(raw.values) + 1, -1, np.int32)
        positions[list(used)] = list(map(self.locate, used.values()))
        return self._read_levels(raw, positions) if self.levels else positions.take(raw.indices)

    def locate(self, value: object) -> int:
        """One value's position among the categories or levels, as `TextMatcher.locate` gives it."""
        return self._matcher.locate(category_name(value))

    def fits_time_zone(self, zone: str) -> bool:
        """Whether hours in this zone, which is "" for none, compare with those at fit."""
        return (
            self.time_zone is None or bool(self.time_zone) == bool(zone) or (self.time_zone or zone) == "UTC"
        )

    def check_time_zone(self, dates: Dates) -> None:
        """Warn if only these dates have a zone, or only those at fit did. Their hours then do not compare."""
        if self.fits_time_zone(dates.time_zone) or np.isnat(dates.values).all():
            return
        if self.time_zone:
            warn(
                f"column {self.name!r} was in {self.time_zone} at fit, but now has no time zone and is read "
                "as UTC; if these are local times, give them their zone"
            )
        else:
            warn(
                f"column {self.name!r} had no time zone at fit, but now has one and is converted to UTC; "
                "if the model was fitted on local times, give those, without a zone"
            )

    @cached_property
    def _matcher(self) -> TextMatcher:
        return TextMatcher(self.levels or self.categories)

    @cached_property
    def text_reader(self) -> TextReader:
        return TextReader(self.categories)

    def _read_texts(self, raw: Categories) -> Array:
        texts = [category_name(value) or "" for value in raw.values]
        check_text_size(self.name, texts)
        return self.text_reader.read([*texts, ""]).take(raw.indices)  # the last is for the index -1

    def _read_levels(self, raw: Categories, positions: Integers) -> Floats:
        is_new = positions == len(self.levels)
        if is_new.any() and (new := [value for k, value in raw.find_used().items() if is_new[k]]):
            warn(
                f"column {self.name!r} holds {listed(new)}, which has no place in its order; read as missing"
            )
        return np.where(is_new | (positions < 0), np.nan, positions).take(raw.indices)

    def _read_numbers(self, numbers: Numbers) -> Array:
        values = numbers.values
        if self.origin and values.dtype.kind in "iu":
            # Subtract the upper and the lower 32 bits separately, since the whole difference may overflow.
            values = values.astype(np.int64) if values.itemsize < 8 else values
            high, low = divmod(self.origin, 2**32)
            upper = (values >> 32).astype(float) - high
            values = upper * 2**32 + ((values & (2**32 - 1)).astype(float) - low)
        elif self.origin:
            values = values.astype(float) - float(self.origin)
        elif values.dtype not in FLOAT_DTYPES or not values.flags.aligned:
            values = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
        return values if numbers.missing is None else np.where(numbers.missing, np.nan, values)

    def _read_dates(self, dates: Array) -> Floats:
        days = dates.astype("datetime64[D]")
        within_day = (dates - days) / np.timedelta64(1, "ns")  # NaN if the date is missing
        return (days.astype(np.int64) - float(self.origin)) * NANOSECONDS_PER_DAY + within_day
