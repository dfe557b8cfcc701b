"""The last step of a fit: profiling the training rows, for drift monitoring and for `effect`."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.rows import RowMetadata
from oddsmith.data.text.free_text import MIN_PEOPLE
from oddsmith.drift import ScoreProfile, TableProfile, classes, profile_columns, profile_scores
from oddsmith.drift.classes import ClassProfile
from oddsmith.drift.columns import MAX_ROWS as MAX_PROFILED_ROWS
from oddsmith.drift.histograms import draw_rows
from oddsmith.drift.scores import MAX_ROWS as MAX_SCORED_ROWS
from oddsmith.drift.units import measure_magnitudes
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.model.components.summation import slice_rows
from oddsmith.model.drift_reference import (
    DriftReference,
    ScoreTally,
    as_drift_columns,
    count_effective_rows,
    get_special_values,
    profile_by_class,
    rank_columns,
)
from oddsmith.model.link import to_probabilities
from oddsmith.model.model import Model
from oddsmith.model.population import WORD_QUANTILES, Population
from oddsmith.model.values import change_column
from oddsmith.training.dataset import LabelledRows

_USUAL_ROWS = 6000  # to score, and the fewest to profile the columns on
_MAX_COLUMNS = 1000
_MAX_CELLS = 2_000_000  # up to here the columns are profiled on all rows, so that the PSI's shares are exact
_ROWS_FOR_WORDS = 1000
_MIN_ROWS_PER_TASK = 1000
_MIN_RARE_ROWS = 200  # more rows are scored if the rarest class would have fewer
# A single ensemble is fitted so quickly that it gets a smaller profile.
_IN_SAMPLE_MIN_ROWS = 1000
_IN_SAMPLE_ROW_STRIDE = 20
_IN_SAMPLE_MAX_COLUMNS = 100
_IN_SAMPLE_MAX_CELLS = 60_000
_IN_SAMPLE_COLUMNS_BY_CLASS = 5
_MIN_ROWS_PER_PARAMETER = 5  # with fewer, a model is plainly surer of its training rows than of new ones


class OutOfFold(NamedTuple):
    """Scores of rows that the models behind them did not learn from."""

    sample: LabelledRows  # it stands for the whole dataset, and has the scored rows among others
    rows: Integers  # the scored rows of `sample`
    scores: Floats  # before calibration, with any offset

    @property
    def metadata(self) -> RowMetadata:
        return self.sample.metadata.take(self.rows)


def profile_in_sample(model: Model, rows: LabelledRows) -> Model:
    """For a model without out-of-fold scores. Its own are profiled, if it is too small to overfit."""
    metadata = rows.metadata
    n_drawn = int(np.clip(metadata.n_rows // _IN_SAMPLE_ROW_STRIDE, _IN_SAMPLE_MIN_ROWS, _USUAL_ROWS))
    drawn = rows.take(_draw_in_order(metadata, n_drawn, metadata.weights))
    scores = _score(model, drawn)
    ranked = rank_columns(model.schema, model.importances())[:_IN_SAMPLE_MAX_COLUMNS]
    n_profiled = max(n_drawn, _IN_SAMPLE_MAX_CELLS // max(len(ranked), 1))
    leading = ranked[:_IN_SAMPLE_COLUMNS_BY_CLASS]
    reference = DriftReference(
        _profile_columns(model, rows, metadata.weights, ranked, n_profiled),
        effective_class_sizes=_count_classes(metadata, model.prevalence),
        class_profile=profile_by_class(model.schema, *rows, leading, len(model.classes), 2 * n_drawn),
    )

    encodings = model.ensemble.binning.encodings
    n_parameters = len(model.ensemble.trees.values) + sum(encoding.codes.size for encoding in encodings)
    is_small = metadata.n_rows >= _MIN_ROWS_PER_PARAMETER * n_parameters
    if is_small and np.allclose(_compute_prevalence_ratios(model, metadata), 1):
        reference = replace(reference, score_profiles=(_profile_scores(model, scores, drawn),))
    population = _summarise_population(model, drawn, scores, _IN_SAMPLE_MAX_COLUMNS)
    return replace(model, drift_baseline=reference, population=population)


def profile_out_of_fold(
    model: Model, rows: LabelledRows, out_of_fold: OutOfFold, pool: ThreadPool, is_thinned: bool
) -> Model:
    """For a model that is the mean of fold models.

    No training row is scored as a new one would be. Its out-of-fold score has the noise of a single fold's
    model, and its in-sample score is biased toward its label. Either can be much the better guide to new
    rows, and so can the in-sample score less the average bias, so all three are profiled.
    """
    sample, scored_rows, scores = out_of_fold
    if is_thinned:  # a row is drawn once for each person in its count, but these were seen only once
        sample = LabelledRows(sample.table, replace(sample.metadata, counts=None))
    weights = _weight_to_prevalence(model, sample.metadata)
    scored = sample.metadata.take(scored_rows)
    n_scored = int(np.clip(_MIN_RARE_ROWS / max(model.prevalence.min(), 1e-9), _USUAL_ROWS, MAX_SCORED_ROWS))
    chosen = draw_rows(len(scored_rows), n_scored, weights[scored_rows], scored.counts)
    drawn = sample.take(scored_rows[chosen])
    held_out = scores[chosen]

    def profile_all_columns() -> tuple[TableProfile, ClassProfile | None]:
        ranked = rank_columns(model.schema, model.importances())
        by_class = profile_by_class(model.schema, *sample, ranked, len(model.classes), classes.MAX_ROWS)
        return profile_table(model, rows, _weight_to_prevalence(model, rows.metadata)), by_class

    (table_profile, class_profile), population, in_sample = pool.run(
        profile_all_columns,
        partial(summarise_typical_rows, model, rows, pool),
        partial(_score, model, drawn, pool),
    )
    residuals = -to_probabilities(held_out)
    residuals[np.arange(len(residuals)), drawn.metadata.labels] += 1
    is_binary = scores.ndim == 1
    residuals = residuals[:, 1] if is_binary else residuals
    # The bias is the least-squares slope of the difference in scores on the residuals.
    bias = np.vdot(in_sample - held_out, residuals) / (np.vdot(residuals, residuals) or 1)
    debiased = in_sample - bias * residuals
    profiles = tuple(_profile_scores(model, each, drawn) for each in (held_out, in_sample, debiased))

    tally = ScoreTally.from_scores(scores, scored.labels, scored.weights) if is_binary else None
    class_sizes = _count_classes(out_of_fold.metadata, to_probabilities(scores))
    reference = DriftReference(table_profile, profiles, tally, class_sizes, class_profile)
    return replace(model, drift_baseline=reference, population=population)


def profile_table(model: Model, rows: LabelledRows, weights: Floats | None) -> TableProfile:
    ranked = rank_columns(model.schema, model.importances())[:_MAX_COLUMNS]
    n_profiled = max(_USUAL_ROWS, _MAX_CELLS // max(len(ranked), 1))
    return _profile_columns(model, rows, weights, ranked, n_profiled)


def summarise_typical_rows(model: Model, rows: LabelledRows, pool: ThreadPool) -> Population:
    typical = rows.take(_draw_in_order(rows.metadata, _USUAL_ROWS, rows.metadata.weights))
    return _summarise_population(model, typical, _score(model, typical, pool), _MAX_COLUMNS)


def _draw_in_order(rows: RowMetadata, max_rows: int, weights: Floats | None) -> Integers | slice:
    """Rows are drawn in proportion to their weights, and then count equally."""
    if rows.n_rows <= max_rows and weights is None and rows.counts is None:
        return slice(None)
    return np.sort(draw_rows(rows.n_rows, max_rows, weights, rows.counts))


def _summarise_population(model: Model, drawn: LabelledRows, scores: Floats, max_columns: int) -> Population:
    by_importance = np.argsort(-model.importances(), kind="stable")[:max_columns].tolist()
    positions = [position for position in by_importance if not model.schema.columns[position].dropped]
    mean_probabilities = to_probabilities(scores).mean(axis=0)
    population = Population.from_rows(model.schema, drawn.table, positions, mean_probabilities)
    effects = [_measure_words(model, drawn, scores, position) for position in model.schema.text_positions]
    return replace(population, word_effects=np.array(effects)) if effects else population


def _measure_words(model: Model, drawn: LabelledRows, scores: Floats, position: int) -> Floats:
    """The quantiles of what the words of a column's rare texts add to the `scores`."""
    column = model.schema.columns[position]
    categories = drawn.table.column(position)
    rare = np.flatnonzero(categories == len(column.categories))
    if len(rare) < MIN_PEOPLE:
        return np.zeros((len(WORD_QUANTILES), model.n_outputs))
    rows = rare[sample_rows_evenly(len(rare), _ROWS_FOR_WORDS)]
    wordless = change_column(drawn.table, rows, position, column.make_cells(categories[rows]))
    added = scores[rows] - _score(model, LabelledRows(wordless, drawn.metadata.take(rows)))
    return np.quantile(added.reshape(len(rows), -1), WORD_QUANTILES, axis=0)


def _count_classes(rows: RowMetadata, p: Floats) -> Floats:
    return count_effective_rows(rows.labels, rows.weights, rows.groups, p, rows.counts)


def _compute_prevalence_ratios(model: Model, metadata: RowMetadata) -> Floats:
    """How much more common each class is in the model's population than among these rows."""
    totals = np.bincount(metadata.labels, metadata.weights, len(model.classes))
    return model.prevalence * totals.sum() / np.maximum(totals, 1e-12)


def _weight_to_prevalence(model: Model, metadata: RowMetadata) -> Floats:
    return _compute_prevalence_ratios(model, metadata)[metadata.labels] * metadata.weights_or_ones()


def _score(model: Model, rows: LabelledRows, pool: ThreadPool | None = None) -> Floats:
    """With a pool, on half of its threads, since two sets of rows are scored at once."""
    n_tasks = min(pool.size // 2, rows.table.n_rows // _MIN_ROWS_PER_TASK) if pool else 1
    if pool is None or n_tasks <= 1:
        return model.scores(rows.table, rows.metadata.offset, n_jobs=1, unseen=Counter())
    parts = slice_rows(rows.table.n_rows, math.ceil(rows.table.n_rows / n_tasks))
    return np.concatenate(pool.map(lambda part: _score(model, rows.take(part)), parts))


def _profile_columns(
    model: Model, rows: LabelledRows, weights: Floats | None, ranked: list[int], max_rows: int
) -> TableProfile:
    if not ranked:
        return TableProfile({}, 1.0, measure_magnitudes({}, {}))
    positions = sorted(ranked)
    chosen = _draw_in_order(rows.metadata, min(max_rows, MAX_PROFILED_ROWS), weights)
    columns = as_drift_columns(model.schema, rows.table, positions, chosen)
    special_values = get_special_values(model.schema, positions)
    return profile_columns(columns, groups=rows.metadata.take(chosen).groups, special_values=special_values)


def _profile_scores(model: Model, scores: Floats, drawn: LabelledRows) -> ScoreProfile:
    return profile_scores(to_probabilities(model.calibrate(scores)), groups=drawn.metadata.groups)
