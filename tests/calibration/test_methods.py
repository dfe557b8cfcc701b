"""Each method against an independent package, a naive implementation or a generic optimiser."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.isotonic import IsotonicRegression

from oddsmith import Calibrator
from oddsmith.calibration import spline
from oddsmith.calibration.isotonic import fit_steps
from oddsmith.calibration.logistic import LogisticLine, fit_logistic
from oddsmith.calibration.logits import one_vs_rest_log_odds
from oddsmith.calibration.maps import Affine
from oddsmith.calibration.record import Calibration
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.calibration.scored import BinnedScores, ScoredRows

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def binary(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    s, weights = rng.normal(0, 2, rows), rng.uniform(0.2, 3, rows)
    return s, rng.random(rows) < expit(0.6 * s - 0.4), weights / weights.mean()


def logits(rows=600, classes=4):
    rng = np.random.default_rng(0)
    s, weights = rng.normal(0, 3, (rows, classes)), rng.uniform(0.2, 3, rows)
    return (
        s,
        (s / 2 + np.arange(classes) / 2 + rng.gumbel(size=s.shape)).argmax(axis=1),
        weights / weights.mean(),
    )


def test_platt_worked_example():
    calibration = Calibration(Affine(0.72, -0.35), "score", "platt")
    calibrator = Calibrator.from_record(SavedCalibrator(calibration, np.arange(2), "platt", 0))
    assert calibrator.decision_function([1.8]) == pytest.approx(0.946)
    assert calibrator.predict_proba([1.8])[0, 1] == pytest.approx(0.7203, abs=5e-5)
    assert (calibrator.A_, calibrator.B_) == (-0.72, 0.35)


@pytest.mark.parametrize("weighted", [False, True])
def test_platt_matches_statsmodels_on_smoothed_targets(weighted):
    s, y, weights = binary()
    weights = weights if weighted else np.ones(len(s))
    targets = np.where(y, (weights @ y + 1) / (weights @ y + 2), 1 / (weights @ ~y + 2))
    theirs = sm.GLM(targets, sm.add_constant(s), sm.families.Binomial(), var_weights=weights).fit()
    ours = Calibrator("score", "platt").fit(s, y, weights)
    assert [ours.intercept_, ours.slope_] == pytest.approx(theirs.params, abs=1e-6)
    if not weighted:
        ends = [[part.low, part.high] for part in (ours.intercept_interval_, ours.slope_interval_)]
        np.testing.assert_allclose(ends, theirs.conf_int(), atol=1e-4)


def test_platt_converges_to_the_gaussian_answer():
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.2
    calibrator = Calibrator("score", "platt").fit(rng.normal(np.where(y, 3, 1), 1.5), y)
    assert calibrator.slope_ == pytest.approx(2 / 2.25, abs=0.01)
    assert calibrator.intercept_ == pytest.approx(-8 / 4.5 + logit(0.2), abs=0.03)
    assert not calibrator.notes_


def test_a_large_fit_reaches_the_optimum_from_its_pilot():
    s, y, weights = binary(300_000)
    line = LogisticLine(s, y * 1.0, weights).map
    residuals = weights * (expit(line.slope * s + line.intercept) - y)
    assert abs(residuals.mean()) < 1e-8 and abs((residuals * s).mean()) < 1e-8


@pytest.mark.parametrize("design", ["plain", "weighted", "grouped"])
def test_intervals_cover(design):
    rng, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(100), 5) if design == "grouped" else None
    for _ in range(1000):
        subjects = np.arange(500) if groups is None else groups
        s, noise = rng.normal(0, 2, 500)[subjects] + rng.normal(size=500), rng.random(500)[subjects]
        weights = rng.lognormal(0, 0.6, 500) if design == "weighted" else None
        fitted = Calibrator("score", "platt").fit(s, noise < expit(0.7 * s - 0.5), weights, groups)
        slope, intercept = fitted.slope_interval_, fitted.intercept_interval_
        covered.append([slope.low < 0.7 < slope.high, intercept.low < -0.5 < intercept.high])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


def test_temperature_matches_statsmodels():
    s, y, weights = binary()
    theirs = sm.GLM(y, s, sm.families.Binomial(), var_weights=weights).fit()
    ours = Calibrator("log_odds", "temperature").fit(s, y, weights)
    assert (1 / ours.temperature_, ours.intercept_) == pytest.approx((theirs.params[0], 0), abs=1e-6)


def test_multiclass_temperature_matches_an_optimiser():
    s, y, weights = logits()
    best = minimize_scalar(lambda a: -log_softmax(a * s, axis=1)[np.arange(len(y)), y] @ weights)
    assert Calibrator("log_odds", "temperature").fit(s, y, weights).slope_ == pytest.approx(best.x, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_matrix_scaling_matches_an_optimiser(classes):
    s, y, weights = logits(classes=classes)
    z = log_softmax(s * Calibrator("log_odds", "temperature").fit(s, y, weights).slope_, axis=1)

    def predict(flat):
        return log_softmax(z + z @ flat[classes:].reshape(classes, classes).T + flat[:classes], axis=1)

    def objective(flat):
        squares = flat[classes:].reshape(classes, classes) ** 2
        off_diagonal = squares.sum() - squares.trace()
        penalty = classes * (flat[:classes] @ flat[:classes] + squares.trace() + (classes - 1) * off_diagonal)
        return penalty - predict(flat)[np.arange(len(y)), y] @ weights

    best = minimize(objective, np.zeros(classes * (classes + 1))).x
    ours = Calibrator("log_odds", "matrix").fit(s, y, weights).predict_proba(s)
    np.testing.assert_allclose(ours, np.exp(predict(best)), atol=2e-3)


@pytest.mark.parametrize("curve", [lambda p: p**2, lambda p: 0.2 + 2.4 * (p - 0.3) ** 2 * 0.6])
def test_beta_matches_a_bounded_optimiser(curve):
    rng = np.random.default_rng(0)
    p = rng.random(2000)
    y, design = rng.random(2000) < curve(p), np.column_stack([np.log(p), -np.log1p(-p), np.ones(2000)])
    best = minimize(
        lambda beta: np.logaddexp(0, np.where(y, -1, 1) * (design @ beta)).sum(),
        np.ones(3),
        bounds=[(0, None), (0, None), (None, None)],
    )
    ours = Calibrator("probability", "beta").fit(p, y).predict_proba(p)[:, 1]
    np.testing.assert_allclose(ours, expit(design @ best.x), atol=1e-4)


def test_beta_matches_betacal():
    s, y, _ = binary()
    theirs = pytest.importorskip("betacal").BetaCalibration("abm").fit(expit(s)[:, None], y).predict(expit(s))
    np.testing.assert_allclose(
        Calibrator("log_odds", "beta").fit(s, y).predict_proba(s)[:, 1], theirs, atol=2e-3
    )


@given(st.integers(0, 10_000), st.integers(1, 60), st.booleans())
def test_steps_match_scikit_learn_with_ties(seed, rows, weighted):
    s, y, weights = binary(rows, seed)
    s, weights = s.round(seed % 2), weights if weighted else None
    steps = fit_steps(s, y, weights)
    np.testing.assert_allclose(
        steps.at(s), IsotonicRegression().fit_transform(s, y, sample_weight=weights), atol=1e-12
    )
    assert set(steps.high) <= set(s) and (steps.high[:-1] < steps.low[1:]).all() and steps.high[-1] == s.max()


@pytest.mark.parametrize("digits", [0, 3, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_steps_join_across_chunks(digits, weighted):
    s, y, weights = binary(100_000)
    s, weights = s.round(digits), weights if weighted else None
    theirs = IsotonicRegression().fit_transform(s, y, sample_weight=weights)
    np.testing.assert_allclose(fit_steps(s, y, weights).at(s), theirs, atol=1e-10)


def test_isotonic_matches_scikit_learn_between_its_end_steps():
    s, y, weights = binary()
    fresh = np.linspace(-3, 3, 500)
    theirs = IsotonicRegression().fit(s, y, weights).predict(fresh)
    np.testing.assert_allclose(
        Calibrator("score", "isotonic").fit(s, y, weights).predict_proba(fresh)[:, 1], theirs
    )


@given(st.integers(0, 10_000), st.integers(2, 40), st.booleans())
def test_venn_abers_matches_its_definition(seed, rows, weighted):
    s, y, weights = binary(rows, seed)
    s, y[:2], weights = (
        s.round(seed % 2),
        (seed % 3 == 0, seed % 3 != 0),
        weights if weighted else np.ones(rows),
    )
    fresh = np.concatenate([s[:6], s[:4] + 0.05, [s.min(), s.max(), -99, 99]])
    naive = np.array(
        [
            [
                IsotonicRegression().fit([*s, x], [*y, label], [*weights, 1]).predict([x])[0]
                for label in (0, 1)
            ]
            for x in fresh
        ]
    )
    ours = Calibrator("score", "venn_abers").fit(s, y, weights)
    np.testing.assert_allclose(ours.predict_interval(fresh), naive, atol=1e-9)
    np.testing.assert_allclose(ours.predict_proba(fresh)[:, 1], naive[:, 1] / (1 - naive[:, 0] + naive[:, 1]))


def test_venn_abers_matches_the_package():
    (s, y, _), fresh = binary(), binary(seed=1)[0]
    theirs = pytest.importorskip("venn_abers").VennAbers()
    theirs.fit(expit(np.column_stack([-s, s])), y.astype(int))
    p, interval = theirs.predict_proba(expit(np.column_stack([-fresh, fresh])))
    ours = Calibrator("log_odds", "venn_abers").fit(s, y)
    np.testing.assert_allclose(ours.predict_proba(fresh), p, atol=1e-9)
    np.testing.assert_allclose(ours.predict_interval(fresh), interval, atol=1e-9)


def test_spline_matches_an_optimiser():
    s, y, weights = binary(300)
    points = BinnedScores(ScoredRows(y, weights, scores=s.round(1), are_log_odds=True)).summarise()
    knots, _, prior, _ = spline._place_knots(points)
    whiten, signs = np.linalg.cholesky(prior), np.where(points.labels, -1, 1)

    def curve(free):
        return np.interp(points.scores, knots, free[0] + np.cumsum([0, *(whiten @ free[1:])]))

    best = minimize(
        lambda free: np.logaddexp(0, signs * curve(free)) @ points.weights + free[1:] @ free[1:] / 2,
        np.zeros(len(knots)),
        constraints={"type": "ineq", "fun": lambda free: whiten @ free[1:]},
    )
    ours = Calibrator("log_odds", "spline").fit(s.round(1), y, weights)
    np.testing.assert_allclose(ours.decision_function(points.scores), curve(best.x), atol=5e-3)


def test_spline_recovers_a_bent_curve_and_keeps_the_order():
    rng = np.random.default_rng(0)
    s = rng.standard_cauchy(30_000)
    truth = expit(np.cbrt(s) + 2 * (s > 1) * np.tanh(s - 1) - 1)
    fitted = Calibrator("score", "spline").fit(s, rng.random(len(s)) < truth)
    assert np.abs(fitted.predict_proba(s)[:, 1] - truth).mean() < 0.012
    assert (np.diff(fitted.decision_function(np.sort(s))) > 0).all()


@pytest.mark.parametrize("method", ["platt", "isotonic", "beta", "venn_abers"])
def test_one_vs_rest_is_the_normalised_binary_fits(method):
    s, y, weights = logits()
    own = logit(softmax(s, axis=1)).T
    each = [
        Calibrator("log_odds", method).fit(z, y == k, weights).predict_proba(z)[:, 1]
        for k, z in enumerate(own)
    ]
    ours = Calibrator("log_odds", method).fit(s, y, weights).predict_proba(s)
    np.testing.assert_allclose(ours, (each / np.sum(each, axis=0)).T, atol=1e-5)


def test_log_odds_against_the_rest_survive_rounding_to_one():
    np.testing.assert_allclose(
        one_vs_rest_log_odds(np.array([[100.0, 0, 0], [1, 1, -900], [1e9, 0, -1e9]]))[:, 0],
        [100 - np.log(2), 0, 1e9],
    )


def test_an_offset_fixes_the_slope():
    s, y, _ = binary()
    theirs = sm.GLM(y, np.ones(len(s)), sm.families.Binomial(), offset=s).fit()
    assert fit_logistic(np.ones((1, len(s))), y * 1.0, offset=s)[0] == pytest.approx(theirs.params)


@pytest.mark.parametrize("method", ["isotonic", "venn_abers"])
def test_equal_probabilities_of_a_class_are_ties_whatever_the_other_classes_have(method):
    """A forest's votes are like this. Calibrating the votes themselves has no rounding errors."""
    rng = np.random.default_rng(0)
    votes = rng.multinomial(20, rng.dirichlet(np.ones(4), 600))
    votes = votes[(votes > 0).all(axis=1)]
    y = (np.log(votes) + rng.gumbel(size=votes.shape)).argmax(axis=1)
    expected = Calibrator("score", method).fit(votes, y).predict_proba(votes)
    found = Calibrator("probability", method).fit(votes / 20, y).predict_proba(votes / 20)
    np.testing.assert_allclose(found, expected, atol=1e-8)
