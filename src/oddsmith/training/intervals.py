"""What `intervals=True` adds to a fit: models of random halves of the rows, and a measure of the bias."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from oddsmith.core.rows import RowMetadata
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.model.components.base import Component
from oddsmith.model.drift_reference import rank_columns
from oddsmith.model.intervals import RiskIntervals
from oddsmith.model.model import Model
from oddsmith.training.correction import ScoredRows, estimate_category_bias, fit_correction
from oddsmith.training.dataset import Dataset, LabelledRows
from oddsmith.training.profiling import OutOfFold
from oddsmith.training.progress import FitMonitor

_N_HALVES = 6  # two from each split
WHOLE_FIT_SHARE = 1 / (1 + _N_HALVES / 2)  # of the time limit and the progress, for the fit on all rows
_MIN_CLASS_SIZE = 0.5  # a class that the validation rows lack is rare there, not impossible
_MANY_CATEGORIES = 32  # a column with more has only encodings, which shrink its effects in every half alike
_MAX_COLUMNS = 30  # the most important ones are searched for bias
_MAX_CORRECTION_ROWS = 200_000
_MAX_VARIANCE_ROWS = 4096
# These were fitted to the truths of benchmarks/risk_intervals.py.
_VARIANCE_FACTOR = 1.2
_UNSEEN_BIAS_FACTOR = 13.0

HalfModels = tuple[tuple[Component, ...], ...]


class _Fit(Protocol):
    @property
    def components(self) -> tuple[Component, ...]: ...


def check_can_halve(dataset: Dataset) -> None:
    if not dataset.is_local:
        raise InputError("intervals needs a table in memory; leave it out, or load the rows")
    if dataset.n_classes > 2:
        raise InputError(f"intervals is for two classes, but y has {dataset.n_classes}; leave it out")


def fit_halves(
    dataset: Dataset, fit_recipe: Callable[[Dataset, FitMonitor], _Fit], monitor: FitMonitor, seed: int
) -> HalfModels:
    rng = np.random.default_rng(seed)
    halves = (half for _ in range(_N_HALVES // 2) for half in dataset.halve(int(rng.integers(2**32))))
    monitors = (monitor.narrow(k / _N_HALVES, (k + 1) / _N_HALVES) for k in range(_N_HALVES))
    try:
        with suppress_warnings():
            return tuple(fit.components for fit in map(fit_recipe, halves, monitors))
    except InputError as error:  # the whole was fitted first, so only the size of a half can be at fault
        raise InputError(
            "intervals fits the model on halves of the rows, and a half has too few rows or groups of a "
            "class to be cross-validated; add some, or leave intervals out"
        ) from error


def add_intervals(
    model: Model, dataset: Dataset, out_of_fold: OutOfFold, half_models: HalfModels, tree_share: float
) -> Model:
    """`tree_share` is the boosted members' fraction of the stacking weights."""
    assert model.drift_baseline is not None and model.drift_baseline.effective_class_sizes is not None
    class_sizes = np.maximum(model.drift_baseline.effective_class_sizes, _MIN_CLASS_SIZE)
    rows = _take_scored_rows(model, out_of_fold, class_sizes.sum())
    columns = model.schema.columns
    ranked = rank_columns(model.schema, model.importances())[:_MAX_COLUMNS]
    numeric = set(model.schema.numeric_positions)
    intervals = RiskIntervals(
        half_models,
        fit_correction(rows, model.schema, [k for k in ranked if k in numeric]),
        variance_factor=_VARIANCE_FACTOR / 2,
        shared_variance=0.0,
        intercept_variance=float((1 / class_sizes).sum()),
    )
    # A few halves give a noisy variance, so each row's is averaged with the mean of all rows'.
    mean_variance = _measure_mean_variance(model, intervals, dataset.sample())
    category_bias = sum(
        estimate_category_bias(rows, k) for k in ranked if len(columns[k].categories) > _MANY_CATEGORIES
    )
    group_inflation = _find_group_inflation(out_of_fold.metadata, class_sizes.sum())
    information = (
        dataset.sample().metadata.count_effective_rows() / group_inflation * dataset.prevalence.prod()
    )
    unseen_bias = _UNSEEN_BIAS_FACTOR * tree_share / information
    shared_variance = float(intervals.variance_factor * mean_variance + category_bias + unseen_bias)
    return replace(model, risk_intervals=replace(intervals, shared_variance=shared_variance))


def _take_scored_rows(model: Model, out_of_fold: OutOfFold, n_effective_rows: float) -> ScoredRows:
    assert model.calibration is not None
    n_scored = len(out_of_fold.rows)
    chosen = sample_rows_evenly(n_scored, _MAX_CORRECTION_ROWS)
    table, metadata = out_of_fold.sample.take(out_of_fold.rows[chosen])
    weights = metadata.weights_or_ones()
    weights = weights * (n_effective_rows * metadata.n_rows / n_scored / weights.sum())
    return ScoredRows(table, metadata.labels, weights, model.calibration.apply(out_of_fold.scores[chosen]))


def _measure_mean_variance(model: Model, intervals: RiskIntervals, rows: LabelledRows) -> float:
    assert model.calibration is not None
    table, metadata = rows.take(sample_rows_evenly(rows.metadata.n_rows, _MAX_VARIANCE_ROWS))
    log_odds = model.calibration.apply(model.scores(table, metadata.offset, n_jobs=1, unseen=Counter()))
    if metadata.offset is not None:
        log_odds = log_odds - metadata.offset[:, 0]
    variances = intervals.measure_variance(table, model.schema, log_odds, n_jobs=1)
    return float(np.average(variances, weights=metadata.weights))


def _find_group_inflation(rows: RowMetadata, n_effective_rows: float) -> float:
    """How many rows tell as much about a column's effect as one independent row does.

    This is Moulton's factor, with the columns taken to be as alike within a group as the residuals are.
    """
    if rows.groups is None:
        return 1.0
    sizes = np.bincount(rows.groups, rows.counts)
    n_fellows = sizes @ sizes / sizes.sum() - 1  # the other rows in a row's group, on average
    if n_fellows == 0:
        return 1.0
    design_effect = rows.count_effective_rows() / n_effective_rows
    correlation = np.clip((design_effect - 1) / n_fellows, 0, 1)
    return float(1 + n_fellows * correlation**2)
