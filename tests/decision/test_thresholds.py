import numpy as np
import pytest
from scipy.stats import norm

from oddsmith import InputError, Policy
from oddsmith.decision import find_threshold


def every_point(y, scores, weights):
    for threshold in np.unique(scores[weights > 0]):
        true, false = (weights[(scores >= threshold) & (y == label)].sum() for label in (1, 0))
        rates = true / weights[y == 1].sum(), false / weights[y == 0].sum(), true / (true + false)
        yield dict(zip(("sensitivity", "false_positive_rate", "precision"), rates, strict=True))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("name", ["sensitivity", "false_positive_rate", "precision"])
def test_the_search_matches_brute_force(name, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(40) % 2
    scores, target = rng.normal(2 * y).round(1), rng.integers(3, 9) / 10
    weights = rng.integers(0, 4, 40) if seed % 2 else np.ones(40)
    side = -1 if name == "false_positive_rate" else 1
    meeting = [point for point in every_point(y, scores, weights) if side * (point[name] - target) >= 0]
    first = -1 if name == "sensitivity" else 1
    best = max(meeting, key=lambda point: (first * point["sensitivity"], -point["false_positive_rate"]))
    found = find_threshold(y, scores, sample_weight=weights * 1e-6, **{name: target})
    assert {rate: getattr(found, rate) for rate in best} == pytest.approx(best)


def test_the_search_is_not_on_a_grid():
    p = np.append(np.linspace(0.001, 0.002, 1000), 0.99)
    found = find_threshold(p > 0.0015, p, sensitivity=1)
    assert (found.threshold, found.false_positive_rate) == (p[p > 0.0015].min(), 0)


def test_text_labels_take_a_positive_class():
    found = find_threshold(["ok", "fraud", "ok", "fraud"], [1, 5, 2, 6], precision=1, positive="fraud")
    assert found.threshold == 5


@pytest.mark.parametrize(
    ("name", "target"), [("sensitivity", 0.9), ("false_positive_rate", 0.1), ("precision", 0.7)]
)
def test_the_guarantee_holds_in_the_population_and_the_plain_search_does_not(name, target):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    missed = {None: 0, 0.9: 0}
    for _ in range(300):
        scores = rng.normal(2 * (labels := rng.choice(y, 400)))
        for confidence in missed:
            threshold = find_threshold(labels, scores, confidence=confidence, **{name: target}).threshold
            true, false = norm.sf([threshold - 2, threshold])
            slack = {"sensitivity": true - target, "precision": true / (true + false) - target}
            missed[confidence] += slack.get(name, target - false) < 0
    assert missed[0.9] <= 38
    assert missed[None] > 75


def test_a_guaranteed_threshold_keeps_tied_negatives_out_of_a_policy():
    p, y = np.repeat([0.1, 0.3, 0.8], 100), np.repeat([0, 0, 1], 100)
    found = find_threshold(y, p, false_positive_rate=0.1, confidence=0.95)
    assert (Policy.at_threshold(found.threshold).choose(p) == y).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"sensitivity": 0.9, "precision": 0.5}, "exactly one"),
        ({"sensitivity": 90}, "at most 1"),
        ({"precision": 0.9}, "the highest is 0.5"),
        ({"false_positive_rate": 0}, "no threshold finds a positive"),
        ({"sensitivity": 0.95, "confidence": 0.95}, "at least 59 positive rows"),
        ({"sensitivity": 1, "confidence": 0.95}, "below 1"),
        ({"precision": 0.9, "confidence": 0.95}, "cannot guarantee"),
        ({"sensitivity": 0.1, "confidence": 0.5, "sample_weight": [1, 2, 3, 4]}, "equal weight"),
    ],
)
def test_impossible_targets_say_why(options, message):
    with pytest.raises(InputError, match=message):
        find_threshold([1, 0, 1, 0], [1, 2, 3, 4], **options)
