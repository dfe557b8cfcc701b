"""Ridge logistic regressions on one sparse design, solved side by side.

The fits differ in their row weights and their penalties, and each has a lane of the vectors. So one pass over
the design serves all folds. Arrays have the shape (n_outputs, n_rows or n_terms, n_fits).

`engine/linear` cannot do this job: it fits one fold at a time to bin codes, and needs its design written out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int32s, Integers
from oddsmith.data.table import Matrix
from oddsmith.engine.boosting.losses import LANES, LOGISTIC, SOFTMAX
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.text.kernels import compute_losses, multiply, sum_products

_MAX_RETREATS = 6
_RETREAT = 0.25  # a step that raised the loss is cut to this share
_ROUNDING = 1e-5  # a relative rise in the loss that float32 may cause


class SparseProduct:
    """A product of sparse matrices, which is never formed: it would have many times their entries."""

    def __init__(self, factors: Sequence[Matrix]) -> None:
        self._factors = [_unpack(factor.tocsr()) for factor in reversed(factors)]
        self._transposed = [_unpack(factor.T.tocsr()) for factor in factors]

    def multiply(self, by_term: Float32s) -> Float32s:
        return _multiply_in_turn(self._factors, by_term)

    def multiply_transposed(self, by_row: Float32s) -> Float32s:
        return _multiply_in_turn(self._transposed, by_row)


class _Point(NamedTuple):
    coefficients: Float32s
    scores: Float32s
    gradients: Float32s  # of each row's loss, by its scores
    objective: Floats  # by fit


class Regressions:
    """Minimises, for each fit, Σ weight · log loss + Σ coefficient² / (2 · variance), from zero."""

    def __init__(
        self, design: SparseProduct, labels: Integers, weights: Float32s, base_scores: Float32s
    ) -> None:
        """`weights` has the shape (n_rows, n_fits), and n_fits is a multiple of `FITS_PER_VECTOR`."""
        self._design = design
        self._weights = weights
        self._labels = np.repeat(labels, weights.shape[1])
        self._is_class = mark_classes(labels, len(base_scores))[:, :, None]
        self.scores = base_scores
        self.coefficients = np.zeros((1, 1, 1), np.float32)

    def improve(self, variances: Float32s, n_steps: int) -> None:
        """Take steps of nonlinear conjugate gradients, with the prior variances as the preconditioner."""
        point = self._evaluate(self.coefficients * np.ones_like(variances), self.scores, variances)
        direction = np.zeros_like(variances)
        last_norm = np.zeros(variances.shape[2])
        for _ in range(n_steps):
            gradient = self._design.multiply_transposed(point.gradients * self._weights)
            gradient += point.coefficients / variances
            scaled = gradient * variances
            norm = _dot(gradient, scaled)
            direction *= _divide(norm, last_norm)
            direction -= scaled
            last_norm = norm
            point = self._search_line(point, direction, _dot(gradient, direction), variances)
        self.coefficients = point.coefficients
        self.scores = point.scores

    def _search_line(self, start: _Point, direction: Float32s, slope: Floats, variances: Float32s) -> _Point:
        """Take Newton's step along the direction, and a shorter one in any fit where that overshoots."""
        change = self._design.multiply(direction)
        probabilities = start.gradients + self._is_class
        weighted = probabilities * change
        mean = weighted.sum(axis=0)
        # A row's curvature is the variance of the change over its classes. Two classes have one change of 0.
        row_curvatures = np.maximum((weighted * change).sum(axis=0) - mean * mean, 0)
        curvature = _dot(row_curvatures, self._weights) + _dot(direction, direction / variances)
        steps = _divide(-slope, curvature)
        for _ in range(_MAX_RETREATS):
            end = self._evaluate(
                start.coefficients + steps * direction, start.scores + steps * change, variances
            )
            is_worse = end.objective > start.objective * (1 + _ROUNDING)
            if not is_worse.any():
                break
            steps[is_worse] *= _RETREAT
        return end

    def _evaluate(self, coefficients: Float32s, scores: Float32s, variances: Float32s) -> _Point:
        losses, gradients = measure_losses(scores.reshape(len(scores), -1), self._labels)
        loss = _dot(losses.reshape(self._weights.shape), self._weights)
        penalty = _dot(coefficients, coefficients / variances) / 2
        return _Point(coefficients, scores, gradients.reshape(scores.shape), loss + penalty)


def mark_classes(labels: Integers, n_outputs: int) -> Float32s:
    """(n_outputs, n_rows): 1 where the row is of the output's class. Of two classes, that is the second."""
    classes = np.arange(n_outputs) if n_outputs > 1 else np.array([1])
    return (labels == classes[:, None]).astype(np.float32)


def measure_losses(scores: Float32s, labels: Integers) -> tuple[Float32s, Float32s]:
    """The log loss of each of (n_outputs, n) scores, and its gradients."""
    n_outputs, count = scores.shape
    padded = np.zeros((n_outputs, round_up(count, LANES)), np.float32)
    padded[:, :count] = scores
    padded_labels = np.zeros(padded.shape[1], np.int16)
    padded_labels[:count] = labels
    gradients = np.empty_like(padded)
    losses = np.empty(padded.shape[1], np.float32)
    compute_losses((LOGISTIC if n_outputs == 1 else SOFTMAX).code, padded, padded_labels, gradients, losses)
    return losses[:count], gradients[:, :count]


def _unpack(matrix: Matrix) -> tuple[Int32s, Int32s, Float32s]:
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)


def _multiply_in_turn(matrices: Sequence[tuple[Int32s, Int32s, Float32s]], dense: Float32s) -> Float32s:
    dense = np.ascontiguousarray(dense, np.float32)
    for starts, columns, entries in matrices:
        product = np.empty((len(dense), len(starts) - 1, dense.shape[2]), np.float32)
        multiply(starts, columns, entries, dense, product)
        dense = product
    return dense


def _dot(first: Float32s, second: Float32s) -> Floats:
    """The sum of the products, for each fit."""
    n_fits = first.shape[-1]
    sums = np.zeros(n_fits)
    first, second = (np.ascontiguousarray(each).reshape(-1, n_fits) for each in (first, second))
    sum_products(first, second, sums)
    return sums


def _divide(dividends: Floats, divisors: Floats) -> Float32s:
    """Give 0 for a fit that has no rows, or has converged."""
    return (dividends / np.where(divisors > 0, divisors, np.inf)).astype(np.float32)
