"""A training table as codes, and the `Binning` that will code new rows the same way."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from oddsmith.bins.binning import Binning, write_numbers
from oddsmith.bins.categories import Encoder, Evidence, Plan
from oddsmith.bins.codes import MISSING, Codes, SparseCodes, blank_codes
from oddsmith.bins.contrasts import Contrasts, choose_pairs, differences
from oddsmith.bins.edges import find_edges, spread_rows
from oddsmith.bins.numbers import NumberBins
from oddsmith.bins.sparse import sparse_codes, sparse_edges
from oddsmith.errors import InputError
from oddsmith.inputs import Array
from oddsmith.runtime.threads import Pool
from oddsmith.table.schema import CATEGORY, Schema, Table

ROWS_FOR_EDGES = 100_000
_ROWS_FOR_PAIRS = 2000
_ROWS_A_TASK = 1 << 14
_COLUMNS_A_TASK = 16  # a cache line of float32


class Binner:
    """Numbers are coded once. Class rates depend on which labels may be seen, so `codes` redoes them."""

    def __init__(
        self, schema: Schema, table: Table, rates: int, plan: Plan, pool: Pool, earlier: Binning | None = None
    ) -> None:
        """`earlier` is the binning of a fit that is carried on, whose trees must keep their meaning."""
        self._pool, self._encoders = pool, _choose_encoders(schema, table, rates, plan)
        numeric = [position for position, column in enumerate(schema.columns) if column.kind != CATEGORY]
        numbers = self._fit_bins(table, numeric, plan.bins, _as_is)
        numbers = numbers.including(earlier.numbers) if earlier else numbers
        wanted = 0 if table.sparse else plan.contrasts
        pairs, factors = choose_pairs(
            table.take(spread_rows(table.rows, _ROWS_FOR_PAIRS if wanted else 0)), numbers, wanted
        )

        def contrast(part: Table) -> Table:
            return differences(part, pairs, factors)

        contrasts = self._fit_bins(table, range(len(pairs)), plan.bins, contrast)
        encoded = [
            (e.columns, *feature) for e in self._encoders for feature in zip(e.bins, e.ordered, strict=True)
        ]
        features = [
            *(
                ((position,), count + 2, True)
                for position, count in zip(numeric, numbers.counts, strict=True)
            ),
            *encoded,
            *(
                (tuple(pair), count + 2, True)
                for pair, count in zip(pairs.tolist(), contrasts.counts, strict=True)
            ),
        ]
        if not features:
            raise InputError(
                "every column of X is an id, with another value in each row; add some that recur"
            )
        self.sources: list[tuple[int, ...]] = [feature[0] for feature in features]
        self.bins, self.ordered = (np.array([feature[k] for feature in features]) for k in (1, 2))
        if earlier and self.sources != earlier.sources:
            raise InputError("warm_start needs the same variety of categories as before; fit afresh")
        self._codes: Codes
        blind = replace(numbers, had_missing=np.ones(len(numeric), bool))
        if table.sparse:
            self._codes, missing = sparse_codes(table.matrix, blind)
        else:
            self._codes = blank_codes(len(features), table.rows)
            missing = self._write(table, blind, _as_is, self._codes)
            lacking = self._write(table, contrasts, contrast, self._codes[len(numeric) + len(encoded) :])
            contrasts = replace(contrasts, had_missing=lacking)
        self.numbers = replace(numbers, had_missing=missing | (numbers.had_missing if earlier else False))
        self._contrasts = Contrasts(pairs, factors, contrasts)

    @property
    def has_categories(self) -> bool:
        return bool(self._encoders)

    def codes(self, evidence: Evidence | None) -> Codes:
        """The training rows' codes. Evidence is needed where there are categories."""
        if evidence is None or isinstance(self._codes, SparseCodes):
            return self._codes
        codes = blank_codes(len(self._codes), len(evidence.weights))
        codes[:] = self._codes
        ends = len(self.numbers.columns) + np.cumsum([0] + [len(encoder.bins) for encoder in self._encoders])
        self._pool.map(
            lambda k: self._encoders[k].write(evidence, codes[ends[k] : ends[k + 1]]), range(len(ends) - 1)
        )
        return codes

    def freeze(self, evidence: Evidence | None) -> Binning:
        encodings = [encoder.freeze(evidence) for encoder in self._encoders] if evidence else []
        return Binning(self.numbers, tuple(encodings), self._contrasts)

    def _fit_bins(
        self, table: Table, columns: Sequence[int], bins: int, derive: Callable[[Table], Table]
    ) -> NumberBins:
        if not columns or table.sparse:
            return NumberBins.of(columns, sparse_edges(table.matrix, bins) if columns else [])
        sample = derive(table.take(spread_rows(table.rows, ROWS_FOR_EDGES)))
        return bins_from_sample(sample, columns, bins, sample.rows < table.rows, self._pool)

    def _write(
        self, table: Table, numbers: NumberBins, derive: Callable[[Table], Table], codes: Array
    ) -> Array:
        """Code numeric features into the first lines of `codes`, and tell which have missing values."""

        def write(start: int) -> Array:
            part = derive(table.take(slice(start, start + _ROWS_A_TASK)))
            write_numbers(numbers, part, codes, start)
            return codes[: len(numbers.columns), start : start + part.rows].min(axis=1) == MISSING

        starts = range(0, table.rows if len(numbers.columns) else 1, _ROWS_A_TASK)
        return np.any(self._pool.map(write, starts), axis=0)


def bins_from_sample(
    sample: Table, columns: Sequence[int], bins: int, sampled: bool, pool: Pool
) -> NumberBins:
    def find(first: int) -> list[Array]:
        task = slice(first, first + _COLUMNS_A_TASK)
        if sample.matrix is None:
            lines: Any = map(sample.column, columns[task])
        else:  # one pass over the rows for these columns, not one for each
            lines = sample.matrix[:, task].copy(order="K").T
        return [find_edges(values, bins, sampled) for values in lines]

    found = pool.map(find, range(0, len(columns), _COLUMNS_A_TASK))
    return NumberBins.of(columns, [edges for part in found for edges in part])


def _as_is(table: Table) -> Table:
    return table


def _choose_encoders(schema: Schema, table: Table, rates: int, plan: Plan) -> list[Encoder]:
    singles = [
        Encoder.for_column(table, position, column, rates, plan)
        for position, column in enumerate(schema.columns)
        if column.kind == CATEGORY and not column.identifier
    ]
    varied = sorted((e for e in singles if e.levels > 2), key=lambda encoder: -encoder.levels)
    pairs = [(a.columns[0], b.columns[0]) for a, b in combinations(varied[: plan.paired_columns], 2)]
    return singles + [
        Encoder.for_pair(table, pair, rates, plan) for pair in pairs[: plan.most_pairs // rates]
    ]
