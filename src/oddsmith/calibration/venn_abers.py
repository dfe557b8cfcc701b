"""Inductive Venn-Abers predictors (Vovk, Petej and Fedorova, 2015).

For a new score, p₀ and p₁ are what isotonic regression would give it if it joined the calibration
rows as a non-event or as an event. The probability is p₁ / (1 − p₀ + p₁).
"""

import numpy as np

from oddsmith.calibration.maps import Curve
from oddsmith.calibration.scored import ScoredRows
from oddsmith.core.arrays import Floats, Integers
from oddsmith.engine.jit.decorators import helper, kernel


def fit_venn_abers(sample: ScoredRows, margin: float = 0.0) -> tuple[Curve, tuple[Floats, Floats]]:
    """The map, and p₀ and p₁ at its knots. A new score within `margin` of a row's score is tied with it."""
    scores, codes = np.unique(sample.scores, return_inverse=True)
    weight = np.bincount(codes, sample.weights).astype(np.float64)
    events = np.bincount(codes, sample.labels * sample.weights_or_ones()).astype(np.float64)
    # p1[i] is for new scores above exactly i distinct scores, and p0[i] for those above or equal to them.
    p1 = _compute_p1(weight, events)
    p0 = 1 - _compute_p1(weight[::-1], (weight - events)[::-1])[::-1]  # the mirror image
    # Both are step functions. Knots at a jump and at its neighbouring floats make a curve reproduce them.
    jumps = scores[(np.diff(p1) != 0) | (np.diff(p0) != 0)]
    starts, ends = jumps - margin, jumps + margin
    knots = np.unique([np.nextafter(starts, -np.inf), starts, ends, np.nextafter(ends, np.inf)])
    low = p0[np.searchsorted(scores - margin, knots, side="right")]
    high = p1[np.searchsorted(scores + margin, knots)]
    return Curve.from_probabilities(knots, np.maximum.accumulate(high / (1 - low + high))), (low, high)


def _compute_p1(weight: Floats, events: Floats) -> Floats:
    # The cumulative sum diagram, with the extra event in front of all rows, from (−1, −1) to (0, 0).
    x, y = (np.concatenate([[-1.0, 0.0], np.cumsum(values)]) for values in (weight, events))
    p1 = np.ones(len(weight) + 1)
    _slide_event(x, y, np.empty(len(x), dtype=np.intp), p1)
    return np.clip(p1, 0, 1)


@kernel
def _slide_event(x: Floats, y: Floats, hull: Integers, slopes: Floats) -> None:
    """Move the extra event up through the diagram (x, y), writing the greatest convex minorant's slope at it.

    `hull` is a stack of the minorant's corners, with the leftmost on top.
    """
    size = 0
    for point in range(len(x) - 1, -1, -1):
        size = _push_corner(x, y, hull, size, point)
    for n_passed in range(len(x) - 2):
        left, right = hull[size - 1], hull[size - 2]
        slopes[n_passed] = (y[right] - y[left]) / (x[right] - x[left])
        # Swap the extra event with the next score.
        point = n_passed + 1
        x[point] = x[point + 1] - 1
        y[point] = y[point + 1] - 1
        if point == right:  # the corner itself has moved, as when a step holds only events
            size = _push_corner(x, y, hull, size - 2, point)
        elif y[point] - y[left] < slopes[n_passed] * (x[point] - x[left]):  # it lies below the minorant
            size = _push_corner(x, y, hull, size - 1, point)


@helper
def _push_corner(x: Floats, y: Floats, hull: Integers, size: int, point: int) -> int:
    """A step of Graham's scan: pop the corners that `point` makes concave, push it, and return the size."""
    while size > 1:
        near, far = hull[size - 1], hull[size - 2]
        if (y[near] - y[point]) * (x[far] - x[near]) < (y[far] - y[near]) * (x[near] - x[point]):
            break
        size -= 1
    hull[size] = point
    return size + 1
