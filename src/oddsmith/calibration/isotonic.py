"""Isotonic regression of events on scores: the best non-decreasing step function."""

from typing import NamedTuple

import numpy as np

from oddsmith.calibration.maps import Curve
from oddsmith.inputs import Array, Floats


class Steps(NamedTuple):
    """For each step, in rising order: its least and greatest score, its weight and its event rate."""

    low: Floats
    high: Floats
    weight: Floats
    rate: Floats

    def at(self, scores: Floats) -> Floats:
        """The rate of the last step that starts at or below each score; the first step's below them all."""
        return self.rate[np.searchsorted(self.low[1:], scores, side="right")]


def fit_steps(scores: Floats, events: Array, weights: Floats | None = None) -> Steps:
    """Pool adjacent violators. Equal scores share a step. `events` are booleans; weights are positive.

    >>> fit_steps(np.array([1.0, 2, 2, 3]), np.array([False, True, False, True])).rate.tolist()
    [0.0, 0.5, 1.0]
    """
    from scipy.optimize import isotonic_regression

    ordered, starts, weight, hits = (
        _counted_runs(scores, events) if weights is None else _weighted_runs(scores, events, weights)
    )
    hits /= weight
    pooled = isotonic_regression(hits, weights=weight)
    first = pooled.blocks[:-1]
    last_rows = np.append(starts[first[1:]], len(ordered)) - 1
    return Steps(ordered[starts[first]], ordered[last_rows], pooled.weights, np.minimum(pooled.x[first], 1))


def fit_isotonic(scores: Floats, events: Array, weights: Floats | None) -> Curve:
    """The steps joined by straight lines. An end step with no events, or only events, gains half a row."""
    low, high, weight, rate = fit_steps(scores, events, weights)
    padded, doubt = np.concatenate([[0], rate, [1]]), 0.5 / (weight + 1)
    if rate[0] == 0:
        rate[0] = min(doubt[0], padded[2] / 2)
    if rate[-1] == 1:
        rate[-1] = 1 - min(doubt[-1], (1 - padded[-3]) / 2)
    return Curve.through(np.column_stack([low, high]).ravel(), np.repeat(rate, 2))


def _counted_runs(scores: Floats, events: Array) -> tuple[Floats, Array, Floats, Floats]:
    """The sorted scores, then each run's first row, weight and events.

    The fit can rise only at a score with an event, so the rows up to the next such score are one run.
    Sorting values is several times faster than sorting row numbers.
    """
    ordered = np.sort(scores)
    marks = np.concatenate([ordered[:1], np.compress(events, scores)])
    marks.sort()
    fresh = np.flatnonzero(np.concatenate([[True], marks[1:] != marks[:-1]]))
    hits = _lengths(fresh, len(marks))
    hits[0] -= 1  # the least score marks the first run, event or not
    marks = marks[fresh]
    starts = np.searchsorted(ordered, marks)
    return ordered, starts, _lengths(starts, len(ordered)), hits


def _weighted_runs(scores: Floats, events: Array, weights: Floats) -> tuple[Floats, Array, Floats, Floats]:
    order = np.argsort(scores)
    ordered, events, weights = scores[order], events[order], weights[order]
    may_rise = events[1:] | (ordered[1:] == np.append(ordered[2:], np.nan))  # a tie may hold an event
    starts = np.flatnonzero(np.concatenate([[True], may_rise & (ordered[1:] != ordered[:-1])]))
    return ordered, starts, np.add.reduceat(weights, starts), np.add.reduceat(weights * events, starts)


def _lengths(starts: Array, end: int) -> Floats:
    lengths = np.empty(len(starts))
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1] = end - starts[-1]
    return lengths
