"""What chance alone does to a calibration error: its noise floor, and an interval that allows for it.

The simulations have a fixed seed, so the same rows always give the same results.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaln, xlog1py, xlogy

from oddsmith.core.arrays import Floats, Int64s
from oddsmith.core.results import CONFIDENCE_LEVEL, UPPER_QUANTILE, Estimate
from oddsmith.metrics.binned import N_BINS, Bins, ErrorKind, Strategy, make_bins, make_bins_for_error
from oddsmith.metrics.intervals import per_person
from oddsmith.metrics.sample import Forecasts

_N_DRAWS = 2000
_N_SMOOTH_DRAWS = 60  # fewer, since each needs a search for its bandwidth
_N_CANDIDATES = 60  # values of the true ECE that are tried


def compute_noise_floor(
    forecasts: Forecasts, kind: ErrorKind = "expected", n_bins: int = N_BINS, strategy: Strategy = "width"
) -> float:
    """The mean error that these probabilities would show if the outcomes were drawn from them."""
    bins = make_bins_for_error(forecasts, kind, n_bins, strategy)
    variances = np.bincount(bins.bin_of_row, forecasts.null_variance).astype(np.float64)
    n_trials = equivalent_trials(bins.predicted, variances, bins.fractions * forecasts.weights.sum())
    inflation = math.sqrt(forecasts.compute_once(_design_effect, strategy))
    p = np.clip(bins.predicted, 0, 1)
    if kind == "expected":
        return inflation * float(bins.fractions @ binomial_mean_gap(n_trials, p))
    n_draws = _N_SMOOTH_DRAWS if kind == "smooth" else _N_DRAWS
    rates = np.random.default_rng(0).binomial(n_trials, p, (n_draws, len(p))) / n_trials
    return float(replace(bins, observed=p + inflation * (rates - p)).error(kind).mean())


def equivalent_trials(rates: Floats, variances: Floats, weights: Floats) -> Int64s:
    """For each bin, the number of equal Bernoulli trials whose rate is as noisy as the bin's."""
    return np.clip(np.round(rates * (1 - rates) * weights**2 / variances), 1, 1e15).astype(np.int64)


def binomial_mean_gap(n_trials: Int64s, rates: Floats) -> Floats:
    """E|observed rate − rate|, by de Moivre's formula for the mean absolute deviation of a binomial."""
    n = n_trials - 1
    k = np.minimum(np.floor(n_trials * rates), n)
    log_n_choose_k = -np.log(n_trials) - betaln(k + 1, n - k + 1)
    return 2 * rates * (1 - rates) * np.exp(log_n_choose_k + xlogy(k, rates) + xlog1py(n - k, -rates))


def estimate_ece(forecasts: Forecasts) -> Estimate:
    """The expected calibration error, with an interval for the value that unlimited rows would give."""
    bins = make_bins(forecasts)
    return estimate_total_gap(bins.gaps * bins.fractions, _gap_covariance(forecasts, bins))


def estimate_total_gap(gaps: Floats, covariance: Floats) -> Estimate:
    """The sum of the absolute values of noisy gaps, with an interval for that of the true gaps.

    Noise biases the sum upward, so an interval centred on it would miss. This one holds each true value
    that, with this sample's noise added, could have given the observed one (Neyman's construction).
    """
    total = float(np.abs(gaps).sum())
    standard_errors = np.sqrt(np.diag(covariance))
    if not np.isfinite(covariance).all():
        return Estimate(total, 0.0, 1.0)
    if not standard_errors.any():
        return Estimate(total, total, total)
    rng = np.random.default_rng(0)
    noise = rng.multivariate_normal(np.zeros(len(gaps)), covariance, _N_DRAWS, method="eigh")
    # Each candidate for the true sum is divided among the bins in about the observed pattern.
    pattern = np.where(gaps < 0, -1, 1) * np.hypot(gaps, standard_errors)
    search_radius = 4 * standard_errors.sum()
    candidates = np.linspace(max(0, total - search_radius), total + search_radius, _N_CANDIDATES)
    pattern /= np.abs(pattern).sum()
    by_bin = np.ascontiguousarray(noise.T)  # sums over the first axis are the fastest
    draws = np.array([np.abs(candidate * pattern[:, None] + by_bin).sum(axis=0) for candidate in candidates])
    # The interval always reaches the observed sum. What that saves of the lower tail goes to the upper one.
    tails = np.minimum(1 - UPPER_QUANTILE, (draws < candidates[:, None]).mean(axis=1))
    levels = np.linspace(0, 1, _N_DRAWS)  # of the sorted draws
    ranges = [
        np.interp([tail, tail + CONFIDENCE_LEVEL], levels, row)
        for row, tail in zip(np.sort(draws), tails, strict=True)
    ]
    # The highest candidate is the one whose range starts at the observed sum; the lowest one's ends there.
    high, low = (float(np.interp(total, ends, candidates)) for ends in np.maximum.accumulate(ranges).T)
    return Estimate(total, min(low, total), min(max(high, total), 1.0))


def _design_effect(forecasts: Forecasts, strategy: Strategy) -> float:
    """The factor on the variance of the bins' gaps that comes from groups, or from estimated weights."""
    if forecasts.is_independent:
        return 1.0
    bins = make_bins(forecasts, N_BINS, strategy)
    residuals = forecasts.fractions * (forecasts.outcomes - forecasts.p - bins.gaps[bins.bin_of_row])
    if_independent = residuals @ per_person(residuals, forecasts.counts)
    if if_independent <= 1e-30:
        return 1.0
    if forecasts.censoring is not None:
        return float(forecasts.compute_covariance(_split_by_bin(residuals, bins)).trace() / if_independent)
    sums = csr_array((residuals, (forecasts.groups, bins.bin_of_row)))  # (n_groups, n_bins)
    return max(1.0, float(np.square(sums.data).sum() / if_independent))


def _split_by_bin(values: Floats, bins: Bins) -> Iterator[Floats]:
    """For each bin: its own rows' values, and 0 for the other rows."""
    return ((bins.bin_of_row == code) * values for code in range(len(bins.fractions)))


def _gap_covariance(forecasts: Forecasts, bins: Bins) -> Floats:
    """The covariance of the bins' weighted gaps. A bin with only one outcome also gets its null variance."""
    residuals = forecasts.fractions * (forecasts.outcomes - forecasts.p)
    gaps = bins.gaps * bins.fractions
    if forecasts.censoring is not None:
        by_bin = zip(_split_by_bin(residuals, bins), gaps, strict=True)
        centred = (in_bin - gap * forecasts.fractions for in_bin, gap in by_bin)
        n_groups = forecasts.size if forecasts.groups is None else int(forecasts.groups.max()) + 1
        products = forecasts.compute_covariance(centred) + np.outer(gaps, gaps) / n_groups
    elif forecasts.groups is None:
        products = np.diag(np.bincount(bins.bin_of_row, per_person(np.square(residuals), forecasts.counts)))
        n_groups = forecasts.size
    else:
        sums = csr_array((residuals, (forecasts.groups, bins.bin_of_row)))  # (n_groups, n_bins)
        products = (sums.T @ sums).toarray()
        n_groups = sums.shape[0]
    if n_groups < 2:
        return np.full_like(products, np.inf)
    covariance = (products - np.outer(gaps, gaps) / n_groups) * n_groups / (n_groups - 1)
    null_variances = np.bincount(bins.bin_of_row, forecasts.null_variance) / forecasts.weights.sum() ** 2
    has_one_outcome = (bins.observed == 0) | (bins.observed == 1)
    return covariance + np.diag(np.where(has_one_outcome, null_variances, 0) + 1e-12 * np.diag(products))
