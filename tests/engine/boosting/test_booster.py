"""Whole boosters against a plain Python grower, and against themselves on any number of threads."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.engine.boosting import base, roots
from oddsmith.engine.boosting import booster as booster_module
from oddsmith.engine.boosting.booster import ThreadedBooster
from oddsmith.engine.boosting.losses import EXPONENTIAL, LOGISTIC, SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.rounds import boost
from oddsmith.engine.jit.threads import ThreadPool


def fit(data, params, n_rounds=3, n_threads=1):
    with ThreadPool(n_threads) as pool:
        booster = ThreadedBooster(data.for_engine(), data.features, params, pool)
        booster.advance(n_rounds)
    return booster


def get_scores(booster, data):
    """The (n_outputs, n_rows) scores of all rows."""
    return data.base_scores + booster.get_tree_scores(np.arange(len(data.labels))).T


def assert_same(first, second, data):
    for name in "table", "splits", "gains", "values":
        assert_array_equal(getattr(first.get_trees(), name), getattr(second.get_trees(), name))
    assert_array_equal(get_scores(first, data), get_scores(second, data))
    assert_array_equal(first.losses, second.losses)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("params", "n_features", "n_outputs"),
    [
        (BoosterParams(LOGISTIC, max_depth=3), 5, 1),
        (BoosterParams(LOGISTIC, max_leaves=12, l2=2), 36, 1),
        (BoosterParams(LOGISTIC, learning_rate=2, max_leaves=7, max_depth=3, l2=0.1), 5, 1),
        (BoosterParams(EXPONENTIAL, max_leaves=6), 18, 1),
        (BoosterParams(LOGISTIC, max_depth=2, l2=1), 4, 3),
        (BoosterParams(SOFTMAX, learning_rate=0.7, max_leaves=5, l2=1), 4, 3),
    ],
)
def test_trees_are_those_of_the_plain_grower(params, n_features, n_outputs, is_sparse):
    data = reference.random_data(600, n_features, n_outputs, is_sparse=is_sparse)
    booster = fit(data, params)
    scores = get_scores(booster, data)
    assert_allclose(scores[:, data.training_weights > 0], reference.boost(data, params, 3), atol=1e-4)
    losses = reference.derivatives(params.loss, scores, data.labels)[0]
    means = [np.average(losses, weights=w) for w in (data.training_weights, data.validation_weights)]
    assert_allclose(booster.losses[-1], means, rtol=1e-5)


def test_one_compiled_kernel_serves_every_loss_and_type_of_number():
    data = reference.random_data(600, 5, 3)
    fit(data, BoosterParams(max_leaves=4))
    n_compiled = len(boost.signatures)
    fit(data, BoosterParams(EXPONENTIAL, learning_rate=1, max_leaves=np.int32(4), l2=1, subsample=1))
    fit(data, BoosterParams(SOFTMAX, np.float32(0.1), max_depth=np.int8(2), shared_trees=True, seed=2**63))
    assert len(boost.signatures) == n_compiled


def test_a_shared_tree_takes_a_step_for_each_class_in_each_leaf():
    data = reference.random_data(600, 5, 4)
    params = BoosterParams(SOFTMAX, max_leaves=6, l2=1, shared_trees=True)
    added = fit(data, params, 1).get_tree_scores(np.arange(600))
    steps, leaves = np.unique(added.round(5), axis=0, return_inverse=True)
    _, gradients, hessians = reference.derivatives(SOFTMAX, data.base_scores, data.labels)
    weights = data.training_weights[:, None] * (leaves[:, None] == np.arange(6))
    expected = np.vectorize(reference.compute_step)(gradients @ weights, hessians @ weights, params)
    assert_allclose(steps.T, expected, atol=1e-5)


def test_the_labels_of_validation_rows_change_no_tree():
    data = reference.random_data(600, 5)
    flipped = replace(data, labels=np.where(data.training_weights > 0, data.labels, 1 - data.labels))
    params = BoosterParams(max_leaves=8, subsample=0.5, by_gradient=True)
    assert_array_equal(get_scores(fit(data, params), data), get_scores(fit(flipped, params), data))


@pytest.fixture
def thread_counts(monkeypatch):
    """Use every thread of a pool, however small the table or busy the machine, and list the counts."""
    counts = []
    monkeypatch.setattr(booster_module, "_MIN_CODES_PER_THREAD", 1)
    monkeypatch.setattr(ThreadPool, "choose_n_threads", lambda pool, n: counts.append(n) or n)
    return counts


NOISY = BoosterParams(max_depth=2, subsample=0.5, feature_fraction=0.5, threshold_noise=1, feature_noise=1)


@pytest.mark.parametrize("n_threads", [2, 3, 8])
@pytest.mark.parametrize(
    ("params", "n_features", "n_outputs", "is_sparse"),
    [
        (BoosterParams(max_leaves=6, min_rows=900), 5, 1, False),
        (NOISY, 70, 1, False),
        (BoosterParams(max_leaves=6, subsample=0.5, by_gradient=True), 40, 1, True),
        (BoosterParams(SOFTMAX, max_leaves=3, shared_trees=True), 5, 4, False),
        (BoosterParams(SOFTMAX, max_depth=1), 17, 3, False),
    ],
)
def test_any_number_of_threads_grows_the_same_trees(
    thread_counts, params, n_features, n_outputs, is_sparse, n_threads
):
    data = reference.random_data(9000, n_features, n_outputs, is_sparse=is_sparse)
    assert_same(fit(data, params, 2), fit(data, params, 2, n_threads), data)
    assert thread_counts[-1] == n_threads


@pytest.mark.parametrize(("n_threads", "n_features"), [(5, 5), (13, 40), (64, 20)])
@pytest.mark.parametrize(
    "params", [BoosterParams(max_leaves=24, min_rows=400), BoosterParams(max_depth=4, min_rows=50)]
)
def test_a_large_team_that_splits_several_nodes_at_once_grows_the_same_trees(
    thread_counts, params, n_threads, n_features
):
    data = reference.random_data(40_000, n_features)
    assert_same(fit(data, params, 1), fit(data, params, 1, n_threads), data)
    assert thread_counts[-1] == n_threads


@pytest.mark.parametrize("n_threads", [1, 2])
def test_scores_are_the_same_whether_the_rows_are_routed_or_read_from_the_leaves(thread_counts, n_threads):
    data = reference.random_data(80_000, 3, 2)
    data = replace(data, weights=data.weights + 1, is_validation=np.zeros(80_000, bool))
    params = BoosterParams(max_leaves=9)
    from_leaves = fit(data, params, 2, n_threads)
    routed = fit(data, params, 0)
    routed.resume(from_leaves.get_trees())
    assert_array_equal(get_scores(from_leaves, data), get_scores(routed, data))


@pytest.mark.parametrize(("n_threads", "n_features", "n_outputs"), [(1, 3, 7), (3, 37, 11)])
def test_building_all_roots_at_once_changes_nothing(
    thread_counts, monkeypatch, n_threads, n_features, n_outputs
):
    data = reference.random_data(9000, n_features, n_outputs)
    params = BoosterParams(SOFTMAX, max_leaves=4, subsample=0.9, by_gradient=True)
    one_by_one = fit(data, params, 2)
    monkeypatch.setattr(roots, "_MIN_ROWS_PER_THREAD", 1)
    at_once = fit(data, params, 2, n_threads)
    assert [len(booster._roots) for booster in (one_by_one, at_once)] == [0, n_outputs]
    assert_same(one_by_one, at_once, data)


def test_the_number_of_threads_may_change_between_rounds(thread_counts, monkeypatch):
    data = reference.random_data(9000, 20)
    alone = fit(data, BoosterParams(max_leaves=5))
    counts = iter([3, 1, 2])
    monkeypatch.setattr(base, "_CODES_PER_CALL", 1)
    monkeypatch.setattr(ThreadPool, "choose_n_threads", lambda pool, n: next(counts))
    assert_same(fit(data, BoosterParams(max_leaves=5), n_threads=3), alone, data)


@pytest.mark.parametrize("n_threads", [1, 3, 7])
@pytest.mark.parametrize("n_bytes", [0, 70_000, 200_000])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_running_out_of_histogram_slots_changes_nothing(
    thread_counts, monkeypatch, n_bytes, n_threads, is_sparse
):
    data = reference.random_data(9000, 20, is_sparse=is_sparse)
    params = BoosterParams(max_leaves=20, min_rows=150)
    unlimited = fit(data, params, 1)
    monkeypatch.setattr(booster_module, "_MAX_HISTOGRAM_BYTES", n_bytes)
    assert_same(fit(data, params, 1, n_threads), unlimited, data)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_booster_resumes_from_trees_of_any_size(is_sparse):
    data = reference.random_data(3000, 8, is_sparse=is_sparse)
    params = BoosterParams(max_leaves=400, subsample=0.9)
    whole = fit(data, params)
    resumed = fit(data, params, 0)
    resumed.resume(fit(data, params, 2).get_trees())
    resumed.advance(1)
    assert whole.get_trees().table[:, 0].min() > 255
    assert_array_equal(get_scores(resumed, data), get_scores(whole, data))
