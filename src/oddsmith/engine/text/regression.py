"""Ridge logistic regressions on one sparse design, solved side by side.

The fits differ in their row weights and their penalties, and each has a lane of the vectors. So one pass over
the design serves all folds. Arrays have the shape (n_outputs, n_rows or n_terms, n_fits).

`engine/linear` cannot do this job: it fits one fold at a time to bin codes, and needs its design written out.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int16s, Int32s, Integers
from oddsmith.data.table import Matrix
from oddsmith.engine.boosting.losses import LANES, LOGISTIC, SOFTMAX
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.kernels import compute_losses, multiply, sum_products

_MIN_ENTRIES_PER_TASK = 150_000
_MAX_VALUES_PER_TASK = 1 << 18
_MAX_RETREATS = 6
_RETREAT = 0.25  # a step that raised the loss is cut to this share
_ROUNDING = 1e-5  # a relative rise in the loss that float32 may cause


class _Compressed(NamedTuple):
    """A sparse matrix, by rows."""

    starts: Int32s
    columns: Int32s
    entries: Float32s


class SparseProduct:
    """A product of sparse matrices, which is never formed: it would have many times their entries."""

    def __init__(self, factors: Sequence[Matrix], pool: ThreadPool) -> None:
        self.pool = pool
        matrices = [*reversed(factors), *(factor.T for factor in factors)]
        unpacked = pool.for_arrays(min(each.nnz for each in factors)).map(_unpack, matrices)
        self._factors = unpacked[: len(factors)]
        self._transposed = unpacked[len(factors) :]

    def multiply(self, by_term: Float32s) -> Float32s:
        return reduce(self._multiply, self._factors, np.ascontiguousarray(by_term, np.float32))

    def multiply_transposed(self, by_row: Float32s) -> Float32s:
        return reduce(self._multiply, self._transposed, np.ascontiguousarray(by_row, np.float32))

    def _multiply(self, dense: Float32s, matrix: _Compressed) -> Float32s:
        n_rows = len(matrix.starts) - 1
        product = np.empty((len(dense), n_rows, dense.shape[2]), np.float32)
        n_tasks = min(self.pool.size, 1 + len(dense) * len(matrix.entries) // _MIN_ENTRIES_PER_TASK)
        # Each task gets as many entries, since a common term has far more than a rare one.
        cuts = matrix.starts.searchsorted(
            np.arange(n_tasks, dtype=np.int32) * (len(matrix.entries) // n_tasks)
        )
        self.pool.map(
            lambda rows: multiply(*matrix, dense, product, *rows), pairwise([*cuts.tolist(), n_rows])
        )
        return product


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
        self._labels = np.repeat(labels.astype(np.int16)[:, None], weights.shape[1], axis=1)
        self._is_class = np.repeat(
            mark_classes(labels, len(base_scores))[:, :, None], weights.shape[1], axis=2
        )
        self.scores = base_scores
        self.coefficients = np.zeros((1, 1, 1), np.float32)

    def improve(self, variances: Float32s, n_steps: int) -> None:
        """Take steps of nonlinear conjugate gradients, with the prior variances as the preconditioner."""
        direction = np.zeros_like(variances)
        norm = np.zeros(variances.shape[2])
        start = _Point(self.coefficients + direction, self.scores, self.scores, norm)
        point = self._move(start, norm.astype(np.float32), direction, np.zeros_like(self.scores), variances)
        for _ in range(n_steps):
            norm, slope, curvature = self._turn(direction, point, variances, norm)
            point = self._search_line(point, direction, slope, curvature, variances)
        self.coefficients = point.coefficients
        self.scores = point.scores

    def _turn(
        self, direction: Float32s, point: _Point, variances: Float32s, last_norm: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Update the direction. Return the gradient's norm, and the slope and the penalty's curvature."""
        gradient = self._design.multiply_transposed(point.gradients * self._weights)

        def add_penalty(gradient: Float32s, coefficients: Float32s, variances: Float32s) -> Floats:
            gradient += coefficients / variances
            return _dot(gradient, gradient * variances)

        norm = self._sum_by_parts(add_penalty, gradient, point.coefficients, variances)
        momentum = _divide(norm, last_norm)

        def turn(direction: Float32s, gradient: Float32s, variances: Float32s) -> Floats:
            direction *= momentum
            direction -= gradient * variances
            return np.array([_dot(gradient, direction), _dot(direction, direction / variances)])

        slope, curvature = self._sum_by_parts(turn, direction, gradient, variances)
        return norm, slope, curvature

    def _search_line(
        self,
        start: _Point,
        direction: Float32s,
        slope: Floats,
        penalty_curvature: Floats,
        variances: Float32s,
    ) -> _Point:
        """Take Newton's step along the direction, and a shorter one in any fit where that overshoots."""
        change = self._design.multiply(direction)
        curvature = self._sum_by_parts(
            _sum_curvatures, change, start.gradients, self._is_class, self._weights
        )
        steps = _divide(-slope, curvature + penalty_curvature)
        for _ in range(_MAX_RETREATS):
            end = self._move(start, steps, direction, change, variances)
            is_worse = end.objective > start.objective * (1 + _ROUNDING)
            if not is_worse.any():
                break
            steps[is_worse] *= _RETREAT
        return end

    def _move(
        self, start: _Point, steps: Float32s, direction: Float32s, change: Float32s, variances: Float32s
    ) -> _Point:
        """The point some `steps` along the direction, of which one step changes the scores by `change`."""

        def move_terms(out: Float32s, before: Float32s, direction: Float32s, variances: Float32s) -> Floats:
            np.add(before, steps * direction, out=out)
            return _dot(out, out / variances) / 2

        def move_rows(
            out: Float32s,
            gradients: Float32s,
            before: Float32s,
            change: Float32s,
            labels: Int16s,
            weights: Float32s,
        ) -> Floats:
            np.add(before, steps * change, out=out)
            losses, found = measure_losses(out.reshape(len(out), -1), labels.ravel())
            gradients[:] = found.reshape(out.shape)
            return _dot(losses.reshape(weights.shape), weights)

        coefficients = np.empty_like(direction)
        scores, gradients = np.empty((2, *change.shape), np.float32)
        penalty = self._sum_by_parts(move_terms, coefficients, start.coefficients, direction, variances)
        loss = self._sum_by_parts(
            move_rows, scores, gradients, start.scores, change, self._labels, self._weights
        )
        return _Point(coefficients, scores, gradients, loss + penalty)

    def _sum_by_parts(self, function: Callable[..., Floats], *arrays: Array) -> Floats:
        """Cut the arrays by rows or terms, and add up the results. No cut depends on the threads."""
        n_parts = 1 << (arrays[0].size // _MAX_VALUES_PER_TASK).bit_length()
        size = max(1, math.ceil(arrays[0].shape[1] / n_parts))

        def run(start: int) -> Floats:
            return function(*(array[..., start : start + size, :] for array in arrays))

        return np.sum(self._design.pool.map(run, range(0, arrays[0].shape[1], size)), axis=0)


def _sum_curvatures(change: Float32s, gradients: Float32s, is_class: Float32s, weights: Float32s) -> Floats:
    """A row's curvature is the variance of the change over its classes. Two classes have one change of 0."""
    weighted = (gradients + is_class) * change
    mean = reduce(np.add, weighted)
    return _dot(np.maximum(reduce(np.add, weighted * change) - mean * mean, 0), weights)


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


def _unpack(matrix: Matrix) -> _Compressed:
    matrix = matrix.tocsr()
    return _Compressed(
        matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
    )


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
