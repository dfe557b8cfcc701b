"""Groups that are centres, such as hospitals: few and large, and so unlike one patient's visits.

An interval that treats each group as one observation is for new groups like these. Within one centre, or a
few, no such interval exists. There the rows are taken as independent, and the interval is for those centres.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from oddsmith.core.arrays import Integers
from oddsmith.core.inputs import effective_sample_size
from oddsmith.core.results import Estimate, ResultTable, table_from_rows
from oddsmith.core.splits import take_groups
from oddsmith.fairness.subgroups import Subgroups
from oddsmith.metrics import pooling
from oddsmith.metrics.sample import Sample

AnySample = TypeVar("AnySample", bound=Sample)

_MAX_FEW_GROUPS = 30
_MIN_MEAN_SIZE = 20  # rows in a group
_MIN_GROUPS_IN_SUBSET = 5  # effective ones. With fewer, Student's t makes the intervals too wide to read
_MIN_GROUPS_OVERALL = 3
_MIN_POOLED = 3  # a prediction interval needs so many
_POOLING_NOTE = (
    "Random-effects meta-analysis of each column's subgroups. `low` and `high` bound their mean, and the "
    "prediction interval is for a new one like them."
)


def has_large_groups(sample: Sample) -> bool:
    """Whether the groups hold many rows, with labels of their own. Copies of one row share theirs."""
    if sample.groups is None:
        return False
    sizes = np.bincount(sample.groups, sample.counts)
    if sizes.mean() < _MIN_MEAN_SIZE:
        return False
    is_rarer = sample.labels != np.bincount(sample.labels).argmax()
    n_rarer = np.bincount(sample.groups, is_rarer if sample.counts is None else is_rarer * sample.counts)
    is_mixed = n_rarer[n_rarer > 0] < sizes[n_rarer > 0]
    return bool(2 * is_mixed.sum() >= len(is_mixed))


def has_few_centres(sample: Sample) -> bool:
    return sample.groups is not None and sample.groups.max() < _MAX_FEW_GROUPS and has_large_groups(sample)


def ungroup(sample: AnySample) -> AnySample:
    """Take the rows as independent. The predictions of a row that several folds tested still go together."""
    has_repeats = sample.counts is None and np.bincount(sample.kept).max() > 1
    return replace(sample, groups=take_groups(sample.kept, slice(None)) if has_repeats else None)


def ungroup_overall(sample: Sample) -> Sample:
    """Take the rows as independent if they come from too few centres to compare."""
    if (
        sample.groups is not None
        and sample.groups.max() + 1 < _MIN_GROUPS_OVERALL
        and has_large_groups(sample)
    ):
        return ungroup(sample)
    return sample


def ungroup_subset(subset: Sample, are_groups_large: bool) -> Sample:
    """Take the rows of a subgroup or a period as independent if they lie within a few centres."""
    if subset.groups is None or not are_groups_large:
        return subset
    n_groups = effective_sample_size(np.bincount(subset.groups, subset.weights).astype(np.float64))
    return ungroup(subset) if round(n_groups) < _MIN_GROUPS_IN_SUBSET else subset


def find_centres(columns: list[Subgroups], groups: Integers) -> Subgroups | None:
    """The column whose subgroups are the groups, if there is one."""
    for column in columns:
        subgroup_of_group = np.empty(groups.max() + 1, np.intp)
        subgroup_of_group[groups] = column.codes
        if len(column.keys) == len(subgroup_of_group) and (subgroup_of_group[groups] == column.codes).all():
            return column
    return None


def widen(estimate: Estimate, if_independent: Estimate) -> Estimate:
    """A few centres can agree by chance, which must not make an interval narrower than the rows allow."""
    low = min(estimate.low, if_independent.low)
    return Estimate(estimate.value, low, max(estimate.high, if_independent.high))


def pool_subgroups(subgroups: ResultTable) -> ResultTable | None:
    """Pool each figure over the subgroups of each column that has enough of them."""
    table = []
    for column in dict.fromkeys(subgroups["by"].tolist()):
        rows = [row for row in subgroups if row["by"] == column]
        if len(rows) >= _MIN_POOLED:
            table += [{"by": column, **_pool(rows, figure)} for figure in pooling.SCALES]
    return table_from_rows(table, _POOLING_NOTE) if table else None


def _pool(rows: list[dict[str, Any]], figure: str) -> dict[str, Any]:
    estimates = [Estimate(row[figure], row[f"{figure}_low"], row[f"{figure}_high"]) for row in rows]
    pooled = pooling.pool_estimates(estimates, pooling.SCALES[figure])
    return {
        "figure": figure,
        "subgroups": int(np.count_nonzero(pooled.weights)),
        "value": pooled.estimate.value,
        "low": pooled.estimate.low,
        "high": pooled.estimate.high,
        "prediction_low": pooled.prediction.low,
        "prediction_high": pooled.prediction.high,
        "tau": pooled.tau,
        "i_squared": pooled.i_squared,
    }
