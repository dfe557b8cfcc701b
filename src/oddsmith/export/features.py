"""From a graph's inputs to the features that trees split on: numbers as they are, categories as codes."""

from functools import cache

import numpy as np

from oddsmith.bins.binning import Binning, Encoding, pair_keys
from oddsmith.bins.codes import UNKNOWN
from oddsmith.export.graph import DOUBLE, ML, Graph, Value
from oddsmith.export.interface import in_two_parts, missing_spellings, origin_and_unit
from oddsmith.inputs import Array
from oddsmith.table.schema import Column, Schema


def read_columns(g: Graph, schema: Schema, binning: Binning, used: Array) -> Value:
    """The `used` features, in rising order, as a (rows, features) matrix."""
    numeric = binning.numbers.columns
    parts = [_number(g, schema.columns[position]) for position in numeric[used[used < len(numeric)]]]
    categories, first = _Categories(g, schema, binning), len(numeric)
    for encoding in binning.encodings:
        lines = used[(first <= used) & (used < first + len(encoding.codes))] - first
        if len(lines):
            parts.append(categories.codes(encoding, lines))
        first += len(encoding.codes)
    return g.Concat(*parts, axis=1)


def find_unknown(g: Graph, features: Value, binning: Binning, used: Array) -> Value:
    """Where the features hold a value that training never met."""
    had_missing = binning.numbers.had_missing
    is_number = used < len(had_missing)
    never_missing = np.isin(used, np.flatnonzero(~had_missing))
    return (g.IsNaN(features) & never_missing) | (g.Equal(features, float(UNKNOWN)) & ~is_number)


def _number(g: Graph, column: Column) -> Value:
    given = Value(g, column.name)
    if not in_two_parts(column):
        return g.Unsqueeze(given, [1])
    origin, unit = origin_and_unit(column)
    return g.ReduceSum((given - origin) * unit, [1])


class _Categories:
    """The twin of `Binning.write`. A column that serves several pairs is looked up once."""

    def __init__(self, g: Graph, schema: Schema, binning: Binning) -> None:
        self._g, self._schema = g, schema
        self._singles = {e.columns[0]: e for e in binning.encodings if len(e.columns) == 1}
        self._ids, self._is_stranger = cache(self._look_up), cache(self._find_strangers)

    def codes(self, encoding: Encoding, lines: Array) -> Value:
        g, table = self._g, encoding.codes[lines].T
        if len(encoding.columns) == 1:
            return g.Cast(g.Gather(table, self._ids(encoding.columns[0])), to=DOUBLE)
        codes = g.Cast(g.Gather(table, self._pair_entries(encoding)), to=DOUBLE)
        for position in self._singles.keys() & encoding.columns:
            codes = g.Where(self._is_stranger(position), float(UNKNOWN), codes)
        return codes

    def _look_up(self, position: int) -> Value:
        column = self._schema.columns[position]
        count, missing = len(column.categories), missing_spellings(column)
        return self._g.LabelEncoder(
            Value(self._g, column.name),
            domain=ML,
            keys_strings=[*column.categories, *missing],
            values_int64s=[*range(count), *[-1] * len(missing)],
            default_int64=count,
        )

    def _find_strangers(self, position: int) -> Value:
        return self._g.Gather(self._singles[position].codes[:1].T == UNKNOWN, self._ids(position))

    def _pair_entries(self, encoding: Encoding) -> Value:
        first, second = map(self._ids, encoding.columns)
        base, next_first = pair_keys(np.arange(2), np.zeros(2, np.int64))
        return self._g.LabelEncoder(
            first * (next_first - base) + second + base,
            domain=ML,
            keys_int64s=encoding.keys.tolist(),
            values_int64s=list(range(len(encoding.keys))),
            default_int64=-1,
        )
