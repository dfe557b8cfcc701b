"""Networks in integers, against NumPy in float64."""

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.engine.neural.fixed_point import UNIT_STEP, WEIGHT_STEP, IntegerNetworks, round_to_steps
from oddsmith.engine.neural.layers import Shape


def propagate(shape, networks, inputs, round_units):
    signals = np.column_stack([inputs, np.ones(len(inputs))])
    start = 0
    for stop in range(shape.first_hidden_row, shape.first_output_row + 1, shape.width):
        sums = round_units(np.minimum(signals @ networks[:, start : start + signals.shape[-1]], 127))
        signals = round_units(sums * np.clip(sums / 4 + 0.5, 0, 1))
        start = stop
    return (signals @ networks[:, start : start + shape.n_outputs].swapaxes(1, 2)).sum(axis=0).T


@pytest.mark.parametrize("input_scale", [1, 40])  # the second takes some units to their limit
@pytest.mark.parametrize("shape", [Shape(1, 32, 1, 1), Shape(7, 32, 2, 5), Shape(20, 64, 3, 4)])
def test_integers_give_the_same_bits_as_floats(shape, input_scale):
    rng = np.random.default_rng(0)
    trained = rng.normal(0, 0.25, (3, shape.n_rows, shape.width))
    networks = round_to_steps(trained.astype(np.float16), WEIGHT_STEP)
    tables = round_to_steps(rng.normal(0, input_scale, (shape.n_inputs, 30)).astype("f4"), UNIT_STEP)
    features = np.sort(rng.integers(6, size=shape.n_inputs))
    codes = rng.integers(40, size=(6, 70), dtype=np.uint8)
    inputs = np.take_along_axis(tables, np.minimum(codes[features], 29), axis=1).T

    scores = IntegerNetworks.from_floats(shape, networks, tables).score(
        features, reference.pad_codes(codes), 70
    )
    scores = scores[: shape.n_outputs]
    expected = propagate(shape, networks.astype(float), inputs, lambda x: np.floor(x * 256 + 0.5) / 256)
    assert_array_equal(scores, expected)
    unrounded = propagate(shape, trained, inputs, lambda x: x)
    assert_allclose(scores, unrounded, atol=0.01 * (1 + np.abs(scores).max()))
