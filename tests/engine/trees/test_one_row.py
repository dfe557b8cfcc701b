"""A lone row's score on random trees, against a recursive walk."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose

from oddsmith.engine.bins.numbers import NumberBins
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


def test_numbers_reach_the_leaves_of_their_codes():
    rng = np.random.default_rng(0)
    trees, plain_trees = reference.random_trees([0, 1, 30] * 30, 4, 1, 1)
    for root, _, _ in plain_trees:  # so that few splits lie past the last edge, and some in the middle
        for node, _ in reference.walk(root, np.zeros((4, 1), int), np.zeros(len(trees.splits)), 1):
            if node.children:
                node.split = trees.splits[node.number, :3] = rng.integers(4), *rng.integers(5, size=2)
    edges = [[], [-0.0], [-2.5, 0.0, 0.0, 5e-324, 7.0], [-np.inf, -1e308, -1.0, 1.0, 1e308, np.inf]]
    bins = NumberBins.from_edges(range(4), [np.array(each) for each in edges])
    near = np.r_[bins.edges, np.nextafter(bins.edges, np.inf), np.nextafter(bins.edges, -np.inf)]
    rows = rng.choice(np.r_[near, [np.nan, -np.nan] * 3], (4, 300))
    codes = np.where(np.isnan(rows), 0, list(map(np.searchsorted, edges, rows)) + np.int64(1))
    expected = reference.score(plain_trees, codes, np.zeros(len(trees.splits)), 1)[0]
    scores = np.zeros((1, 1))
    numbers = np.zeros(4)
    write_scores = RowTrees(trees, np.zeros(1), bins).bind(scores, numbers)
    for row, wanted in zip(rows.T, expected, strict=True):
        numbers[:] = row
        assert not write_scores()
        assert_allclose(scores[0, 0], wanted, atol=1e-9)

    complete = replace(bins, had_missing=np.arange(4) < 3)
    assert RowTrees(trees, np.zeros(1), complete).bind(scores, np.array([0, 0, 0, np.nan]))()
