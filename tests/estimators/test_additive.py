import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingClassifier,
    InputError,
    ParquetTable,
    cross_evaluate,
    load,
)
from oddsmith.training import thinning
from oddsmith.training.additive import booster, sampling

EFFECTS = {
    "line": lambda x: 0.8 * x,
    "wave": lambda x: np.sin(2 * x),
    "jump": lambda x: 1.5 * (x > 0.5),
    "noise": lambda x: 0 * x,
    "ward": lambda x: x.map({"a": -0.6, "b": 0.0, "c": 0.6, "d": 0.6}),
}


def simulate(n_rows, seed=0, product=0.0, base=-1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list(EFFECTS)[:4])
    X["ward"] = rng.choice(list("abcd"), n_rows)
    scores = base + sum(effect(X[name]) for name, effect in EFFECTS.items()) + product * X.line * X.noise
    risk = expit(scores.to_numpy(float))
    return X, (rng.random(n_rows) < risk).astype(int), risk


def get_terms(model):
    names = model.model_.schema.names
    return {" x ".join(names[k] for k in term.positions): term for term in model.model_.additive.terms}


def look_up(model, name, X, field="values"):
    term = get_terms(model)[name]
    return getattr(term, field)[term.find_steps(model.model_.read(X))][:, 0]


@pytest.fixture(scope="module")
def paired():
    X, y, _ = simulate(8000, product=0.7)
    return AdditiveClassifier().fit(X, y), X, y


def test_terms_follow_the_truth_within_their_errors():
    covered = []
    for seed in range(5):
        X, y, _ = simulate(5000, seed)
        model = AdditiveClassifier(interactions=0).fit(X, y)
        for name, effect in EFFECTS.items():
            misses = look_up(model, name, X) - (effect(X[name]) - effect(X[name]).mean())
            errors = look_up(model, name, X, "errors")
            assert np.sqrt(np.mean(misses**2)) < 0.2
            assert np.median(errors) < 0.2
            covered.append(np.mean(np.abs(misses) <= 1.96 * errors))
    assert np.mean(covered) > 0.92


def test_the_log_odds_are_the_sum_of_the_tables(paired):
    model, X, y = paired
    total = model.model_.additive.base_score + sum(look_up(model, name, X) for name in get_terms(model))
    np.testing.assert_allclose(model.predict_risk(X), expit(total), rtol=1e-12)
    assert model.predict_risk(X).mean() == pytest.approx(y.mean(), abs=0.005)
    with pytest.raises(InputError, match="inside its tables"):
        model.uncalibrated_proba(X)


def test_terms_are_short_centred_and_purified(paired):
    terms = get_terms(paired[0])
    assert list(terms) == [*EFFECTS, "line x noise"]
    for term in terms.values():
        assert max(term.weights.shape) <= 33
        assert term.weights.sum() == pytest.approx(8000)
        np.testing.assert_allclose(term.mean, 0, atol=1e-9)
    weighted = terms["line x noise"].weights * terms["line x noise"].values[..., 0]
    np.testing.assert_allclose([*weighted.sum(axis=0), *weighted.sum(axis=1)], 0, atol=1e-6)
    assert len(terms["ward"].axes[0].groups) == 4
    assert all(len(f"{cut:g}") <= 6 for cut in terms["wave"].axes[0].cuts)


def test_new_rows_get_nearly_the_true_risk(paired):
    X, y, risk = simulate(20_000, seed=1, product=0.7)
    assert log_loss(y, paired[0].predict_risk(X)) < log_loss(y, risk) + 0.01


def test_pairs_are_left_out_limited_or_named(paired):
    _, X, y = paired
    assert list(get_terms(AdditiveClassifier().fit(*simulate(8000)[:2]))) == list(EFFECTS)
    assert list(get_terms(AdditiveClassifier(interactions=0).fit(X, y))) == list(EFFECTS)
    assert list(get_terms(AdditiveClassifier(interactions=1).fit(X, y)))[5:] == ["line x noise"]
    named = AdditiveClassifier(interactions=[("ward", "wave"), (1, 4)]).fit(X, y)
    assert list(get_terms(named))[5:] == ["ward x wave"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interactions": "all"}, "interactions must be"),
        ({"interactions": -1}, "interactions must be"),
        ({"interactions": True}, "interactions must be"),
        ({"interactions": ["line", "wave"]}, "interactions must be"),
        ({"interactions": [("line", "wav")]}, "'wav', which is not a column"),
        ({"interactions": [("line", 0)]}, "'line' with itself"),
        ({"interactions": [("line", "wave")], "column_types": {"wave": "drop"}}, "'wave', which is not used"),
        ({"interactions": [("line", "wave")], "monotonic_cst": {"line": 1}}, "against its monotone"),
        ({"shape": "cubic"}, "shape"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        AdditiveClassifier(**options).fit(*simulate(100)[:2])


@pytest.mark.parametrize("direction", [1, -1])
def test_the_whole_model_is_monotone_but_for_special_values(direction):
    X, y, _ = simulate(4000, product=1.0)
    X.loc[y.argsort()[-200:], "wave"] = -9  # they are all events
    constraints = {"line": direction, "wave": direction}
    model = AdditiveClassifier(monotonic_cst=constraints, special_values={"wave": [-9]}).fit(X, y)
    grid = np.linspace(-4, 4, 200)
    for name in constraints:
        rows = X.iloc[np.repeat(np.arange(20), len(grid))].assign(**{name: np.tile(grid, 20)})
        assert (direction * np.diff(model.predict_risk(rows).reshape(20, -1)) >= 0).all()
    assert look_up(model, "wave", X.assign(wave=-9))[0] > 2
    assert (np.ptp(look_up(model, "line", X)) > 2) == (direction == 1)


def test_noise_gives_nearly_the_base_rate():
    rng = np.random.default_rng(0)
    model = AdditiveClassifier().fit(rng.normal(size=(200, 100)), rng.random(200) < 0.3)
    assert model.predict_risk(rng.normal(size=(500, 100))).std() < 0.05
    assert len(get_terms(model)) == 100


def test_a_label_that_only_a_group_shares_is_not_learnt():
    rng = np.random.default_rng(0)
    people = np.repeat(np.arange(150), 20)
    X = rng.normal(size=(150, 5))[people] + rng.normal(0, 0.001, (3000, 5))
    model = AdditiveClassifier().fit(X, (rng.random(150) < 0.5)[people], groups=people)
    assert model.predict_risk(X).std() < 0.07


def test_no_step_belongs_to_a_few_people():
    X, y, _ = simulate(1500)
    people = np.arange(1500)
    people[:30] = 0  # one person with many rows, who stands out in every way
    y[:30] = 1
    X.loc[:29, ["line", "wave", "ward"]] = 50.0, np.nan, "z"
    model = AdditiveClassifier(interactions=0).fit(X, y, groups=people)
    assert get_terms(model)["line"].axes[0].cuts.max() < np.sort(X.line[30:])[-4]
    assert look_up(model, "wave", X)[0] == 0
    assert np.isnan(look_up(model, "wave", X, "errors")[0])
    wards = look_up(model, "ward", X)
    assert wards[0] in (0, *wards[30:])


def test_many_categories_are_pooled_into_few_steps():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=300)
    codes = rng.integers(300, size=12_000)
    X = pd.DataFrame({"shop": pd.Categorical([f"s{k}" for k in codes])})
    model = AdditiveClassifier().fit(X, rng.random(12_000) < expit(effects[codes]))
    assert get_terms(model)["shop"].axes[0].n_groups <= 32
    assert np.corrcoef(look_up(model, "shop", X), effects[codes])[0, 1] > 0.9


def test_several_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    p = softmax(np.column_stack([X[:, 0], np.sin(2 * X[:, 1]), X[:, 0] * X[:, 2]]), axis=1)
    y = (p.cumsum(axis=1) < rng.random((6000, 1))).sum(axis=1)
    model = AdditiveClassifier().fit(X[:4000], y[:4000])
    assert "x0 x x2" in get_terms(model)
    assert log_loss(y[4000:], model.predict_proba(X[4000:])) < log_loss(y[4000:], p[4000:]) + 0.025

    is_kept = (y[4000:] > 0) | (rng.random(2000) < 0.3)
    X_later, y_later = X[4000:][is_kept], y[4000:][is_kept]
    model = AdditiveClassifier().fit(X[:4000], y[:4000], validation=(X_later, y_later))
    rates = np.bincount(y_later) / len(y_later)
    np.testing.assert_allclose(model.predict_proba(X_later).mean(axis=0), rates, atol=0.005)


def test_a_linear_shape_is_logistic_regression():
    X, y, _ = simulate(5000)
    X = X.drop(columns="ward")
    ours = AdditiveClassifier(interactions=0, shape="linear").fit(X, y).predict_risk(X)
    assert np.abs(ours - LogisticRegression().fit(X, y).predict_proba(X)[:, 1]).mean() < 0.01


@pytest.mark.parametrize("argument", ["time", "validation", "offset", "sample_weight", "counts"])
def test_the_arguments_of_fit_keep_the_risk_right(argument):
    X, y, _ = simulate(6000)
    X_new, y_new, risk = simulate(3000, seed=1)
    offset = None
    arguments = {"time": np.arange(6000), "validation": simulate(3000, seed=2)[:2]}
    if argument == "offset":
        arguments["offset"] = 0.8 * X.pop("line")
        offset = 0.8 * X_new.pop("line")
    elif argument not in arguments:  # a third of the rows without the event stand for all of them
        is_kept = (y == 1) | (np.arange(6000) % 3 == 0)
        X, y = X[is_kept], y[is_kept]
        arguments[argument] = np.where(y, 1, 3)
    model = AdditiveClassifier(interactions=0).fit(X, y, **{argument: arguments[argument]})
    assert log_loss(y_new, model.predict_risk(X_new, offset=offset)) < log_loss(y_new, risk) + 0.012
    assert 0.02 < np.median(look_up(model, "wave", X, "errors")) < 0.2


def test_counts_are_evidence():
    X = pd.DataFrame({"ward": list("aabb")})
    few, many = (
        AdditiveClassifier().fit(X, [0, 1, 0, 1], counts=factor * np.array([12, 8, 8, 12])).predict_risk(X)
        for factor in (1, 100_000)
    )
    np.testing.assert_allclose(many, [0.4, 0.4, 0.6, 0.6], atol=0.003)
    assert np.ptp(few) < 0.15


def test_threads_never_change_the_model(monkeypatch, paired):
    _, X, y = paired
    monkeypatch.setattr(booster, "_ROWS_PER_TASK", 1000)
    one, two = (AdditiveClassifier(n_jobs=n_jobs).fit(X, y).predict_risk(X) for n_jobs in (1, 2))
    assert (one == two).all()


def test_sparse_and_dense_tables_give_one_model():
    X, y, _ = simulate(1000)
    X = np.maximum(X.to_numpy()[:, :4].astype(float), 0)
    options = {"duplicates": "independent"}
    dense, stored = (AdditiveClassifier(**options).fit(each, y) for each in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(dense.predict_risk(X), stored.predict_risk(sparse.csr_array(X)))


def test_partitions_give_the_same_model_or_say_that_they_were_sampled(tmp_path, monkeypatch):
    X, y, _ = simulate(4000)
    for k in range(2):
        X.assign(y=y)[2000 * k :][:2000].to_parquet(tmp_path / f"{k}.parquet")
    table = ParquetTable(tmp_path)
    in_memory = AdditiveClassifier().fit(X, y).predict_risk(X)
    np.testing.assert_allclose(AdditiveClassifier().fit(table, "y").predict_risk(X), in_memory)
    monkeypatch.setattr(sampling, "MAX_FETCHED_ROWS", 2000)
    sampled = AdditiveClassifier().fit(table, "y")
    assert "of the 4,000 rows" in sampled.summary().notes[-1]
    assert sampled.predict_risk(X).mean() == pytest.approx(y.mean(), abs=0.015)


def test_rare_events_are_thinned(monkeypatch):
    monkeypatch.setattr(thinning, "_MIN_DRAWN_ROWS", 2000)
    X, y, _ = simulate(30_000, base=-6)
    model = AdditiveClassifier().fit(X, y)
    assert "events are rare" in model.summary().notes[-1]
    assert model.predict_risk(X).mean() == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_awkward_columns(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    words = ["the", "patient", "was", "seen", "today", "and", "is", "doing", "well", "at", "home"]
    X = pd.DataFrame(
        {
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(round(100 * each)) for each in x],
            "huge": rng.normal(size=600) * 1e307,
            "tiny": rng.normal(size=600) * 1e-310,
            "infinite": np.where(rng.random(600) < 0.1, np.inf, rng.normal(size=600)),
            "mostly missing": np.where(np.arange(600) < 3, x, np.nan),
            "tenths": np.round(rng.random(600), 1),
            "note": [" ".join(rng.choice(words, 12)) for _ in x],
        }
    )
    y = rng.random(600) < expit(2 * x + 3 * X.tenths)
    model = AdditiveClassifier(interactions=[("infinite", "mostly missing")]).fit(X, y)
    assert model.summary().dropped == {"note": "free text, which no table can show"}
    assert np.corrcoef(look_up(model, "day", X), x)[0, 1] > 0.9
    assert (model.predict_risk(X.astype({"tenths": np.float32})) == model.predict_risk(X)).all()
    model.save(tmp_path / "glass.odds")
    opened = load(tmp_path / "glass.odds")
    assert isinstance(opened, AdditiveClassifier)
    assert (opened.predict_risk(X) == model.predict_risk(X)).all()
    with pytest.raises(InputError, match="every column of X is dropped"):
        AdditiveClassifier().fit(X[["note"]], y)


def test_progress_and_the_time_limit(paired):
    _, X, y = paired
    events = []
    AdditiveClassifier().fit(X, y, progress=events.append)
    done = [event.done for event in events]
    assert done == sorted(done)
    assert done[-1] == 1
    assert AdditiveClassifier(time_limit=1e-9).fit(X, y).n_estimators_ <= 3


def test_cross_evaluate_shows_what_is_given_up():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    y = rng.random(400) < expit(X.a + 3 * X.a * X.b)
    found = cross_evaluate(make_pipeline(StandardScaler(), AdditiveClassifier(interactions=0)), X, y, folds=2)
    default = cross_evaluate(make_pipeline(StandardScaler(), CalibratedBoostingClassifier()), X, y, folds=2)
    assert found.baselines["baseline"].tolist() == ["constant", "logistic", "default"]
    given_up = found.figures["log_loss"].value - default.figures["log_loss"].value
    assert -found.baselines["gain"][2] == pytest.approx(given_up)
    assert found.baselines["gain_high"][2] < 0
    assert f"gives up {given_up:.4f}" in found.to_html()
    assert f"gives up {given_up:.4f}" in repr(found)
    assert "default" not in default.baselines["baseline"]


def test_the_logistic_baseline_is_the_linear_shape():
    X, y, _ = simulate(1000)
    constant, logistic, _ = cross_evaluate(
        AdditiveClassifier(interactions=0, shape="linear"), X, y, folds=2
    ).baselines
    assert abs(logistic["gain"]) < 1e-6 < constant["gain"]


def test_max_steps_shortens_the_tables_at_a_small_cost():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    risks = 1 / (1 + np.exp(-X @ [1.5, -1]))
    y = rng.random(6000) < risks
    short, full = (AdditiveClassifier(interactions=0, max_steps=n).fit(X, y) for n in (5, 32))
    n_lines = [len(model.scorecard().table) for model in (short, full)]
    assert n_lines[0] <= 1 + 2 * 6 < n_lines[1]  # the base, and for each column a line for missing values
    assert np.abs(full.predict_risk(X) - risks).mean() < np.abs(short.predict_risk(X) - risks).mean() < 0.08
