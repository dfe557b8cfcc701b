import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from oddsmith import (
    CalibratedBoostingClassifier,
    CalibratedClassifier,
    GradientBoostingClassifier,
    InputError,
    OddsmithWarning,
    Policy,
    cross_evaluate,
    evaluate_model,
)
from oddsmith.core.splits import make_folds


def table(rows=900):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, (rng.random(rows) < expit(2 * X[:, 1] + 0.7 * X[:, 0])).astype(int)


class Spy(ClassifierMixin, BaseEstimator):
    """Fails if asked about a group or a time that it was fitted on. X holds the group, then the time."""

    def fit(self, X, y, sample_weight=None, groups=None, time=None):
        assert len(sample_weight) == len(groups) == len(time) == len(y)
        assert sample_weight.all()
        self.classes_, self.groups_, self.latest_ = np.unique(y), set(X[:, 0]), X[:, 1].max()
        return self

    def predict_proba(self, X):
        assert not self.groups_ & set(X[:, 0])
        assert X[:, 1].min() > self.latest_
        return np.full((len(X), 2), 0.5)


def test_figures_agree_with_scikit_learns_cross_validation():
    X, y = table()
    p = cross_val_predict(GaussianNB(), X, y, cv=make_folds(y, 5), method="predict_proba")
    calls = []
    result = cross_evaluate(GaussianNB(), X, y, progress=calls.append)
    assert result.figures["log_loss"].value == pytest.approx(log_loss(y, p))
    assert {event.fold for event in calls} == {None, *range(5)}
    constant, logistic = result.baselines["log_loss"]
    assert constant == pytest.approx(np.log(2), abs=0.01)
    assert logistic == pytest.approx(log_loss(y, expit(2 * X[:, 1] + 0.7 * X[:, 0])), abs=0.01)
    assert result.drivers["column"].tolist() == ["x1", "x0", "x2"]
    assert result.drivers["rise_low"][1] > result.drivers["rise_high"][2]


def test_groups_time_and_weights_reach_the_folds_and_the_model():
    rng = np.random.default_rng(0)
    groups, time = rng.integers(300, size=900), np.arange(900) // 3
    X, y = np.c_[groups, time], rng.integers(2, size=900)
    result = cross_evaluate(make_pipeline(Spy()), X, y, groups, time, sample_weight=np.arange(900) % 4)
    assert "earlier rows" in result.cohort.source
    assert result.cohort.groups < result.cohort.rows < 675
    assert result.drift["name"][result.drift["drifted"]].tolist() == ["x1"]


@pytest.mark.parametrize("named", [True, False], ids=["groups", "unmarked duplicates"])
def test_repeated_rows_do_not_inflate_the_auc_of_a_model_that_memorises(named):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 5)
    X, y = rng.normal(size=(300, 4))[groups], rng.integers(2, size=300)[groups]
    result = cross_evaluate(KNeighborsClassifier(3), X, y, groups if named else None)
    assert result.figures["auc"].low < 0.5 < result.figures["auc"].high
    assert result.cohort.groups == 300


def test_the_calibrator_is_chosen_inside_each_fold():
    X, y = table(1200)
    result = cross_evaluate(CalibratedClassifier(GaussianNB(), cv=3), np.tile(X, 4), y, folds=3)
    assert result.calibrators["chosen"].sum() == 3
    assert result.calibrators["chosen"][result.calibrators["method"] == "none"] == 0
    assert result.baselines["slope"][-1] < 0.4 < result.figures["slope"].low
    assert result.diagram.before is not None


@pytest.mark.parametrize(
    "convert",
    [
        sparse.coo_matrix,
        np.ndarray.tolist,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        lambda X: pl.DataFrame(X, schema=list("abc")),
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
    ids=["sparse", "lists", "pandas", "polars", "arrow"],
)
def test_any_table_gives_the_same_figures(convert):
    X, y = table(400)
    result, expected = (cross_evaluate(LogisticRegression(), form, y, folds=2) for form in (convert(X), X))
    assert result.figures["brier"].value == pytest.approx(expected.figures["brier"].value, rel=1e-4)
    assert result.drivers["rise"] == pytest.approx(expected.drivers["rise"], abs=1e-4)


def test_documents_have_no_columns_to_report_on():
    documents = ["good fine day", "bad poor day", "fine", "poor"] * 20
    result = cross_evaluate(make_pipeline(CountVectorizer(), MultinomialNB()), documents, [1, 0] * 40)
    assert (result.baselines["baseline"].tolist(), result.drivers) == (["constant"], None)


def test_a_column_that_only_the_pipeline_can_read_costs_only_the_baseline():
    X, y = table(200)
    frame = pd.DataFrame({"x": X[:, 1], "tags": [[k, "unknown"] for k in range(200)]})
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), GaussianNB())
    with pytest.warns(OddsmithWarning, match="left out.*'tags'"):
        assert cross_evaluate(model, frame, y, folds=2).figures["auc"].low > 0.7


def test_text_missing_values_and_a_stated_prevalence():
    X, y = table(1500)
    frame = pd.DataFrame(
        {"sign": np.where(X[:, 1] > 0, "up", "down"), "x": np.where(X[:, 2] > 1, np.nan, X[:, 0])}
    )
    model = CalibratedBoostingClassifier(effort="fast", prevalence=0.1, threshold=0.2, n_jobs=1)
    result = cross_evaluate(model, frame, y, folds=2)
    assert result.cohort.observed == pytest.approx(0.1)
    assert result.figures["observed_expected"].value == pytest.approx(1, abs=0.1)
    assert result.baselines["auc"][1] > 0.75
    assert (result.decisions.threshold, result.drivers["column"][0]) == (0.2, "sign")


def test_the_positive_label_and_a_single_hold_out():
    X, y = table()
    words = np.array(["survived", "died"])[y]
    result = cross_evaluate(GaussianNB(), X, words, positive="died", folds=1)
    assert (result.cohort.positive, result.cohort.rows) == ("died", 180)
    assert result.figures["auc"].low > 0.7
    assert result.drivers["rise"][0] > 0.3


def test_a_frozen_part_is_mentioned():
    X, y = table(300)
    model = CalibratedClassifier(FrozenEstimator(GaussianNB().fit(X, y)), method="platt")
    assert "frozen part" in cross_evaluate(model, X, y, folds=2).cohort.source


def test_a_fitted_model_on_rows_that_lack_a_class():
    X, y = load_wine(return_X_y=True)
    model, rows = GaussianNB().fit(X[::2], y[::2]), np.flatnonzero(y[1::2]) * 2 + 1
    result = evaluate_model(model, X[rows], y[rows])
    assert result.cohort.counts[0] == 0
    assert result.figures["log_loss"].value == pytest.approx(
        log_loss(y[rows], model.predict_proba(X[rows]), labels=[0, 1, 2])
    )


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {}, "CalibratedClassifier"),
        (Spy(), {"positive": 2}, "choose from 0, 1"),
        (Spy(), {"by": [1, 2]}, "2 values"),
        (Spy(), {"folds": 0}, "folds"),
    ],
)
def test_mistakes_are_refused_before_any_fit(model, options, message):
    with pytest.raises(InputError, match=message):
        cross_evaluate(model, *table(50), **options)


@pytest.mark.parametrize("name", ["collect", "column_names", "with_columns"])
def test_a_column_may_be_named_like_another_librarys_method(name):
    X, y = table(300)
    result = cross_evaluate(GaussianNB(), pd.DataFrame(X, columns=["a", name, "b"]), y, folds=2)
    assert result.drivers["column"][0] == name


def test_a_dask_frame_is_loaded():
    dd = pytest.importorskip("dask.dataframe")
    X, y = table(300)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = GradientBoostingClassifier(n_estimators=5).fit(frame + 0.01, y)
    lazy, labels = dd.from_pandas(frame, 3), dd.from_pandas(pd.Series(y), 2)
    assert evaluate_model(model, lazy, labels).to_dict() == evaluate_model(model, frame, y).to_dict()
    assert model.score(lazy, labels) == np.mean(model.predict(frame) == y)


def test_a_prevalence_at_the_end_of_a_pipeline_weights_the_rows():
    model = make_pipeline(StandardScaler(), CalibratedBoostingClassifier(effort="fast", prevalence=0.05))
    assert cross_evaluate(model, *table(400), folds=2).cohort.observed == pytest.approx(0.05)


def test_cross_validation_reports_the_policy_that_the_model_was_given():
    X, y = table(300)
    model = GradientBoostingClassifier(n_estimators=5).fit(X, y).with_policy(Policy(1, 9))
    assert cross_evaluate(model, X, y, folds=2).decisions.threshold == pytest.approx(0.1)


def test_a_model_from_open_saved_warns_of_downsampled_rows_as_its_estimator_does():
    X, y = table(600)
    estimator = CalibratedBoostingClassifier(effort="fast", prevalence=0.05).fit(X[::2], y[::2])
    expected, result = (evaluate_model(model, X[1::2], y[1::2]) for model in (estimator, estimator.model_))
    assert "prevalence" in result.warnings[0]
    assert (result.warnings[0], result.figures) == (expected.warnings[0], expected.figures)


def test_a_model_of_dates_alone_is_evaluated_without_drift():
    X, y = table(300)
    days = pd.DataFrame({"day": np.datetime64("2024-01-01") + (100 * X[:, 1]).astype("m8[D]")})
    result = evaluate_model(GradientBoostingClassifier().fit(days[::2], y[::2]), days[1::2], y[1::2])
    assert result.drift is None and result.figures["auc"].value > 0.6


def test_out_of_fold_predictions_follow_the_users_rows_and_stay_out_of_the_report():
    X, y = table(300)
    weights = (np.arange(300) % 10 > 0) * 1.0
    splits = list(KFold(3, shuffle=True, random_state=0).split(X))
    result = cross_evaluate(GaussianNB(), X, y, sample_weight=weights, folds=splits, positive=0)
    for number, (train, test) in enumerate(splits):
        train, test = train[weights[train] > 0], test[weights[test] > 0]
        expected = GaussianNB().fit(X[train], y[train]).predict_proba(X[test])[:, 0]
        assert result.predictions[test] == pytest.approx(expected)
        assert (result.folds[test] == number).all()
    assert np.isnan(result.predictions[::10]).all() and (result.folds[::10] == -1).all()
    assert not {"predictions", "folds", "_row_arguments"} & set(result.to_dict())


def test_repeating_the_folds_does_not_narrow_the_intervals():
    X, y = table(300)
    splits = list(KFold(2).split(X))
    once, thrice = (cross_evaluate(GaussianNB(), X, y, folds=splits * n) for n in (1, 3))
    assert thrice.figures["auc"].low == pytest.approx(once.figures["auc"].low)
    assert thrice.predictions == pytest.approx(once.predictions)
    assert str(thrice.cohort) == str(once.cohort)


def test_a_splitter_cannot_put_copies_or_groups_on_both_sides():
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(300), 2))
    X, y = np.c_[rng.normal(size=(300, 4))[rows], np.arange(600)], rng.integers(2, size=300)[rows]
    model = make_pipeline(make_column_transformer(("passthrough", slice(4))), KNeighborsClassifier(1))
    assert cross_evaluate(model, X, y, folds=KFold(3)).figures["auc"].low < 0.55
    assert cross_evaluate(model, X, y, folds=KFold(3), duplicates="independent").figures["auc"].low > 0.7
    with pytest.raises(InputError, match="both sides"):
        cross_evaluate(model, X, y, rows, folds=list(KFold(3).split(X)))


def test_a_row_counter_is_named_and_kept_from_the_baseline():
    y = np.arange(400) >= 200
    X = pd.DataFrame({"row": np.arange(400), "x": np.random.default_rng(0).normal(size=400)})
    result = cross_evaluate(GaussianNB(), X, y, folds=2)
    assert result.baselines["auc"][1] < 0.6 and "relies on 'row'" in result.warnings[0]


@pytest.mark.parametrize("scale", [1, 10_000])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), GradientBoostingClassifier(n_estimators=30, learning_rate=0.3)]
)
def test_an_aggregated_table_is_cross_validated_as_its_people(model, scale):
    X, y = np.repeat([[0.0], [1], [2]], 2, axis=0), np.tile([0, 1], 3)
    counts = scale * np.array([400, 100, 250, 250, 100, 400])
    result = cross_evaluate(model, X, y, counts=counts, folds=2)
    assert (result.cohort.rows, result.cohort.groups) == (counts.sum(), None)
    assert result.predictions == pytest.approx(np.repeat([0.2, 0.5, 0.8], 2), abs=0.02)
    assert result.figures["auc"].high - result.figures["auc"].low == pytest.approx(
        0.045 / scale**0.5, rel=0.1
    )
    with pytest.raises(InputError, match="counts="):
        cross_evaluate(model, X, y, sample_weight=counts)


def test_training_rows_are_refused_inside_a_pipeline_and_when_frozen():
    X, y = table(400)
    model = make_pipeline(StandardScaler(), GradientBoostingClassifier(n_estimators=5)).fit(X[:200], y[:200])
    assert evaluate_model(model, X[200:], y[200:]).model.name == "GradientBoostingClassifier"
    for call in (evaluate_model, cross_evaluate, lambda model, *rows: CalibratedClassifier(model).fit(*rows)):
        with pytest.raises(InputError, match="training"):
            call(FrozenEstimator(model), X[50:250], y[50:250])


def test_the_columns_are_described_without_anyones_own_values():
    X, y = table(400)
    frame = pd.DataFrame(
        {"x": np.where(X[:, 2] > 1, np.nan, X[:, 1]), "ward": np.where(X[:, 0] > 0, "east", "west")}
    )
    frame["seen"] = np.datetime64("2021-01-01") + np.arange(400) * 7 % 365
    frame.loc[301, "ward"] = "Jo's room"
    new = frame[200:]
    model = make_pipeline(make_column_transformer((SimpleImputer(), ["x"])), GaussianNB()).fit(
        frame[:200], y[:200]
    )
    result = evaluate_model(model, new, y[200:])
    x, _, east, _, other, seen = result.columns
    assert (x["missing"], x["mean"], x["sd"]) == pytest.approx(
        (new.x.isna().sum(), new.x.mean(), new.x.std())
    )
    assert x["median"] == pytest.approx(new.x.median(), abs=0.06)
    assert (east["rows"], other["detail"], other["rows"]) == ((new.ward == "east").sum(), "(other)", 1)
    assert seen["detail"] == " to ".join(new.seen.quantile([0.25, 0.75]).dt.strftime("%Y-%m"))
    assert "Jo's" not in str(result.to_dict())


def test_a_subclass_is_evaluated_by_its_own_methods():
    class Halved(GradientBoostingClassifier):
        def predict_proba(self, X):
            risk = super().predict_proba(X[["x"]])[:, 1] / 2
            return np.column_stack([1 - risk, risk])

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600)})
    y = X["x"] > rng.logistic(size=600)
    model = Halved(n_estimators=5).fit(X[:300], y[:300])
    result = evaluate_model(model, X[300:], y[300:])
    assert result.cohort.predicted == pytest.approx(model.predict_proba(X[300:])[:, 1].mean())
