"""Every way from codes to scores, on random trees, against a recursive walk."""

from itertools import pairwise

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.arrays import Trees
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.trees import TreeEnsemble

N_FEATURES = 6
BINNING = Binning(  # a whole number is its own code, and NaN is 0
    NumberBins.from_edges(range(N_FEATURES), [np.arange(1.5, 254)] * N_FEATURES),
    (),
)
SIZES = [0, 1, 7, 15, 16, 31, 32, 63, 64, 0, 127, 128, 255, 256, 700]  # each side of every size in `lookup`


def make_ensemble(trees, n_outputs):
    left_fractions = np.random.default_rng(0).random(len(trees.splits), np.float32)
    return TreeEnsemble(BINNING, trees, np.zeros(n_outputs), left_fractions)


def random_codes(n_rows):
    return np.random.default_rng(n_rows).integers(255, size=(N_FEATURES, n_rows), dtype=np.uint8)


def as_values(codes):
    return np.where(codes, codes, np.nan).T


@pytest.mark.parametrize("has_unseen", [False, True])
@pytest.mark.parametrize("n_rows", [1, 5, 256, 600])
@pytest.mark.parametrize(("width", "n_outputs"), [(1, 1), (1, 3), (3, 3)])
def test_routing_and_walking(width, n_outputs, n_rows, has_unseen):
    trees, plain_trees = reference.random_trees(SIZES, N_FEATURES, width, n_outputs)
    codes = random_codes(n_rows)
    if has_unseen:
        codes[0, ::2] = codes[1:, ::7] = UNSEEN
    ensemble = make_ensemble(trees, n_outputs)
    expected = reference.score(plain_trees, codes, ensemble.left_fractions, n_outputs)
    assert_allclose(ensemble.score_codes(reference.pad_codes(codes), n_rows, has_unseen), expected, atol=1e-9)


def test_left_fractions_are_the_training_weight_that_goes_left():
    trees, plain_trees = reference.random_trees([0, 5, 300, 9], N_FEATURES, 1, 1)
    codes = random_codes(3000)
    weights = np.random.default_rng(0).uniform(500, 1500, 3000)
    table = Table(3000, as_values(codes))
    fractions = TreeEnsemble.from_rows(
        BINNING, trees, np.zeros(1), table, weights, ThreadPool(1)
    ).left_fractions
    for root, _, _ in plain_trees:
        totals = [(node, arrived.sum()) for node, arrived in reference.walk(root, codes, fractions, weights)]
        for (node, weight), (_, left_weight) in pairwise(totals):
            if node.children and weight:
                assert fractions[node.number] == pytest.approx(left_weight / weight, abs=0.01)


def test_dropping_unused_edges_moves_no_row():
    trees, plain_trees = reference.random_trees([40, 40], N_FEATURES, 1, 1)
    codes = random_codes(5000)
    table = Table(5000, as_values(codes))
    ensemble = TreeEnsemble.from_rows(BINNING, trees, np.zeros(1), table, None, ThreadPool(1))
    assert len(ensemble.binning.numbers.edges) <= 80
    new_codes = ensemble.bin_rows(ScoringBatch(table, ensemble.used_columns)).codes
    expected = reference.score(plain_trees, codes, ensemble.left_fractions, 1)
    assert_allclose(ensemble.score_codes(new_codes, 5000, False), expected)


def test_slices_of_trees_concatenate_to_the_whole():
    trees, _ = reference.random_trees([3, 0, 5, 2], N_FEATURES, 2, 3)
    joined = Trees.concatenate([trees.slice(0, 1), trees.slice(1, 1), trees.slice(1, 4)])
    for found, expected in zip(joined.packed, trees.packed, strict=True):
        assert_array_equal(found, expected)
