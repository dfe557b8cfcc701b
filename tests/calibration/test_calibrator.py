"""What every method promises, whatever the input."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss

from oddsmith import Calibrator, InputError, ModelFileError, OddsmithWarning
from oddsmith.calibration.fitting import METHODS
from oddsmith.calibration.maps import Affine, Curve, Matrix
from oddsmith.calibration.record import Calibration
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.core import storage

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
LEARNING = [method for method in METHODS if method != "none"]


def calibrated_sample(classes=2, rows=1000):
    """True log odds or logits, with labels drawn from them."""
    rng = np.random.default_rng(0)
    if classes == 2:
        s = rng.normal(0, 2, rows)
        return s, (rng.random(rows) < expit(s)).astype(int)
    s = rng.normal(0, 2, (rows, classes))
    return s, (s + rng.gumbel(size=s.shape)).argmax(axis=1)


def fitted_p(kind, method, s, y, weights=None):
    return Calibrator(kind, method).fit(s, y, weights).predict_proba(s)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    def test_probabilities_equal_their_log_odds(self, method, classes):
        s, y = calibrated_sample(classes)
        p = expit(s) if classes == 2 else softmax(s, axis=1)
        expected = fitted_p("log_odds", method, s, y)
        np.testing.assert_allclose(fitted_p("probability", method, p, y), expected, atol=1e-6)
        np.testing.assert_allclose(expected.sum(axis=1), 1)
        assert log_loss(y, expected) < log_loss(y, p) + 0.01

    def test_weights_are_relative_and_zero_is_absent(self, method, classes):
        s, y = calibrated_sample(classes)
        s, weights = 2 * s, np.random.default_rng(1).uniform(0.1, 3, 1000)
        for scale in (1 / 400, 1e-6, 1e6):
            assert (
                fitted_p("log_odds", method, s, y, np.full(1000, scale)) == fitted_p("log_odds", method, s, y)
            ).all()
        junk = (
            np.concatenate([-50 * s[:200], s]),
            np.append(y[:200] + 1, y),
            np.append([0] * 200, weights * 1e6),
        )
        np.testing.assert_allclose(
            fitted_p("log_odds", method, *junk)[200:], fitted_p("log_odds", method, s, y, weights), atol=1e-6
        )

    def test_save_pickle_and_clone(self, method, classes, tmp_path):
        s, y = calibrated_sample(classes)
        p = (expit(3 * s) if classes == 2 else softmax(3 * s, axis=1)).astype(np.float32)
        labels = np.array(["a", "b", "c"])[y]
        fitted = Calibrator("probability", method).fit(p, labels)
        fitted.save(tmp_path / "c.odds")
        loaded = Calibrator.from_record(storage.read(tmp_path / "c.odds"))
        for copy in (loaded, pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(p, labels)):
            assert (copy.predict_proba(p) == fitted.predict_proba(p)).all()
            assert (copy.predict(p) == fitted.predict(p)).all()
            assert repr((copy, copy.comparison_, copy.notes_)) == repr(
                (fitted, fitted.comparison_, fitted.notes_)
            )

    def test_read_only_strided_input(self, method, classes):
        s, y = calibrated_sample(classes)
        s, y, weights = np.asfortranarray(s)[::2], y[::2], np.linspace(1, 2, 1000)[::2]
        expected = fitted_p("log_odds", method, s.copy(), y.copy(), weights.copy())
        for array in (s, y, weights):
            array.flags.writeable = False
        np.testing.assert_allclose(fitted_p("log_odds", method, s, y, weights), expected, atol=1e-9)

    def test_certain_probabilities(self, method, classes):
        s, y = calibrated_sample(classes)
        votes = (s > 0) * 1.0 if classes == 2 else np.eye(classes)[s.argmax(axis=1)]
        calibrator = Calibrator("probability", method).fit(votes * 1.00001, y)
        assert np.isfinite(calibrator.decision_function(votes)).all()
        assert method == "none" or log_loss(y, calibrator.predict_proba(votes)) < np.log(classes) * 0.85


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", LEARNING)
def test_the_scale_of_scores_does_not_matter(method, classes):
    s, y = calibrated_sample(classes)
    expected = log_loss(y, fitted_p("score", method, s, y))
    for scale in (1e9, 1e-9):
        assert log_loss(y, fitted_p("score", method, s * scale, y)) == pytest.approx(expected, abs=1e-6)
        if classes == 2 or method in ("auto", "temperature", "matrix"):
            assert log_loss(y, fitted_p("log_odds", method, s * scale, y)) == pytest.approx(
                expected, abs=0.012
            )
    if classes == 2 and method not in ("temperature", "matrix"):
        assert log_loss(y, fitted_p("score", method, s + 1e6, y)) == pytest.approx(expected, abs=1e-6)


@settings(max_examples=150)
@given(
    st.integers(0, 10**6), st.sampled_from(LEARNING), st.sampled_from(["score", "log_odds", "probability"])
)
def test_awkward_samples_give_probabilities(seed, method, kind):
    rng = np.random.default_rng(seed)
    classes, rows = rng.choice([2, 2, 3]), rng.choice([3, 5, 30, 300])
    y = rng.permutation(
        np.append(np.arange(classes), rng.choice(classes, rows, p=rng.dirichlet([0.5] * classes)))
    )
    s = (
        rng.standard_t(rng.choice([0.5, 9]), (len(y), classes))
        + rng.choice([-9, 0, 1, 99]) * np.eye(classes)[y]
    )
    s = s.round(rng.choice([-3, 0, 9])) * 10.0 ** rng.choice([-30, 0, 0, 2, 30])
    weights = rng.lognormal(0, rng.choice([0, 1, 6]), len(y))
    p = fitted_p(kind, method, softmax(s, axis=1) if kind == "probability" else s, y, weights)
    assert (p >= 0).all()
    np.testing.assert_allclose(p.sum(axis=1), 1)


@pytest.mark.parametrize("method", LEARNING)
def test_constant_scores_give_the_base_rate(method):
    assert fitted_p("score", method, np.full(500, 0.7), np.arange(500) % 5 == 0)[0, 1] == pytest.approx(
        0.2, abs=0.01
    )


@pytest.mark.parametrize("method", LEARNING)
def test_separable_scores_stay_short_of_certainty(method):
    s = np.linspace(-3, 3, 100)
    p = fitted_p("score", method, s, s > 0)
    assert p.min() > 1e-9 and p[0, 1] < 0.05 and p[-1, 1] > 0.95


def test_isotonic_keeps_tiny_differences_pools_ties_and_holds_its_ends():
    s = np.repeat(np.array([1, 2, 3, 4], dtype=np.float32) * np.float32(1e-7), 10)
    y = np.tile(np.arange(10), 4) < np.repeat([1, 3, 6, 9], 10)
    calibrator = Calibrator("score", "isotonic").fit(s, y)
    assert calibrator.predict_proba([-1, *s[::10], 1])[:, 1] == pytest.approx([0.1, 0.1, 0.3, 0.6, 0.9, 0.9])


def test_two_columns_are_read_as_one():
    s, y = calibrated_sample()
    expected = fitted_p("log_odds", "platt", s, y)
    np.testing.assert_allclose(
        fitted_p("log_odds", "platt", np.column_stack([3 - s / 2, 3 + s / 2]), y), expected
    )
    np.testing.assert_allclose(fitted_p("probability", "platt", expit(np.column_stack([-s, s])), y), expected)


@pytest.mark.parametrize("kind", ["log_odds", "probability"])
@pytest.mark.parametrize("method", METHODS)
def test_the_inverse_is_the_least_score_that_reaches_the_probability(method, kind):
    s, y = calibrated_sample()
    calibrator = Calibrator(kind, method).fit(s if kind == "log_odds" else expit(s), y)
    wanted = np.array([0.1, 0.5, 0.9])
    found = calibrator.score_for(wanted)
    assert (calibrator.predict_proba(found)[:, 1] >= wanted).all()
    assert (calibrator.predict_proba(np.nextafter(found, -np.inf))[:, 1] < wanted).all()


def test_the_inverse_at_the_extremes_and_reversed():
    s, y = calibrated_sample()
    assert Calibrator("score", "isotonic").fit(s, y).score_for([1e-9, 1 - 1e-9]).tolist() == [-np.inf, np.inf]
    reverse = Calibrator("score", "platt").fit(-s, y)
    assert reverse.score_for(0.9) == pytest.approx((np.log(9) - reverse.intercept_) / reverse.slope_)


def test_reversed_scores_get_a_negative_slope_and_a_warning():
    s, y = calibrated_sample()
    for method in ("auto", "platt"):
        with pytest.warns(OddsmithWarning, match="reversed"):
            assert Calibrator("score", method).fit(-s, y).slope_ < -0.8


def test_columns_out_of_order_are_noticed_or_named():
    s, y = calibrated_sample(3)
    labels, order = np.array(["cat", "dog", "eel"])[y], ["eel", "dog", "cat"]
    expected = fitted_p("log_odds", "temperature", s, labels)
    calibrator = Calibrator("log_odds", "temperature")
    with pytest.warns(OddsmithWarning, match="column 0, 2 of the scores"):
        calibrator.fit(s[:, ::-1], labels)
    with pytest.warns(OddsmithWarning, match="those of predict_proba are sorted"):
        calibrator.fit(s[:, ::-1], labels, classes=order)
    np.testing.assert_allclose(calibrator.predict_proba(s[:, ::-1]), expected)
    frame = pd.DataFrame(s[:, ::-1], columns=order)
    np.testing.assert_allclose(
        calibrator.fit(frame, labels).predict_proba(frame[["dog", "eel", "cat"]]), expected
    )


def test_the_scored_class_can_be_named():
    s, y = calibrated_sample()
    labels, calibrator = np.array(["survived", "died"])[y], Calibrator("log_odds", "none")
    with pytest.warns(OddsmithWarning, match="other class"):
        calibrator.fit(s, labels)
    with pytest.raises(InputError, match="name the event with positive='died'"):
        calibrator.fit(s, labels, classes=["survived", "died"])
    assert calibrator.set_params(positive="died").fit(s, labels).predict([3.0]).tolist() == ["died"]
    with pytest.raises(InputError, match="y holds 'died', but the classes are 'dead', 'survived'"):
        Calibrator("log_odds").fit(s, labels, classes=["dead", "survived"])


def test_sound_input_raises_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not any(Calibrator("log_odds", method).fit(*calibrated_sample()).notes_ for method in METHODS)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        (["margin"], ([0, 1], [0, 1]), "kind='margin' is not an option"),
        (["score", "plat"], ([0, 1], [0, 1]), "did you mean 'platt'"),
        (["score", "none"], ([0, 1], [0, 1]), "cannot turn"),
        (["score"], ([0, np.nan, np.inf], [0, 1, 1]), "first in row 1"),
        (["probability"], ([0.5, 3], [0, 1]), 'kind="score" or kind="log_odds"'),
        (["probability"], ([[0.5, 0.9], [0.5, 0.5]], [0, 1]), "row 0 add up to 1.4"),
        (["score"], ([0, 1], [1, 1]), "only one class"),
        (["score"], ([], []), "no rows"),
        (["score"], ([0, 1], [0, 1], [1, 0]), "only one class, 0"),
        (["score"], ([0, 1], [0, 1], [1, -1]), "negative"),
        (["score"], ([0, 1, 2], [0, 1]), "2 values for 3 rows"),
        (["score"], ([0, 1, 2], ["a", "b", "c"]), "for 2 classes, but y has 3"),
        (["score"], (np.zeros((2, 2, 2)), [0, 1]), "got shape"),
    ],
)
def test_bad_input_is_named(options, arguments, message):
    with pytest.raises(InputError, match=message):
        Calibrator(*options).fit(*arguments)


def test_set_params_takes_effect_at_the_next_fit():
    s, y = calibrated_sample()
    calibrator = Calibrator("log_odds", "platt").fit(s, y)
    before = calibrator.predict_proba(s)
    assert calibrator.set_params(kind="probability", method="isotonic") is calibrator
    assert (calibrator.predict_proba(s) == before).all()
    assert calibrator.fit(expit(s), y).method_ == "isotonic"
    with pytest.raises(InputError, match="did you mean 'method'"):
        calibrator.set_params(kind="score", methods="platt")
    assert calibrator.kind == "probability"


def test_results_that_do_not_exist_are_explained():
    s, y = calibrated_sample(3)
    with pytest.raises(InputError, match="not fitted"):
        Calibrator("score").predict_proba(s)
    fitted = Calibrator("score", "matrix").fit(s, y)
    assert not hasattr(fitted, "slope_") and not hasattr(fitted, "slope_interval_")
    for call, message in [
        (lambda: fitted.predict_proba(s[:, 0]), "for 2 classes"),
        (lambda: fitted.predict_interval(s), "venn_abers"),
        (lambda: fitted.score_for(0.5), "two classes"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_multiclass_venn_abers_intervals():
    s, y = calibrated_sample(3)
    interval = Calibrator("log_odds", "venn_abers").fit(s, y).predict_interval(s)
    assert (interval[..., 0] <= interval[..., 1]).all()
    assert np.abs(interval.mean(axis=2) - softmax(s, axis=1)).mean() < 0.04


@pytest.mark.parametrize(
    "build",
    [
        lambda: Affine(np.nan),
        lambda: Curve(np.array([1.0, 0]), np.zeros(2)),
        lambda: Curve(np.zeros(1), np.ones(1), True),
        lambda: Matrix(Affine(), np.eye(3), np.zeros(4)),
        lambda: Calibration(Affine(), "margin", "platt"),
        lambda: SavedCalibrator(
            Calibration(Curve(np.zeros(1), np.zeros(1)), "score", "spline"), np.arange(3), "auto", 0
        ),
    ],
)
def test_records_check_themselves(build):
    with pytest.raises(ModelFileError):
        build()


def test_fitting_needs_no_scikit_learn_and_applying_no_scipy():
    program = """
import sys, oddsmith
calibrator = oddsmith.Calibrator("score")
assert not {"scipy", "numba"} & set(sys.modules)
calibrator.fit(range(100), [0, 1] * 50)
assert not {"sklearn", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
