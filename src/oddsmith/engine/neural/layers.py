"""A network's layers, and the pass forward through them.

A network is one matrix of weights, with a column for each unit of a hidden layer. Its rows are, in order:

- one for each input, and then one for a constant 1, which takes the place of biases;
- for each hidden layer after the first, one for each unit of the layer before;
- one for each output, whose score is the product of that row with the last hidden layer.

The first and the last run are padded to a multiple of `ROW_MULTIPLE` rows. An input is looked up in its table
by the bin code of one feature. The table's last entry is 0, and serves every higher code.
"""

from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Floats, Int64s, UInt8s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import Vector, load, store, where
from oddsmith.engine.neural.matrices import (
    AS_IT_IS,
    COLUMN_MULTIPLE,
    LANES,
    ROW_MULTIPLE,
    TRANSPOSED,
    multiply,
    transpose,
)

GATE_SLOPE = 0.25  # a unit passes on x · clip(GATE_SLOPE · x + 1/2, 0, 1)


class Shape(NamedTuple):
    n_inputs: int
    width: int  # the units in each hidden layer, a multiple of `COLUMN_MULTIPLE`
    depth: int  # the hidden layers
    n_outputs: int

    @property
    def first_hidden_row(self) -> int:
        return round_up(self.n_inputs + 1, ROW_MULTIPLE)

    @property
    def first_output_row(self) -> int:
        return self.first_hidden_row + (self.depth - 1) * self.width

    @property
    def n_rows(self) -> int:
        return self.first_output_row + round_up(self.n_outputs, ROW_MULTIPLE)


class Activations(NamedTuple):
    """What passes through a network for one batch of rows."""

    inputs: Array  # (padded inputs, batch rows)
    sums: Array  # (depth, batch rows, width): what the units receive
    units: Array  # as `sums`: what they pass on
    last_units: Array  # (width, batch rows)
    scores: Array  # (padded outputs, batch rows)


def make_activations(shape: Shape, batch_size: int, dtype: type) -> Activations:
    # One allocation, since this is on the path of predicting a single row.
    n_unit_rows = shape.depth * shape.width
    n_score_rows = shape.n_rows - shape.first_output_row
    room = aligned((2 * n_unit_rows + shape.width + n_score_rows + shape.first_hidden_row, batch_size), dtype)
    sums, units = room[: 2 * n_unit_rows].reshape(2, shape.depth, batch_size, shape.width)
    last_units = room[2 * n_unit_rows :][: shape.width]
    scores = room[2 * n_unit_rows + shape.width :][:n_score_rows]
    inputs = room[-shape.first_hidden_row :]
    inputs[shape.n_inputs] = 1
    return Activations(inputs, sums, units, last_units, scores)


def widen(networks: Array) -> Floats:
    """Weights as `sum_scores` takes them."""
    wide = aligned(networks.shape, np.float64)
    wide[:] = networks
    return wide


def sum_scores(
    shape: Shape, networks: Floats, features: Int64s, tables: Float32s, codes: UInt8s, n_rows: int
) -> Floats:
    """The (n_outputs, n_rows) sum of the scores of some networks, which are stacked along the first axis."""
    scores = np.zeros((shape.n_outputs, n_rows))
    _add_scores(scores, networks, features, tables, codes, make_activations(shape, COLUMN_MULTIPLE, float))
    return scores


@helper
def compute_gate(sums: Vector) -> Vector:
    gate = sums * GATE_SLOPE + 0.5
    return where(gate < 0, 0, where(gate > 1, 1, gate))


@helper
def propagate(weights: Array, activations: Activations, n_rows: int) -> None:
    """From the inputs of a batch's first `n_rows`, a multiple of `ROW_MULTIPLE`, to their scores."""
    below = activations.inputs
    start = 0
    stop = len(below)
    for layer in range(len(activations.sums)):
        sums = activations.sums[layer, :n_rows]
        multiply(sums, below, weights[start:stop], TRANSPOSED if layer == 0 else AS_IT_IS)
        below = activations.units[layer, :n_rows]
        for place in range(0, sums.size, LANES):
            received = load(sums, place, LANES)
            store(below, place, received * compute_gate(received))
        start = stop
        stop += weights.shape[1]
    transpose(activations.last_units, below)
    multiply(activations.scores, weights[start:], activations.last_units, AS_IT_IS)


@kernel
def _add_scores(
    scores: Floats,
    networks: Floats,
    features: Int64s,
    tables: Float32s,
    codes: UInt8s,
    activations: Activations,
) -> None:
    n_outputs, n_rows = scores.shape
    batch_size = activations.inputs.shape[1]
    n_codes = tables.shape[1]
    for start in range(0, n_rows, batch_size):
        n_batch_rows = min(batch_size, n_rows - start)
        for term in range(len(features)):
            first_code = features[term] * codes.shape[1] + start
            for row in range(n_batch_rows):
                code = min(peek(codes, first_code + row), n_codes - 1)
                poke(activations.inputs, term * batch_size + row, peek(tables, term * n_codes + code))
        for network in range(len(networks)):
            propagate(networks[network], activations, n_batch_rows + -n_batch_rows % ROW_MULTIPLE)
            for output in range(n_outputs):
                for row in range(n_batch_rows):
                    scores[output, start + row] += activations.scores[output, row]
