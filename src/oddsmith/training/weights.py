"""Weights and their sums, which come out the same to the last bit however the rows are divided."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.inputs import Array, Floats, as_raw_weights


def present_rows(sample_weight: ArrayLike | None, rows: int) -> tuple[Array | slice, Floats | None]:
    """The rows of positive weight, and those weights as they were given."""
    if sample_weight is None:
        return slice(None), None
    weights = as_raw_weights(sample_weight, rows)
    kept = slice(None) if weights.all() else np.flatnonzero(weights)
    return kept, weights[kept]


def exact_totals(labels: Array, weights: Floats | None, classes: int) -> Array:
    """Each class's weight, as a `Fraction`. Half-mantissas of equal exponent add up without rounding."""
    if weights is None:
        return np.bincount(labels, minlength=classes).astype(object)
    mantissas, exponents = np.frexp(weights)
    least = int(exponents.min(initial=0))
    width = int(exponents.max(initial=0)) - least + 1
    cells, high = labels.astype(np.intp) * width + (exponents - least), np.floor(mantissas * 2**26) / 2**26
    totals = np.zeros(classes, object)
    for sums in np.bincount(cells, high), np.bincount(cells, mantissas - high):
        for cell in np.flatnonzero(sums).tolist():
            totals[cell // width] += Fraction(sums[cell]) * Fraction(2) ** (cell % width + least)
    return totals


def exact_sum(weights: Floats) -> Fraction:
    return exact_totals(np.zeros(len(weights), np.intp), weights, 1)[0]
