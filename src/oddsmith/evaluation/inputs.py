"""What the evaluation functions take: checks on their arguments, and operations on the user's own table.

Those operations keep the table's type, because the user's model may depend on it. They recognise a library by
attributes of the table's class, since a pandas frame also has one for each column, such as "collect".
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from oddsmith.core.arrays import Array, Bools, Integers
from oddsmith.core.event import check_event
from oddsmith.core.inputs import as_forecast, as_vector, check_number, check_same_index
from oddsmith.decision import Policy
from oddsmith.errors import InputError
from oddsmith.evaluation.grading import GradesLike, check_grades
from oddsmith.fairness.subgroups import By, divide_by_each
from oddsmith.metrics.sample import Sample, as_sample

Classifier = Any  # anything with scikit-learn's `predict_proba` and `classes_`
ModelInput = Any  # whatever a model takes as X: an array, a dataframe, a sparse matrix, a list of documents

_MAX_SUBGROUPS = 500


class OwnDecisions(NamedTuple):
    """What a foreign model's `predict` did on the evaluated rows."""

    selected: Bools  # the rows that it gave the event
    thresholds: tuple[float, ...]  # for each fold, the probability from which it did so


@dataclass(frozen=True)
class Options:
    """What is to be reported. All but the last two fields are the arguments of `evaluate`."""

    n_rows: int  # of the user's table, including any rows of weight zero
    by: By | None
    groups: ArrayLike | None
    time: ArrayLike | None
    positive: object  # None if nobody named the event
    policy: Policy | None
    threshold: float | None
    grades: GradesLike = None
    own: OwnDecisions | None = None  # to follow in place of `policy` and `threshold`
    note: str = ""  # which of the model's own rules the figures do not follow

    def check(self, classes: Array, rows: Integers) -> None:
        """Refuse options that cannot be reported for these classes and these rows of the user's table."""
        n_classes = len(classes)
        check_grades(self.grades, classes, self.positive)
        if self.threshold is not None:
            check_number("threshold", self.threshold, 0, 1, above=True, below=True)
            if self.policy is not None or n_classes > 2:
                raise InputError("threshold applies only to two classes without a policy; leave it out")
            check_event(classes, self.positive, "threshold")
        if self.policy is not None:
            if not isinstance(self.policy, Policy) or self.policy.n_classes != n_classes:
                raise InputError(f"policy must be a Policy with costs for {n_classes} classes")
            self.policy.check_rows(self.n_rows)
            if self.policy.costs is None:
                check_event(classes, self.positive, "a policy of false positives and false negatives")
        if self.by is not None:
            n_subgroups = sum(len(column.keys) for column in divide_by_each(self.by, self.n_rows, rows))
            if n_subgroups > _MAX_SUBGROUPS:
                raise InputError(
                    f"by has {n_subgroups:,} different values, but a report takes at most {_MAX_SUBGROUPS}; "
                    "merge them, or pass them as groups if they mark rows that belong together"
                )


def as_sample_pair(
    y: ArrayLike,
    p: ArrayLike,
    uncalibrated: ArrayLike | None,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    positive: object,
    classes: ArrayLike | None,
    counts: ArrayLike | None = None,
) -> tuple[Sample, Sample | None]:
    """Return the checked rows with `p`, and the same rows with `uncalibrated` if it is given."""
    check_same_index(
        y=y, p=p, uncalibrated=uncalibrated, sample_weight=sample_weight, groups=groups, counts=counts
    )
    sample = as_sample(y, p, sample_weight, groups, positive, classes, counts)
    if uncalibrated is None:
        return sample, None
    n_rows = len(as_forecast(uncalibrated, "uncalibrated"))
    if n_rows != len(as_vector(y, "y")):
        raise InputError(f"uncalibrated has {n_rows:,} rows; give one for each row of p")
    return sample, as_sample(
        y, uncalibrated, sample_weight, groups, positive, classes, counts, needs_size=False
    )


def load_into_memory(X: ModelInput) -> ModelInput:
    """Return X in a form whose rows can be indexed."""
    if sparse.issparse(X):
        return X.tocsr()
    if hasattr(type(X), "__dask_graph__"):
        return X.compute()
    if hasattr(type(X), "collect"):  # a polars LazyFrame
        return X.collect()
    if hasattr(type(X), "column_names"):  # an Arrow table
        import polars

        return polars.DataFrame(X)
    if isinstance(X, list | tuple) and np.ndim(X) == 2:
        return np.array(X, dtype=None if np.asarray(X).dtype.kind in "biuf" else object)
    return X


def replace_column(table: ModelInput, source: ModelInput, position: int) -> ModelInput:
    """Return a copy of `table` whose column at `position` comes from `source`, a table of the same shape."""
    if sparse.issparse(table):
        return sparse.hstack([table[:, :position], source[:, [position]], table[:, position + 1 :]], "csr")
    if hasattr(type(table), "with_columns"):  # polars
        return table.with_columns(source.to_series(position))
    changed = table.copy()
    if hasattr(type(table), "isetitem"):  # pandas
        changed.isetitem(position, source.iloc[:, position].array)
    else:
        changed[:, position] = source[:, position]
    return changed
