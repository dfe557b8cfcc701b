"""The lookup of pairs of categories, against a dictionary."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Encoding, pair_keys


@pytest.mark.parametrize("n_categories", [1, 9, 400])  # the last are too many for a grid
def test_a_pair_finds_its_own_code_or_that_of_any_other(n_categories):
    rng = np.random.default_rng(0)
    known = rng.integers(-1, n_categories, (2, 50), np.int32)
    keys = np.unique(pair_keys(*known))
    encoding = Encoding((0, 1), keys, np.arange(len(keys) + 1, dtype=np.uint8)[None])
    rows = np.hstack([known, rng.integers(-1, n_categories + 3, (2, 500), np.int32)])
    places = {key: place for place, key in enumerate(keys.tolist())}
    expected = [places.get(key, len(keys)) for key in pair_keys(*rows).tolist()]
    assert_array_equal(encoding.codes[0, encoding.find_indices(Table(550, None, list(rows)))], expected)
