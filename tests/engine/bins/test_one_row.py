"""A lone row's derived features are those of the same row in a table."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oddsmith.data.row import Row
from oddsmith.data.schema import Column, Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.dates import DateFeatures
from oddsmith.engine.bins.differences import DifferenceFeatures
from oddsmith.engine.bins.ratios import ProductFeatures, RelativeFeatures

SCHEMA = Schema(
    (
        Column("a"),
        Column("b"),
        Column("c", "category", categories=("x", "y")),
        Column("d", "date", origin=19_000, time_zone="Europe/Berlin"),
    ),
    named=True,
)
PAIRS = np.array([[0, 1], [1, 0]])
TYPICAL = (np.array([0.3, 0, np.nan, 7]), np.array([1, -2, 3, np.nan]))
DATES = DateFeatures.for_column(SCHEMA, 3)


@pytest.mark.parametrize(
    "features",
    [
        DifferenceFeatures(PAIRS, np.array([0.1, -3.0])),
        *(ProductFeatures(PAIRS, np.array([[0, 0], [0.1, -3]]), is_ratio) for is_ratio in (False, True)),
        *(RelativeFeatures(np.array([[0, 2], [1, 2]]), TYPICAL, is_ratio) for is_ratio in (False, True)),
        DATES,
    ],
)
def test_a_lone_row_has_the_features_of_a_table(features):
    numbers = [0.0, -3.0, 0.7, 1e308, np.inf, np.nan]
    first, second, categories = np.array(list(product(numbers, numbers, range(-1, 3)))).T
    times = np.random.default_rng(0).uniform(-3e18, 1e18, len(first))
    times[:21] = [np.nan, *DATES.clock_changes[80:90], *(DATES.clock_changes[80:90] - 1000)]
    table = Table(len(first), None, [first, second, categories.astype(np.int32), times])
    row = Row(SCHEMA)
    out = np.zeros(len(features.sources))
    write = features.bind_row(row, out)
    for values, expected in zip(np.array(table.arrays).T, features.compute(table).T, strict=True):
        row.values[:] = values
        write()
        assert_array_equal(out, expected)
