"""A lone row's codes, by calls that are bound to their arrays beforehand."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from oddsmith.core.arrays import Floats, Int64s, UInt8s
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import Schema
from oddsmith.engine.bins.binning import Binning, pair_key
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.bins.numbers import NumberBins, find_code
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke

# A line of `EncodingTables.lines`: the columns (the second is −1 for one column), the start in `keys`, the
# size of the lookup table, and its number of features.
_N_FIELDS = 5
_FIRST, _SECOND, _FIRST_KEY, _SIZE, _N_FEATURES = range(_N_FIELDS)


class RowBinner:
    """Makes the steps that bin a row. They give up at any value that is unseen."""

    def __init__(self, binning: Binning, schema: Schema) -> None:
        self._binning = binning
        lines = []
        tables = [np.zeros(0, np.uint8)]
        first_key = 0
        for encoding in binning.encodings:
            first, second, *_ = *encoding.columns, -1
            table = encoding.codes.T.copy()
            if second < 0 and not encoding.special_values:
                table[schema.columns[first].unseen_indices] = UNSEEN
            lines.append((first, second, first_key, *table.shape))
            tables.append(table.ravel())
            first_key += len(encoding.keys)
        keys = np.concatenate([np.zeros(0, np.int64), *(encoding.keys for encoding in binning.encodings)])
        self._encodings = np.array(lines, np.int64), keys, np.concatenate(tables)

    def make_steps(self, row: Row, codes: UInt8s) -> Iterator[Step]:
        binning = self._binning
        if len(binning.numbers.columns):
            yield _bind_numbers(binning.numbers, row.ordinary, codes)
        if binning.encodings:
            yield partial(_encode, row.indices, *self._encodings, codes[len(binning.numbers.columns) :])
        if n_derived := len(binning.derived_bins.columns):
            values = np.zeros(n_derived)
            for start, features in binning.enumerate_derived():
                yield features.bind_row(row, values[start - binning.first_derived :][: len(features.sources)])
            yield _bind_numbers(binning.derived_bins, values, codes[binning.first_derived :])


def _bind_numbers(bins: NumberBins, values: Floats, codes: UInt8s) -> Step:
    return partial(_code_numbers, values, bins.columns, bins.search_info, bins.search_edges, codes)


@kernel
def _code_numbers(values: Floats, positions: Int64s, info: Int64s, edges: Floats, codes: UInt8s) -> bool:
    has_unseen = False
    for feature in range(len(positions)):
        code = find_code(peek(values, peek(positions, feature)), info, edges, feature)
        poke(codes, feature, code)
        has_unseen |= code == UNSEEN
    return has_unseen


@kernel
def _encode(indices: Floats, lines: Int64s, keys: Int64s, tables: UInt8s, codes: UInt8s) -> bool:
    has_unseen = False
    feature = 0
    table = 0
    for line in range(0, lines.size, _N_FIELDS):
        size = peek(lines, line + _SIZE)
        n_features = peek(lines, line + _N_FEATURES)
        index: Any = np.int64(peek(indices, peek(lines, line + _FIRST)))
        if peek(lines, line + _SECOND) >= 0:
            key = pair_key(index, np.int64(peek(indices, peek(lines, line + _SECOND))))
            first_key = peek(lines, line + _FIRST_KEY)
            index = 0
            n_left = size - 1
            while n_left > 1:
                half = n_left >> 1
                index += half * (peek(keys, first_key + index + half) <= key)
                n_left -= half
            if peek(keys, first_key + index) != key:
                index = -1
        start = table + (index + size * (index < 0)) * n_features
        for k in range(n_features):
            code = peek(tables, start + k)
            poke(codes, feature + k, code)
            has_unseen |= code == UNSEEN
        feature += n_features
        table += size * n_features
    return has_unseen
