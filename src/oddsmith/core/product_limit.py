"""The product-limit estimates of Kaplan and Meier, and of Aalen and Johansen.

Both share out the cohort's weight among the subjects whose outcome was seen. `ProductLimit` holds those
shares, and says how they would move if a subject weighed more.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.follow_up import CENSORED, FollowUp

_EARLY = 0.05  # of the horizon. Events before many have entered go unseen, so those who have are counted here


class ProductLimit:
    """The estimate up to a horizon, in steps: one for each time of an event, and a last for the horizon.

    A subject's outcome is known if they had an event by the horizon, or were still followed at it.
    """

    def __init__(self, follow_up: FollowUp, horizon: float, weights: Floats) -> None:
        self._weights = weights
        entries = np.zeros(follow_up.n_rows) if follow_up.entries is None else follow_up.entries
        has_event = (follow_up.events != CENSORED) & (follow_up.durations <= horizon)
        is_event_free = ~has_event & (follow_up.durations >= horizon) & (entries < horizon)
        self.times = np.unique(follow_up.durations[has_event])
        self._n_steps = len(self.times) + 1
        self.known = np.flatnonzero(has_event | is_event_free)

        # A subject is at risk in the steps from their start up to, but not including, their stop.
        self._stops = count_up_to(self.times, follow_up.durations) + is_event_free
        self._starts: Integers | None = None
        self.has_late_entries = bool(entries.any())
        if self.has_late_entries:
            self._starts = np.where(entries > 0, count_up_to(self.times, entries), 0)
        self.steps = self._stops[self.known] - 1  # in which each known outcome falls

        self._at_risk = self._sum_at_risk(weights)
        ended = _sum_by_step(self.steps, weights[self.known], self._n_steps)
        self._hazards = np.minimum(_divide(ended, self._at_risk), 1)
        # Sums of weights are rounded, so the subjects themselves are counted to see if nobody is left.
        self._hazards[(self._sum_at_risk(None) == np.bincount(self.steps, minlength=self._n_steps))] = 1
        self.survival = np.cumprod(np.append(1, 1 - self._hazards[:-1]))  # just before each step

        is_followed = bool(is_event_free.any())
        # Without anyone at the horizon, all must have had an event. With anyone, all cannot have had one.
        self.is_complete = is_followed == (self.survival[-1] > 0)
        self._entered = np.where(entries < horizon, weights, 0.0)
        self._is_early = entries <= _EARLY * horizon

    @property
    def shares(self) -> Floats:
        """The fraction of the cohort that each known outcome stands for."""
        return self._weights[self.known] * (self.survival * self._per_subject)[self.steps]

    @property
    def leverages(self) -> Floats:
        """Each known outcome's fraction of the weight at risk in its step."""
        return self._weights[self.known] * self._per_subject[self.steps]

    @cached_property
    def cohort_weights(self) -> Floats:
        """The weight that each subject stands for at time 0.

        One who entered late also stands for those like them whose event came before they could enter.
        """
        if self._starts is None:
            return self._weights
        return _divide(self._entered, self.survival[self._starts])

    def count_fewest_seen(self, counts: Array | None) -> float:
        """How many people would be under observation at the worst step, had there been no events."""
        is_reached = self.survival > 0
        n_early = np.count_nonzero(self._is_early) if counts is None else counts[self._is_early].sum()
        return float((self._sum_at_risk(counts)[is_reached] / self.survival[is_reached]).min(initial=n_early))

    def compute_indirect_influence(self, influence: Floats) -> Floats:
        """Each subject's influence on an estimate, by way of the weights of the known outcomes.

        `influence` is the derivative of the estimate by the logarithm of each of those weights. Such a weight
        is the subject's own, times the cohort's, times the survival, over the weight at risk.
        """
        by_step = _sum_by_step(self.steps, influence, self._n_steps)
        total = by_step.sum()
        per_event = (total * (1 - self._entering_later) - np.cumsum(by_step)) * self._per_survivor
        # By the numbers of `_endings`: the sum over the steps at risk, less any event's own part.
        by_ending = np.zeros(2 * self._n_steps + 1)
        cumulative = by_ending[: self._n_steps + 1]
        np.cumsum(per_event * self._hazards - by_step * self._per_subject, out=cumulative[1:])
        np.subtract(cumulative[1:], per_event, out=by_ending[self._n_steps + 1 :])
        if self._starts is None:  # then the cohort's weights are the subjects' own
            return self._weights * (by_ending + total / self._cohort_size)[self._endings]
        derivatives = by_ending[self._endings] - cumulative[self._starts]
        return self._weights * derivatives + total * self._cohort_fractions

    @cached_property
    def _endings(self) -> Integers:
        """Each subject's stop. Those of known outcomes are numbered after all the others."""
        endings = self._stops.copy()
        endings[self.known] += self._n_steps
        return endings

    @cached_property
    def _per_subject(self) -> Floats:
        """One over the weight at risk in each step."""
        return _divide(np.ones(self._n_steps), self._at_risk)

    @cached_property
    def _per_survivor(self) -> Floats:
        return _divide(self._per_subject, 1 - self._hazards)

    @cached_property
    def _cohort_fractions(self) -> Floats:
        return self.cohort_weights / self._cohort_size

    @cached_property
    def _cohort_size(self) -> float:
        return float(self.cohort_weights.sum())

    @cached_property
    def _entering_later(self) -> Floats | float:
        """The fraction of the cohort that subjects who enter after each step stand for."""
        if self._starts is None:
            return 0.0
        return 1 - np.cumsum(_sum_by_step(self._starts, self._cohort_fractions, self._n_steps))

    def _sum_at_risk(self, weights: Array | None) -> Floats:
        changes = _sum_by_step(self._stops, weights, self._n_steps + 1)
        if self._starts is not None:
            changes -= _sum_by_step(self._starts, weights, self._n_steps + 1)
        return np.cumsum(changes[::-1])[-2::-1]


def count_at_risk(follow_up: FollowUp, times: ArrayLike, counts: Array | None = None) -> Integers:
    """The number of people under observation, and without an earlier event, at each time."""
    entries = np.zeros(follow_up.n_rows) if follow_up.entries is None else follow_up.entries
    people = np.ones(follow_up.n_rows, np.int64) if counts is None else counts
    starts = np.where(entries > 0, entries, -np.inf)  # so that they are at risk at time 0 too
    is_at_risk = ((starts < time) & (time <= follow_up.durations) for time in np.asarray(times))
    return np.array([people @ flags for flags in is_at_risk], np.int64)


def count_up_to(times: Floats, limits: Floats) -> Integers:
    """How many of the sorted times are at or before each limit."""
    order = np.argsort(limits)  # searches in order stay in the cache, which more than repays the sort
    counts = np.empty(len(limits), np.intp)
    counts[order] = np.searchsorted(times, limits[order], side="right")
    return counts


def _sum_by_step(steps: Integers, weights: Array | None, n_steps: int) -> Floats:
    return np.bincount(steps, weights, n_steps).astype(np.float64, copy=False)


def _divide(numerators: Floats, denominators: Floats) -> Floats:
    """Quotients, with 0 where the denominator is 0."""
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)
