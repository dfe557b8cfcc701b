"""Rows whose follow-up may have ended before the horizon, and the weighted rows that measure them.

A `FollowedSample` has every subject, with the user's own weights. It serves to count, to split and to hand
out a capacity. Its labels say only who was seen to have the event, so every measure goes through `weigh`.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddsmith.core.arrays import Floats, RowIndex
from oddsmith.core.censoring import SubjectsAtHorizon
from oddsmith.core.rows import NOT_PER_ROW
from oddsmith.core.splits import take_groups
from oddsmith.metrics.sample import Sample


@dataclass(frozen=True, kw_only=True)
class FollowedSample(Sample):
    subjects: SubjectsAtHorizon = field(metadata=NOT_PER_ROW)  # one for each row

    def take(self, rows: RowIndex) -> Self:
        """Some of the rows. Their censoring is estimated afresh, as it may differ from that of the rest."""
        return replace(super().take(rows), subjects=self.subjects.take(rows))


def add_subjects(sample: Sample, subjects: SubjectsAtHorizon) -> FollowedSample:
    return FollowedSample(
        sample.labels,
        weights=sample.weights,
        groups=sample.groups,
        counts=sample.counts,
        p=sample.p,
        kept=sample.kept,
        classes=sample.classes,
        subjects=subjects,
    )


def get_known_rows(sample: Sample) -> RowIndex:
    """The rows that `weigh` keeps."""
    return sample.subjects.known.rows if isinstance(sample, FollowedSample) else slice(None)


def is_censored(sample: Sample) -> bool:
    """Whether follow-up is incomplete, so that the rows need censoring weights."""
    return isinstance(sample, FollowedSample) and sample.subjects.known.censoring is not None


def is_measurable(sample: Sample) -> bool:
    """Whether enough rows were followed to the horizon to stand for the others."""
    if not isinstance(sample, FollowedSample):
        return True
    return sample.subjects.reaches_horizon and not sample.subjects.known.cautions


def weigh(sample: Sample) -> Sample:
    """The rows whose outcome is known, weighted to stand for all. Plain labels are returned as they are."""
    if not isinstance(sample, FollowedSample):
        return sample
    known = sample.subjects.known
    return Sample(
        known.labels,
        weights=known.weights,
        groups=take_groups(sample.groups, known.rows),
        counts=None if sample.counts is None else sample.counts[known.rows],
        p=sample.p[known.rows],
        kept=sample.kept[known.rows],
        classes=sample.classes,
        # The sample's groups may have changed since, as when a few centres are taken as independent rows.
        censoring=known.censoring and known.censoring.with_groups(sample.groups).add_risks(sample.p),
    )


def weigh_for_entry(sample: Sample) -> Floats:
    """Every row's weight in the cohort at time 0. Those who entered late are survivors, and at lower risk."""
    if not isinstance(sample, FollowedSample):
        return sample.weights
    subjects = sample.subjects
    if subjects.follow_up.entries is None or not subjects.reaches_horizon:
        return sample.weights
    weights = np.zeros(sample.n_rows)
    weights[subjects.known.rows] = subjects.known.weights
    return weights * (sample.weights.sum() / weights.sum())


def count_people(sample: Sample, flags: RowIndex = slice(None)) -> int:
    """The number of people in some rows, whatever their weights."""
    people = np.ones(sample.n_rows, np.intp) if sample.counts is None else sample.counts
    return int(people[flags].sum())
