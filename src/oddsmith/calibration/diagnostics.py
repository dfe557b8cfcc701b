"""Checks of what Platt scaling assumes: enough events, and log odds that rise in a line with the score."""

from math import sqrt

import numpy as np

from oddsmith.calibration.maps import Affine
from oddsmith.calibration.sample import Sample, design_effect
from oddsmith.inputs import Array, Floats, effective_rows

FEW_EVENTS = 20
_ALARM = 3.3  # standard normal deviates: about one false alarm in 2,000
_HEAVY_TAILS = 5.0  # the 1-99% range over the 10-90% range: 1.8 for normal scores, 10 for Cauchy's
_CLUMPS = 0.5  # the share of the 10-90% range that holds no more than a tenth of the rows
_MOST_ROWS = 1 << 17
_SHARES = np.concatenate([[0.01], np.linspace(0.05, 0.95, 19), [0.99]])


def count_events(sample: Sample) -> dict[str, str]:
    """A note if the rarest class has too few rows, in effective number, to calibrate on."""
    if sample.weights is None:
        events = sample.total(sample.labels) if sample.classes == 2 else 0
        counts = [events, len(sample.labels) - events] if sample.classes == 2 else np.bincount(sample.labels)
    else:
        each = (sample.weights[sample.labels == k] for k in range(sample.classes))
        counts = [effective_rows(weights, len(weights)) if len(weights) else 0 for weights in each]
    # Many classes share most of a map, so what counts is the rows outside the commonest class.
    rarer = sum(counts) - max(counts)
    if rarer >= FEW_EVENTS:
        return {}
    return {
        "few_events": f"too few events to calibrate well: {rarer:.3g} outside the commonest class, where "
        f"{FEW_EVENTS} is the least and 100 is better; add rows, or use out-of-fold scores"
    }


def thinned(sample: Sample, groups: Array | None) -> tuple[Sample, Array | None]:
    """Enough rows to check a shape on. A flaw that only millions of rows reveal is too small to matter."""
    if len(sample.labels) <= _MOST_ROWS:
        return sample, groups
    rows = np.arange(0, len(sample.labels), len(sample.labels) // _MOST_ROWS | 1)
    return sample.take(rows), None if groups is None else groups[rows]


def check_shape(sample: Sample, line: Affine | None, groups: Array | None) -> dict[str, str]:
    """Notes on how two classes' scores depart from what a rising map, or Platt's `line`, assumes."""
    sample, groups = thinned(sample, groups)
    marks = np.sort(sample.scores)[(_SHARES * len(sample.scores)).astype(np.intp)]
    bins = np.searchsorted(marks, sample.scores)
    weights = np.ones(len(bins)) if sample.weights is None else sample.weights
    weight = np.bincount(bins, weights)
    events, filled = np.bincount(bins, weights * sample.labels), weight > 0
    effect = 1.0
    if sample.weights is not None or groups is not None:
        residuals = sample.labels - events[bins] / weight[bins]
        effect = design_effect(residuals, sample.weights, groups)
    weight, events = weight[filled] / effect, events[filled] / effect
    notes = _check_direction(weight, events)
    if line is None:
        return notes
    if marks[-1] - marks[0] > _HEAVY_TAILS * (marks[-3] - marks[2]) > 0:
        notes["heavy_tails"] = "the scores have heavy tails, so a few rows steer Platt's slope"
    expected = np.bincount(bins, weights / (1 + np.exp(np.minimum(-line.apply(sample.scores), 700))))
    if "not_monotone" not in notes and _misfits(weight, events, expected[filled] / effect / weight):
        middle = marks[2:-2]
        if (middle[2:] - middle[:-2]).max() > _CLUMPS * (middle[-1] - middle[0]):
            notes["clumps"] = "the scores lie in clumps whose risks no single sigmoid fits"
        else:
            notes["not_sigmoid"] = "the log odds are not a straight line in the score, as Platt assumes"
    return notes


def _check_direction(weight: Floats, events: Floats) -> dict[str, str]:
    from scipy.optimize import isotonic_regression

    rate, overall = events / weight, events.sum() / weight.sum()
    ranks = np.cumsum(weight) - (weight + weight.sum()) / 2
    trend = events @ ranks / (sqrt(max(overall * (1 - overall) * (weight @ ranks**2), 0)) or 1)
    if _misfits(weight, events, isotonic_regression(rate, weights=weight, increasing=trend >= 0).x):
        return {
            "not_monotone": "risk is not monotone in the score: it rises in one part and falls in another"
        }
    if trend < -2:
        return {
            "reversed": "risk falls as the score rises; the scores may be reversed, or belong to the other "
            "class (the positive class is the last in sorted order)"
        }
    return {}


def _misfits(weight: Floats, events: Floats, fitted: Floats) -> bool:
    """Whether the deviance of the bins from `fitted` is beyond chance, and beyond a trifle."""
    observed = np.maximum(np.concatenate([events, weight - events]), 1e-12)
    expected = np.maximum(np.concatenate([weight * fitted, weight * (1 - fitted)]), 1e-12)
    deviance, freedom = 2 * observed @ np.log(observed / expected), len(weight)
    chance = freedom * (1 - 2 / (9 * freedom) + _ALARM * sqrt(2 / (9 * freedom))) ** 3  # Wilson and Hilferty
    return bool(deviance > max(chance, 1e-3 * weight.sum()))
