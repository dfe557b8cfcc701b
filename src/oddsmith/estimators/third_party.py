"""Fitting anyone's scikit-learn estimator on some rows of an X that only it may be able to read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import _num_samples, column_or_1d

from oddsmith.core import inputs
from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.counts import WEIGHTS_ARE_COUNTS, are_plainly_counts, could_be_counts
from oddsmith.core.outcomes import expand_people, read_weights
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import encode_groups, rank_times
from oddsmith.data.duplicates import Copies, Duplicates, group_copies, hash_rows
from oddsmith.data.frame import as_frame
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table, is_sparse
from oddsmith.data.times import read_times
from oddsmith.errors import InputError, suppress_warnings, warn
from oddsmith.estimators import routing
from oddsmith.estimators.routing import Estimator
from oddsmith.model.model import Model
from oddsmith.training.metadata import check_target_given

Inputs = Any  # whatever the estimator takes as X: a table, a list of documents, a precomputed kernel
TypedTable = tuple[Schema, Table]


@dataclass(frozen=True, kw_only=True)
class FitRows(RowMetadata):
    """Some rows of X. A row of an aggregated table comes once for each person, or for each subsample."""

    rows: Integers  # their indices in X
    y: Array  # the labels as the user gave them, but in one spelling


def read_fit_rows(
    X: Inputs,
    y: Any,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    time: ArrayLike | None,
    counts: ArrayLike | None,
) -> FitRows:
    """Check the arguments of `fit`, and return the rows of positive weight."""
    check_target_given(y)
    inputs.check_same_index(X=X, y=y, sample_weight=sample_weight, groups=groups, time=time, counts=counts)
    n_rows = _num_samples(X)
    if getattr(y, "shape", ())[1:] == (1,):
        y = column_or_1d(y, warn=True)
    y = inputs.as_vector(y, "y", n_rows)
    weights, people, kept = read_weights(sample_weight if n_rows else None, counts, n_rows)
    rows = np.arange(n_rows)[kept]
    classes, labels = inputs.encode_labels(y[rows])  # only of these, since a dropped row may lack a label
    order = RowMetadata(
        y, groups=encode_groups(groups, n_rows), time=rank_times(read_times(time), n_rows)
    ).take(rows)
    given = FitRows(labels, weights, order.groups, order.time, counts=people, rows=rows, y=classes[labels])
    if people is not None:
        _refuse_column_of_counts(X, rows, people)
        expanded = expand_people(given)
        # Counts of 1 tell an Oddsmith estimator that equal rows are different people.
        return (
            replace(expanded, counts=np.ones(expanded.n_rows, int)) if expanded.counts is None else expanded
        )
    if sample_weight is not None:
        _refuse_counts_as_weights(X, given, inputs.as_raw_weights(sample_weight, n_rows)[rows])
    return given


def type_table(X: Inputs) -> TypedTable | None:
    """X as typed columns, or None if it is something else, such as documents."""
    if not is_table(X):
        return None
    with suppress_warnings():  # what Oddsmith would drop or guess is not what the estimator does
        return Schema.infer(as_frame(X))


def find_copies(X: Inputs, rows: FitRows, duplicates: Duplicates) -> Copies:
    """Find the rows that are copies of one another, or one person's, unless groups or counts were given."""
    if rows.groups is not None or rows.counts is not None:
        return Copies()
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple):
        X = np.array(X, dtype=None if np.asarray(X).dtype.kind in "biuf" else object)
    with suppress_warnings():
        try:
            schema, table = Schema.infer(as_frame(X if is_table(X) else _encode_items(X)[:, None]))
        except InputError:  # the estimator may read columns that Oddsmith cannot
            schema, table = Schema.infer(as_frame(np.column_stack(list(_read_columns(X)))))
    table = table.take(rows.rows) if rows.n_rows < table.n_rows else table
    copies = group_copies(schema, table, rows.labels, duplicates, set() if rows.time is None else {"time"})
    if copies.is_doubtful and copies.note:
        warn(copies.note)
    return copies


def take_rows(
    estimator: Estimator, X: Inputs, rows: Integers, training_rows: Integers | None = None
) -> Inputs:
    """Some rows of X. A precomputed kernel also keeps only the columns of the `training_rows`."""
    if not np.array_equal(rows, np.arange(_num_samples(X))):
        X = _safe_indexing(X, rows)
    if training_rows is not None and get_tags(estimator).input_tags.pairwise:
        return _safe_indexing(X, training_rows, axis=1)
    return X


def fit_clone(estimator: Estimator, X: Inputs, rows: FitRows) -> Estimator:
    """A fresh copy of `estimator`, fitted on `rows` with their weights, groups, time and counts."""
    vectors = {"sample_weight": rows.weights, "groups": rows.groups, "time": rows.time, "counts": rows.counts}
    if rows.counts is not None:
        vectors[routing.UNIT_WEIGHT] = rows.unit_weights
    given = {name: values for name, values in vectors.items() if values is not None}
    return routing.fit_copy(estimator, take_rows(estimator, X, rows.rows, rows.rows), rows.y, given)


def check_takes_weights(estimator: Estimator, rows: FitRows, consequence: str) -> None:
    if rows.weights is None or routing.takes_weights(estimator):
        return
    if rows.subsamples is not None:
        raise InputError(
            "counts add up to too many people to give each a row, and the estimator's fit takes no "
            "sample_weight; use one that does, or draw a sample of the people"
        )
    warn(f"the estimator's fit takes no sample_weight, so {consequence}")


def get_named_event(estimator: Estimator) -> object:
    """The event that an estimator, fitted or not, was told of or has good grounds for. Otherwise None."""
    if (event := _get_own_event(routing.get_classifier(estimator))) is not None:
        return event
    # A fixed threshold names its label. Of 0 and 1, though, the event is 1 whichever the threshold is for.
    labels = (getattr(layer, "pos_label", None) for layer in routing.list_layers(estimator))
    return next((label for label in labels if isinstance(label, str)), None)


def _get_own_event(classifier: Estimator) -> object:
    model = getattr(classifier, "model_", classifier)
    if isinstance(model, Model):
        return None if model.is_event_unclear else model.positive_
    # scikit-learn's own `positive` is a constraint, and a survival model has none.
    if not hasattr(type(classifier), "predict_risk") or not hasattr(classifier, "positive"):
        return None
    if classifier.positive is None and hasattr(classifier, "estimator"):
        return get_named_event(classifier.estimator)
    return classifier.positive


def _refuse_counts_as_weights(X: Inputs, rows: FitRows, raw_weights: Floats) -> None:
    """A fold would take or leave each cell of a cross-table whole, and learn nothing true."""
    if is_table(X) and not is_sparse(X) and could_be_counts(raw_weights):
        keys = hash_rows(_read_columns(X), _num_samples(X))[rows.rows]
        if are_plainly_counts(raw_weights, rows.labels, keys):
            raise InputError(WEIGHTS_ARE_COUNTS)


def _refuse_column_of_counts(X: Inputs, rows: Integers, counts: Integers) -> None:
    """A cell's size gives its label away, and a new person has no such value."""
    if not is_table(X) or is_sparse(X) or not np.ptp(counts):
        return
    names = inputs.column_names(X) or range(X.shape[1])
    for name, column in zip(names, _read_columns(X), strict=True):
        if np.array_equal(column[rows], counts):
            raise InputError(f"X holds the counts, in column {name!r}; leave that column out")


def is_table(X: Inputs) -> bool:
    return len(getattr(X, "shape", ())) == 2


def _encode_items(X: Inputs) -> Floats:
    """Give each distinct document or image a random float, since they repeat by chance as rarely."""
    _, codes = inputs.factorize([joblib.hash(item) for item in X], "X")
    return np.random.default_rng(0).random(len(codes))[codes]


def _read_columns(X: Inputs) -> Iterator[Array]:
    """The columns of a dense table, as numbers that are equal where the cells are."""
    for position in range(X.shape[1]):
        column = np.asarray(_safe_indexing(X, position, axis=1)).ravel()
        yield column if column.dtype.kind in "biuf" else inputs.factorize(list(map(str, column)), "X")[1]
