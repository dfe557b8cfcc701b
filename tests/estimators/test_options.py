"""The options that both classifiers share, and those of the calibrated one."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, InputError, load

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "option",
    [
        {"n_jobs": 0},
        {"n_jobs": 1.5},
        {"random_state": -1},
        {"random_state": "seed"},
        {"time_limit": 0},
        {"class_weight": "balance"},
        {"class_weight": {2: 1}},
        {"class_weight": {1: -1}},
        {"monotonic_cst": [1]},
        {"monotonic_cst": {"x0": 2}},
        {"monotonic_cst": {"age": 1}},
        {"interaction_cst": ["x0", "x1"]},
        {"interaction_cst": [[0, 2]]},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(classifier, simple, option):
    with pytest.raises(InputError, match=next(iter(option))):
        classifier(**option).fit(*simple())


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        *(
            (GradientBoostingClassifier, option)
            for option in [
                {"loss": "logloss"},
                {"loss": "exponential"},
                {"n_estimators": 10.0},
                {"learning_rate": -0.1},
                {"learning_rate": np.nan},
                {"max_depth": 0},
                {"max_leaf_nodes": 1},
                {"min_samples_leaf": 0},
                {"min_samples_leaf": 2.0},
                {"min_samples_split": None},
                {"l2_regularization": -1},
                {"subsample": 0},
                {"sampling": "gradient"},
                {"max_features": "auto"},
                {"multiclass": "ova"},
                {"n_iter_no_change": 0},
                {"validation_fraction": 1},
                {"warm_start": "yes"},
                {"monotonic_cst": {"age": 1}},
            ]
        ),
        *(
            (CalibratedBoostingClassifier, option)
            for option in [
                {"effort": "balance"},
                {"calibration": "sigmoidal"},
                {"threshold": 50},
                {"threshold": 0.2},
                {"prevalence": 0.2},
                {"prevalence": [0.5, 0.5, 0.5]},
            ]
        ),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_an_option_that_is_wrong_or_does_not_suit_three_classes(mixed, kind, option):
    with pytest.raises(InputError, match=next(iter(option))):
        kind(**option).fit(*mixed(90, classes=3))


def test_a_misspelt_name_is_refused(classifier):
    with pytest.raises(TypeError, match="njobs"):
        classifier(njobs=2)
    with pytest.raises(ValueError, match="njobs"):
        classifier().set_params(njobs=2)


def test_a_failed_fit_leaves_the_fitted_model(classifier, simple):
    X, y = simple()
    model = classifier().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(InputError):
        model.fit(X[:, :1], 0 * y)
    assert_array_equal(model.predict_proba(X), before)


def test_options_survive_saving(classifier, mixed, tmp_path):
    options = {
        "class_weight": {np.int64(1): 2},
        "monotonic_cst": {"age": 1},
        "interaction_cst": [{"age"}, ("ward", "town")],
        "random_state": np.int32(5),
    }
    X, y = mixed(200)
    model = classifier(**options).fit(X, y)
    model.save(tmp_path / "model.odds")
    assert_array_equal(load(tmp_path / "model.odds").fit(X, y).predict_proba(X), model.predict_proba(X))


def test_an_offset_is_known_log_odds(classifier):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(8000, 2)), rng.normal(-1, 2, 8000)
    X[:, 1] += offset  # which the trees must not count a second time
    truth = expit(X[:, 0] + offset)
    y = rng.random(8000) < truth
    model = classifier().fit(X[:4000], y[:4000], offset=offset[:4000])
    assert np.abs(model.predict_proba(X[4000:], offset[4000:])[:, 1] - truth[4000:]).mean() < 0.04
    with pytest.raises(InputError, match="pass offset="):
        model.predict(X)


def test_an_offset_for_each_class(classifier):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(3000, 2)), rng.normal(0, 2, (3000, 3))
    y = (offset + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    model = classifier().fit(X[:2000], y[:2000], offset=offset[:2000])
    p = model.predict_proba(X[2000:], offset[2000:])
    assert (p.argmax(axis=1) == offset[2000:].argmax(axis=1)).mean() > 0.85


def test_progress_only_ever_rises(classifier, mixed):
    events, (X, y) = [], mixed()
    watched = classifier().fit(X, y, progress=events.append)
    done = [event.done for event in events]
    assert done == sorted(done) and done[-1] == 1
    assert all(0 < event.training_loss < np.log(2) for event in events if not np.isnan(event.training_loss))
    assert_array_equal(watched.predict_proba(X), classifier().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("rules", [{}, {"time": np.arange(600)}])
def test_a_time_limit_cuts_the_rounds_short(classifier, mixed, monkeypatch, rules):
    X, y = mixed()
    unhurried, roomy = classifier().fit(X, y, **rules), classifier(time_limit=1e6).fit(X, y, **rules)
    assert log_loss(y, roomy.predict_proba(X)) == pytest.approx(
        log_loss(y, unhurried.predict_proba(X)), rel=0.1
    )
    monkeypatch.setattr(time, "monotonic", itertools.count(time.monotonic(), 1).__next__)
    hurried = classifier(time_limit=2).fit(X, y, **rules)
    assert 0 < hurried.n_estimators_ < unhurried.n_estimators_ / 4
    assert log_loss(y, hurried.predict_proba(X)) < np.log(2)


def test_importances_find_the_column_that_matters(classifier, simple):
    shares = classifier().fit(*simple(3000)).feature_importances_
    assert shares.sum() == pytest.approx(1) and shares[0] > 0.8


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_serves_as_the_seed(simple, generator):
    X, y = simple()
    first, again = (CalibratedBoostingClassifier(random_state=generator(3)).fit(X, y) for _ in range(2))
    assert_array_equal(first.predict_proba(X), again.predict_proba(X))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("effort", ["fast", "balanced", "best"])
def test_every_effort_beats_the_plain_booster(mixed, effort, classes):
    (X, y), (X_new, y_new) = mixed(classes=classes), mixed(3000, 1, classes)
    models = CalibratedBoostingClassifier(effort=effort), GradientBoostingClassifier(random_state=0)
    calibrated, plain = (log_loss(y_new, model.fit(X, y).predict_proba(X_new)) for model in models)
    assert calibrated < plain


def test_a_threshold_changes_decisions_and_never_probabilities(simple):
    X, y = simple()
    usual = CalibratedBoostingClassifier().fit(X, y)
    p = usual.predict_proba(X)[:, 1]
    keen = CalibratedBoostingClassifier(threshold=p[0]).fit(X, y)
    assert_array_equal(keen.predict_proba(X)[:, 1], p)
    assert_array_equal(keen.predict(X), p >= p[0])
    assert_allclose(expit(usual.decision_function(X)), p)


def test_a_threshold_may_be_moved_after_fitting(simple, tmp_path):
    X, y = simple()
    model = CalibratedBoostingClassifier().fit(X, y).set_params(threshold=0.2)
    model.save(tmp_path / "model.odds")
    for moved in model, load(tmp_path / "model.odds"):
        assert_array_equal(moved.predict(X), moved.predict_proba(X)[:, 1] >= 0.2)
        assert moved.threshold == 0.2


@pytest.mark.parametrize("method", ["none", "platt", "temperature", "isotonic", "beta"])
def test_the_calibration_asked_for_is_the_one_applied(simple, method):
    X, y = simple(3000)
    model = CalibratedBoostingClassifier(effort="fast", calibration=method).fit(X, y)
    assert model.calibration_.method == method
    assert np.array_equal(model.uncalibrated_proba(X), model.predict_proba(X)) == (method == "none")


def test_calibration_sees_only_rows_that_the_trees_did_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 30)), rng.integers(2, size=1000)
    p = CalibratedBoostingClassifier(calibration="platt").fit(X, y).predict_proba(rng.normal(size=(1000, 30)))
    assert np.abs(p - 0.5).mean() < 0.05


def test_a_validation_set_takes_the_place_of_the_folds(simple):
    (X, y), (X_held, y_held) = simple(2000), simple(4000, 1)
    rarer = (y_held == 0) | (np.arange(4000) % 4 == 0)
    model = CalibratedBoostingClassifier().fit(X, y, validation=(X_held[rarer], y_held[rarer]))
    assert model.predict_proba(X_held[rarer])[:, 1].mean() == pytest.approx(y_held[rarer].mean(), abs=0.01)


def test_a_stated_prevalence_starts_from_the_rows_that_calibrated(simple):
    (X, y), (X_held, y_held), (X_new, _) = simple(4000), simple(2000, 1), simple(4000, 2)
    rarer = (y_held == 0) | (np.arange(2000) % 4 == 0)
    model = CalibratedBoostingClassifier(prevalence=0.5).fit(X, y, validation=(X_held[rarer], y_held[rarer]))
    assert model.predict_proba(X_new)[:, 1].mean() == pytest.approx(0.5, abs=0.03)


def test_the_learning_curve_has_a_line_for_each_round_of_each_member(mixed):
    model = CalibratedBoostingClassifier().fit(*mixed())
    curve = pd.DataFrame(model.learning_curve_.columns)
    assert len(curve) == model.n_estimators_
    for _, member in curve.groupby("member"):
        assert member["round"].tolist() == list(range(1, len(member) + 1))
        assert member["training_loss"].iloc[-1] < member["held_out_loss"].min() < np.log(2)


def test_the_fitted_model_follows_the_threshold_and_predicting_changes_nothing(simple):
    X, y = simple()
    estimator = CalibratedBoostingClassifier(effort="fast").fit(X, y).set_params(threshold=0.2)
    assert estimator.model_.threshold == 0.2
    estimator.threshold = 0.3
    model = estimator.model_
    assert_array_equal(estimator.predict(X), estimator.predict_proba(X)[:, 1] >= 0.3)
    assert estimator.model_ is model and model.threshold == 0.3
    estimator.set_params(threshold=7)
    with pytest.raises(InputError, match="threshold"):
        estimator.predict(X)
