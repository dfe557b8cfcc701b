"""The component that holds the linear member: a sum of terms, each with a coefficient for each output."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int64s, Integers, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Schema
from oddsmith.data.table import Matrix
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.model.components.base import ScoringBatch, Stage, UnseenRows
from oddsmith.model.components.description import LinearDescription
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.components.terms import TermsComponent

_STEPS_PER_LOOKUP = 64  # trees route this many rows with one instruction
_STEPS_PER_PRODUCT = 8
_GRID = 2.0**-18  # products of its multiples add up exactly, so sparse and dense rows score alike


@stored("linear_terms")
@dataclass(frozen=True)
class LinearTerms(TermsComponent):
    """A base score plus each term's value times its coefficients."""

    coefficients: Float32s  # (n_terms, n_outputs)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.coefficients.dtype == np.float32, "float32 terms")
        require(np.isfinite(self.coefficients).all(), "finite terms")
        require(self.coefficients.shape == (len(self.features), len(self.base_score)), "coefficients")

    @classmethod
    def from_terms(
        cls,
        binning: Binning,
        base_score: Floats,
        features: Int64s,
        tables: Floats,
        coefficients: Floats,
        gains: Floats,
    ) -> Self:
        """These `tables` lack their last entry. With one output, each feature's terms are added into one."""
        if len(base_score) == 1:
            features, firsts = np.unique(features, return_index=True)
            tables = np.add.reduceat(tables * coefficients, firsts)
            gains = np.add.reduceat(gains, firsts)
            coefficients = np.ones((len(features), 1))
        padded = _round(np.pad(tables, [(0, 0), (0, 1)]))
        return cls(binning, _round(base_score).astype(float), features, padded, gains, _round(coefficients))

    @property
    def steps_per_row(self) -> int:
        return _STEPS_PER_LOOKUP * len(self.features) + _STEPS_PER_PRODUCT * self.coefficients.size

    def summarise(self) -> str:
        return f"{len(self.features):,} linear terms"

    def score(self, batch: ScoringBatch) -> Floats:
        return self._score_sparse(batch.table.matrix) if self._stays_sparse(batch) else super().score(batch)

    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        """The trees find those of every column, so a sparse batch need not be made dense for this."""
        return {} if self._stays_sparse(batch) else super().find_unseen(batch, schema)

    def score_codes(self, codes: UInt8s, n_rows: int, has_unseen: bool) -> Floats:
        scores = np.repeat(self.base_score[:, None], n_rows, axis=1)
        add_terms(scores, self.features, self.tables, self.coefficients, codes, np.empty(n_rows))
        return scores

    def plan_row(self, row: RowPlan) -> Floats:
        scores = np.zeros((len(self.base_score), 1))
        arrays = self.features, self.tables, self.coefficients, row.bin(self.binning)[:, None], np.zeros(1)
        row.steps += [
            partial(scores.__setitem__, ..., self.base_score[:, None]),
            partial(add_terms, scores, *arrays),
        ]
        return scores

    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        yield Stage("linear terms", self.score(batch) - self.base_score[:, None])

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """An additive effect's SHAP value is the effect less its mean. A feature's columns share it."""
        codes, n_rows, _ = self.bin_rows(batch)
        values = self._look_up(np.arange(len(self.features))[:, None], codes[self.features, :n_rows])
        return (self._credits @ values).T.reshape(n_rows, len(self.used_columns), len(self.base_score))

    def describe(self, schema: Schema) -> LinearDescription:
        features = self._describe_features()
        return LinearDescription(self.base_score, features, self._describe_terms(), self.coefficients)

    @cached_property
    def _credits(self) -> Matrix:
        """(used columns · n_outputs, n_terms): what a unit of each term adds to each SHAP value."""
        from scipy.sparse import csr_array

        sources = [self.binning.sources[feature] for feature in self.features.tolist()]
        sizes = np.array([len(columns) for columns in sources])
        terms = np.repeat(np.arange(len(sources)), sizes)[:, None]
        n_outputs = len(self.base_score)
        places = np.searchsorted(self.used_columns, np.concatenate(sources))[:, None] * n_outputs
        places, terms = np.broadcast_arrays(places + np.arange(n_outputs), terms)
        credits = np.repeat(self.coefficients / sizes[:, None], sizes, axis=0)
        shape = len(self.used_columns) * n_outputs, len(sources)
        return csr_array((credits.ravel(), (places.ravel(), terms.ravel())), shape)

    @cached_property
    def _at_zero(self) -> tuple[Floats, Floats]:
        """Each term's value, and the scores, in a row of zeros."""
        zero_codes = self.binning.numbers.find_codes(np.zeros(len(self.features)), self.features)
        values = self._look_up(np.arange(len(self.features)), zero_codes)
        return values, self.base_score + (values[:, None] * self.coefficients).sum(axis=0)

    @cached_property
    def _double_coefficients(self) -> Floats:
        return self.coefficients.astype(float)

    def _stays_sparse(self, batch: ScoringBatch) -> bool:
        return batch.table.sparse and self.n_features == len(self.binning.numbers.columns)

    def _score_sparse(self, matrix: Matrix) -> Floats:
        """Start from a row of zeros, and add what each stored value changes. Features are columns here."""
        zero_values, zero_scores = self._at_zero
        changes = matrix[:, self.features]  # a column for each term
        terms = changes.indices
        codes = self.binning.numbers.find_codes(changes.data, self.features[terms])
        changes.data = self._look_up(terms, codes) - zero_values[terms]
        return np.ascontiguousarray((zero_scores + changes @ self._double_coefficients).T)

    def _look_up(self, terms: Integers, codes: UInt8s) -> Floats:
        return self.tables[terms, np.minimum(codes, self.tables.shape[1] - 1)].astype(float)


def _round(values: Floats) -> Float32s:
    return (np.round(values / _GRID) * _GRID).astype(np.float32)


@kernel
def add_terms(
    scores: Floats, features: Int64s, tables: Float32s, coefficients: Float32s, codes: UInt8s, values: Floats
) -> None:
    """Add to (n_outputs, n_rows) `scores`. `values` is a buffer with a number for each row."""
    n_outputs, n_rows = scores.shape
    last_code = tables.shape[1] - 1
    for term in range(len(features)):
        first_code = features[term] * codes.shape[1]
        for row in range(n_rows):
            code = min(peek(codes, first_code + row), last_code)
            poke(values, row, peek(tables, term * tables.shape[1] + code))
        for output in range(n_outputs):
            coefficient = np.float64(coefficients[term, output])
            for row in range(n_rows):
                scores[output, row] += coefficient * values[row]
