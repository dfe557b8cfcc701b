"""The fitted survival model, on hazards that are put together here, so that the truth is known."""

import warnings
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
from scipy.linalg import expm

import oddsmith
from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, InputError, ModelFileError
from oddsmith.core.rows import RowMetadata
from oddsmith.data.schema import Schema
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.hazards import Hazards, add_periods
from oddsmith.model.survival import SurvivalModel
from oddsmith.training.dataset import LabelledRows
from oddsmith.training.survival.profiling import profile_survival

TIMES = np.array([0.0, 0.0, 1.0, 2.0, 2.0, 3.5, 5.0, 8.0])  # with jumps at 0 and at 2
PERIODS = np.array([0, 0, 0, 1, 1, 2, 2])
BASELINE = np.array([[0.0, 0.2, 0.1, 0.3, 0.1, 0.0, 0.4], [0.05, 0.0, 0.1, 0.1, 0.2, 0.0, 0.1]])
SLOPES = np.array([[1.0, 0.9, 0.8], [0.5, 1.0, 1.1]])


def draw(n_rows, seed):
    rng = np.random.default_rng(seed)
    columns = {"age": rng.normal(size=n_rows), "dose": rng.normal(size=n_rows)}
    return pl.DataFrame(columns | {"ward": rng.choice(["a", "b", "c"], n_rows)})


@pytest.fixture(scope="module")
def by_cause():
    """For each cause, a classifier that reads the period as its last column."""
    rng = np.random.default_rng(0)
    rows = draw(1500, 1).with_columns(period=rng.integers(0, 3, 1500).astype(float))
    age, dose, ward, period = (rows[name].to_numpy() for name in rows.columns)
    first = age * (2 - period) + (ward == "a") - period / 2 > rng.logistic(size=1500)
    second = dose + period / 2 > rng.logistic(size=1500)
    return [
        GradientBoostingClassifier(n_estimators=15, max_depth=3, n_jobs=1).fit(rows, first).model_,
        CalibratedBoostingClassifier(effort="fast", n_jobs=1).fit(rows, second).model_,
    ]


@pytest.fixture(scope="module")
def model(by_cause):
    hazards = Hazards(tuple(each.components for each in by_cause), TIMES, PERIODS, BASELINE, SLOPES)
    schema = Schema(by_cause[0].schema.columns[:-1], named=True)
    limits = by_cause[0].code_limits[:-1]
    bare = SurvivalModel(schema, hazards, np.array(["death", "relapse"]), by_cause[0].history, limits)
    subjects = LabelledRows(bare.any_event.read(draw(1000, 2)), RowMetadata(np.ones(1000, int)))
    return profile_survival(bare, subjects, np.ones(1000), ThreadPool(1))


def multiply_transitions(by_cause, row, horizon):
    """One row's states, as a product of the matrix exponentials of a Markov chain."""
    states = np.array([1.0, 0.0, 0.0])
    for start, end, period, baseline in zip(TIMES, TIMES[1:], PERIODS, BASELINE.T, strict=False):
        if start <= horizon:
            scores = [each.scores(row.with_columns(period=float(period)))[0] for each in by_cause]
            rates = baseline * np.exp(SLOPES[:, period] * scores)
            generator = np.zeros((3, 3))
            generator[0] = [-rates.sum(), *rates]
            states = states @ expm(generator * (1 if end <= horizon else (horizon - start) / (end - start)))
    return states


def test_states_are_those_of_a_markov_chain(model, by_cause):
    X = draw(3, 3)
    times = [8, 0, 1.999, 2, 0.3, 4, 2, 6.5]
    expected = [[multiply_transitions(by_cause, X[k], time) for time in times] for k in range(3)]
    assert np.allclose(model.predict_cumulative_incidence(X, times), np.swapaxes(expected, 1, 2), atol=1e-9)


@pytest.mark.parametrize("steepness", [1, 1000])
def test_curves_never_fall_and_states_sum_to_one(model, steepness):
    steep = replace(model, hazards=replace(model.hazards, slopes=SLOPES * steepness))
    times = np.sort(np.concatenate([np.linspace(0, 8, 50), TIMES, np.nextafter(TIMES[2:], 0)]))
    states = steep.predict_cumulative_incidence(draw(500, 4), times)
    assert (np.diff(states[:, 1:]) >= 0).all()
    assert (np.diff(states[:, 0]) <= 0).all()
    assert 0 <= states.min() <= states.max() <= 1
    assert np.allclose(states.sum(axis=1), 1, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("cause", "states"), [("death", [1]), ("relapse", [2]), ("any", [1, 2])])
@pytest.mark.parametrize("horizon", [0.5, 2, 8])
def test_the_classifier_gives_the_same_risk_and_its_explanations_add_up(model, horizon, cause, states):
    X = draw(40, 5)
    risk = model.predict_cumulative_incidence(X, [horizon, 8])[:, states, 0].sum(axis=1)
    classifier = model.at(horizon, cause)
    assert np.array_equal(model.predict_risk(X, horizon, cause), risk)
    assert np.allclose(classifier.predict_risk(X), risk, rtol=1e-12, atol=0)
    assert np.allclose(classifier.explain(X).log_odds, np.log(risk / (1 - risk)), atol=1e-6)


def test_each_periods_values_are_the_shapley_values_with_that_period_known(model, by_cause):
    table = model.any_event.read(draw(4, 6))
    found = model.hazards.compute_shap_values(ScoringBatch(table, model.hazards.used_columns))
    trees = by_cause[0].ensemble

    def score_knowing(columns, period):
        codes = trees.bin_rows(ScoringBatch(add_periods(table, np.full(4, period)), np.arange(4))).codes
        codes[[source[0] not in (*columns, 3) for source in trees.binning.sources]] = UNSEEN
        return trees.score_codes(codes, 4, True)[0]

    for period, column in np.ndindex(3, 3):
        others = {0, 1, 2} - {column}
        expected = sum(
            (score_knowing((*known, column), period) - score_knowing(known, period)) / (3 * comb(2, size))
            for size in range(3)
            for known in combinations(others, size)
        )
        assert np.allclose(found[:, column, period], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict_risk(X, 5), "the causes compete"),
        (lambda model, X: model.at(5), "cause='any'"),
        (lambda model, X: model.at(5, "deth"), "one of 'death', 'relapse'"),
        (lambda model, X: model.at(0, "death"), "nobody in training had"),
        (lambda model, X: model.at(8.01, "any"), "ends at 8"),
        (lambda model, X: model.predict_risk(X, 9, "any"), "ends at 8"),
        (lambda model, X: model.predict_risk(X, -1, "any"), "horizon must be"),
        (lambda model, X: model.predict_cumulative_incidence(X, [1, 9]), "ends at 8"),
        (lambda model, X: model.predict_cumulative_incidence(X, [1, np.nan]), "times is NaN"),
        (lambda model, X: model.predict_cumulative_incidence(X, [-1]), "none below 0"),
    ],
)
def test_bad_horizons_and_causes_are_refused(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model, draw(2, 7))


def test_new_rows_are_read_as_a_classifier_reads_them(model):
    X = draw(2, 8)
    with pytest.warns(oddsmith.OddsmithWarning, match=r"'ward' \(2 rows\)"):
        model.predict_risk(X.with_columns(ward=pl.lit("new")), 5, "any")
    with warnings.catch_warnings(action="ignore"):
        coded, missing = (model.predict_risk(X.with_columns(age=age), 5, "any") for age in (-999.0, np.nan))
    assert np.array_equal(coded, missing)
    assert model.predict_cumulative_incidence(X[:0], [1, 2]).shape == (0, 3, 2)


def test_the_classifier_does_what_any_other_does(model):
    classifier = model.at(4, "death")
    X = draw(600, 9)
    risk = classifier.predict_risk(X)
    assert classifier.prevalence[1] == pytest.approx(risk.mean(), abs=0.03)
    assert classifier.trace(X[:1])["probability"][-1] == pytest.approx(risk[0])
    assert "a first event of cause 'death' by 4" in repr(classifier.summary())
    assert "by any horizon up to 8" in repr(model.summary())
    assert not classifier.monitor(X)
    assert "age" in classifier.monitor(X.with_columns(age=X["age"] + 1)).drifted
    at_two = classifier.predict_risk(X.with_columns(age=2.0)).mean()
    assert classifier.effect("age", values=[2.0])["risk"][0] == pytest.approx(at_two, abs=0.03)


def follow(model, X, seed, speed=1.0):
    """Follow-up from the model's own curves, run `speed` times as fast. The old are censored sooner."""
    rng = np.random.default_rng(seed)
    times = np.linspace(0, 8, 81)
    states = model.predict_cumulative_incidence(X, times)
    steps = np.diff(states[:, 1:], prepend=0).transpose(0, 2, 1).reshape(len(X), -1)
    drawn = (steps.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
    until_event = np.append(np.repeat(times, 2), np.inf)[drawn] / speed
    until_censored = np.minimum(rng.exponential(6 * np.exp(-X["age"].to_numpy() / 2)), 8 / speed)
    event = np.where(until_event <= until_censored, model.causes[drawn % 2], "censored")
    return {"event": event, "duration": np.minimum(until_event, until_censored)}


def test_monitoring_allows_for_censoring(model):
    classifier = model.at(3, "death")
    X = draw(3000, 12)
    y = follow(model, X, 0)
    report = classifier.monitor(X, y)
    assert not report
    assert report.periods["labelled"][0] < 2700
    assert report.periods["observed_rate"][0] == pytest.approx(classifier.predict_risk(X).mean(), abs=0.025)
    assert classifier.monitor(X, follow(model, X, 0, speed=0.4)).drifted == ["(calibration)"]
    no_deaths = y | {"event": np.where(y["event"] == "death", "relapse", y["event"])}
    assert classifier.monitor(X, no_deaths).drifted == ["(calibration)"]


def test_tied_scores_fall_in_the_bins_that_the_reference_has_them_in(model):
    X = draw(150, 16).with_columns(pl.col("dose") / 20)[np.tile(np.arange(150), 20)]
    subjects = LabelledRows(model.any_event.read(X), RowMetadata(np.ones(3000, int)))
    classifier = profile_survival(model, subjects, np.ones(3000), ThreadPool(1)).at(3, "relapse")
    (profile,) = classifier.drift_baseline.score_profiles
    assert np.allclose(profile.count(classifier.predict_risk(X)), profile.counts)


def test_a_young_cohort_has_its_columns_monitored_but_not_its_calibration(model):
    classifier = model.at(3, "death")
    X = draw(1000, 13)
    y = follow(model, X, 1)
    young = {
        "event": np.where(y["duration"] > 1, "censored", y["event"]),
        "duration": y["duration"].clip(0, 1),
    }
    with pytest.warns(oddsmith.OddsmithWarning, match="calibration was not tested"):
        assert "(calibration)" not in classifier.monitor(X, young).table["name"]
    year = np.repeat([2025, 2026], 500)
    both = {name: np.where(year == 2025, y[name], young[name]) for name in y}
    report = classifier.monitor(X, both, time=year)
    assert not report
    assert (report.periods["labelled"] > 0).tolist() == [True, False]


def test_recalibrating_on_follow_up_finds_the_new_risks(model, tmp_path):
    X = draw(3000, 14)
    true_risk = model.predict_risk(X, 1.5, "death").mean()
    classifier = model.at(3, "death")
    assert classifier.predict_risk(X).mean() > true_risk + 0.1
    classifier.recalibrate(X, follow(model, X, 2, speed=0.5)).save(tmp_path / "new.odds")
    assert oddsmith.open_saved(tmp_path / "new.odds").predict_risk(X).mean() == pytest.approx(
        true_risk, abs=0.025
    )


def test_a_policy_decides_on_the_risk_by_the_horizon(model, tmp_path):
    X = draw(50, 15)
    model.at(3, "death").with_policy(oddsmith.Policy(false_negative=2)).save(tmp_path / "policy.odds")
    decisions = oddsmith.open_saved(tmp_path / "policy.odds").decide(X, reasons=1)
    is_worth_acting = model.predict_risk(X, 3, "death") > 1 / 3
    assert 0 < is_worth_acting.sum() < 50
    assert np.array_equal(decisions["action"] == "positive", is_worth_acting)
    assert any(reason.startswith("age") for reason in decisions["reason_1"])


def test_saved_models_answer_alike(model, tmp_path):
    X = draw(20, 10)
    model.save(tmp_path / "curves.odds")
    model.at(3, "relapse").save(tmp_path / "at.odds")
    opened = oddsmith.open_saved(tmp_path / "curves.odds")
    assert np.array_equal(opened.predict_risk(X, 3, "relapse"), model.predict_risk(X, 3, "relapse"))
    classifier = oddsmith.open_saved(tmp_path / "at.odds")
    assert np.array_equal(classifier.predict_risk(X), model.at(3, "relapse").predict_risk(X))


@pytest.mark.parametrize(
    "damage",
    [
        {"periods": PERIODS + 1},
        {"periods": PERIODS[::-1].copy()},
        {"times": TIMES[::-1].copy()},
        {"times": TIMES[:-1]},
        {"baseline": -BASELINE},
        {"baseline": BASELINE[:1]},
        {"slopes": SLOPES[:, :2]},
        {"slopes": SLOPES * np.inf},
        {"by_cause": ((), ())},
    ],
)
def test_damaged_hazards_are_refused(model, damage):
    with pytest.raises(ModelFileError):
        replace(model.hazards, **damage)


@pytest.mark.parametrize(("horizon", "cause"), [(0.5, "any"), (6, "relapse")])
def test_onnx_gives_the_same_risk(model, horizon, cause, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    classifier = model.at(horizon, cause)
    classifier.to_onnx(tmp_path / "risk.onnx")
    session = runtime.InferenceSession(tmp_path / "risk.onnx")
    unusual = pl.DataFrame({"age": [None, -999.0], "dose": [1.0, None], "ward": ["new", None]})
    for X in pl.concat([draw(50, 11), unusual]), unusual[:0]:
        with warnings.catch_warnings(action="ignore"):
            found, _ = session.run(None, classifier.onnx_inputs(X))
            assert np.allclose(found[:, 1], model.predict_risk(X, horizon, cause), rtol=1e-6, atol=0)
