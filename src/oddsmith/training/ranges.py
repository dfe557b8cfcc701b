"""The range of each numeric column in training, outside which a value is flagged."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np

from oddsmith.core.arrays import Floats, Int64s
from oddsmith.data.schema import DATE, Column, Schema
from oddsmith.data.table import Table
from oddsmith.model.components.additive import AdditiveTerms
from oddsmith.model.components.base import Component
from oddsmith.model.population import find_amounts
from oddsmith.model.values import get_unit
from oddsmith.training.codes import learn_codes, summarise_numbers


def learn_limits(
    schema: Schema, table: Table, directions: Int64s, components: Sequence[Component]
) -> tuple[Floats | None, Floats | None]:
    """Give a model's `code_limits` and `training_ranges`, from one pass over a dense table."""
    used = [position for each in components for position in each.used_columns.tolist()]
    if table.sparse or not schema.numeric_positions:
        # Only an additive model uses few enough of a sparse table's columns to read them one by one.
        return None, measure_ranges(schema, table, used) if isinstance(components[0], AdditiveTerms) else None
    summary = summarise_numbers(schema, table)
    extremes = dict(zip(schema.numeric_positions, np.transpose(summary[:2]).tolist(), strict=True))
    return learn_codes(schema, table, directions, summary), measure_ranges(schema, table, used, extremes)


def measure_ranges(
    schema: Schema, table: Table, positions: list[int], extremes: Mapping[int, Sequence[float]] = {}
) -> Floats:
    """Give (n_columns, 2) ends as a `Table` holds values, for the numbers and dates among `positions`.

    A column whose finite `extremes` are given is not read again.
    """
    ranges = np.full((len(schema.columns), 2), np.nan)
    for position in set(positions).intersection(schema.numeric_positions):
        column = schema.columns[position]
        low, high = extremes.get(position, (math.nan, math.nan))
        if not math.isfinite(high - low):
            values = table.column(position)
            if not len(amounts := values[find_amounts(column, values)]):
                continue
            low = float(amounts.min())
            high = float(amounts.max())
        ranges[position] = _widen(column, low, high)
    return ranges


def widen_ranges(ranges: Floats | None, earlier: Floats | None) -> Floats | None:
    """After a warm start, the ranges cover the earlier rows too."""
    if ranges is None or earlier is None:
        return None
    return np.column_stack([np.fmin(ranges, earlier)[:, 0], np.fmax(ranges, earlier)[:, 1]])


def _widen(column: Column, low: float, high: float) -> tuple[float, float]:
    """Round outward, so that an end is easy to read and is not one person's exact value."""
    if column.kind == DATE:
        day = get_unit(column)
        return math.floor(low / day) * day, math.ceil(high / day) * day
    ends = [Decimal(repr(low)), Decimal(repr(high))]
    span = ends[1] - ends[0]
    # Keep two digits of the end, or more if the span is narrow, as from 1995 to 2020.
    steps = [Decimal(10) ** (min(abs(end) or span, span or abs(end)).adjusted() - 1) for end in ends]
    return float(math.floor(ends[0] / steps[0]) * steps[0]), float(math.ceil(ends[1] / steps[1]) * steps[1])
