"""Rounded trees, against the same trees with all their digits."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.core import storage
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.trees.arrays import Trees
from oddsmith.model.components.trees import TreeEnsemble
from oddsmith.training.rounding import MAX_SCORE_ERROR, round_ensemble

CODES = reference.pad_codes(np.random.default_rng(0).integers(255, size=(6, 2000), dtype=np.uint8))


@pytest.fixture(scope="module")
def ensemble():
    rng = np.random.default_rng(0)
    trees, _ = reference.random_trees(rng.integers(25, size=1000), 6, 1, 1)
    trees = replace(trees.scale(0.003), gains=rng.random(len(trees.gains), np.float32))
    binning = Binning(NumberBins.from_edges(range(6), [np.arange(1.5, 254)] * 6), ())
    return TreeEnsemble(binning, trees, np.zeros(1), rng.beta(0.3, 0.3, len(trees.gains)).astype("f4"))


def measure_errors(ensemble):
    return round_ensemble(ensemble).score_codes(CODES, 2000, False) - ensemble.score_codes(CODES, 2000, False)


def test_scores_gains_and_fractions_hardly_move(ensemble):
    assert 0 < np.sqrt(np.mean(measure_errors(ensemble) ** 2)) < 1.5 * MAX_SCORE_ERROR
    rounded = round_ensemble(ensemble)
    assert_allclose(rounded.compute_gains(6), ensemble.compute_gains(6), rtol=1e-6)
    assert_allclose(rounded.left_fractions, ensemble.left_fractions, rtol=0, atol=1 / 64)
    for side in lambda fractions: fractions, lambda fractions: 1 - fractions:
        assert_allclose(side(rounded.left_fractions), side(ensemble.left_fractions), rtol=0.25, atol=1e-6)


def test_values_below_the_step_still_add_up(ensemble):
    one_tree = ensemble.slice_trees(0, 1)
    tiny = replace(one_tree.trees, values=np.where(one_tree.trees.values > 0, 2e-5, -1e-5).astype("f4"))
    fractions = np.tile(one_tree.left_fractions, 3000)
    copies = replace(ensemble, trees=Trees.concatenate([tiny] * 3000), left_fractions=fractions)
    assert np.abs(measure_errors(copies)).max() < MAX_SCORE_ERROR  # of scores of 0.06 and -0.03


def test_the_leaves_of_a_tree_keep_their_order(ensemble):
    owners = np.arange(len(ensemble.trees)).repeat(ensemble.trees.table[:, 0] + 1)
    order = np.lexsort([ensemble.trees.values, owners])
    rises = np.diff(round_ensemble(ensemble).trees.values[order])
    assert (rises[np.diff(owners) == 0] >= 0).all()


def test_the_file_is_small_and_holds_the_same_trees(ensemble, tmp_path):
    rounded = round_ensemble(ensemble)
    storage.write(tmp_path / "trees.odds", rounded)
    assert (tmp_path / "trees.odds").stat().st_size < 5 * len(rounded.trees.splits)
    opened = storage.read(tmp_path / "trees.odds")
    for found, expected in zip(opened.trees.packed, rounded.trees.packed, strict=True):
        assert_array_equal(found, expected, strict=True)
    assert_array_equal(opened.left_fractions, rounded.left_fractions, strict=True)
