"""A lone row's score on random trees, against a recursive walk."""

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose

from oddsmith.engine.trees.one_row import TreesInLanes, bind_trees


@pytest.mark.parametrize(
    ("n_features", "largest", "fits_lanes"),
    [(6, 255, True), (40, 9, True), (65, 9, True), (256, 99, True), (300, 99, False), (6, 256, False)],
)
@pytest.mark.parametrize(("width", "n_outputs"), [(1, 1), (1, 3), (2, 3)])
def test_a_lone_row_reaches_its_leaves(n_features, largest, fits_lanes, width, n_outputs):
    trees, plain_trees = reference.random_trees([3, 0, 5] * 90 + [largest], n_features, width, n_outputs)
    rows = np.random.default_rng(0).integers(255, size=(n_features, 5), dtype=np.uint8)
    base_score = np.arange(n_outputs) + 0.5
    expected = reference.score(plain_trees, rows, np.zeros(len(trees.splits)), n_outputs).T + base_score
    in_lanes = TreesInLanes.from_trees(trees, n_outputs)
    assert (in_lanes is not None) == fits_lanes
    scores = np.zeros((n_outputs, 1))
    codes = np.zeros(300, np.uint8)
    write_scores = bind_trees(scores, base_score, trees, in_lanes, codes)
    for row, wanted in zip(rows.T, expected, strict=True):
        codes[:n_features] = row
        write_scores()
        assert_allclose(scores[:, 0], wanted, atol=1e-9)
