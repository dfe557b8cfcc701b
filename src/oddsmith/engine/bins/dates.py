"""The parts of dates that recur: hour, weekday, day of the month and season, all by the local clock."""

import math
import re
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.core.storage import require, stored
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import DATE, Schema
from oddsmith.data.table import Table
from oddsmith.data.typed_column import NANOSECONDS_PER_DAY
from oddsmith.engine.bins.derived import CutPoints, DerivedFeatures

_SECOND = 1e9  # in nanoseconds, as all times here
_SECONDS_PER_DAY = 86_400
_SECONDS_PER_WEEK = 7 * _SECONDS_PER_DAY
_LAST_WEEK = 6783  # since 1970. Changes of the clock are listed up to the year 2100
_FIXED_ZONE = re.compile(r"(?:UTC)?([+-])(\d\d):(\d\d)")

# The calendar repeats every four years from March 1900 to February 2100. Beyond, it is off by a day or two.
_DAYS = np.arange("1970-01-01", "1974-01-01", dtype="datetime64[D]")
_MONTHS = _DAYS.astype("datetime64[M]")
_DAYS_OF_MONTH = (_DAYS - _MONTHS).astype(float) + 1


class DatePart(NamedTuple):
    """A value for each step of time since 1970 began. The values repeat without end."""

    step: float
    values: Floats
    period: int  # the steps after which the part comes round again, at most


PARTS = {
    "hour": DatePart(NANOSECONDS_PER_DAY / 24, np.arange(24.0), 24),
    "weekday": DatePart(NANOSECONDS_PER_DAY, np.roll(np.arange(7.0), -3), 7),  # Monday is 0
    "day": DatePart(NANOSECONDS_PER_DAY, _DAYS_OF_MONTH, 31),
    # A holiday keeps its value in leap years, as it would not with the day of the year.
    "season": DatePart(NANOSECONDS_PER_DAY, 31 * (_MONTHS.astype(int) % 12) + _DAYS_OF_MONTH, 366),
}


@stored("date_features")
@dataclass(frozen=True)
class DateFeatures(DerivedFeatures):
    """Some parts of one column of dates. It holds its zone's rules, so that it scores alike anywhere."""

    position: int
    parts: tuple[str, ...]  # keys of `PARTS`
    origin: int  # the column's, in days since 1970
    clock_changes: Floats  # rising times from the origin
    utc_offsets: Floats  # before the first change, and after each

    def __post_init__(self) -> None:
        require(isinstance(self.position, int) and isinstance(self.origin, int), "a column and its origin")
        require(all(part in PARTS for part in self.parts), "known parts of dates")
        for times in self.clock_changes, self.utc_offsets:
            require(times.dtype == float and times.ndim == 1 and np.isfinite(times).all(), "lists of times")
        require(
            len(self.utc_offsets) == len(self.clock_changes) + 1, "an offset for each change of the clock"
        )

    @classmethod
    def for_column(cls, schema: Schema, position: int) -> "DateFeatures":
        """With all the parts."""
        column = schema.columns[position]
        changes, offsets = _list_utc_offsets(column.time_zone or "")
        changes = (changes - column.origin * _SECONDS_PER_DAY) * _SECOND
        return cls(position, tuple(PARTS), column.origin, changes, offsets * _SECOND)

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(self.position,)] * len(self.parts)

    def check_against(self, schema: Schema) -> None:
        require(self.position in schema.numeric_positions, "parts of a known column")
        column = schema.columns[self.position]
        require(column.kind == DATE and column.origin == self.origin, "parts of a date")

    def count_steps_to_origin(self, part: DatePart) -> float:
        return self.origin * (NANOSECONDS_PER_DAY / part.step)

    def compute(self, table: Table) -> Floats:
        times = table.column(self.position)
        is_missing = np.isnan(times)
        local_times = np.where(is_missing, 0, times + self._find_utc_offsets(times))
        values = np.empty((len(self.parts), table.n_rows))
        for out, part in zip(values, map(PARTS.__getitem__, self.parts), strict=True):
            part.values.take(self._find_places(part, local_times), out=out)
        values[:, is_missing] = np.nan
        return values

    def bind_row(self, row: Row, out: Floats) -> Step:
        parts = [PARTS[name] for name in self.parts]
        clock_changes = self.clock_changes.tolist()
        utc_offsets = self.utc_offsets.tolist()

        def write() -> None:
            time = row.ordinary.item(self.position)
            if math.isnan(time):
                out[:] = time
                return
            local_time = time + utc_offsets[bisect_right(clock_changes, time)]
            for k, part in enumerate(parts):
                out[k] = part.values[self._find_places(part, local_time)]

        return write

    def name_features(self, schema: Schema) -> list[str]:
        column = schema.columns[self.position]
        zone = f" in {column.time_zone}" if self.utc_offsets.any() else ""
        return [f"{part} of {column.name}{zone}" for part in self.parts]

    def find_cut_points(self, table: Table, feature: int, position: int, thresholds: Floats) -> CutPoints:
        """The start of every step within half a period of the row, which brings each value in reach."""
        part = PARTS[self.parts[feature]]
        times = table.column(position)
        step_starts = times - (times + self._find_utc_offsets(times)) % part.step
        reach = part.period // 2 + 1
        distances = np.arange(1 - reach, reach + 1) * part.step
        # A step includes its start, whereas a value that equals a cut lies below it.
        return CutPoints(np.append(distances - _SECOND, distances[reach:]), step_starts)

    def _find_places(self, part: DatePart, local_times: Any) -> Any:
        """The place in the part's `values` of one time, or of each in an array."""
        steps = np.floor(local_times / part.step) + self.count_steps_to_origin(part)
        return np.int64(steps) % len(part.values)

    def _find_utc_offsets(self, times: Floats) -> Floats:
        if not len(self.clock_changes):
            return self.utc_offsets
        return self.utc_offsets[np.searchsorted(self.clock_changes, times, "right")]


@cache
def _list_utc_offsets(time_zone: str) -> tuple[Floats, Floats]:
    """When a zone's clock changes, and its offsets, in seconds. A zone that has no known name is UTC."""
    if fixed := _FIXED_ZONE.fullmatch(time_zone):
        sign, hours, minutes = fixed.groups()
        return np.zeros(0), np.array([3600.0 * int(sign + hours) + 60 * int(sign + minutes)])
    with suppress(ZoneInfoNotFoundError, ValueError):
        return _search_zone(ZoneInfo(time_zone))
    return np.zeros(0), np.zeros(1)


def _search_zone(zone: ZoneInfo) -> tuple[Floats, Floats]:
    """Python lists no changes, so look week by week, and then find the second by bisection."""

    def find_offset(second: int) -> float:
        offset = datetime.fromtimestamp(second, zone).utcoffset()
        return offset.total_seconds() if offset else 0.0

    changes = []
    offsets = [find_offset(0)]
    for start in range(0, _LAST_WEEK * _SECONDS_PER_WEEK, _SECONDS_PER_WEEK):
        week = range(start, start + _SECONDS_PER_WEEK + 1)
        if find_offset(week[-1]) != offsets[-1]:
            changes.append(
                week[bisect_left(week, True, key=lambda second: find_offset(second) != offsets[-1])]
            )
            offsets.append(find_offset(changes[-1]))
    return np.array(changes, float), np.array(offsets)
