from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from oddsmith import InputError, odds


@pytest.mark.parametrize(
    ("start", "updates", "probabilities"),
    [
        (log(1 / 4), [log(2), -log(3)], [1 / 5, 1 / 3, 1 / 7]),
        (log(2), [log(2)], [2 / 3, 4 / 5]),
        (log(5), [], [5 / 6]),
        (log(1 / 3), [log(2), log(3)], [1 / 4, 2 / 5, 2 / 3]),
        (log(4), [], [0.8]),
        (0, [-log(2)], [1 / 2, 1 / 3]),
    ],
)
def test_each_update_multiplies_the_odds(start, updates, probabilities):
    np.testing.assert_allclose(odds.to_probability(np.cumsum([start, *updates])), probabilities)
    for before, delta, after in zip(probabilities, updates, probabilities[1:], strict=False):
        assert odds.update(before, delta) == pytest.approx(after)
        assert odds.to_odds(before) * odds.multiplier(delta) == pytest.approx(odds.to_odds(after))


def test_tripled_odds_take_two_fifths_to_two_thirds():
    assert odds.update(0.4, log(3)) - 0.4 == pytest.approx(4 / 15)
    assert odds.from_odds(2) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("score", "threshold", "positive"),
    [
        (log(2), 0.75, False),
        (log(4), 0.75, True),
        (log(3), 0.75, True),
        (log(4), 0.85, False),
        (0, 0.4, True),
        (-log(2), 0.4, False),
        (0, 0.5, True),
    ],
)
def test_probabilities_and_scores_give_the_same_decision(score, threshold, positive):
    assert odds.classify(odds.to_probability(score), threshold) == positive
    assert (score >= odds.cutoff(threshold)) == positive


def test_a_score_at_the_cutoff_is_positive():
    thresholds = np.linspace(0.001, 0.999, 999)
    assert odds.cutoff(0.75) == pytest.approx(log(3))
    assert odds.classify(odds.to_probability(odds.cutoff(thresholds)), thresholds).all()
    assert not odds.classify(thresholds * (1 - 1e-12), thresholds).any()


def test_the_ends_as_thresholds():
    assert odds.classify([0, 0.5, 1], 0).tolist() == [True, True, True]
    assert odds.classify([0, 0.5, 1], 1).tolist() == [False, False, True]


def test_half_log_odds_are_doubled_first():
    assert odds.to_probability(log(2), scale="half_log_odds") == pytest.approx(0.8)
    assert odds.to_score(0.8, scale="half_log_odds") == pytest.approx(log(2))
    assert odds.multiplier(log(2), scale="half_log_odds") == pytest.approx(4)
    assert odds.update(0.5, log(2), scale="half_log_odds") == pytest.approx(0.8)


@pytest.mark.filterwarnings("error")
def test_extremes_keep_their_digits_and_raise_no_warning():
    scores = np.array([-np.inf, -1e300, -700, -40, 40, 700, 1e300, np.inf])
    np.testing.assert_allclose(odds.to_probability(scores), expit(scores), rtol=1e-14)
    np.testing.assert_allclose(odds.to_score([0, 1e-300, 1]), [-np.inf, log(1e-300), np.inf])
    assert odds.from_odds([0, np.inf]).tolist() == [0, 1]
    assert odds.update([0, 1], [500, -500]).tolist() == [0, 1]
    assert odds.multiplier([-1e4, 1e4]).tolist() == [0, np.inf]


@given(st.floats(-700, 15))
def test_a_score_comes_back_from_its_probability(score):
    assert odds.to_score(odds.to_probability(score)) == pytest.approx(score, abs=1e-8)


def test_softmax_agrees_with_scipy():
    scores = np.random.default_rng(0).normal(size=(50, 4)) * 300
    np.testing.assert_allclose(odds.softmax(scores), softmax(scores, axis=1))


def test_shapes_are_kept():
    assert isinstance(odds.to_probability(0), float)
    assert odds.update(np.full((2, 3), 0.5), [0, 1, 2]).shape == (2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: odds.to_probability([0, np.nan]), "NaN, first in row 1"),
        (lambda: odds.to_probability(1, scale="logodds"), "did you mean 'log_odds'"),
        (lambda: odds.to_probability("high"), "must hold numbers"),
        (lambda: odds.to_score([0.5, 12]), "12 in row 1, which is not a probability"),
        (lambda: odds.from_odds(-1), "for log odds use to_probability"),
        (lambda: odds.classify(0.5, 50), "threshold holds 50"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_class_codes_follow_the_threshold_or_the_likeliest_class():
    assert odds.to_class_codes(np.array([[0.8, 0.2], [0.9, 0.1]]), 0.2).tolist() == [1, 0]
    assert odds.to_class_codes(np.array([[0.3, 0.3, 0.4]])).tolist() == [2]


def test_softmax_takes_a_data_frame():
    logits = pd.DataFrame({"a": [0.0, 2.0], "b": [1.0, -1.0]})
    np.testing.assert_allclose(odds.softmax(logits), softmax(logits.to_numpy(), axis=1))
