"""A training table as codes, and the `Binning` that will code new rows the same way."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from oddsmith.bins.binning import Binning, write_numbers
from oddsmith.bins.categories import Encoder, Evidence, Plan
from oddsmith.bins.codes import BLOCK, MISSING, Codes, SparseCodes, blank_codes
from oddsmith.bins.edges import FEWEST_BINS, find_edges, spread_rows
from oddsmith.bins.numbers import NumberBins
from oddsmith.errors import InputError
from oddsmith.inputs import Array
from oddsmith.runtime.memory import round_up
from oddsmith.runtime.threads import Pool
from oddsmith.table.schema import CATEGORY, Schema, Table

_SAMPLED_ROWS = 100_000
_ROWS_A_TASK = 1 << 14
_SPARSE_CELLS = 300_000  # a histogram's size, which a very wide table keeps to by having fewer bins


class Binner:
    """Numbers are coded once. Class rates depend on which labels may be seen, so `codes` redoes them."""

    def __init__(
        self, schema: Schema, table: Table, rates: int, plan: Plan, pool: Pool, earlier: Binning | None = None
    ) -> None:
        """`earlier` is the binning of a fit that is carried on, whose trees must keep their meaning."""
        self._pool = pool
        self._encoders = _choose_encoders(schema, table, rates, plan)
        numeric = [position for position, column in enumerate(schema.columns) if column.kind != CATEGORY]
        if earlier:
            numbers = earlier.numbers
        else:
            edges = (
                _sparse_edges(table.matrix, plan.bins)
                if table.sparse
                else _edges(table, numeric, plan.bins, pool)
            )
            numbers = NumberBins.of(numeric, edges)
        numbers = replace(numbers, had_missing=np.ones(len(numeric), bool))
        encoded = [bins for encoder in self._encoders for bins in encoder.bins]
        self.bins = np.array([*(numbers.counts + 2), *encoded], np.int64)
        self.ordered = np.array([True] * len(numeric) + [o for e in self._encoders for o in e.ordered], bool)
        self._codes, had_missing = (
            _sparse_codes(table.matrix, numbers) if table.sparse else self._dense_codes(table, numbers)
        )
        self._numbers = replace(
            numbers, had_missing=had_missing | (earlier.numbers.had_missing if earlier else False)
        )
        self.sources = [(position,) for position in numeric] + [
            e.columns for e in self._encoders for _ in e.bins
        ]
        if earlier and self.sources != earlier.sources:
            raise InputError(
                "warm_start needs rows with the same variety of categories as before; fit afresh"
            )

    @property
    def learns_from_labels(self) -> bool:
        return any(encoder.rates or encoder.frequency for encoder in self._encoders)

    @property
    def has_categories(self) -> bool:
        return bool(self._encoders)

    def codes(self, evidence: Evidence | None) -> Codes:
        """The training rows' codes. Evidence is needed where there are categories."""
        if evidence is None or isinstance(self._codes, SparseCodes):
            return self._codes
        codes, ends = (
            self._codes,
            len(self._numbers.columns) + np.cumsum([len(e.bins) for e in self._encoders]),
        )
        if self.learns_from_labels:
            codes = blank_codes(len(codes), len(evidence.weights))
            codes[: len(self._numbers.columns)] = self._codes[: len(self._numbers.columns)]
        self._pool.map(
            lambda job: job[0].write(evidence, codes[job[1] - len(job[0].bins) : job[1]]),
            zip(self._encoders, ends, strict=True),
        )
        return codes

    def freeze(self, evidence: Evidence | None) -> Binning:
        encodings = [encoder.freeze(evidence) for encoder in self._encoders] if evidence else []
        return Binning(self._numbers, tuple(encodings))

    def _dense_codes(self, table: Table, numbers: NumberBins) -> tuple[Codes, Array]:
        codes = blank_codes(len(self.bins), table.rows)

        def write(start: int) -> Array:
            part = table.take(slice(start, start + _ROWS_A_TASK))
            write_numbers(numbers, part, codes, start)
            return codes[: len(numbers.columns), start : start + part.rows].min(axis=1) == MISSING

        return codes, np.any(self._pool.map(write, range(0, table.rows, _ROWS_A_TASK)), axis=0)


def _edges(table: Table, numeric: list[int], bins: int, pool: Pool) -> list[Array]:
    sample = table.take(spread_rows(table.rows, _SAMPLED_ROWS))

    def find(first: int) -> list[Array]:
        if sample.matrix is None:
            columns: Any = [sample.column(position) for position in numeric[first : first + 16]]
        else:  # one pass over the rows for sixteen columns, not one for each
            columns = np.ascontiguousarray(sample.matrix[:, first : first + 16]).T
        return [find_edges(values, bins, sample.rows < table.rows) for values in columns]

    return [edges for found in pool.map(find, range(0, len(numeric), 16)) for edges in found]


def _sparse_edges(matrix: Any, most: int) -> list[Array]:
    by_column, (rows, columns) = matrix.tocsc(), matrix.shape
    bins, zeros = max(FEWEST_BINS, min(most, _SPARSE_CELLS // columns)), np.zeros(rows, matrix.dtype)
    return [  # past some count, more zeros would not move an edge
        find_edges(
            np.concatenate([values, zeros[: min(rows - len(values), max(len(values), BLOCK))]]), bins, False
        )
        for values in np.split(by_column.data, by_column.indptr[1:-1])
    ]


def _sparse_codes(matrix: Any, numbers: NumberBins) -> tuple[Codes, Array]:
    rows, columns = matrix.shape
    codes = numbers.code_entries(matrix.data, matrix.indices)
    entries = type(matrix)((codes, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    entries.resize(round_up(rows, BLOCK), columns)
    had_missing = np.bincount(matrix.indices[codes == MISSING], minlength=columns) > 0
    return SparseCodes(entries, numbers.code_entries(np.zeros(columns), np.arange(columns))), had_missing


def _choose_encoders(schema: Schema, table: Table, rates: int, plan: Plan) -> list[Encoder]:
    singles = [
        Encoder.for_column(table, position, column, rates, plan)
        for position, column in enumerate(schema.columns)
        if column.kind == CATEGORY
    ]
    useful = [encoder for encoder in singles if not encoder.is_identifier]
    varied = sorted(useful, key=lambda encoder: -np.count_nonzero(encoder.sizes))
    pairs = [(a.columns[0], b.columns[0]) for a, b in combinations(varied[: plan.pairs], 2)]
    return useful + [Encoder.for_pair(table, pair, rates, plan) for pair in pairs]
