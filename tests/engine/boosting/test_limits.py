"""The limits that need a node's weight, and the out-of-bag losses, against plain Python."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.engine.boosting import booster as booster_module
from oddsmith.engine.boosting.booster import ThreadedBooster
from oddsmith.engine.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.jit.random import hash_keys, random_uniforms
from oddsmith.engine.jit.simd import arange, store
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.records import WeightLimits


def fit(data, params, n_rounds, n_threads=1):
    with ThreadPool(n_threads) as pool:
        booster = ThreadedBooster(data.for_engine(), data.features, params, pool)
        booster.advance(n_rounds)
    return booster


def get_scores(booster, data):
    return data.base_scores + booster.get_tree_scores(np.arange(len(data.labels))).T


def grow_and_prune(data, gradients, hessians, params, rows, depth=0):
    """The leaves of the best subtree over some rows, and its impurity plus `ccp_alpha` for each leaf."""
    weights = data.training_weights.astype(float)
    limits = params.weight_limits

    def compute_impurity(rows):
        errors = gradients[rows] - np.average(gradients[rows], weights=weights[rows])
        return weights[rows] @ errors**2 / weights.sum()

    as_leaf = [rows], compute_impurity(rows) + limits.ccp_alpha
    sums = (gradients * weights)[rows], (hessians * weights)[rows]
    _, left = reference.find_best_split(data.codes[:, rows], data.features, *sums, params.l2)
    if left is None or depth == params.max_depth:
        return as_leaf
    sides = rows[left], rows[~left]
    if compute_impurity(rows) - sum(map(compute_impurity, sides)) < limits.min_decrease:
        return as_leaf
    leaves, costs = zip(
        *(grow_and_prune(data, gradients, hessians, params, side, depth + 1) for side in sides), strict=True
    )
    return as_leaf if limits.ccp_alpha and as_leaf[1] <= sum(costs) else (leaves[0] + leaves[1], sum(costs))


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("params", "n_outputs"),
    [
        (BoosterParams(LOGISTIC, max_depth=4, l2=1, weight_limits=WeightLimits(min_decrease=0.002)), 1),
        (BoosterParams(LOGISTIC, max_depth=4, l2=1, weight_limits=WeightLimits(ccp_alpha=0.003)), 1),
        (BoosterParams(SOFTMAX, max_depth=4, l2=1, weight_limits=WeightLimits(0.0, 0.001, 0.003)), 3),
    ],
)
def test_weak_splits_are_left_out_as_in_a_plain_grower(params, n_outputs, is_sparse):
    data = reference.random_data(600, 5, n_outputs, is_sparse=is_sparse)
    weights = data.training_weights
    training_rows = np.flatnonzero(weights)
    scores = data.base_scores.copy()
    n_leaves = []
    for _ in range(3):
        _, *derivatives = reference.derivatives(params.loss, scores, data.labels)
        for own_scores, gradients, hessians in zip(scores, *derivatives, strict=True):
            leaves, _ = grow_and_prune(data, gradients, hessians, params, training_rows)
            n_leaves.append(len(leaves))
            for rows in leaves:
                sums = weights[rows] @ gradients[rows], weights[rows] @ hessians[rows]
                own_scores[rows] += reference.compute_step(*sums, params)

    booster = fit(data, params, 3)
    trees = booster.get_trees()
    trees.check_links()
    assert_array_equal(trees.table[:, 0] + 1, n_leaves)
    assert 2 < np.mean(n_leaves) < 12
    assert_allclose(get_scores(booster, data)[:, training_rows], scores[:, training_rows], atol=1e-4)
    routed = fit(data, params, 0)
    routed.resume(trees)
    assert_array_equal(get_scores(routed, data), get_scores(booster, data))


@pytest.mark.parametrize("fraction", [0.004, 0.05, 0.3])
def test_no_leaf_is_lighter_than_its_fraction_of_the_weight(fraction):
    data = reference.random_data(3000, 5)
    data = replace(data, weights=data.weights**4)
    booster = fit(data, BoosterParams(weight_limits=WeightLimits(min_fraction=fraction)), 1)
    _, leaves = np.unique(booster.get_tree_scores(np.arange(3000)).round(6), return_inverse=True)
    shares = np.bincount(leaves.ravel(), data.training_weights) / data.training_weights.sum()
    assert fraction <= shares.min()
    assert np.median(shares) < 2 * fraction  # and the tree goes on while there is room


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(booster_module, "_MIN_CODES_PER_THREAD", 1)
    monkeypatch.setattr(ThreadPool, "choose_n_threads", lambda pool, n: n)
    data = reference.random_data(9000, 5)
    limits = WeightLimits(min_fraction=0.02, min_decrease=1e-4, ccp_alpha=4e-4)
    params = BoosterParams(max_leaves=24, subsample=0.7, scores_out_of_bag=True, weight_limits=limits)
    alone, team = fit(data, params, 2), fit(data, params, 2, n_threads=5)
    for name in "table", "splits", "gains", "values":
        assert_array_equal(getattr(alone.get_trees(), name), getattr(team.get_trees(), name))
    assert_array_equal(alone.compute_out_of_bag_losses(0, 2), team.compute_out_of_bag_losses(0, 2))


@reference.uncached_kernel
def fill_with_draws(draws, key):
    for row in range(0, len(draws), 16):
        store(draws, row, random_uniforms(key, arange(16) + row))


@pytest.mark.parametrize(("loss", "n_outputs"), [(LOGISTIC, 1), (SOFTMAX, 3)])
def test_out_of_bag_losses_are_of_the_rows_that_the_round_did_not_see(loss, n_outputs):
    data = reference.random_data(640, 5, n_outputs)
    params = BoosterParams(loss, max_depth=3, subsample=0.6, scores_out_of_bag=True, seed=5)
    draws = np.zeros(640, np.float32)
    fill_with_draws(draws, np.uint64(hash_keys(5, 3)))
    weights = data.training_weights * (draws >= 0.6)
    expected = []
    for n_rounds in 2, 3:
        booster = fit(data, params, n_rounds)
        losses = reference.derivatives(loss, get_scores(booster, data), data.labels)[0]
        expected.append([np.average(losses, weights=weights)])
    assert_allclose(booster.compute_out_of_bag_losses(2, 3), expected, rtol=1e-5)

    # The third round learns nothing from those rows' labels.
    relabelled = replace(data, labels=np.where(weights > 0, 0, data.labels))
    other = fit(relabelled, params, 0)
    other.resume(booster.get_trees(2))
    other.advance(1)
    assert_allclose(other.get_trees().values, booster.get_trees().values, atol=1e-4)
