"""Rows in bins of similar probability: the reliability curve, and the calibration errors of the bins."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct, idct

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.censoring import CensoringLike
from oddsmith.core.inputs import check_choice, check_number
from oddsmith.core.results import ResultTable, table_from_rows
from oddsmith.core.rows import rows_by_code
from oddsmith.metrics.intervals import per_person
from oddsmith.metrics.reading import read_sample
from oddsmith.metrics.sample import Forecasts

Strategy = Literal["width", "mass", "information"]
ErrorKind = Literal["expected", "maximum", "debiased", "smooth"]
N_BINS = 10  # by default
_MAX_BINS = 10_000
_SMOOTH_BINS = 2048  # the smooth error's grid, far finer than any bandwidth that the data can support


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins that hold rows. Every field but the first has one entry for each."""

    bin_of_row: Integers
    indices: Integers  # among all bins, the empty ones included
    fractions: Floats  # of the total weight
    predicted: Floats  # the mean probability
    observed: Floats  # the event rate; it may have a leading axis of simulations
    effective_sizes: Floats

    @property
    def gaps(self) -> Floats:
        return self.observed - self.predicted

    def error(self, kind: ErrorKind) -> Floats:
        """The calibration error, or one for each simulation."""
        if kind == "expected":
            return np.abs(self.gaps) @ self.fractions
        if kind == "maximum":
            return np.abs(self.gaps).max(axis=-1)
        return self._debiased_error() if kind == "debiased" else self._smooth_error()

    def _debiased_error(self) -> Floats:
        usable = self.effective_sizes > 1 + 1e-9  # a bin of one row has no estimate of variance
        variances = self.observed * (1 - self.observed) / np.where(usable, self.effective_sizes - 1, 1)
        mean_square = (np.square(self.gaps) - variances) @ np.where(usable, self.fractions, 0)
        return np.sqrt(np.maximum(mean_square, 0))

    def _smooth_error(self) -> Floats:
        """Find by bisection the bandwidth that equals its own error, from exp(−10) to 1.

        Smoothing with a Gaussian kernel reflected at 0 and 1 only damps each term of a cosine series.
        """
        residuals = np.zeros((*self.observed.shape[:-1], _SMOOTH_BINS))
        residuals[..., self.indices] = self.gaps * self.fractions
        series = dct(residuals)
        decay = (np.cos(np.pi * np.arange(_SMOOTH_BINS) / _SMOOTH_BINS) - 1) * _SMOOTH_BINS**2
        log_bandwidth = np.full((*residuals.shape[:-1], 1), -5.0)
        step = 2.5
        while step > 1e-3:
            damping = np.exp(np.maximum(decay * np.exp(2 * log_bandwidth), -50))  # underflow is slow
            error = np.abs(idct(series * damping)).sum(axis=-1, keepdims=True)
            log_bandwidth += np.where(error > np.exp(log_bandwidth), step, -step)
            step /= 2
        return error[..., 0]


def reliability_curve(
    y: ArrayLike,
    p: ArrayLike,
    bins: int = N_BINS,
    *,
    strategy: Strategy = "information",
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
    classes: ArrayLike | None = None,
    horizon: float | None = None,
    cause: object = None,
    censoring: CensoringLike = None,
) -> ResultTable:
    """Compute the reliability curve: the observed rate against the mean probability, in bins.

    An observed rate below the probability means that the probabilities are too high. With more than two
    classes, the curve is that of the top label.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The true labels.
    p : array-like of shape (n_rows,) or (n_rows, n_classes)
        Probabilities of the positive class, or of each class.
    bins : int, default=10
        The number of bins, from 1 to 10,000.
    strategy : {"width", "mass", "information"}, default="information"
        How the bins are made. With "width", bin m of M holds (m − 1)/M < p ≤ m/M, and the first holds 0.
        With "mass" they hold equal weight. With "information" they hold more rows where p is near 0 or 1,
        which suits rare events and downsampled rows. Equal probabilities always share a bin.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight zero is left out.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. The rows of a group are not
        assumed to be independent.
    positive : label, optional
        The positive one of two classes. By default it is the last.
    classes : array-like of shape (n_classes,), optional
        The label of each column of `p`. By default they are its column names, if those are labels, or else
        the sorted labels of `y`.
    horizon : float, optional
        For follow-up: the time by which an event counts. `y` is then a table of `event` and `duration`.
    cause : label, optional
        With `horizon`, which of several competing events counts, or "any".
    censoring : dataframe, dict of columns or "independent", optional
        With `horizon`, columns that censoring may depend on, besides the predictions. With "independent"
        it depends on nothing, and the weights are Kaplan-Meier's.

    Returns
    -------
    ResultTable
        For each bin that is not empty: its number of `rows`, the mean `predicted` probability, the
        `observed` rate, and the `low` and `high` ends of that rate's 95% Wilson interval.

    Examples
    --------
    >>> from oddsmith import metrics
    >>> curve = metrics.reliability_curve([0, 0, 1, 1], [0.2, 0.2, 0.2, 0.9], bins=2, strategy="width")
    >>> curve["observed"].round(2)
    array([0.33, 1.  ])
    """
    check_bins(bins, strategy)
    sample = read_sample(y, p, sample_weight, groups, positive, classes, counts, horizon, cause, censoring)
    return compute_curve(sample.view, bins, strategy)


def compute_curve(
    forecasts: Forecasts, n_bins: int = N_BINS, strategy: Strategy = "information"
) -> ResultTable:
    """`reliability_curve` for checked input."""
    bins = make_bins(forecasts, n_bins, strategy)
    parts = [forecasts.take(rows) for rows in rows_by_code(bins.bin_of_row)]
    typical = forecasts.typical_weights
    rates = [part.estimate_rate(part.outcomes, typical) for part in parts]
    return table_from_rows(
        {"rows": part.size, "predicted": p, "observed": rate.value, "low": rate.low, "high": rate.high}
        for part, p, rate in zip(parts, bins.predicted, rates, strict=True)
    )


def check_bins(n_bins: int, strategy: Strategy) -> None:
    check_number("bins", n_bins, 1, _MAX_BINS, whole=True)
    check_choice("strategy", strategy, get_args(Strategy))


def make_bins(forecasts: Forecasts, n_bins: int = N_BINS, strategy: Strategy = "width") -> Bins:
    return forecasts.compute_once(_make_bins, n_bins, strategy)


def _make_bins(forecasts: Forecasts, n_bins: int, strategy: Strategy) -> Bins:
    indices = _assign_bins(forecasts, n_bins, strategy)
    occupied = np.bincount(indices) > 0
    bin_of_row = (np.cumsum(occupied) - 1)[indices]
    fractions = np.bincount(bin_of_row, forecasts.fractions).astype(np.float64)
    predicted = np.bincount(bin_of_row, forecasts.fractions * forecasts.p) / fractions
    observed = np.bincount(bin_of_row, forecasts.fractions * forecasts.outcomes) / fractions
    squares = per_person(np.square(forecasts.fractions / fractions[bin_of_row]), forecasts.counts)
    effective_sizes = 1 / np.bincount(bin_of_row, squares)
    return Bins(bin_of_row, np.flatnonzero(occupied), fractions, predicted, observed, effective_sizes)


def make_bins_for_error(forecasts: Forecasts, kind: ErrorKind, n_bins: int, strategy: Strategy) -> Bins:
    return make_bins(forecasts, _SMOOTH_BINS) if kind == "smooth" else make_bins(forecasts, n_bins, strategy)


def binned_error(
    forecasts: Forecasts, kind: ErrorKind = "expected", n_bins: int = N_BINS, strategy: Strategy = "width"
) -> float:
    return float(make_bins_for_error(forecasts, kind, n_bins, strategy).error(kind))


def assign_equal_width(p: Floats, n_bins: int) -> Integers:
    """Each probability's bin. An edge belongs to the bin below it: of 10 bins, 0.3 is in bin 2."""
    upper_edge = np.ceil(p * n_bins)
    upper_edge -= p <= (upper_edge - 1) / n_bins  # the product may have rounded across an edge, either way
    upper_edge += p > upper_edge / n_bins
    return np.maximum(upper_edge - 1, 0).astype(np.intp)


def _assign_bins(forecasts: Forecasts, n_bins: int, strategy: Strategy) -> Integers:
    if strategy == "width":
        return assign_equal_width(forecasts.p, n_bins)
    mass = forecasts.weights
    if strategy == "information":
        # Rows near 0 or 1 have little variance, so a bin needs more of them. The root still keeps some bins
        # for the tails. Weights that depend on the outcome must not choose the edges, so those are removed.
        weights, variance = forecasts.remove_outcome_factors()
        mass = weights * (np.sqrt(variance * np.average(variance, weights=weights)) + variance)
    return np.minimum((forecasts.fraction_below(mass) * n_bins).astype(np.intp), n_bins - 1)
