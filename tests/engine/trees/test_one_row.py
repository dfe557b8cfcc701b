"""A lone row's score on random trees, against a recursive walk."""

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose

from oddsmith.engine.trees.one_row import RowTrees


@pytest.mark.parametrize(
    ("n_features", "largest"), [(6, 255), (40, 9), (65, 9), (256, 99), (300, 99), (6, 256)]
)
@pytest.mark.parametrize(("width", "n_outputs"), [(1, 1), (1, 3), (2, 3)])
def test_a_lone_row_reaches_its_leaves(n_features, largest, width, n_outputs):
    trees, plain_trees = reference.random_trees([3, 0, 5] * 90 + [largest], n_features, width, n_outputs)
    rows = np.random.default_rng(0).integers(255, size=(n_features, 5), dtype=np.uint8)
    base_score = np.arange(n_outputs) + 0.5
    expected = reference.score(plain_trees, rows, np.zeros(len(trees.splits)), n_outputs).T + base_score
    scores = np.zeros((n_outputs, 1))
    codes = np.zeros(300, np.uint8)
    write_scores = RowTrees(trees, base_score).bind(scores, codes)
    for row, wanted in zip(rows.T, expected, strict=True):
        codes[:n_features] = row
        write_scores()
        assert_allclose(scores[:, 0], wanted, atol=1e-9)
