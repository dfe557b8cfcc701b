"""Forward selection of derived features, by score tests on the residuals of a quick additive model.

The screen sees the labels of every fold. That would make out-of-fold scores optimistic if chance could get a
feature through it, so its threshold allows for the number of candidates.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, softmax

from oddsmith.core.arrays import Bools, Floats, Integers, UInt8s
from oddsmith.core.rows import RowMetadata
from oddsmith.data.table import Table
from oddsmith.engine.bins.code_sums import NARROW, WIDE, add_by_code
from oddsmith.engine.bins.codes import MISSING, allocate_codes
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.jit.memory import aligned
from oddsmith.training.corners import find_best_corner

MAX_SCREENED_CLASSES = WIDE // 2

_FALSE_SELECTION_RATE = 0.01  # the chance that any of the candidates passes on noise
_FIT_LEVEL = 0.01  # the model steps along a feature that it has while that is significant at this level
_MIN_GAIN = 0.01  # of the summed variances. On many rows, even the rounding to bins would be significant
_MIN_LEAD = 10.0  # in gain, over the features that the model has, so that a near copy of one does not pass
_MIN_LEAD_SHARE = 0.01  # of their gain, on top of that
_MIN_GAIN_OVER_CORNER = 1.1
_HOPELESS = 0.5  # a candidate that falls below this part of its threshold is not tested again
_MAX_FIT_STEPS = 40
_MAX_SELECTION_STEPS = 20
_MAX_STEP_SIZE = 2.0  # in log odds
_RIDGE = 1.0
_N_BINS = 64  # besides one for missing values
_ROWS_FOR_EDGES = 512
_MIN_EVENTS_FOR_FINE_TESTS = 300

_UNIFORM = np.arange(1, _N_BINS) / _N_BINS
_EDGE_LEVELS = _UNIFORM * _UNIFORM * (3 - 2 * _UNIFORM)  # quantiles that crowd toward the tails


class Coded(NamedTuple):
    """Features of the screen's rows. A test has more power on few bins, and a step is truer on many."""

    codes: UInt8s  # (n_features, n_rows)
    test_codes: UInt8s  # with neighbouring bins merged
    is_ordered: Bools

    def take(self, features: Integers | Bools | list[int]) -> "Coded":
        return Coded(self.codes[features], self.test_codes[features], self.is_ordered[features])

    @staticmethod
    def join(parts: Sequence["Coded"]) -> "Coded":
        return Coded(*map(np.concatenate, zip(*parts, strict=True)))


class _Tests(NamedTuple):
    """For each feature, a statistic that is about chi-squared if the feature adds nothing."""

    statistics: Floats
    degrees_of_freedom: Floats

    @property
    def gains(self) -> Floats:
        """How much each feature would lower the deviance of new rows."""
        return self.statistics - self.degrees_of_freedom

    def find_thresholds(self, level: float) -> Floats:
        return chdtri(np.maximum(self.degrees_of_freedom, 1), level)


class Screen:
    """An additive logistic model of some rows, which is fitted by steps along one feature at a time."""

    def __init__(self, rows: RowMetadata) -> None:
        """The rows must have from two to `MAX_SCREENED_CLASSES` classes."""
        classes, labels = np.unique(rows.labels, return_inverse=True)
        self._rows = rows
        # In these units, a residual's variance is on average its weight times p(1 − p).
        weights = rows.weights_or_ones()
        self._weights = weights * (rows.count_effective_rows() / weights.sum())
        totals = np.bincount(labels, self._weights)
        self._bins_per_test_bin = 4 if totals.sum() - totals.max() >= _MIN_EVENTS_FOR_FINE_TESTS else 8
        self._smoother = _make_smoother(self._bins_per_test_bin)

        logits = np.repeat(np.log(totals)[:, None], rows.n_rows, axis=1)
        if rows.offset is not None:
            by_class = rows.offset.T
            if len(by_class) == 1:  # two classes have one offset, which is the second's
                by_class = np.vstack([np.zeros(rows.n_rows), by_class])
            logits += by_class[classes] - by_class[classes].mean(axis=1, keepdims=True)
        events = labels == np.arange(len(classes))[:, None]
        self._events = events[1:] if len(classes) == 2 else events
        start = logits[1:] - logits[0] if len(classes) == 2 else logits
        # Each output's residual and its variance, side by side, for the kernel
        self._moments = aligned((rows.n_rows, NARROW if len(classes) == 2 else WIDE), np.float32)
        self._set_scores(start)

    def code_numbers(self, values: Floats) -> Coded:
        """Cut (n_features, n_rows) values at their quantiles."""
        n_features, n_rows = values.shape
        ordered = np.sort(values[:, sample_rows_evenly(n_rows, _ROWS_FOR_EDGES)])
        n_present = np.count_nonzero(~np.isnan(ordered), axis=1)
        edges = np.take_along_axis(ordered, (n_present[:, None] * _EDGE_LEVELS).astype(np.intp), axis=1)
        edges[n_present == 0] = 0
        padded = allocate_codes(n_features, n_rows)
        NumberBins.from_edges(range(n_features), list(edges)).write_codes(Table(n_rows, values.T), padded)
        codes = padded[:, :n_rows].copy()
        width = self._bins_per_test_bin
        return Coded(codes, (codes + (width - 1)) // width, np.ones(n_features, bool))

    def code_categories(self, columns: Sequence[Integers]) -> Coded:
        """Give each column's commonest categories a code each. The rest share one."""
        codes = np.empty((len(columns), self._rows.n_rows), np.uint8)
        for out, indices in zip(codes, columns, strict=True):
            ranks = np.argsort(np.argsort(-np.bincount(indices + 1), kind="stable"))
            out[:] = np.minimum(ranks, _N_BINS)[indices + 1]
        return Coded(codes, codes, np.zeros(len(codes), bool))

    def measure(self, features: Coded) -> Floats:
        """By how much each feature's statistic exceeds what chance could give."""
        tests = self._test(features)
        return tests.statistics - tests.find_thresholds(_FIT_LEVEL)

    def fit(self, features: Coded) -> Floats:
        """Step along the most significant feature until none is. Return how much each has gained."""
        gains = np.zeros(len(features.codes))
        for _ in range(_MAX_FIT_STEPS):
            excess = self.measure(features)
            if excess.max(initial=0) == 0:
                break
            best = int(excess.argmax())
            gains[best] += excess[best]
            self._set_scores(self._scores + self._find_step(features, best))
        return gains

    def select(
        self,
        given: Coded,
        candidates: Coded,
        max_selected: int,
        n_passed_over: int = 0,
        get_sources: Callable[[int], Coded] | None = None,
    ) -> list[int]:
        """Go on fitting the `given` features, and add each candidate that makes a better step than they do.

        `n_passed_over` counts the candidates that were left out because of what the labels showed.
        `get_sources` gives a candidate's two columns. It must then also beat their best corner.
        """
        level = _FALSE_SELECTION_RATE / max(1, len(candidates.codes) + n_passed_over)
        selected: list[int] = []
        numbers = np.arange(len(candidates.codes))
        for _ in range(_MAX_SELECTION_STEPS):
            if not len(numbers) or len(selected) == max_selected:
                break
            own = self._test(given)
            own_excess = own.statistics - own.find_thresholds(_FIT_LEVEL)
            tests = self._test(candidates)
            thresholds = tests.find_thresholds(level)
            passes = (tests.statistics > thresholds) & (tests.gains > self._find_gain_to_beat(own))
            is_hopeful = tests.statistics > _HOPELESS * thresholds
            if passes.any():
                best = int(np.where(passes, tests.gains, 0).argmax())
                is_hopeful[best] = False
                step = self._find_step(candidates, best)
                corner = self._find_corner(get_sources(numbers[best])) if get_sources else None
                if corner and tests.gains[best] < _MIN_GAIN_OVER_CORNER * self._test(corner).gains[0]:
                    self._set_scores(self._scores + self._find_step(corner, 0))
                elif tests.statistics[best] > thresholds[best] * self._find_design_effect(step):
                    selected.append(int(numbers[best]))
                    given = Coded.join([given, candidates.take([best])])
                    self._set_scores(self._scores + step)
            elif (own_excess > 0).any():
                self._set_scores(self._scores + self._find_step(given, int(own_excess.argmax())))
            else:
                break
            numbers = numbers[is_hopeful]
            candidates = candidates.take(is_hopeful)
        return selected

    def _find_corner(self, pair: Coded) -> Coded:
        codes = find_best_corner(pair.codes, pair.is_ordered, self.residuals, self._variances)[None]
        return Coded(codes, codes, np.zeros(1, bool))

    def _find_gain_to_beat(self, own: _Tests) -> float:
        ahead_of_own = (1 + _MIN_LEAD_SHARE) * own.gains.max(initial=0) + _MIN_LEAD
        return max(ahead_of_own, _MIN_GAIN * self._variances.sum())

    def _sum_by_code(self, codes: UInt8s) -> tuple[Floats, Floats]:
        """The sums of the residuals and of their variances, each (n_features, n_codes, n_outputs)."""
        sums = aligned((len(codes), _N_BINS + 1, self._moments.shape[1]), np.float32)
        add_by_code(sums, codes, self._moments)
        used = sums[:, : int(codes.max(initial=0)) + 1, : 2 * len(self._scores)].astype(np.float64)
        return used[..., 0::2], used[..., 1::2]

    def _test(self, features: Coded) -> _Tests:
        residuals, variances = self._sum_by_code(features.test_codes)
        share = 1 / self._redundancy / (variances + _RIDGE)
        return _Tests((share * residuals**2).sum(axis=(1, 2)), (share * variances).sum(axis=(1, 2)))

    @property
    def _redundancy(self) -> int:
        """Several classes' residuals sum to zero. At worst they come in opposite pairs, and count twice."""
        return min(2, len(self._scores))

    def _find_step(self, features: Coded, feature: int) -> Floats:
        """(n_outputs, n_rows): a Newton step for each code, smoothed if the codes are in order."""
        (residuals,), (variances,) = self._sum_by_code(features.codes[[feature]])
        if features.is_ordered[feature]:
            smoother = self._smoother[: len(residuals), : len(residuals)]
            residuals = smoother @ residuals
            variances = smoother @ variances
        steps = np.clip(residuals / (variances + _RIDGE), -_MAX_STEP_SIZE, _MAX_STEP_SIZE).T
        if len(steps) > 1:
            steps *= 1 - 1 / len(steps)  # since all classes step at once
        return steps.take(features.codes[feature], axis=1)

    def _find_design_effect(self, step: Floats) -> float:
        """How much groups, uneven weights or a few surprising rows inflate the statistic of this step."""
        expected = self._redundancy * (step**2 * self._variances).sum()
        terms = (step * self.residuals).sum(axis=0)
        terms -= terms.mean()
        if self._rows.groups is not None:
            terms = np.bincount(self._rows.groups, terms)
        elif self._rows.counts is not None:  # a row is the sum of that many independent people
            terms /= np.sqrt(self._rows.counts)
        return max(1.0, (terms**2).sum() / expected)

    def _set_scores(self, scores: Floats) -> None:
        self._scores = scores
        p = expit(scores) if len(scores) == 1 else softmax(scores, axis=0)
        self.residuals: Floats = (self._events - p) * self._weights  # (n_outputs, n_rows)
        self._variances = p * (1 - p) * self._weights
        self._moments[:, 0 : 2 * len(scores) : 2] = self.residuals.T
        self._moments[:, 1 : 2 * len(scores) : 2] = self._variances.T


def _make_smoother(width: int) -> Floats:
    """A matrix that sums the codes in a triangular window. Missing values stay apart."""
    codes = np.arange(_N_BINS + 1)
    smoother = np.maximum(1 - np.abs(codes[:, None] - codes) / width, 0)
    smoother[MISSING, 1:] = 0
    smoother[1:, MISSING] = 0
    return smoother
