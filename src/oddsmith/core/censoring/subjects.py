"""Subjects who were followed toward a horizon, and the weighted outcomes of those for whom it is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Bools, Floats, Integers, RowIndex
from oddsmith.core.censoring import dependence
from oddsmith.core.censoring.covariates import Covariate, read_covariate, read_covariates
from oddsmith.core.censoring.weights import (
    MIN_SEEN,
    Censoring,
    compute_weights,
    stratify,
)
from oddsmith.core.follow_up import (
    CENSORED,
    FollowUp,
    FollowUpLike,
    as_follow_up,
    find_fields,
    is_follow_up,
    mark_causes,
)
from oddsmith.core.inputs import as_class_probabilities, check_choice, check_number, check_same_index
from oddsmith.core.outcomes import Outcomes, read_weights
from oddsmith.core.product_limit import ProductLimit
from oddsmith.core.splits import encode_groups, take_groups
from oddsmith.errors import InputError, warn

INDEPENDENT: Final = "independent"
PREDICTED_RISK: Final = "the predicted risk"

CensoringLike = Any  # None, `INDEPENDENT`, or columns that censoring may depend on

_MIN_RATIO_FACTOR = 2  # a stratum may always be this many times as sparsely seen as the whole sample
_RARE_RATE = 0.05
_EPSILON = 1e-9  # keeps the log odds of 0 and 1 finite


@dataclass(frozen=True, eq=False)
class KnownOutcomes:
    """The subjects whose state at the horizon is known, weighted to stand for all."""

    rows: Integers  # among the subjects
    labels: Integers  # 1 for an event that counts, and 0 for none or a competing one
    weights: Floats  # these average 1 a person
    censoring: Censoring | None  # None if every outcome is known
    depends_on: tuple[str, ...] = ()  # the columns that the weights depend on
    passed_over: tuple[str, ...] = ()  # columns that decide who is seen, so that no weight can undo them
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class SubjectsAtHorizon:
    """Every subject of weight above zero, censored or not."""

    follow_up: FollowUp
    horizon: float
    counted: Bools  # for each cause, whether the risk is of it
    weights: Floats  # with `counts`, the total of a row's people
    groups: Integers | None
    counts: Integers | None
    kept: Integers  # each row's index in the caller's input
    risks: list[Covariate]  # what censoring may depend on: the predictions
    columns: list[Covariate]  # and any other columns

    @property
    def n_rows(self) -> int:
        return self.follow_up.n_rows

    def take(self, rows: RowIndex) -> Self:
        """Some of the subjects, whose weights are then estimated afresh."""
        return replace(
            self,
            follow_up=self.follow_up.take(rows),
            weights=self.weights[rows],
            groups=take_groups(self.groups, rows),
            counts=None if self.counts is None else self.counts[rows],
            kept=self.kept[rows],
            risks=[column.take(rows) for column in self.risks],
            columns=[column.take(rows) for column in self.columns],
        )

    @property
    def reaches_horizon(self) -> bool:
        """Whether the risk by the horizon can be estimated."""
        return self._overall.is_complete

    @cached_property
    def known(self) -> KnownOutcomes:
        if not self.reaches_horizon:  # a subgroup may end before the horizon, if all of it had an event
            self.check_reach()
        follow_up = self.follow_up
        is_counted = np.append(False, self.counted)[follow_up.events]
        labels = (is_counted & (follow_up.durations <= self.horizon)).astype(np.intp)
        if follow_up.entries is None and len(self._overall.known) == self.n_rows:
            return KnownOutcomes(self._overall.known, labels, self.weights, None)
        scores, depends_on, passed_over = self._fit_scores()
        strata = stratify(
            follow_up, self.horizon, self.weights, self.counts, scores, self._limit_ratio(labels)
        )
        weights = compute_weights(strata, self.n_rows)
        rows = np.flatnonzero(weights)
        n_people = len(rows) if self.counts is None else self.counts[rows].sum()
        return KnownOutcomes(
            rows,
            labels[rows],
            weights[rows] * (n_people / weights.sum()),
            Censoring.from_strata(strata, rows, self.weights, self.counts).with_groups(self.groups),
            depends_on if len(strata) > 1 else (),
            passed_over,
            self._list_cautions(),
        )

    def to_outcomes(self, values: Floats) -> Outcomes:
        """The known outcomes, with their weights. `values` has one for each of the caller's rows."""
        known = self.known
        kept = self.kept[known.rows]
        return Outcomes(
            known.labels,
            known.weights,
            take_groups(self.groups, known.rows),
            counts=None if self.counts is None else self.counts[known.rows],
            values=values[kept],
            classes=np.arange(2),
            kept=kept,
            n_input_rows=len(values),
        )

    def check_reach(self) -> None:
        longest = self.follow_up.durations.max()
        if self.horizon > longest:
            raise InputError(
                f"horizon={self.horizon:g} is beyond the follow-up, which ends at {longest:g}; "
                "give a shorter horizon, in the units of y's duration"
            )
        if not self.reaches_horizon:
            raise InputError(
                f"at some time up to horizon={self.horizon:g}, nobody who had entered was still at risk; "
                "count entry and duration from a later start, by which many had entered"
            )

    def check_both_outcomes(self) -> None:
        if np.ptp(self.known.labels) == 0:
            who, cure = ("everyone", "shorter") if self.known.labels[0] else ("nobody", "longer")
            raise InputError(
                f"by horizon={self.horizon:g}, {who} had the event; give more rows or a {cure} horizon"
            )

    @cached_property
    def _overall(self) -> ProductLimit:
        return ProductLimit(self.follow_up, self.horizon, self.weights)

    def _fit_scores(self) -> tuple[list[Floats], tuple[str, ...], tuple[str, ...]]:
        """Scores for being censored and for entering late; the columns in them; and those passed over."""
        if not self.risks and not self.columns:
            return [], (), ()
        follow_up = self.follow_up
        unit_weights = self.weights if self.counts is None else self.weights / self.counts
        processes = [dependence.find_censorings(follow_up, self.horizon, self.weights, unit_weights)]
        if follow_up.entries is not None:
            processes.append(dependence.find_entries(follow_up, self.weights, unit_weights))
        is_event_free = follow_up.durations >= self.horizon
        is_censored = ~is_event_free & (follow_up.events == CENSORED)
        scores = []
        used: list[str] = []
        passed_over: list[str] = []
        for departures in processes:
            predictors = dependence.find_predictors(self.risks, departures)
            for predictor in dependence.find_predictors(self.columns, departures):
                if dependence.decides_follow_up(predictor.column, is_censored, is_event_free):
                    passed_over.append(predictor.column.name)
                else:
                    predictors.append(predictor)
            if predictors:
                scores.append(dependence.fit_score(predictors, departures))
                used += [predictor.column.name for predictor in predictors]
        return scores, tuple(dict.fromkeys(used)), tuple(dict.fromkeys(passed_over))

    def _limit_ratio(self, labels: Integers) -> float:
        """How many people one event may stand for: for rare events, a standard error of their number.

        A column that only drifts with the calendar would otherwise add much noise. The limit is looser for
        common events, where merging strata costs more in bias than it saves.
        """
        people = np.ones(self.n_rows) if self.counts is None else self.counts
        overall = people.sum() / max(self._overall.count_fewest_seen(self.counts), 1)
        n_events = people @ labels
        looser = max(1, n_events / people.sum() / _RARE_RATE)
        return float(max(np.sqrt(n_events) * looser, _MIN_RATIO_FACTOR * overall))

    def _list_cautions(self) -> tuple[str, ...]:
        if self._overall.count_fewest_seen(self.counts) >= MIN_SEEN:
            return ()
        cure = "a shorter horizon" if self.follow_up.entries is None else "a later start or a shorter horizon"
        return (
            f"At some time up to the horizon of {self.horizon:g}, fewer than {MIN_SEEN} subjects were under "
            f"observation. They stand for all the others, so the figures are unreliable; use {cure}.",
        )


def check_horizon(
    y: object, horizon: object, cause: object = None, censoring: CensoringLike = None, **for_labels: object
) -> None:
    """Require a horizon with follow-up, and no option that is only for the other kind of `y`."""
    if is_follow_up(y):
        if horizon is None:
            find_fields(y)  # a table that is not follow-up gets its own error
            raise InputError(
                "y is follow-up, so a risk is for an event by some time; give that time as horizon="
            )
        check_number("horizon", horizon, 0, above=True)
        if given := [name for name, value in for_labels.items() if value is not None]:
            raise InputError(f"{given[0]} is for labels, but y is follow-up; name the event with cause=")
        return
    options = {"horizon": horizon, "cause": cause, "censoring": censoring}
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"{given[0]} is for follow-up, but y holds plain labels; give y as a table with the columns "
            f"event (0 if censored) and duration, or leave {given[0]} out"
        )


def as_risks(p: ArrayLike) -> Floats:
    """Each subject's risk by the horizon."""
    risks = as_class_probabilities(p)
    if risks.ndim != 1:
        raise InputError("p has several columns; with horizon, give each subject's risk of the one cause")
    return risks


def read_at_horizon(
    y: FollowUpLike,
    horizon: float,
    cause: object = None,
    censoring: CensoringLike = None,
    *,
    risks: Mapping[str, ArrayLike],
    time: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    counts: ArrayLike | None = None,
) -> SubjectsAtHorizon:
    """Check follow-up. `risks` are probabilities or scores, by name; `time` holds numbers or dates."""
    check_horizon(y, horizon, cause, censoring)
    others = {"censoring": censoring, "time": time, "sample_weight": sample_weight, "groups": groups}
    check_same_index(y=y["event"] if isinstance(y, Mapping) else y, counts=counts, **others, **risks)
    follow_up = as_follow_up(y, next((np.shape(risk)[0] for risk in risks.values()), None))
    n_rows = follow_up.n_rows
    if not n_rows:
        raise InputError("y has no rows; give at least one subject")
    weights, people, kept = read_weights(sample_weight, counts, n_rows)
    predictions = []
    columns = []
    if isinstance(censoring, str):
        check_choice("censoring", censoring, [INDEPENDENT])
    else:
        predictions = [_to_log_odds(read_covariate(name, risk, n_rows)) for name, risk in risks.items()]
        columns += [] if time is None else [read_covariate("time", time, n_rows)]
        columns += [] if censoring is None else read_covariates(censoring, n_rows)
    follow_up = follow_up.take(kept)
    subjects = SubjectsAtHorizon(
        follow_up,
        float(horizon),
        mark_causes(follow_up.causes, cause),
        np.ones(follow_up.n_rows) if weights is None else weights,
        take_groups(encode_groups(groups, n_rows), kept),
        people,
        np.arange(n_rows)[kept],
        [column.take(kept) for column in predictions],
        [column.take(kept) for column in columns],
    )
    subjects.check_reach()
    return subjects


def read_risks_at_horizon(
    y: FollowUpLike, risks: Floats, horizon: float, cause: object, censoring: CensoringLike, **rows: Any
) -> SubjectsAtHorizon:
    """`read_at_horizon` for one model's risks, with any cautions as warnings."""
    subjects = read_at_horizon(y, horizon, cause, censoring, risks={PREDICTED_RISK: risks}, **rows)
    for caution in subjects.known.cautions:
        warn(caution)
    return subjects


def _to_log_odds(risk: Covariate) -> Covariate:
    """Probabilities as log odds, on which hazards are nearer to linear. Other scores are only made finite."""
    if risk.values.min() < 0 or risk.values.max() > 1:
        finite = risk.values[np.isfinite(risk.values)]
        return risk._replace(values=np.clip(risk.values, finite.min(initial=0), finite.max(initial=0)))
    p = np.clip(risk.values, _EPSILON, 1 - _EPSILON)
    return risk._replace(values=np.log(p / (1 - p)))
