"""The component of an additive model: a base score, and a table for each of some columns and pairs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.numbers import NO_LIMITS
from oddsmith.model.components.base import Component, CutPoints, ScoringBatch, Stage, UnseenRows
from oddsmith.model.components.description import AdditiveDescription
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.components.steps import Axis, CategoryAxis, NumberAxis, Term

if TYPE_CHECKING:
    from oddsmith.model.components.step_lookup import PackedTerms

__all__ = ["AdditiveTerms", "Axis", "CategoryAxis", "NumberAxis", "Term"]

_STEPS_PER_AXIS = 256
_BYTES_PER_VALUE = 8


@stored("additive_terms")
@dataclass(frozen=True, eq=False)
class AdditiveTerms(Component):
    """A base score plus each term's value. No two terms have the same columns."""

    base_score: Floats
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        require(self.base_score.dtype == np.float64 and self.base_score.ndim == 1, "a base score")
        require(np.isfinite(self.base_score).all(), "a finite base score")
        require(isinstance(self.terms, tuple) and all(isinstance(each, Term) for each in self.terms), "terms")
        n_outputs = len(self.base_score)
        require(all(term.values.shape[-1] == n_outputs for term in self.terms), "a value for each output")
        distinct = {frozenset(term.positions) for term in self.terms}
        require(len(distinct) == len(self.terms), "one term for each column or pair")

    @cached_property
    def used_columns(self) -> Integers:
        return np.unique(np.array([position for term in self.terms for position in term.positions], np.intp))

    @cached_property
    def n_features(self) -> int:
        return _BYTES_PER_VALUE * len(self.used_columns)  # in units of a byte code

    @property
    def steps_per_row(self) -> int:
        return _STEPS_PER_AXIS * sum(len(term.axes) for term in self.terms)

    @cached_property
    def shap_base(self) -> Floats:
        return sum((term.mean for term in self.terms), self.base_score)

    def rescale(self, slope: float, intercepts: Floats) -> "AdditiveTerms":
        """Make the tables whose scores are `slope` times these, plus an intercept for each output."""
        terms = [
            replace(term, values=slope * term.values, errors=abs(slope) * term.errors) for term in self.terms
        ]
        return AdditiveTerms(slope * self.base_score + intercepts, tuple(terms))

    def summarise(self) -> str:
        return f"{len(self.terms):,} additive {'term' if len(self.terms) == 1 else 'terms'}"

    def check_against(self, schema: Schema) -> None:
        for term in self.terms:
            for axis in term.axes:
                axis.check_against(schema)

    def score(self, batch: ScoringBatch) -> Floats:
        return self._look_up(batch)[0]

    def plan_row(self, row: RowPlan) -> Floats:
        scores = np.zeros((len(self.base_score), 1))
        reset = partial(scores.__setitem__, ..., self.base_score[:, None])
        row.steps += [reset, self.packed.bind(row.values[None], scores)]
        return scores

    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        """The terms of greatest variance come first. With too many, the last stage has all the rest."""
        ranked = sorted(self.terms, key=lambda term: -term.variance)
        n_alone = len(ranked) if max_stages is None or max_stages >= len(ranked) else max_stages - 1
        for term in ranked[:n_alone]:
            yield Stage("term", term.values[term.find_steps(batch.table)].T, term.positions)
        if rest := ranked[n_alone:]:
            others = AdditiveTerms(np.zeros_like(self.base_score), tuple(rest))
            yield Stage(f"{len(rest):,} other terms" if n_alone else self.summarise(), others.score(batch))

    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        unseen = {}
        if self._look_up(batch)[1]:
            for position, (axis, is_unseen) in self._unseen_steps.items():
                unseen[position] = is_unseen[axis.find_steps(batch.table.column(position))]
        return {position: rows for position, rows in unseen.items() if rows.any()}

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """These are exact, with the training rows standing in for the columns that are not known."""
        shap_values = np.zeros((batch.table.n_rows, len(self.used_columns), len(self.base_score)))
        for term in self.terms:
            steps = term.find_steps(batch.table)
            places = np.searchsorted(self.used_columns, term.positions)
            for place, effects in zip(places, term.effects, strict=True):
                shap_values[:, place] += effects[steps]
        return shap_values

    def compute_gains(self, n_columns: int) -> Floats:
        """To second order, a term's gain is in proportion to its variance. A pair's columns share it."""
        gains = np.zeros(n_columns)
        for term in self.terms:
            gains[list(term.positions)] += term.variance / len(term.axes)
        return gains

    def find_cut_points(self, table: Table, position: int) -> Iterator[CutPoints]:
        for term in self.terms:
            for axis in term.axes:
                if isinstance(axis, NumberAxis) and axis.position == position:
                    yield CutPoints(axis.cuts)

    def describe(self, schema: Schema) -> AdditiveDescription:
        return AdditiveDescription(self.base_score, self.terms)

    @cached_property
    def packed(self) -> "PackedTerms":
        """The tables as compiled code reads them."""
        from oddsmith.model.components.step_lookup import PackedTerms  # it compiles on import

        return PackedTerms.from_terms(self.base_score, self.terms)

    def _look_up(self, batch: ScoringBatch) -> tuple[Floats, bool]:
        """Give the scores, and whether any value is unseen."""

        def compute() -> tuple[Floats, bool]:
            matrix, packed = self._as_matrix(batch.table)
            limits = NO_LIMITS if batch.table.sparse else batch.code_limits  # a sparse one has had its search
            scores, has_unseen, may_hold_codes = packed.score(matrix, len(self.base_score), limits)
            batch.may_hold_codes |= may_hold_codes
            return scores, has_unseen

        return batch.compute_once(self, compute)

    def _as_matrix(self, table: Table) -> tuple[Array, "PackedTerms"]:
        """Give a dense matrix, and the tables that read it. Numbers come first, as the code limits do."""
        if table.sparse:
            return table.matrix[:, self.used_columns].toarray(), self.packed.for_columns(self.used_columns)
        if table.matrix is not None:
            return table.matrix, self.packed
        positions = np.argsort([array.dtype.kind != "f" for array in table.arrays], kind="stable")
        columns = [table.column(position) for position in positions.tolist()]
        return np.array(columns, np.float64).T, self.packed.for_columns(positions)

    @cached_property
    def _unseen_steps(self) -> dict[int, tuple[Axis, Bools]]:
        """For each column, an axis and which of its steps training never met. A column's own term decides."""
        return {
            axis.position: (axis, term.find_unseen_steps(side))
            for term in sorted(self.terms, key=lambda term: -len(term.axes))
            for side, axis in enumerate(term.axes)
        }
