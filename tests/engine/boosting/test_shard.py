"""The losses, gradients and sampling at the start of a round, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.engine.boosting import shard as shards
from oddsmith.engine.boosting.losses import EXPONENTIAL, LOGISTIC, SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.shard import FIXED_POINT_SCALE, GRADIENT_SIZES, choose_scale, quantize
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.layout import make_layout

LOSSES = [(LOGISTIC, 1), (EXPONENTIAL, 1), (LOGISTIC, 3), (EXPONENTIAL, 3), (SOFTMAX, 4)]


@reference.uncached_kernel
def run_quantize(shard, this_round, outputs):
    return choose_scale(this_round, outputs)[0], quantize(shard, this_round, outputs, True)


def start_round(data, params, key=0):
    """The shard, its loss sums, the first score's rounded (gradients, hessians), and the sampled rows."""
    shard = shards.make_shard(data.for_engine(), make_layout(data.features), 0, ThreadPool(1))
    shard_sums = np.zeros((1, GRADIENT_SIZES + len(data.base_scores)), np.int64)
    shards.update_and_sum(shard, params.make_round_params(0), 0, shard_sums[0])
    round_params = params.make_round_params(int(np.count_nonzero(data.training_weights)))
    this_round = shards.Round(round_params, shard_sums, np.uint64(key))
    scale, (total, n_sampled) = run_quantize(shard, this_round, np.zeros(1, np.int64))
    grad_hess = shard.grad_hess[: len(data.labels)]
    assert total == grad_hess.sum()
    rounded = np.array([grad_hess >> 32, grad_hess & 0xFFFFFFFF]) / scale
    return shard, shard_sums[0] / FIXED_POINT_SCALE, rounded, shard.row_indices[0, :n_sampled]


def test_rows_and_weights_are_counted_by_role():
    data = reference.random_data(700, 2)
    n_training_rows, *weights = shards.count_rows_and_weights(data.for_engine())
    assert n_training_rows == np.count_nonzero(data.training_weights)
    assert_allclose(
        np.divide(weights, FIXED_POINT_SCALE),
        [data.training_weights.sum(), data.validation_weights.sum()],
        rtol=1e-5,
    )


@pytest.mark.parametrize(("loss", "n_outputs"), LOSSES)
@pytest.mark.parametrize("score_scale", [1, 20])
def test_losses_and_gradients(loss, n_outputs, score_scale):
    data = reference.random_data(700, 2, n_outputs)
    data = replace(data, base_scores=data.base_scores * score_scale)
    shard, loss_sums, _, _ = start_round(data, BoosterParams(loss))
    losses, gradients, _ = reference.derivatives(loss, data.base_scores, data.labels)
    assert_allclose(shard.gradients[:, :700], gradients, rtol=1e-5, atol=1e-15)
    sizes = np.abs(gradients) @ data.training_weights
    assert_allclose(
        loss_sums,
        [losses @ data.training_weights, losses @ data.validation_weights, 0, 0, 0, *sizes],
        rtol=1e-5,
    )


@pytest.mark.parametrize(("loss", "n_outputs"), LOSSES)
def test_a_base_score_predicts_the_prevalence(loss, n_outputs):
    class_totals = np.arange(1.0, max(2, n_outputs) + 1)
    prevalence = (class_totals / class_totals.sum())[-n_outputs:]
    base_score = loss.base_score(class_totals)
    assert_allclose(loss.inverse_link(base_score[None])[0], prevalence)
    assert_allclose(loss.link(prevalence), base_score, atol=1e-12)


@pytest.mark.parametrize(("loss", "n_outputs"), LOSSES)
def test_huge_scores_overflow_nothing(loss, n_outputs):
    data = reference.random_data(700, 2, n_outputs)
    _, loss_sums, rounded, _ = start_round(
        replace(data, base_scores=data.base_scores * 1e5), BoosterParams(loss)
    )
    assert np.isfinite(rounded).all() and (rounded[1] <= np.abs(rounded[0]) + 1).all()
    assert (loss_sums[:2] > 0).all() and (loss_sums[GRADIENT_SIZES:] > 0).all()


@pytest.mark.parametrize(("loss", "n_outputs"), LOSSES)
def test_grad_hess_is_the_derivatives_rounded(loss, n_outputs):
    data = reference.random_data(700, 2, n_outputs)
    _, _, rounded, rows = start_round(data, BoosterParams(loss))
    _, gradients, hessians = reference.derivatives(loss, data.base_scores, data.labels)
    assert_allclose(rounded, np.array([gradients[0], hessians[0]]) * data.training_weights, atol=2e-6)
    assert_array_equal(rows, np.flatnonzero(data.training_weights))


def test_rare_events_keep_their_digits():
    data = reference.random_data(700, 2)
    data = replace(data, labels=np.zeros_like(data.labels), base_scores=data.base_scores - 14)
    _, gradients, hessians = reference.derivatives(LOGISTIC, data.base_scores, data.labels)
    rounded = start_round(data, BoosterParams())[2]
    assert_allclose(rounded, np.vstack([gradients, hessians]) * data.training_weights, rtol=1e-4)


@pytest.mark.parametrize("by_gradient", [False, True])
def test_sampling_takes_its_fraction_and_is_right_on_average(by_gradient):
    data = reference.random_data(700, 2)
    exact = start_round(data, BoosterParams())[2]
    params = BoosterParams(subsample=0.3, by_gradient=by_gradient)
    keys = np.random.default_rng(0).integers(2**63, size=2000)
    rounded, rows = zip(*(start_round(data, params, key)[2:] for key in keys), strict=True)
    assert np.mean(list(map(len, rows))) == pytest.approx(0.3 * np.count_nonzero(exact[1]), rel=0.01)
    assert_array_equal(rows[0], np.flatnonzero(rounded[0][1]))
    mean = np.mean(rounded, axis=0) / (1 if by_gradient else 0.3)
    assert_allclose(mean, exact, rtol=0.15, atol=0.05)
    assert mean[1].sum() == pytest.approx(exact[1].sum(), 0.005)
