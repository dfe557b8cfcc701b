"""A model with neural networks: explanations, files and export."""

import math
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith import CalibratedBoostingClassifier, ModelFileError, load
from oddsmith.cli import main
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.networks import Networks

pytestmark = pytest.mark.filterwarnings("ignore:new categories")


def draw(n_rows, n_classes, seed=0):
    """The class turns on the direction of a point, which each site rotates. `noise` says nothing."""
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, n_rows))
    site = rng.integers(0, 3, n_rows)
    angles = 2 * np.arctan2(a + c, b - c) + 2 * site
    logits = 4 * np.cos(angles[:, None] - 2 * math.pi * np.arange(n_classes) / n_classes)
    c[rng.random(n_rows) < 0.05] = np.nan
    X = pd.DataFrame({"a": a, "b": b, "c": c, "site": np.array(list("xyz"))[site], "noise": np.exp(noise)})
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.fixture(scope="module", params=[2, 3])
def model(request):
    X, y = draw(1200 if request.param == 2 else 600, request.param)
    return CalibratedBoostingClassifier(n_jobs=1, calibration="temperature").fit(X, y)


@pytest.fixture
def networks(model):
    (found,) = (each for each in model.model_.components if isinstance(each, Networks))
    return found


@pytest.fixture
def rows():
    """With a new category, a missing value where training had none, and values beyond all others."""
    X, _ = draw(40, 2, seed=1)
    X.loc[0, "site"] = "new"
    X.loc[1, "a"] = np.nan
    X.loc[2, ["a", "b"]] = 8, -8
    return X


def test_explanations_add_up_and_say_which_part_is_exact(model, networks, rows):
    explanation = model.explain(rows)
    assert_allclose(explanation.log_odds, model.decision_function(rows), atol=1e-9)
    assert 0 < explanation.estimated_share < 1
    assert "estimated" in explanation.row(0).note and "estimated" in explanation.importance.note
    assert_allclose(explanation.values[[0, 1], [3, 0]], 0, atol=1e-12)

    others = tuple(each for each in model.model_.components if each is not networks)
    exact = replace(model.model_, components=others).explain(rows)
    assert exact.estimated_effects is None and exact.estimated_share == 0
    exact_part = explanation.effects - explanation.estimated_effects
    assert_allclose(exact_part, exact.values[:, explanation.used], atol=1e-9)


def test_estimates_are_near_the_shapley_values(model, networks, rows):
    table = model.model_.read(rows, None)
    batch = ScoringBatch(table, networks.used_columns)
    codes = networks.bin_rows(batch).codes

    def score(known):
        is_known = np.array([set(columns) <= set(known) for columns in networks.binning.sources])
        return networks.score_codes(np.where(is_known[:, None], codes, np.uint8(255)), len(rows), True).T

    expected = np.zeros((len(rows), 5, len(networks.base_score)))
    for order in permutations(range(5)):
        expected[:, order] += np.diff([score(order[:k]) for k in range(6)], axis=0).swapaxes(0, 1) / 120
    errors = networks.compute_shap_values(batch) - expected
    assert np.abs(errors).mean() < 0.15 * np.abs(expected).mean()


def test_importance_passes_over_the_noise(networks):
    gains = networks.compute_gains(5)
    assert gains[4] < 0.2 * gains[:4].min()


def test_a_row_scores_alike_alone_and_in_a_trace(model, rows):
    p = model.predict_proba(rows)
    assert_allclose(model.predict_proba(rows[5:6]), p[5:6], rtol=1e-12)
    trace = model.trace(rows[5:6], label=1)
    assert "neural networks" in trace["stage"]
    assert trace["probability"][-1] == pytest.approx(p[5, 1])


@pytest.mark.parametrize("model", [2], indirect=True)
def test_counterfactuals_are_the_nearest_flips(model, rows):
    found = model.alarm_margin(rows[3:9], columns=["a"], calibrators=[]).rows
    for row, flips_at in zip(range(3, 9), found["flips_at"], strict=True):
        value = rows.loc[row, "a"]
        grid = np.linspace(-3, 3, 200) if flips_at is None else np.linspace(value, flips_at, 200)
        labels = model.predict(rows.loc[[row] * 200].assign(a=grid))
        assert np.flatnonzero(np.diff(labels)).tolist() == ([] if flips_at is None else [198])


def test_a_saved_model_answers_alike_and_the_shell_names_the_estimate(model, rows, tmp_path, capsys):
    model.save(tmp_path / "model.odds")
    assert_array_equal(load(tmp_path / "model.odds").predict_proba(rows), model.predict_proba(rows))
    rows[3:].to_csv(tmp_path / "rows.csv", index=False)
    main(["explain", str(tmp_path / "model.odds"), str(tmp_path / "rows.csv"), "--row", "1"])
    assert "estimated" in capsys.readouterr().out


def test_onnx_agrees(model, rows, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for X in rows, rows[:1]:
        assert_allclose(session.run(None, model.onnx_inputs(X))[0], model.predict_proba(X), atol=1e-12)


def test_a_damaged_record_is_refused(networks):
    weights = networks.weights
    for damage in (
        {"weights": weights[:, :-4]},
        {"weights": weights[:, :, :-1]},
        {"weights": weights[:0]},
        {"weights": np.full_like(weights, np.inf)},
        {"depth": networks.depth + 1},
        {"weights": np.full_like(weights, 1e-4)},
        {"tables": networks.tables / 3},
        {"depth": 0},
        {"factor": math.nan},
    ):
        with pytest.raises(ModelFileError):
            replace(networks, **damage)
