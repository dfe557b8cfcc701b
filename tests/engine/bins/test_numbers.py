"""The search for the bin of a number."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oddsmith.data.table import Table
from oddsmith.engine.bins.codes import MISSING, UNSEEN, allocate_codes
from oddsmith.engine.bins.numbers import NumberBins


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray, lambda X: X.repeat(2, axis=0)[::-2][::-1]])
@pytest.mark.parametrize("n_rows", [1, 63, 64, 1001])
@pytest.mark.parametrize("scale", [1, 1e-42, 1e38])
def test_a_code_counts_the_edges_below_its_value(dtype, arrange, n_rows, scale):
    rng, counts = np.random.default_rng(0), [0, 1, 2, 15, 16, 17, 31, 32, 63, 64, 127, 128, 240, 253]
    edges = [np.sort(rng.normal(size=count)) * scale for count in counts]
    edges[1][:] = -0.0
    near = [np.r_[e, np.nextafter(e, np.inf), np.nextafter(e, -np.inf), e * 1.01] for e in edges]
    with np.errstate(over="ignore"):
        X = np.column_stack(
            [rng.choice(np.r_[v, 0, -0.0, [np.nan, np.inf, -np.inf] * 3], n_rows) for v in near]
        ).astype(dtype)
    had_missing = np.arange(len(counts)) % 2 == 0
    bins = NumberBins(np.arange(len(counts)), np.array(counts), np.concatenate(edges), had_missing)
    expected = np.array([1 + np.searchsorted(e, x.astype(float)) for e, x in zip(edges, X.T, strict=True)])
    expected = np.where(np.isnan(X.T), np.where(had_missing, MISSING, UNSEEN)[:, None], expected)
    codes = allocate_codes(len(counts), n_rows + 3)
    assert bins.write_codes(Table(n_rows, arrange(X)), codes, 3) == np.count_nonzero(expected == UNSEEN)
    assert_array_equal(codes[:, 3 : n_rows + 3], expected)
    assert not codes[:, :3].any() and not codes[:, n_rows + 3 :].any()
    assert_array_equal(bins.find_codes(X.T.ravel(), np.arange(len(counts)).repeat(n_rows)), expected.ravel())
