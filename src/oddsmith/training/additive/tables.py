"""From the boosted lanes to the tables that people read: merged, purified, centred, and with errors."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Int64s
from oddsmith.engine.additive.merging import merge_neighbours
from oddsmith.model.components.steps import NumberAxis, Term
from oddsmith.training.additive.booster import FULL, State, TermFit
from oddsmith.training.additive.steps import ColumnSteps, People, regroup_axis

_MERGE_COST = 1e-5  # the most that one merge may add to the loss, as a fraction of it


@dataclass
class _Table:
    """A term in every lane. The first axis or two of each array are the steps."""

    columns: list[ColumnSteps]
    n_folds: int
    values: Floats  # (..., n_outputs, LANES)
    weights: Floats
    hessians: Floats  # (..., n_outputs)
    other_variances: Floats  # (..., n_outputs): the squared errors that the folds do not show

    @classmethod
    def from_fit(cls, fit: TermFit, prior_variances: Array, people: People, n_folds: int) -> Self:
        columns = list(fit.design.columns)
        shape = [column.axis.n_steps for column in columns]
        weights = people.sum_weights(fit.design.rows, fit.design.basis.n_steps)
        prior = prior_variances[..., FULL]
        shrinkage = 1 / (1 + fit.information[..., FULL] * prior)
        squared_bias = fit.design.basis.spread_variances(prior * shrinkage**2)
        values = fit.values.astype(float)
        if values.shape[1] > 1:  # the classes' logits are only known up to a constant
            values -= values.mean(axis=1, keepdims=True)
        arrays = values, weights, fit.hessians[..., FULL].astype(float) + 1e-12, squared_bias
        return cls(columns, n_folds, *(each.reshape(*shape, *each.shape[1:]) for each in arrays))

    @property
    def is_shared(self) -> Bools:
        """Where the steps have enough people for a value of their own."""
        return reduce(np.outer, [column.is_shared for column in self.columns])

    def merge_steps(self, side: int, max_cost: float, max_steps: int, people: People) -> None:
        """Merge the steps of one axis that hardly differ. What that hides is added to the errors."""
        column = self.columns[side]
        groups = self._group_steps(side, max_cost, max_steps)
        _, new_steps = regroup_axis(column.axis, groups)
        order = np.argsort(new_steps, kind="stable")
        starts = np.flatnonzero(np.diff(new_steps[order], prepend=-1))

        def add_up(by_step: Floats) -> Floats:
            return np.add.reduceat(by_step.take(order, axis=side), starts, axis=side)

        hessians = add_up(self.hessians)
        values = add_up(self.hessians[..., None] * self.values) / hessians[..., None]
        hidden = self.values - values.take(new_steps, axis=side)
        variances = self.other_variances + hidden[..., FULL] ** 2 + self._jackknife(hidden)
        weights = self.weights[..., None] + 1e-12
        self.other_variances = add_up(weights * variances) / add_up(weights)
        self.columns[side] = column.regroup(groups, people)
        self.values = values
        self.weights = add_up(self.weights)
        self.hessians = hessians

    def centre(self) -> Floats:
        """Return the mean that is taken out. A step that has few people, or none, gets the value 0."""
        weights = (self.weights * self.is_shared).ravel()
        flat = self.values.reshape(len(weights), *self.values.shape[-2:])
        mean = np.einsum("s,skl->kl", weights, flat) / weights.sum() if weights.any() else flat[0]
        self.values = (self.values - mean) * self.is_shared[..., None, None]
        return mean

    def make_term(self, slope: float) -> Term:
        values = self.values[..., FULL]
        # Where calibration has scaled a term, it is not known which of the two sizes is right.
        variances = self._jackknife(self.values) + self.other_variances + ((1 - slope) * values) ** 2
        errors = np.where(self.is_shared[..., None], np.sqrt(variances), np.nan)
        return Term(tuple(column.axis for column in self.columns), slope * values, errors, self.weights)

    def _jackknife(self, values: Floats) -> Floats:
        """The sampling variance, from the folds, each of which left out one part of the rows."""
        factor = self.n_folds - 1 or np.nan
        return factor * values[..., : self.n_folds].var(axis=-1)

    def _group_steps(self, side: int, max_cost: float, max_steps: int) -> Int64s:
        column = self.columns[side]
        n_steps = column.axis.n_steps
        values = np.moveaxis(self.values[..., FULL], side, 0).reshape(n_steps, -1)
        hessians = np.moveaxis(self.hessians, side, 0).reshape(n_steps, -1)
        order = np.arange(column.n_ordinary)
        if not isinstance(column.axis, NumberAxis):  # categories are lined up by where they differ most
            order = np.argsort(values[order, values.var(axis=0).argmax()], kind="stable")
        groups = np.empty_like(order)
        # With more classes, no one order keeps alike categories together, so no limit can be forced.
        max_steps = max_steps if len(column.amounts) or values.shape[1] == 1 else n_steps
        groups[order] = merge_neighbours(values[order], hessians[order], max_cost, max_steps)
        return groups


def make_terms(
    state: State, people: People, n_folds: int, total_loss: float, slope: float, max_steps: int
) -> tuple[Floats, tuple[Term, ...]]:
    """What the terms add to the base score, and the terms. All is multiplied by the calibration's `slope`."""
    fits = zip(state.terms, state.split_variances(), strict=True)
    tables = [_Table.from_fit(fit, prior, people, n_folds) for fit, prior in fits if fit.design.lanes[FULL]]
    singles = {table.columns[0].axis.position: table for table in tables if len(table.columns) == 1}
    max_cost = _MERGE_COST * total_loss
    added = np.zeros(state.terms[0].values.shape[1:])
    for pair in tables[len(singles) :]:
        for side in range(2):
            pair.merge_steps(side, max_cost, max_steps, people)
        _purify(pair, [singles[column.axis.position] for column in pair.columns])
    for table in singles.values():
        table.merge_steps(0, max_cost, max_steps, people)
        added += table.centre()
    return slope * added[:, FULL], tuple(table.make_term(slope) for table in tables)


def _purify(pair: _Table, singles: list[_Table]) -> None:
    """Move to the columns' own terms the part of a pair that they can hold.

    That is its weighted least-squares fit by a sum of two such terms. Each row and each column of what is
    left has a weighted mean of 0.
    """
    weights = pair.weights * pair.is_shared
    normal = np.block([[np.diag(weights.sum(axis=1)), weights], [weights.T, np.diag(weights.sum(axis=0))]])
    weighted = weights[..., None, None] * pair.values
    totals = np.concatenate([weighted.sum(axis=1), weighted.sum(axis=0)])
    effects = np.einsum("ij,jkl->ikl", np.linalg.pinv(normal, 1e-12, hermitian=True), totals)
    first, second = np.split(effects, [len(weights)])
    pair.values = (pair.values - first[:, None] - second[None]) * pair.is_shared[..., None, None]
    for single, coarse, effect in zip(singles, pair.columns, (first, second), strict=True):
        fine = single.columns[0]
        coarse_steps = np.zeros(fine.axis.n_steps, np.intp)
        coarse_steps[fine.rows] = coarse.rows
        single.values = single.values + effect[coarse_steps]
