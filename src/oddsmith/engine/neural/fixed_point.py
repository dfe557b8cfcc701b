"""Fitted networks in fixed point: weights, inputs and units are whole multiples of a step.

A batch is then scored in 16-bit integers, four times as quickly as in float64. Every sum is exact, in
integers and in float64 alike. So one row, SHAP values and an export all agree with a batch to the last bit.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int16s, Int32s, Int64s, UInt8s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.simd import Vector, cast, every_other, floor, full, load, store, view, where
from oddsmith.engine.neural.layers import GATE_SLOPE, Shape, compute_gate
from oddsmith.engine.neural.matrices import ROW_MULTIPLE

_WEIGHT_BITS = 10  # after the binary point
_UNIT_BITS = 8
WEIGHT_STEP = 2.0**-_WEIGHT_BITS
UNIT_STEP = 2.0**-_UNIT_BITS  # of the inputs too
MAX_UNIT = 127.0

_MAX_STEPS = 2**15 - 2**4  # the largest int16 that is also a float16
_MAX_UNIT_STEPS = round(MAX_UNIT / UNIT_STEP)
_GATE_BITS = round(-np.log2(GATE_SLOPE * UNIT_STEP))  # the gate opens over 2 to this power of steps
_STRIP = 2 * N_LANES  # rows that go through the networks together
_STRIP_PAIRS = 2 * _STRIP


def round_to_steps(values: Array, step: float) -> Array:
    """The nearest values of the same type that a 16-bit count of steps can hold."""
    return (np.clip(np.rint(values.astype(float) / step), -_MAX_STEPS, _MAX_STEPS) * step).astype(
        values.dtype
    )


@helper
def activate(sums: Vector) -> Vector:
    """What units pass on, in float64. `_activate_steps` does the same in integers."""
    received = floor(where(sums > MAX_UNIT, MAX_UNIT, sums) * (1 / UNIT_STEP) + 0.5)
    return floor(received * compute_gate(received * UNIT_STEP) + 0.5) * UNIT_STEP


@helper
def _activate_steps(sums: Vector) -> Vector:
    received = sums + (1 << _WEIGHT_BITS - 1) >> _WEIGHT_BITS
    received = where(received > _MAX_UNIT_STEPS, _MAX_UNIT_STEPS, received)
    gate = received + (1 << _GATE_BITS - 1)
    gate = where(gate > 1 << _GATE_BITS, 1 << _GATE_BITS, where(gate < 0, 0, gate))
    return received * gate + (1 << _GATE_BITS - 1) >> _GATE_BITS


class IntegerNetworks(NamedTuple):
    """Networks as `score` takes them. An int32 holds the int16s of two neighbouring inputs or units."""

    weights: Int32s  # (n_networks, n): by layer, then by four of its units, then by pair below, then by unit
    sizes: Int64s  # of the inputs, the hidden layers and the outputs, with their padding
    tables: Int16s

    @classmethod
    def from_floats(cls, shape: Shape, networks: Array, tables: Float32s) -> Self:
        steps = (networks.astype(float) / WEIGHT_STEP).astype(np.int16)
        starts = [0, *range(shape.first_hidden_row, shape.first_output_row + 1, shape.width)]
        layers = [steps[:, start:stop] for start, stop in pairwise(starts)]
        layers.append(steps[:, shape.first_output_row :].swapaxes(1, 2))
        in_order = [
            layer.reshape(len(steps), layer.shape[1] // 2, 2, -1, ROW_MULTIPLE).transpose(0, 3, 1, 4, 2)
            for layer in layers
        ]
        weights = np.hstack([layer.reshape(len(steps), -1) for layer in in_order])
        sizes = np.array([shape.first_hidden_row, *(layer.shape[2] for layer in layers)], np.int64)
        return cls(np.ascontiguousarray(weights).view(np.int32), sizes, (tables / UNIT_STEP).astype(np.int16))

    def score(self, features: Int64s, codes: UInt8s, n_rows: int) -> Floats:
        """The (padded outputs, n_rows) sum of the networks' scores."""
        scores = aligned((int(self.sizes[-1]), round_up(n_rows, _STRIP)), np.float64)
        signals = aligned((int(self.sizes[:-1].sum()) // 2, _STRIP, 2), np.int16)
        signals[len(features) // 2, :, len(features) % 2] = 1 << _UNIT_BITS  # the constant input
        _add_scores(scores, *self, features, codes, signals)
        return scores[:, :n_rows] * (WEIGHT_STEP * UNIT_STEP)


@kernel
def _add_scores(
    scores: Floats,
    weights: Int32s,
    sizes: Int64s,
    tables: Int16s,
    features: Int64s,
    codes: UInt8s,
    signals: Int16s,
) -> None:
    """`signals` has the inputs and then each layer's units, for one strip of rows."""
    n_codes = tables.shape[1]
    for start in range(0, scores.shape[1], _STRIP):
        for term in range(len(features)):
            first_code = peek(features, term) * codes.shape[1] + start
            for row in range(_STRIP):
                code = min(peek(codes, first_code + row), n_codes - 1)
                poke(
                    signals, (term & -2) * _STRIP + 2 * row + (term & 1), peek(tables, term * n_codes + code)
                )
        at = 0
        for _ in range(len(weights)):
            below = 0
            for layer in range(1, len(sizes)):
                above = below + peek(sizes, layer - 1)
                for unit in range(0, peek(sizes, layer), ROW_MULTIPLE):
                    first = second = third = fourth = full(np.int32(0), _STRIP)
                    for pair in range(below, above, 2):
                        pairs = load(signals, pair * _STRIP, _STRIP_PAIRS)
                        first += _multiply_pairs(pairs, peek(weights, at))
                        second += _multiply_pairs(pairs, peek(weights, at + 1))
                        third += _multiply_pairs(pairs, peek(weights, at + 2))
                        fourth += _multiply_pairs(pairs, peek(weights, at + 3))
                        at += ROW_MULTIPLE
                    if layer < len(sizes) - 1:
                        _store_units(signals, above + unit, first, second)
                        _store_units(signals, above + unit + 2, third, fourth)
                    else:
                        for k, sums in enumerate((first, second, third, fourth)):
                            place = (unit + k) * scores.shape[1] + start
                            store(scores, place, load(scores, place, _STRIP) + cast(sums, np.float64))
                below = above


@helper
def _multiply_pairs(pairs: Vector, weights: int) -> Vector:
    """Each row's two int16s times the two in `weights`, summed. x86 has one instruction for this."""
    products = cast(pairs, np.int32) * cast(view(full(weights, _STRIP), np.int16), np.int32)
    return every_other(products, 0) + every_other(products, 1)


@helper
def _store_units(signals: Int16s, unit: int, first: Vector, second: Vector) -> None:
    pairs = _activate_steps(first) & 0xFFFF | _activate_steps(second) << 16
    store(signals, unit * _STRIP, view(pairs, np.int16))
