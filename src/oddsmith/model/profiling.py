"""Describing the training rows, as the last step of a fit."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.drift import ScoreProfile, TableProfile, profile_columns, profile_scores
from oddsmith.drift.histograms import draw_rows
from oddsmith.drift.units import scales_of
from oddsmith.inputs import Array, Floats
from oddsmith.model.link import to_probabilities
from oddsmith.model.model import Model
from oddsmith.model.reference import Reference, Tally, drift_columns, labelled_rows
from oddsmith.table.schema import DATE, Table

_FEWEST_ROWS, _MOST_ROWS = 1000, 6000
_FEWEST_COLUMNS, _MOST_COLUMNS = 100, 1000  # the smaller sizes keep a single ensemble's fit quick
_ROWS_A_PARAMETER = 5  # with fewer, a model is plainly surer of its training rows than of new ones


class Rows(NamedTuple):
    table: Table
    labels: Array
    weights: Floats | None
    groups: Array | None
    offset: Floats | None  # (outputs, rows)

    def take(self, rows: Array) -> "Rows":
        """The given rows, without their weights."""
        groups = None if self.groups is None else self.groups[rows]
        offset = None if self.offset is None else self.offset[:, rows]
        return Rows(self.table.take(rows), self.labels[rows], None, groups, offset)


def profile_fit(model: Model, rows: Rows) -> Model:
    """For a model without held-out scores. Its own stand in, if it is too small to have learnt the rows."""
    most = int(np.clip(rows.table.rows // 20, _FEWEST_ROWS, _MOST_ROWS))
    sample = rows.take(np.sort(draw_rows(rows.table.rows, most, rows.weights)))
    ensemble, labelled = (
        model.ensemble,
        labelled_rows(rows.labels, rows.weights, rows.groups, model.prevalence),
    )
    reference = Reference(_describe(model, sample, _FEWEST_COLUMNS), labelled=labelled)
    parameters = len(ensemble.forest.values) + sum(each.codes.size for each in ensemble.binning.encodings)
    if rows.table.rows >= _ROWS_A_PARAMETER * parameters and np.allclose(_factors(model, rows), 1):
        reference = replace(reference, spreads=(_spread(model, _scores(model, sample), sample),))
    return replace(model, reference=reference)


def profile_cross_fit(model: Model, rows: Rows, tested: Array, held_out: Floats) -> Model:
    """For the mean of fold models, of which the `tested` rows have `held_out` scores.

    No training row is scored as a new one would be. A held-out score has the noise of a single fold's
    model, and the row's own score leans toward its label. Either can be far the better guide, and so can
    the own score with the average lean taken out, so all three are kept.
    """
    weights = _factors(model, rows)[rows.labels] * (1 if rows.weights is None else rows.weights)
    columns = _describe(model, rows.take(draw_rows(rows.table.rows, _MOST_ROWS, weights)), _MOST_COLUMNS)
    drawn = draw_rows(len(tested), _MOST_ROWS, weights[tested])
    sample, others = rows.take(tested[drawn]), held_out[drawn]
    own, errors = _scores(model, sample), -to_probabilities(others)
    errors[np.arange(len(errors)), sample.labels] += 1
    errors = errors[:, 1] if own.ndim == 1 else errors
    lean = np.vdot(own - others, errors) / (np.vdot(errors, errors) or 1)
    spreads = tuple(_spread(model, scores, sample) for scores in (others, own, own - lean * errors))
    tested_weights = None if rows.weights is None else rows.weights[tested]
    tally = Tally.of(held_out, rows.labels[tested], tested_weights) if own.ndim == 1 else None
    tested_groups = None if rows.groups is None else rows.groups[tested]
    labelled = labelled_rows(rows.labels[tested], tested_weights, tested_groups, to_probabilities(held_out))
    return replace(model, reference=Reference(columns, spreads, tally, labelled))


def _describe(model: Model, sample: Rows, most: int) -> TableProfile:
    """The columns that the trees gain most from. Dates are left out, since new ones always differ."""
    columns = model.schema.columns
    ranked = np.argsort(-model.column_gains(), kind="stable")[:most]
    positions = [position for position in sorted(ranked.tolist()) if columns[position].kind != DATE]
    if not positions:
        return TableProfile({}, 1.0, scales_of({}, {}))
    return profile_columns(drift_columns(model.schema, sample.table, positions), groups=sample.groups)


def _factors(model: Model, rows: Rows) -> Floats:
    """How much commoner each class is in the population that the probabilities are for."""
    totals = np.bincount(rows.labels, rows.weights, len(model.classes))
    return model.prevalence * totals.sum() / np.maximum(totals, 1e-12)


def _scores(model: Model, sample: Rows) -> Floats:
    return model.scores(sample.table, None if sample.offset is None else sample.offset.T, 1, Counter())


def _spread(model: Model, scores: Floats, sample: Rows) -> ScoreProfile:
    return profile_scores(to_probabilities(model.calibrate(scores)), groups=sample.groups)
