"""Labelled rows, and how many of each class lie at or above any threshold."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.errors import InputError
from oddsmith.inputs import Array, Floats, as_class_probabilities, as_finite, as_vector, as_weights, factorize


class Outcomes(NamedTuple):
    """The rows of weight above zero, which are `kept` of the `given` ones. Equal weights are None."""

    labels: Array
    values: Floats
    weights: Floats | None
    kept: Array | slice
    given: int

    def tail(self, label: int) -> "Tail":
        rows = np.flatnonzero(self.labels == label)
        return Tail(self.values[rows], None if self.weights is None else self.weights[rows])

    def groups(self, groups: ArrayLike | None) -> Array | None:
        """The kept rows' groups as codes without gaps."""
        if groups is None:
            return None
        return factorize(as_vector(groups, "groups", self.given)[self.kept], "groups")[1]


class Tail:
    """One class's scores in rising order."""

    def __init__(self, scores: Floats, weights: Floats | None) -> None:
        order = None if weights is None else np.argsort(scores)
        self.scores = np.sort(scores) if order is None else scores[order]
        self.weights = None if weights is None else weights[order]
        self.total = float(len(scores) if weights is None else weights.sum())

    def above(self, thresholds: Any, power: int = 1) -> Any:
        """The sum of weight ** power over the rows with score ≥ each threshold."""
        first = np.searchsorted(self.scores, thresholds)
        if self.weights is None:
            return len(self.scores) - first
        return np.append(np.cumsum(self.weights[::-1] ** power)[::-1], 0)[first]

    def reaching(self, weight: float) -> float:
        """The highest score at or above which lies more than `weight`; −inf if there is none."""
        ahead = int(weight) if self.weights is None else (np.cumsum(self.weights[::-1]) <= weight).sum()
        return float(self.scores[-1 - ahead]) if ahead < len(self.scores) else -np.inf


def with_probabilities(
    y: ArrayLike,
    p: ArrayLike,
    sample_weight: ArrayLike | None,
    positive: Any,
    classes: ArrayLike | None = None,
) -> Outcomes:
    """Labels are matched to the columns of `p` as in `metrics`."""
    values = as_class_probabilities(p)
    labels = as_vector(y, "y", len(values))
    plain = np.ndim(p) == 1 and len(values) and all(x is None for x in (sample_weight, positive, classes))
    if plain and labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() <= 1:
        return Outcomes(labels.astype(np.uint8), values, None, slice(None), len(values))  # spares four passes
    from oddsmith.metrics.sample import as_sample  # it brings SciPy, which a loaded model does not need

    sample = as_sample(y, p, sample_weight, positive=positive, classes=classes)
    weights = as_weights(sample.weights, len(sample.weights))
    return Outcomes(sample.labels, sample.p, weights, sample.kept, len(values))


def with_two_classes(y: ArrayLike, p: ArrayLike, sample_weight: ArrayLike | None, positive: Any) -> Outcomes:
    outcomes = with_probabilities(y, p, sample_weight, positive)
    if outcomes.values.ndim != 1:
        raise InputError(
            "p has more than two classes; take one against the rest, with y == label and its column"
        )
    return outcomes


def with_scores(y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None, positive: Any) -> Outcomes:
    """Scores on any scale that rise with the positive class. Both classes must be there."""
    values = as_vector(as_finite(scores, "scores"), "scores")
    outcomes = with_probabilities(y, np.broadcast_to(0.5, len(values)), sample_weight, positive)
    if outcomes.labels.min() == outcomes.labels.max():
        raise InputError("y has only one class; give both positive and negative rows")
    return outcomes._replace(values=values[outcomes.kept])
