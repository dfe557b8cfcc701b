"""The two forms that every metric works on: all classes together, and one event against the rest."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.calibration.certainty import is_certain
from oddsmith.core.arrays import Array, Bools, Floats, Integers, RowIndex
from oddsmith.core.censoring import Censoring, SubjectsAtHorizon
from oddsmith.core.inputs import (
    as_scores,
)
from oddsmith.core.outcomes import Outcomes, check_probabilities, check_scores, warn_if_weights_are_counts
from oddsmith.core.results import Estimate
from oddsmith.core.rows import NOT_PER_ROW, RowMetadata
from oddsmith.core.splits import take_groups
from oddsmith.metrics.intervals import (
    WeightPair,
    estimate_rate,
    information_fraction,
    jackknife_changes,
    jackknife_margin,
    log_scale_interval,
    per_person,
    sum_by_group,
    symmetric_interval,
)

Result = TypeVar("Result")

EPSILON = float(np.finfo(np.float64).eps)  # stands in for a probability of 0, whose logarithm is infinite


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Probabilities of one yes-or-no event, with what happened. Weights are above zero.

    Weights may depend on the outcome, as when non-events were downsampled and then weighted up. Each row's
    weight is therefore modelled as its outcome's factor times a part of its own.

    For measures of ranking alone, `p` may be any scores.

    With `censoring`, the rows are the known outcomes at a horizon. Every subject, censored or not, then has
    an influence on their weights. The independent units are the groups, or else the people, of all those.
    """

    p: Floats
    outcomes: Floats  # 0 or 1; a fraction where classes tie for the top label, or where rows are pooled
    weights: Floats  # with `counts`, the total of a row's people
    groups: Integers | None = None
    counts: Array | None = None
    censoring: Censoring | None = None

    def take(self, rows: RowIndex) -> "Forecasts":
        groups = take_groups(self.groups, rows)
        counts = None if self.counts is None else self.counts[rows]
        censoring = None if self.censoring is None else self.censoring[rows]
        return Forecasts(self.p[rows], self.outcomes[rows], self.weights[rows], groups, counts, censoring)

    @property
    def is_independent(self) -> bool:
        """Whether each person moves an estimate by their own outcome alone."""
        return self.groups is None and self.censoring is None

    def merge(self, keys: Integers) -> tuple["Forecasts", Integers]:
        """A row for each key and outcome, at their lowest `p`; and the row that each of these rows joins.

        Its count is the effective number of people, so a mean of values that depend only on the key and the
        outcome keeps its interval. Groups are dropped.
        """
        keys = 2 * keys + (self.outcomes > 0)
        cells = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        weights = np.bincount(cells, self.weights).astype(np.float64)
        outcomes = np.bincount(cells, self.weights * self.outcomes) / weights
        counts = weights**2 / np.bincount(cells, self.weights * self.unit_weights)
        lowest = np.full(len(weights), np.inf)
        np.minimum.at(lowest, cells, self.p)
        return Forecasts(lowest, outcomes, weights, None, counts), cells

    @property
    def size(self) -> int:
        """The number of people."""
        return len(self.p) if self.counts is None else int(self.counts.sum())

    @cached_property
    def unit_weights(self) -> Floats:
        """The weight of one person in each row."""
        return per_person(self.weights, self.counts)

    def changes(self, influence: Floats, leverage: Floats, of_subjects: Floats | None = None) -> Floats:
        """The jackknife's changes of an estimate, over these groups or people.

        `of_subjects` is any further influence of each subject, censored or not.
        """
        if self.censoring is None:
            return jackknife_changes(influence, leverage, self.groups, self.counts)
        influence = self.censoring.compute_influence(influence)
        if of_subjects is not None:
            influence += of_subjects
        return jackknife_changes(influence, self.censoring.spread(leverage), *self._units)

    @property
    def _units(self) -> tuple[Integers | None, Array | None]:
        """The groups of all subjects, if there are any, and otherwise their counts."""
        subjects = self if self.censoring is None else self.censoring
        return (None, subjects.counts) if self.groups is None else (subjects.groups, None)

    def compute_covariance(self, influences: Iterable[Floats]) -> Floats:
        """The covariance of estimates from their influences, (n_estimates, n_rows), which add up to zero."""
        groups, counts = self._units
        rows = influences if self.censoring is None else map(self.censoring.compute_influence, influences)
        sums = np.array([sum_by_group(row, groups) for row in rows])
        return per_person(sums, counts) @ sums.T

    def compute_once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """`function(self, *arguments)`, kept for the other figures that need it."""
        key = (function, *arguments)
        if key not in self._results:
            self._results[key] = function(self, *arguments)
        return cast(Result, self._results[key])

    @cached_property
    def _results(self) -> dict[Hashable, object]:
        return {}

    def compute_information_fraction(self, flags: Floats) -> float:
        """A rate's information, relative to that of independent people with fixed weights."""
        if self.censoring is None:
            return information_fraction(flags, self.weights, self.groups, self.counts)
        influence = self.fractions * (flags - self.fractions @ flags)
        if_independent = jackknife_changes(influence, self.fractions, None, self.counts)
        margin = self.margin(self.changes(influence, self.fractions))
        if np.ptp(flags) == 0 or not 0 < margin < math.inf:
            return information_fraction(flags, self.weights, self.groups, self.counts)
        return (jackknife_margin(if_independent, self.counts) / margin) ** 2

    def margin(self, changes: Floats) -> float:
        """Half the width of the 95% interval that `changes` give."""
        return jackknife_margin(changes, self._units[1])

    def estimate_mean(self, values: Floats, *, positive: bool = False) -> Estimate:
        """A weighted mean. `positive` is for values that cannot be negative, such as losses."""
        mean = float(self.fractions @ values)
        margin = self.margin(self.changes(self.fractions * (values - mean), self.fractions))
        return log_scale_interval(mean, margin) if positive else symmetric_interval(mean, margin)

    def estimate_rate(self, flags: Floats, typical: WeightPair | None = None) -> Estimate:
        information = self.compute_information_fraction(flags)
        return estimate_rate(flags, self.weights, None, typical, counts=self.counts, information=information)

    @cached_property
    def certain(self) -> Bools:
        """Which probabilities are exactly 0 or 1."""
        return is_certain(self.p)

    @property
    def uncertain(self) -> "Forecasts":
        """The rows that have log odds. There may be none."""
        return self.take(~self.certain) if self.certain.any() else self

    @cached_property
    def fractions(self) -> Floats:
        """Each row's fraction of the total weight."""
        return self.weights / self.weights.sum()

    @cached_property
    def rate(self) -> float:
        """The observed event rate."""
        return float(np.average(self.outcomes, weights=self.weights))

    @cached_property
    def expected(self) -> float:
        """The mean probability. It takes in censored subjects too, where their risks are at hand."""
        if self.all_subjects is None:
            return float(self.fractions @ self.p)
        risks, fractions = self.all_subjects
        return float(fractions @ risks)

    @cached_property
    def all_subjects(self) -> tuple[Floats, Floats] | None:
        """The risk of every subject, censored or not, and their fractions of the weight."""
        censoring = self.censoring
        if censoring is None or censoring.risks is None:
            return None
        if not np.array_equal(censoring.risks[censoring.rows], self.p):  # `p` has been replaced since
            return None
        return censoring.risks, censoring.weights / censoring.weights.sum()

    @cached_property
    def clipped_p(self) -> Floats:
        return np.clip(self.p, EPSILON, 1 - EPSILON)

    @cached_property
    def outcome_factors(self) -> tuple[float, float] | None:
        """The geometric mean weight of non-events and of events, at similar probabilities.

        It is None if all weights or all outcomes are equal.
        """
        if np.ptp(self.unit_weights) == 0 or not 0 < self.rate < 1:
            return None
        # Overlap weighting: each outcome counts most where the other is likely.
        non_events = self.weights * (1 - self.outcomes) * self.clipped_p
        events = self.weights * self.outcomes * (1 - self.clipped_p)
        logs = np.log(self.unit_weights)
        return math.exp(np.average(logs, weights=non_events)), math.exp(np.average(logs, weights=events))

    @cached_property
    def null_variance(self) -> Floats:
        """The variance of each row's weight · (outcome − p), if the probabilities are calibrated."""
        p, y = self.clipped_p, self.outcomes
        variance = self.weights * self.unit_weights * p * (1 - p)
        if self.outcome_factors is None:
            return variance
        non_event, event = self.outcome_factors
        return variance * ((1 - p) * event + p * non_event) / (y * event + (1 - y) * non_event)

    def remove_outcome_factors(self) -> tuple[Floats, Floats]:
        """Each row's own part of its weight, and the variance of its outcome among the downsampled rows."""
        p, y = self.clipped_p, self.outcomes
        if self.outcome_factors is None:
            return self.weights, p * (1 - p)
        non_event, event = self.outcome_factors
        kept_events = p / event
        kept_non_events = (1 - p) / non_event
        variance = kept_events * kept_non_events / (kept_events + kept_non_events) ** 2
        return self.weights / (y * event + (1 - y) * non_event), variance

    @cached_property
    def typical_weights(self) -> tuple[float, float] | None:
        """Σw² / Σw among the non-events and among the events; None unless there are both."""
        if not 0 < self.rate < 1:
            return None
        non_event = np.average(self.unit_weights, weights=self.weights * (1 - self.outcomes))
        return float(non_event), float(np.average(self.unit_weights, weights=self.weights * self.outcomes))

    @cached_property
    def distinct(self) -> tuple[Floats, Integers]:
        """The distinct probabilities in rising order, and each row's position among them."""
        return np.unique(self.p, return_inverse=True)

    def fraction_below(self, mass: Floats) -> Floats:
        """For each row, the fraction of all `mass` that is at lower probabilities. Ties count half."""
        _, ranks = self.distinct
        tied = np.bincount(ranks, mass)
        cumulative = np.cumsum(tied)
        return ((cumulative - tied / 2) / cumulative[-1])[ranks]

    @cached_property
    def class_fractions(self) -> tuple[Floats, Floats]:
        """Each row's fraction of the weight of the non-events, and of the events. Both must have some."""
        non_events = self.weights * (1 - self.outcomes)
        events = self.weights * self.outcomes
        return non_events / non_events.sum(), events / events.sum()

    @cached_property
    def area_and_changes(self) -> tuple[float, Floats]:
        """The AUC and its jackknife changes, from DeLong's placements.

        A row's placement is the fraction of the other outcome that it is ranked correctly against.
        """
        non_events, events = self.class_fractions
        non_events_below = self.fraction_below(non_events)
        events_above = 1 - self.fraction_below(events)
        area = float(events @ non_events_below)
        changes = self.changes(events * (non_events_below - area), events)
        return area, changes + self.changes(non_events * (events_above - area), non_events)


@dataclass(frozen=True, kw_only=True)
class Sample(RowMetadata):
    """Rows of weight above zero, with their probabilities. Of two classes, the last is the positive one."""

    weights: Floats  # never None
    p: Floats  # (n_rows,) for the positive one of two classes, else (n_rows, n_classes)
    kept: Integers  # each row's index in the caller's input
    classes: Array = field(metadata=NOT_PER_ROW)
    censoring: Censoring | None = None  # for two classes that are the known states at a horizon

    @property
    def binary(self) -> bool:
        return self.p.ndim == 1

    @property
    def unit_weights(self) -> Floats:
        """The weight of one person in each row."""
        return per_person(self.weights, self.counts)

    def take(self, rows: RowIndex) -> Self:
        """Some of the rows, with their groups renumbered."""
        return replace(super().take(rows), groups=take_groups(self.groups, rows))

    @cached_property
    def view(self) -> Forecasts:
        """The main event: the positive class or, among more classes, whether the likeliest one is right."""
        if self.binary:
            outcomes = self.labels.astype(np.float64)
            return Forecasts(self.p, outcomes, self.weights, self.groups, self.counts, self.censoring)
        confidence = self.p.max(axis=1)
        n_tied = (self.p == confidence[:, None]).sum(axis=1)  # classes that tie share the credit
        outcomes = (self.true_class_p() == confidence) / n_tied
        return Forecasts(confidence, outcomes, self.weights, self.groups, self.counts)

    def one_vs_rest(self) -> Iterator[Forecasts]:
        """Each class against the others. Of two classes, only the positive one is needed."""
        return iter([self.view]) if self.binary else map(self.class_vs_rest, range(len(self.classes)))

    def class_vs_rest(self, code: int) -> Forecasts:
        """One of more than two classes, against the rest."""
        outcomes = (self.labels == code).astype(np.float64)
        return Forecasts(self.p[:, code].copy(), outcomes, self.weights, self.groups, self.counts)

    def true_class_p(self) -> Floats:
        """The probability that each row gave to its true class."""
        if self.binary:
            return np.where(self.labels == 1, self.p, 1 - self.p)
        return self.p[np.arange(self.n_rows), self.labels]

    def prevalences(self) -> Floats:
        return np.bincount(self.labels, self.weights, len(self.classes)) / self.weights.sum()


def as_sample(
    y: ArrayLike,
    p: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
    classes: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    needs_size: bool = True,
) -> Sample:
    """Check the arguments of a metric. Without `needs_size`, counts serve as well if given as weights."""
    rows = check_probabilities(y, p, sample_weight, groups, positive, classes, counts)
    if needs_size:
        warn_if_weights_are_counts(sample_weight, rows)
    return to_sample(rows)


def as_score_sample(
    y: ArrayLike,
    scores: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
    counts: ArrayLike | None = None,
) -> Sample:
    """Check the arguments of a measure of ranking, which takes any scores for two classes."""
    rows = check_scores(y, scores, sample_weight, groups, positive, counts, read=as_scores)
    warn_if_weights_are_counts(sample_weight, rows)
    return to_sample(rows)


def to_sample(rows: Outcomes) -> Sample:
    return Sample(
        rows.labels.astype(np.intp, copy=False),
        weights=rows.weights_or_ones(),
        groups=rows.groups,
        counts=rows.counts,
        p=rows.values,
        kept=np.arange(rows.n_input_rows)[rows.kept],
        classes=rows.classes,
    )


def sample_at_horizon(subjects: SubjectsAtHorizon, p: Floats) -> Sample:
    """The known outcomes, weighted to stand for everyone. `p` has a risk for each of the caller's rows."""
    censoring = subjects.known.censoring and subjects.known.censoring.add_risks(p[subjects.kept])
    return replace(to_sample(subjects.to_outcomes(p)), censoring=censoring)
