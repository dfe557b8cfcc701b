"""What a risk is of, when `y` is follow-up: the event, the horizon, and what censoring may depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.censoring import CensoringLike, check_horizon, read_at_horizon
from oddsmith.core.censoring.covariates import Covariate, read_covariates
from oddsmith.core.censoring.subjects import INDEPENDENT, PREDICTED_RISK
from oddsmith.core.follow_up import FollowUp, FollowUpLike, as_follow_up, mark_causes
from oddsmith.core.follow_up_leaks import check_start_time, repeats_duration, repeats_event
from oddsmith.core.inputs import check_choice
from oddsmith.core.splits import rank_times
from oddsmith.data.times import read_times
from oddsmith.errors import InputError
from oddsmith.evaluation import centres
from oddsmith.evaluation.followed import FollowedSample, add_subjects
from oddsmith.fairness.subgroups import By, check_index_of_subgroups, divide_by_each
from oddsmith.metrics.sample import Sample

CLASSES = (0, 1)  # of the labels at a horizon
_PILOT_ROWS = 20_000  # most columns are cleared on these alone


@dataclass(frozen=True, eq=False)
class Target:
    """It has a row for each of the user's, including any of weight zero."""

    follow_up: FollowUp
    horizon: float
    cause: object
    covariates: list[Covariate] | None  # None if the user said that censoring is independent

    @cached_property
    def labels(self) -> Integers:
        """1 for an event that counts by the horizon. A 0 may be censored."""
        is_counted = np.append(False, mark_causes(self.follow_up.causes, self.cause))
        is_event = is_counted[self.follow_up.events] & (self.follow_up.durations <= self.horizon)
        return is_event.astype(np.intp)

    def check_has_events(self, *, needs_two: bool = False) -> None:
        n_events = self.labels.sum()
        if n_events < (2 if needs_two else 1):
            who = "only one row" if n_events else "nobody"
            raise InputError(f"by horizon={self.horizon:g}, {who} had the event; give a longer horizon")

    def add_covariates(self, covariates: list[Covariate]) -> Self:
        if self.covariates is None:
            return self
        by_name = {covariate.name: covariate for covariate in [*covariates, *self.covariates]}
        return replace(self, covariates=list(by_name.values()))

    def follow(self, sample: Sample, risks: Mapping[str, Floats] | None = None) -> FollowedSample:
        """Give the rows their follow-up. Censoring may depend on `risks`, by default the sample's own."""
        censoring: CensoringLike = INDEPENDENT
        if self.covariates is not None:
            censoring = [covariate.take(sample.kept) for covariate in self.covariates]
            if sample.groups is not None and centres.has_large_groups(sample):
                censoring.append(Covariate("groups", sample.groups.astype(np.float64), is_category=True))
        subjects = read_at_horizon(
            self.follow_up.take(sample.kept),
            self.horizon,
            self.cause,
            censoring,
            risks={PREDICTED_RISK: sample.p} if risks is None else risks,
            sample_weight=sample.unit_weights,
            groups=sample.groups,
            counts=sample.counts,
        )
        return add_subjects(sample, subjects)


def read_target(
    y: FollowUpLike,
    horizon: float | None,
    cause: object,
    censoring: CensoringLike,
    *,
    by: By | None = None,
    time: ArrayLike | None = None,
    **for_labels: object,
) -> Target | None:
    """None if `y` holds plain labels. `for_labels` are arguments that follow-up does not take."""
    check_horizon(y, horizon, cause, censoring, **for_labels)
    if horizon is None:
        return None
    follow_up = as_follow_up(y)
    n_rows = follow_up.n_rows
    covariates = []
    if time is not None:
        ranks = np.asarray(rank_times(read_times(time), n_rows), np.float64)
        check_start_time(ranks, follow_up)
        covariates.append(Covariate("time", ranks))
    if by is not None:
        for column in divide_by_each(by, n_rows):
            covariates.append(Covariate(column.columns[0], column.codes.astype(np.float64), is_category=True))
            _refuse_outcome("by", covariates[-1], follow_up)
    if isinstance(censoring, str):
        check_choice("censoring", censoring, [INDEPENDENT])
        return Target(follow_up, float(horizon), cause, None)
    given = [] if censoring is None else read_covariates(censoring, n_rows)
    for covariate in given:
        _refuse_outcome("censoring", covariate, follow_up)
    return Target(follow_up, float(horizon), cause, given).add_covariates(covariates)


def check_indexes(y: object, by: By | None, censoring: CensoringLike, **others: object) -> None:
    """`check_same_index`, where `y`, `by` and `censoring` may be mappings of pandas series."""
    for name, table in {"y": y, "censoring": censoring}.items():
        if isinstance(table, Mapping):
            others |= {f"{name}[{key!r}]": column for key, column in table.items()}
        else:
            others = {name: table, **others}
    check_index_of_subgroups({} if by is None else by, **others)


def _refuse_outcome(argument: str, column: Covariate, follow_up: FollowUp) -> None:
    """Weights that depend on the outcome itself would count the censored as if they had no event."""

    def find_repeated(rows: slice) -> str | None:
        if not column.is_category and repeats_duration(column.values[rows], follow_up.take(rows)):
            return "duration"
        return "event" if repeats_event(column.values[rows], follow_up.events[rows]) else None

    pilot = slice(None, None, follow_up.n_rows // _PILOT_ROWS + 1)
    if find_repeated(pilot) and (repeated := find_repeated(slice(None))):
        name = argument if column.name == argument else f"the column {column.name!r} of {argument}"
        raise InputError(
            f"{name} repeats y's {repeated}, which is not known when follow-up begins; leave it out"
        )
