"""A batch's scores, with and without unseen values, against a recursive walk."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.trees.arrays import Trees
from oddsmith.engine.trees.scoring import TreeScorer

N_FEATURES = 10
# For each case, the features and rows that are unseen.
CASES = {
    "one column": [np.s_[3]],
    "most columns": [np.s_[2:]],
    "all columns": [np.s_[:]],
    "a few rows": [np.s_[4, ::100]],
    "three common patterns, and some rare ones": [np.s_[0, ::3], np.s_[8:, 1::3], np.s_[1:5, ::97]],
    "scattered": [np.random.default_rng(0).random((N_FEATURES, 1700)) < 0.3],
}


def draw_codes(n_rows):
    return np.random.default_rng(n_rows).integers(255, size=(N_FEATURES, n_rows), dtype=np.uint8)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("width", "n_outputs"), [(1, 1), (2, 3)])
def test_an_unseen_value_goes_down_both_sides(case, width, n_outputs):
    trees, plain_trees = reference.random_trees([0, 1, 2, 3, 8, 20, 63, 200], N_FEATURES, width, n_outputs)
    fractions = np.random.default_rng(0).random(len(trees.splits), np.float32)
    fractions[::9] = np.arange(len(fractions[::9])) % 2
    codes = draw_codes(1700)
    for place in CASES[case]:
        codes[place] = UNSEEN
    scorer = TreeScorer(trees, fractions, n_outputs)
    scores = scorer.score(reference.pad_codes(codes), 1700, True)
    assert_allclose(scores, reference.score(plain_trees, codes, fractions, n_outputs), rtol=0, atol=1e-13)
    assert_allclose(
        scorer.score(reference.pad_codes(codes[:, :3]), 3, True), scores[:, :3], rtol=0, atol=1e-13
    )


@pytest.mark.parametrize("n_rows", [0, 255, 257, 513, 1025])
def test_many_trees_do_not_overflow_the_sums(n_rows):
    """Every byte of a leaf is 0 or 255, and nearly every row reaches the leaf of 255s."""
    trees, _ = reference.random_trees([1] * 600, N_FEATURES, 1, 1)
    splits = trees.splits.copy()
    splits[:, :3] = 0
    trees = replace(trees, splits=splits, values=np.tile(np.float32([0, 2**24 - 1]), 600))
    codes = draw_codes(n_rows)
    scores = TreeScorer(trees, np.zeros(600, np.float32), 1).score(reference.pad_codes(codes), n_rows, False)
    assert_array_equal(scores[0], np.where(codes[0] > 0, 600 * (2**24 - 1), 0))


@pytest.mark.parametrize("factor", [0, 1e-30, 1e30])
def test_values_may_be_of_any_size(factor):
    trees, plain_trees = reference.random_trees([5, 70], N_FEATURES, 1, 1)
    fractions = np.zeros(75, np.float32)
    codes = draw_codes(50)
    scores = TreeScorer(trees.scale(factor), fractions, 1).score(reference.pad_codes(codes), 50, False)
    assert_allclose(scores, factor * reference.score(plain_trees, codes, fractions, 1), atol=1e-6 * factor)


def test_no_trees_score_zero():
    scorer = TreeScorer(Trees.concatenate([]), np.zeros(0, np.float32), 2)
    assert_array_equal(scorer.score(reference.pad_codes(draw_codes(9)), 9, True), np.zeros((2, 9)))
