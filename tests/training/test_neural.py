"""The neural member, on simulations whose truth is known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss

from oddsmith import CalibratedBoostingClassifier, ParquetTable
from oddsmith.model.components.networks import Networks
from oddsmith.training import stacking


@pytest.fixture
def fit(monkeypatch):
    """Fits the default model without its trees, which would take most of the time."""
    fit_recipe = stacking.StackedRecipe.fit

    def fit_without_trees(recipe, *arguments):
        members = tuple(member for member in recipe.members if not member.grows_trees)
        return fit_recipe(replace(recipe, members=members), *arguments)

    monkeypatch.setattr(stacking.StackedRecipe, "fit", fit_without_trees)

    def run(X, y, options=None, **arguments):
        model = CalibratedBoostingClassifier(**{"n_jobs": 1, "calibration": "none"} | (options or {}))
        return model.fit(X, y, **arguments)

    return run


def has_networks(model):
    return any(isinstance(component, Networks) for component in model.model_.components)


def draw_saddle(n_rows, seed=0):
    """The log odds are a product of sums of columns, of which no additive model can learn anything."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    log_odds = X[:, :3].sum(axis=1) * X[:, 3:].sum(axis=1) / 2
    return X, rng.random(n_rows) < expit(log_odds), log_odds


def test_it_learns_a_smooth_interaction_in_any_units(fit):
    X, y, log_odds = draw_saddle(5000)
    X = X * [1, 1e-9, 1e9, 1, 1, 1] + [0, 0, 0, 1e6, 0, 0]
    X[0, 4] = 1e12
    p = fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    assert log_loss(y[2000:], p) < log_loss(y[2000:], expit(log_odds[2000:])) + 0.025


def test_it_improves_on_the_other_members_with_many_classes(monkeypatch):
    rng = np.random.default_rng(1)
    clusters = rng.integers(0, 15, 2300)
    X = rng.normal(size=(15, 10))[clusters] + 0.6 * rng.normal(size=(2300, 10))
    y = clusters % 5

    def measure_loss():
        model = CalibratedBoostingClassifier(n_jobs=1).fit(X[:300], y[:300])
        return log_loss(y[300:], model.predict_proba(X[300:]))

    with_network = measure_loss()
    monkeypatch.setattr("oddsmith.training.recipe.choose_neural_members", lambda *_: [])
    assert with_network < 0.9 * measure_loss()


def test_it_is_dropped_where_it_adds_nothing(fit):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(1200, 4))
    model = fit(X, rng.random(1200) < expit(X @ [1, -1, 0.5, 0]))
    assert "neural" in model.learning_curve_["member"]
    assert not has_networks(model)


def test_it_honours_weights_and_offsets(fit):
    X, _, log_odds = draw_saddle(3000)
    rng = np.random.default_rng(3)
    offset = X[:, 0] ** 2 - 1 + rng.normal(size=3000)
    # The light rows follow the opposite rule, so without the weights nothing could be learnt.
    signs = np.resize([1, -1], 3000)
    y = rng.random(3000) < expit(signs * log_odds + offset)
    model = fit(X, y, sample_weight=np.where(signs > 0, 1, 0.02), offset=offset)
    assert np.abs(model.predict_risk(X, offset=offset) - expit(log_odds + offset)).mean() < 0.07


@pytest.mark.parametrize(
    "constraint", [{"monotonic_cst": {0: 1}}, {"interaction_cst": [[0, 1, 3], [2, 4, 5]]}]
)
def test_it_is_left_out_under_constraints(fit, constraint):
    X, y, _ = draw_saddle(1200)
    assert "neural" not in fit(X, y, constraint).learning_curve_["member"]


def test_threads_do_not_change_it(fit):
    X, y, _ = draw_saddle(1200)
    one, two = (fit(X, y, {"n_jobs": n_jobs}) for n_jobs in (1, 2))
    assert has_networks(one)
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_it_serves_sparse_tables_and_partitions(fit, tmp_path):
    X, y, log_odds = draw_saddle(3000)
    X[np.abs(X) < 0.3] = 0
    frame = pl.DataFrame(X, orient="row")
    for number, part in enumerate(frame.with_columns(y=y).iter_slices(1000)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    from_sparse = fit(sparse.csr_array(X), y)
    assert_array_equal(from_sparse.predict_risk(sparse.csr_array(X)), from_sparse.predict_risk(X))
    for risks in from_sparse.predict_risk(X), fit(ParquetTable(tmp_path), "y").predict_risk(frame):
        assert np.abs(risks - expit(log_odds)).mean() < 0.07


def test_in_time_order_refits_predict_and_progress_never_falls(fit):
    X, y, log_odds = draw_saddle(2000)
    events = []
    model = fit(X, y, time=np.arange(2000), progress=events.append)
    assert np.abs(model.predict_risk(X) - expit(log_odds)).mean() < 0.07
    rounds = [event for event in events if event.stage == "neural" and event.training_loss > 0]
    assert {event.held_out_loss is None for event in rounds} == {True, False}
    assert (np.diff([event.done for event in events]) >= 0).all()


def test_it_stops_when_the_time_is_up(fit, monkeypatch):
    X, y, _ = draw_saddle(1200)
    events = []
    monkeypatch.setattr(stacking.FitMonitor, "measure_time_used", lambda _: 2.0 * count_rounds())

    def count_rounds():
        return sum(event.stage == "neural" and event.training_loss > 0 for event in events)

    fit(X, y, {"time_limit": 100}, progress=events.append)
    assert count_rounds() == 1
