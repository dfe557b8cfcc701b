"""The networks' score for a lone row, which `fixed_point` would pad to a strip of rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int64s, UInt8s
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.simd import cast, full, load, store
from oddsmith.engine.neural.fixed_point import activate
from oddsmith.engine.neural.layers import Shape
from oddsmith.engine.neural.matrices import COLUMN_MULTIPLE


def bind_networks(
    scores: Floats,
    base_score: Floats,
    factor: float,
    shape: Shape,
    networks: Float32s,
    features: Int64s,
    tables: Float32s,
    codes: UInt8s,
) -> Callable[[], None]:
    """Make a call that writes the base score plus `factor` times the sum of the networks' scores."""
    signals = aligned(shape.first_output_row + shape.width, np.float64)
    signals[shape.n_inputs] = 1
    layout = shape.first_hidden_row, shape.depth
    return partial(_score, scores, base_score, factor, networks, *layout, features, tables, codes, signals)


@kernel
def _score(
    scores: Floats,
    base_score: Floats,
    factor: float,
    networks: Float32s,
    first_hidden_row: int,
    depth: int,
    features: Int64s,
    tables: Float32s,
    codes: UInt8s,
    signals: Floats,
) -> None:
    """`signals` has the inputs and then each layer's units, so entry k multiplies row k of the weights."""
    n_networks, n_rows, width = networks.shape
    n_codes = tables.shape[1]
    for term in range(len(features)):
        code = min(peek(codes, peek(features, term)), n_codes - 1)
        poke(signals, term, peek(tables, term * n_codes + code))
    for output in range(len(base_score)):
        poke(scores, output, 0)
    for network in range(n_networks):
        first_row = network * n_rows
        start = 0
        stop = first_hidden_row
        for _ in range(depth):
            for unit in range(0, width, COLUMN_MULTIPLE):
                sums = full(0.0, COLUMN_MULTIPLE)
                for row in range(start, stop):
                    weights = load(networks, (first_row + row) * width + unit, COLUMN_MULTIPLE)
                    sums += cast(weights, signals.dtype) * peek(signals, row)
                store(signals, stop + unit, activate(sums))
            start = stop
            stop += width
        for output in range(len(base_score)):
            score = 0.0
            for unit in range(width):
                score += peek(signals, start + unit) * peek(
                    networks, (first_row + start + output) * width + unit
                )
            poke(scores, output, peek(scores, output) + score)
    for output in range(len(base_score)):
        poke(scores, output, peek(base_score, output) + factor * peek(scores, output))
