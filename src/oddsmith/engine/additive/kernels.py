"""Boosting one term of an additive model, for 16 fits at once.

Each fit has its own training rows, and is one lane of every vector. So cross-validation costs no more passes
over the rows than a single fit does. The last axis of most arrays here is the lane.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int16s, Int64s
from oddsmith.engine.boosting.losses import LANES
from oddsmith.engine.jit.decorators import helper, inline, kernel
from oddsmith.engine.jit.intrinsics import peek
from oddsmith.engine.jit.simd import Vector, absolute, arange, cast, full, load, store, where
from oddsmith.engine.jit.vector_math import exp, log

_MAX_CHANGE = 2.0  # in log odds. The quadratic model of the loss is not trusted further
_MIN_HESSIAN = 1e-3
_N_SWEEPS = 3


class LaneRows(NamedTuple):
    """Consecutive rows, with the scores that each lane gives them."""

    scores: Float32s  # (n_rows, n_outputs, LANES)
    labels: Int16s
    weights: Float32s
    training_lanes: Array  # int32: bit k is set if lane k trains on the row
    validation_lanes: Array
    odds: Float32s  # (n_outputs, LANES): room for one row's


class Basis(NamedTuple):
    """The functions that a term is a sum of, as a sparse matrix with a row for each and a column by step."""

    starts: Int64s
    steps: Int64s
    entries: Float32s
    minima: Float32s  # the least coefficient of each function


@helper
def _in_lanes(lanes: int, weight: float) -> Vector:
    return where(((full(np.int32(lanes), LANES) >> arange(LANES)) & 1) > 0, full(weight, LANES), 0)


@helper
def add_to(array: Array, offset: int, vector: Vector) -> None:
    store(array, offset, load(array, offset, LANES) + vector)


@helper
def _add_gradients(sums: Float32s, start: int, risks: Vector, is_event: bool, weights: Vector) -> None:
    add_to(sums, 2 * start, weights * (risks - np.float32(is_event)))
    add_to(sums, 2 * start + LANES, weights * risks * (1 - risks))


@inline
def _change_scores(scores: Float32s, row: int, changes: Float32s, step: int) -> Vector:
    """Add a step's changes to a row's scores, and return the highest of those."""
    width = scores.shape[1] * LANES
    highest = full(np.float32(-np.inf), LANES)
    for place in range(0, width, LANES):
        score = load(scores, row * width + place, LANES) + load(changes, step * width + place, LANES)
        store(scores, row * width + place, score)
        highest = where(score > highest, score, highest)
    return highest


@kernel
def sum_gradients(
    rows: LaneRows, changed_steps: Array, changes: Float32s, steps: Array, sums: Float32s
) -> None:
    """Add one term's `changes` to the scores, and sum the new gradients and hessians by the next's `steps`.

    `changes` is (n_steps, n_outputs, LANES), and `sums` is (n_steps, n_outputs, 2, LANES).
    """
    scores, labels, row_weights, training_lanes, _, odds = rows
    n_rows, n_outputs, _ = scores.shape
    width = n_outputs * LANES
    for row in range(n_rows):
        highest = _change_scores(scores, row, changes, peek(changed_steps, row))
        weights = _in_lanes(peek(training_lanes, row), peek(row_weights, row))
        start = peek(steps, row) * width
        label = peek(labels, row)
        if n_outputs == 1:
            _add_gradients(sums, start, 1 / (1 + exp(0 - highest)), label == 1, weights)
            continue
        inverse = 1 / _write_odds(scores, row, highest, odds)
        for place in range(0, width, LANES):
            _add_gradients(
                sums, start + place, load(odds, place, LANES) * inverse, place == label * LANES, weights
            )


@inline
def _write_odds(scores: Float32s, row: int, highest: Vector, odds: Float32s) -> Vector:
    """Write each class's odds against the likeliest, and return their sum."""
    total = full(np.float32(0), LANES)
    for place in range(0, odds.size, LANES):
        own = exp(load(scores, row * odds.size + place, LANES) - highest)
        store(odds, place, own)
        total += own
    return total


@kernel
def sum_losses(rows: LaneRows, changed_steps: Array, changes: Float32s, sums: Floats) -> None:
    """Add a term's `changes` to the scores, and sum the training and the validation losses: (2, LANES)."""
    scores, labels, weights, training_lanes, validation_lanes, odds = rows
    n_rows, n_outputs, _ = scores.shape
    for row in range(n_rows):
        highest = _change_scores(scores, row, changes, peek(changed_steps, row))
        label = peek(labels, row)
        if n_outputs == 1:
            losses = log(1 + exp(highest * (1 - 2 * label)))
        else:
            own = load(scores, (row * n_outputs + label) * LANES, LANES)
            losses = log(_write_odds(scores, row, highest, odds)) + (highest - own)
        weight = peek(weights, row)
        add_to(sums, 0, cast(losses * _in_lanes(peek(training_lanes, row), weight), np.float64))
        add_to(sums, LANES, cast(losses * _in_lanes(peek(validation_lanes, row), weight), np.float64))


@kernel
def update_term(
    sums: Float32s,
    basis: Basis,
    variances: Float32s,
    rate: float,
    coefficients: Float32s,
    information: Float32s,
    moves: Float32s,
    changes: Float32s,
) -> None:
    """Take `rate` times a Newton step on the loss plus Σ coefficient² / (2·variance), with a free constant.

    The step is found by coordinate descent. This updates the `coefficients`, and writes each one's
    `information` and each step's `changes`. `moves` is a buffer, shaped like the coefficients.
    """
    n_steps, n_outputs, _ = changes.shape
    width = n_outputs * LANES
    zero = full(np.float32(0), LANES)
    for place in range(0, width, LANES):
        total_gradient = zero
        total_hessian = zero + _MIN_HESSIAN
        for start in range(place, n_steps * width, width):
            total_gradient += load(sums, 2 * start, LANES)
            total_hessian += load(sums, 2 * start + LANES, LANES)
            store(changes, start, zero)
        constant = 0 - total_gradient / total_hessian

        for sweep in range(_N_SWEEPS):
            for function in range(len(basis.minima)):
                entries = range(basis.starts[function], basis.starts[function + 1])
                gradient = first_moment = second_moment = zero
                for k in entries:
                    start = peek(basis.steps, k) * width + place
                    entry = peek(basis.entries, k)
                    hessian = load(sums, 2 * start + LANES, LANES) * entry
                    gradient += load(sums, 2 * start, LANES) * entry
                    gradient += hessian * (load(changes, start, LANES) + constant)
                    first_moment += hessian
                    second_moment += hessian * entry
                # The constant moves too, so a function acts as if it were centred.
                mean = first_moment / total_hessian
                curvature = second_moment - first_moment * mean
                curvature = where(curvature > 0, curvature, 0)
                own = function * width + place
                earlier_move = load(moves, own, LANES) if sweep else zero
                current = load(coefficients, own, LANES) + earlier_move
                variance = load(variances, own, LANES)
                best = (curvature * current - gradient) * variance / (curvature * variance + 1)
                move = where(best < basis.minima[function], basis.minima[function], best) - current
                for k in entries:
                    add_to(changes, peek(basis.steps, k) * width + place, move * peek(basis.entries, k))
                constant -= move * mean
                store(moves, own, earlier_move + move)
                store(information, own, curvature)

        largest = zero + _MAX_CHANGE
        for start in range(place, n_steps * width, width):
            size = absolute(load(changes, start, LANES) + constant)
            largest = where(size > largest, size, largest)
        factor = rate * _MAX_CHANGE / largest
        for start in range(place, n_steps * width, width):
            store(changes, start, (load(changes, start, LANES) + constant) * factor)
        for own in range(place, len(basis.minima) * width, width):
            add_to(coefficients, own, load(moves, own, LANES) * factor)
