"""95% intervals by the jackknife: leave out each group in turn, and see how much an estimate changes.

Without groups, each person is a group, and a row is one person unless it has a count. The changes come from
each row's influence, so all of them together cost one pass over the rows. No random numbers are drawn, and
the order of the rows does not matter. With `counts`, weights and influences are totals over a row's people.
"""

import math

import numpy as np
from scipy.special import expit, logit, stdtrit

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.results import UPPER_QUANTILE, Z_95, Estimate

WeightPair = tuple[float, float]  # of a zero and of a one
NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


def sum_by_group(values: Floats, groups: Integers | None) -> Floats:
    return values if groups is None else np.bincount(groups, values).astype(np.float64, copy=False)


def per_person(totals: Floats, counts: Array | None) -> Floats:
    return totals if counts is None else totals / counts


def effective_size(weights: Floats, counts: Array | None = None) -> float:
    """Kish's effective number of people."""
    return float(weights.sum() ** 2 / (weights @ per_person(weights, counts)))


def jackknife_changes(
    influence: Floats, leverage: Floats, groups: Integers | None, counts: Array | None = None
) -> Floats:
    """How much each group, or one person of each row, changes an estimate.

    `leverage` is each row's fraction of the information.
    """
    if groups is None:
        influence = per_person(influence, counts)
        leverage = per_person(leverage, counts)
    remaining = 1 - sum_by_group(leverage, groups)
    remaining[remaining <= 1e-12] = np.nan
    return np.divide(sum_by_group(influence, groups), remaining, out=remaining)


def jackknife_margin(changes: Floats, counts: Array | None = None) -> float:
    """Half the interval's width. It is infinite if one group holds all the information.

    `counts` says how many people share each change.
    """
    n_groups = len(changes) if counts is None else float(counts.sum())
    if n_groups < 2 or not np.isfinite(changes).all():
        return math.inf
    squares = changes - np.average(changes, weights=counts)
    squares *= squares  # in place, since there may be millions
    total = squares.sum() if counts is None else squares @ counts
    if total == 0:
        return 0.0
    # Satterthwaite's degrees of freedom, which are few if a few groups make most of the variance.
    squares /= total
    spread = float((squares if counts is None else squares * counts) @ squares) - 1 / n_groups
    degrees_of_freedom = min(n_groups - 1, 2 / max(spread, 1 / n_groups))
    return float(stdtrit(degrees_of_freedom, UPPER_QUANTILE) * math.sqrt(total * (n_groups - 1) / n_groups))


def symmetric_interval(value: float, margin: float) -> Estimate:
    return Estimate(float(value), float(value - margin), float(value + margin))


def log_scale_interval(value: float, margin: float) -> Estimate:
    """An interval that is symmetric on the log scale, where a positive estimate is less skewed."""
    if value == 0:
        return Estimate(0.0, 0.0, margin)
    with np.errstate(over="ignore"):
        factor = float(np.exp(margin / value))
    return Estimate(float(value), float(value) / factor, float(value) * factor)


def logit_scale_interval(value: float, margin: float) -> Estimate:
    """An interval that is symmetric in log odds, for an estimate strictly between 0 and 1."""
    margin /= value * (1 - value)
    return Estimate(value, float(expit(logit(value) - margin)), float(expit(logit(value) + margin)))


def estimate_mean(
    values: Floats,
    weights: Floats,
    groups: Integers | None = None,
    *,
    counts: Array | None = None,
    positive: bool = False,
) -> Estimate:
    """A weighted mean with its interval. `positive` is for values that cannot be negative, such as losses."""
    fractions = weights / weights.sum()
    mean = float(fractions @ values)
    changes = jackknife_changes(fractions * (values - mean), fractions, groups, counts)
    margin = jackknife_margin(changes, counts if groups is None else None)
    return log_scale_interval(mean, margin) if positive else symmetric_interval(mean, margin)


def estimate_rate(
    outcomes: Floats,
    weights: Floats,
    groups: Integers | None = None,
    typical: WeightPair | None = None,
    *,
    counts: Array | None = None,
    information: float | None = None,
) -> Estimate:
    """A weighted fraction of ones, with Wilson's interval.

    Weights may depend on the outcome, as after downsampling. So the interval is found for the effective
    numbers of zeros and ones, and its odds are then scaled by their typical weights. `typical` gives the
    typical weight of a zero and of a one, for use if these rows lack that outcome. `information` stands
    in for the `information_fraction` of the groups.
    """
    if information is None:
        information = information_fraction(outcomes, weights, groups, counts)
    rate = float(np.average(outcomes, weights=weights))
    unit_weights = per_person(weights, counts)
    overall = float(weights @ unit_weights / weights.sum())
    typical = typical or (overall, overall)
    n_zeros, zero_weight = count_effective(weights * (1 - outcomes), unit_weights, typical[0])
    n_ones, one_weight = count_effective(weights * outcomes, unit_weights, typical[1])
    size = n_zeros + n_ones
    ends = wilson_interval(n_ones / size, size * information)
    low, high = (p * one_weight / (p * one_weight + (1 - p) * zero_weight) for p in (ends.low, ends.high))
    return Estimate(rate, min(low, rate), max(high, rate))


def count_effective(weights: Floats, unit_weights: Floats, default_weight: float) -> tuple[float, float]:
    """Kish's effective number of people, and their typical weight, Σw² / Σw."""
    if not (total := float(weights.sum())):
        return 0.0, default_weight
    typical_weight = float(weights @ unit_weights) / total
    return total / typical_weight, typical_weight


def information_fraction(
    outcomes: Floats, weights: Floats, groups: Integers | None, counts: Array | None
) -> float:
    """How much of a rate's information is left, given how alike a group's rows are: 1 / design effect."""
    if groups is None:
        return 1.0
    fractions = weights / weights.sum()
    influence = fractions * (outcomes - fractions @ outcomes)
    margin = jackknife_margin(jackknife_changes(influence, fractions, groups))
    if_duplicates = effective_size(sum_by_group(weights, groups)) / effective_size(weights, counts)
    if margin == 0 or np.ptp(outcomes) == 0:
        return if_duplicates
    independent_variance = float(influence @ per_person(influence, counts))
    return max(if_duplicates, min(1.0, independent_variance * (Z_95 / margin) ** 2))


def wilson_interval(rate: float, size: float) -> Estimate:
    """Wilson's interval for a rate among `size` independent rows."""
    low, high = wilson_ends(rate, size)
    return Estimate(rate, float(low), float(high))


def wilson_ends(rates: Floats | float, size: Floats | float) -> tuple[Floats, Floats]:
    z_squared = Z_95 * Z_95
    centre = (rates * size + z_squared / 2) / (size + z_squared)
    margin = Z_95 * np.sqrt(size * rates * (1 - rates) + z_squared / 4) / (size + z_squared)
    return np.minimum(rates, np.maximum(0, centre - margin)), np.maximum(
        rates, np.minimum(1, centre + margin)
    )
