"""Labels matched to their probabilities or scores, checked once for every metric and decision."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core import inputs
from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.counts import WEIGHTS_ARE_COUNTS, are_plainly_counts, as_counts, expand_counts
from oddsmith.core.event import find_positive
from oddsmith.core.follow_up import refuse_follow_up
from oddsmith.core.rows import NOT_PER_ROW, RowMetadata
from oddsmith.core.splits import encode_groups, take_groups
from oddsmith.errors import InputError, listed, warn

Rows = TypeVar("Rows", bound=RowMetadata)
_MAX_CROSS_TABLE_ROWS = 100_000  # the weights of a longer table are not searched for signs of counts


@dataclass(frozen=True, kw_only=True)
class Outcomes(RowMetadata):
    """The rows whose weight is above zero, with their probabilities or scores.

    `labels` are positions in `classes`. Of two classes, the last is the positive one. With `counts`, a
    row's weight is the total of its people's, and the weights add up to the number of people.
    """

    values: Floats  # (n_rows,) for the positive one of two classes, else (n_rows, n_classes)
    classes: Array = field(metadata=NOT_PER_ROW)
    kept: Integers | slice = field(metadata=NOT_PER_ROW)  # which of the caller's rows passed the check
    n_input_rows: int = field(metadata=NOT_PER_ROW)  # how many rows the caller gave


def check_probabilities(
    y: ArrayLike,
    p: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
    classes: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    read: Callable[[ArrayLike], Floats] = inputs.as_forecast,
) -> Outcomes:
    """`classes` names the columns of `p`. By default they are its header, or else the sorted labels."""
    refuse_follow_up(y)
    inputs.check_same_index(p=p, y=y, sample_weight=sample_weight, counts=counts, groups=groups)
    values = read(p)
    inputs.check_any_rows(values)
    n_rows = len(values)
    weights, people, kept = read_weights(sample_weight, counts, n_rows)
    distinct, labels = _factorize_kept(inputs.as_vector(y, "y", n_rows), kept)
    names = _name_classes(distinct, inputs.count_classes(values), inputs.column_names(p), classes, positive)
    is_reversed = positive is not None and find_positive(positive, names) == 0
    if is_reversed:
        names = names[::-1]
    if values.shape[1:] == (2,):
        values = values[:, 0 if is_reversed else 1]
    positions = inputs.encode_labels(distinct, classes=names)[1]
    if positions.tolist() != list(range(len(distinct))):
        labels = positions[labels]
    codes = take_groups(encode_groups(groups, n_rows), kept)
    return Outcomes(
        labels,
        weights,
        codes,
        counts=people,
        values=values[kept],
        classes=names,
        kept=kept,
        n_input_rows=n_rows,
    )


def read_weights(
    sample_weight: ArrayLike | None, counts: ArrayLike | None, n_rows: int
) -> tuple[Floats | None, Integers | None, Integers | slice]:
    """The total weights and the counts of the rows in which both are above zero, and those rows."""
    weights = inputs.as_weights(sample_weight, n_rows)
    people = as_counts(counts, n_rows)
    if people is None:
        weights, kept = inputs.drop_zero_weights(weights)
        return weights, None, kept
    kept = np.flatnonzero(people if weights is None else people * weights)
    if not len(kept):
        raise InputError("counts is zero in every row that has weight; give some rows a count above zero")
    people = people[kept]
    if weights is None or np.ptp(weights[kept]) == 0:
        return people.astype(np.float64), people, kept
    return people * (weights[kept] / np.average(weights[kept], weights=people)), people, kept


def expand_people(rows: Rows, seed: int = 0) -> Rows:
    """Rows that folds can split as they would split the people."""
    if rows.counts is None:
        return rows
    people = expand_counts(rows.counts.astype(np.int64), seed)
    weights = (rows.weights_or_ones() / rows.counts)[people.rows]
    if people.counts is not None:
        weights *= people.counts
    is_weighted = people.counts is not None or np.ptp(weights) > 0
    expanded = rows.take(people.rows)
    return replace(
        expanded, weights=weights if is_weighted else None, counts=people.counts, subsamples=people.subsamples
    )


def warn_if_weights_are_counts(sample_weight: ArrayLike | None, outcomes: Outcomes) -> None:
    """For results that depend on the number of people, such as intervals."""
    if sample_weight is None or outcomes.counts is not None or outcomes.n_rows > _MAX_CROSS_TABLE_ROWS:
        return
    weights = inputs.as_raw_weights(sample_weight, outcomes.n_input_rows)[outcomes.kept]
    keys = outcomes.values if outcomes.values.ndim == 1 else outcomes.values[:, 0]
    if are_plainly_counts(weights, outcomes.labels, keys):
        warn(WEIGHTS_ARE_COUNTS)


def check_binary_probabilities(
    y: ArrayLike,
    p: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    positive: object,
    counts: ArrayLike | None = None,
) -> Outcomes:
    outcomes = check_probabilities(y, p, sample_weight, groups, positive, None, counts)
    if outcomes.values.ndim != 1:
        raise InputError(
            "p has more than two classes; take one against the rest, with y == label and its column"
        )
    return outcomes


def check_scores(
    y: ArrayLike,
    scores: ArrayLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    positive: object,
    counts: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    *,
    read: Callable[[ArrayLike, str], Floats] = inputs.as_finite,
) -> Outcomes:
    """Scores on any scale that rise with the positive class. Both classes must have rows."""
    inputs.check_same_index(scores=scores, y=y, sample_weight=sample_weight, counts=counts, groups=groups)
    values = inputs.as_vector(read(scores, "scores"), "scores")
    if not len(values):
        raise InputError("scores has no rows; give both positive and negative rows")
    # Labels are matched to a vector in the same way whatever it holds, so zeros stand in for the scores.
    zeros = np.broadcast_to(0.0, len(values))
    outcomes = check_probabilities(y, zeros, sample_weight, groups, positive, classes, counts)
    if outcomes.labels.min() == outcomes.labels.max():
        raise InputError("y has only one class; give both positive and negative rows")
    return replace(outcomes, values=values[outcomes.kept])


def _factorize_kept(y: Array, kept: Integers | slice) -> tuple[Array, Integers]:
    """The sorted distinct labels of the kept rows, and each kept row's position among them."""
    if y.dtype.kind in "biu" and y[kept].min() == 0 and y[kept].max() == 1:  # the usual case, made fast
        return np.array([0, 1], y.dtype), y[kept].astype(np.uint8)
    distinct, codes = inputs.factorize_labels(y)
    used, labels = inputs.factorize(codes[kept], "y")
    return distinct[used], labels


def _name_classes(
    distinct: Array, n_classes: int, header: list[object], classes: ArrayLike | None, positive: object
) -> Array:
    """The label of each column: from `classes`, else from the header, else from the labels in y."""
    if classes is not None:
        names = inputs.as_vector(classes, "classes")
        if not len(names) == len(set(names.tolist())) == n_classes:
            raise InputError(f"p is for {n_classes} classes, but classes is {listed(names)}; name each once")
        return names
    labels = set(distinct.tolist())
    if len(header) == n_classes and labels <= set(header) and header != list(range(n_classes)):
        return np.array(header, dtype=object)
    if distinct.dtype.kind == "f" and (distinct != np.round(distinct)).any():
        raise InputError(f"y is continuous ({listed(distinct, 4)}); give the labels first, then p")
    if len(distinct) == n_classes:
        return distinct
    # y lacks some classes. They are filled in only where the coding leaves no doubt.
    if labels <= set(range(n_classes)) and (n_classes == 2 or 0 in labels):
        return np.arange(n_classes).astype(distinct.dtype if n_classes == 2 else np.intp)
    if n_classes == 2 and labels == {-1}:
        return np.array([-1, 1])
    cure = "give p a column for each" if len(labels) > n_classes else "name them all, in order, with classes="
    also = "" if positive is None else f" and positive is {listed([positive])}"
    raise InputError(f"y holds {listed(distinct)}{also}, but p is for {n_classes} classes; {cure}")
