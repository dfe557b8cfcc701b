"""A model of trees and linear terms, against the same model with the terms as trees."""

import pickle
import zipfile
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, ModelFileError, open_saved
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.arrays import Trees
from oddsmith.model.components import binned
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.linear import LinearTerms
from oddsmith.model.components.trees import TreeEnsemble

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def draw_rows(n_rows, seed, with_unseen=False):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, n_rows)
    X = pd.DataFrame(
        {
            "age": age,
            "years": age + rng.normal(0, 4, n_rows),
            "dose": np.where(rng.random(n_rows) < 0.1, np.nan, rng.exponential(size=n_rows)),
            "ward": rng.choice(list("abcdefgh"), n_rows),
            "town": [f"town {k}" for k in rng.integers(12, size=n_rows)],
        }
    )
    risk = (
        (X.years - X.age) / 3
        + (X.ward == "b")
        + X.dose.fillna(2)
        + 3 * (X.dose % 1 > 0.5)
        + rng.logistic(size=n_rows)
    )
    if with_unseen:
        X.loc[::5, "age"] = np.nan
        X.loc[::7, "ward"] = "z"
        X.loc[::9, "town"] = None
    return X, risk


def make_chain(feature, effects):
    """A tree that gives (n_outputs, n_codes) `effects`: split k keeps code k, and sends higher codes on."""
    n_splits = effects.shape[1] - 1
    k = np.arange(n_splits)
    right = np.where(k + 1 < n_splits, k + 1, ~(k + 1))
    splits = np.column_stack([np.full(n_splits, feature), 0 * k, k, k, ~k, right]).astype(np.int32)
    table = np.array([[n_splits, 0, len(effects)]], np.int32)
    return Trees(table, splits, np.full(n_splits, 1 / n_splits, np.float32), effects.ravel())


def make_terms(binning, features, tables, coefficients, codes):
    means = np.take_along_axis(tables, codes, axis=1).mean(axis=1)
    base_score = means.astype(float) @ coefficients
    centred = tables - means[:, None]
    return LinearTerms.from_terms(
        binning, base_score, features, centred, coefficients, np.ones(len(features))
    )


def add_effects(model, X, features, n_trees):
    """Keep some trees, and add two random terms for each of `features`: as trees, and as terms."""
    rng = np.random.default_rng(0)
    binning = model.ensemble.binning
    base_score = model.ensemble.base_score
    trees = model.ensemble.slice_trees(0, n_trees).trees
    features = np.sort(features).repeat(2)
    rows = (model.read(X), None)
    codes = model.ensemble.bin_rows(ScoringBatch(rows[0], np.arange(X.shape[1]))).codes[
        features, : X.shape[0]
    ]
    # Sixteenths multiply exactly. A pair of bins shares each value, so that some edges are not needed.
    tables = rng.integers(-8, 9, (len(features), 128)).repeat(2, axis=1)[:, 1:].astype(np.float32) / 16
    for table, feature in zip(tables, features, strict=True):
        if (edges := binning.get_edges(feature)) is not None:
            table[len(edges) + 1 :] = table[len(edges) + 1]
    coefficients = rng.integers(-16, 17, (len(features), len(base_score))).astype(np.float32) / 16
    chains = [
        make_chain(*each) for each in zip(features, coefficients[:, :, None] * tables[:, None], strict=True)
    ]
    with patch("oddsmith.model.components.trees._PRIOR_LEAF_WEIGHT", 1e-9):  # so that mean effects are exact
        as_trees = TreeEnsemble.from_rows(
            binning, Trees.concatenate([*chains, trees]), base_score, *rows, ThreadPool(1)
        )
        terms = make_terms(binning, features, tables, coefficients, codes)
        ensemble = TreeEnsemble.from_rows(binning, trees, base_score, *rows, ThreadPool(1), [terms.cuts])
    return replace(model, components=(as_trees,)), replace(
        model, components=(ensemble, terms.rebin(ensemble.binning))
    )


@pytest.fixture(scope="module", params=[(2, 0), (2, 40), (3, 40)], ids=["terms alone", "two", "three"])
def models(request):
    n_classes, n_trees = request.param
    X, risk = draw_rows(400, 0)
    model = CalibratedBoostingClassifier().fit(X, pd.qcut(risk, n_classes, labels=False)).model_
    sources = model.ensemble.binning.sources
    assert {(0, 1), (4, 3)} <= set(sources)  # a difference and a pair of categories
    return add_effects(model, X, np.arange(len(sources)), n_trees)


@pytest.mark.parametrize("n_rows", [0, 1, 4, 700])
def test_scores_shap_values_and_unseen_counts_are_those_of_the_trees(models, n_rows):
    X = draw_rows(n_rows, 1, with_unseen=True)[0] if n_rows else draw_rows(9, 1)[0][:0]
    counts = [Counter(), Counter()]
    scores = [model.scores(X, unseen=count) for model, count in zip(models, counts, strict=True)]
    assert_allclose(*scores, rtol=0, atol=1e-4)
    assert counts[0] == counts[1] and counts[1]["age"] == len(X[::5])
    expected, found = (model.explain(X, calibrated=False) for model in models)
    assert_allclose(found.values, expected.values, rtol=0, atol=1e-4)
    assert_allclose(found.base, expected.base, rtol=0, atol=1e-4)


def test_importances_and_the_end_of_a_trace_are_those_of_the_trees(models):
    assert_allclose(*(model.feature_importances_ for model in models), atol=1e-4)
    X = draw_rows(1, 2)[0]
    expected, found = (model.trace(X) for model in models)
    assert found["stage"][-2] == "linear terms" and "linear terms" in repr(models[1])
    assert_allclose(found["score"][-2:], expected["score"][-2:], atol=1e-4)
    assert_allclose(list(models[1].staged_scores(X))[-1], models[0].scores(X), atol=1e-4)


def test_counterfactuals_are_those_of_the_trees(models):
    if len(models[0].classes) == 2:
        expected, found = (model.alarm_margin(draw_rows(15, 3)[0], calibrators=()).rows for model in models)
        assert np.isfinite(found["size"]).any()
        assert found["flips_at"].tolist() == expected["flips_at"].tolist()
        assert_array_equal(found["size"], expected["size"])


def test_onnx_agrees(models, tmp_path):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model = models[1]
    X = draw_rows(600, 4, with_unseen=True)[0]
    edges = model.components[1].binning.numbers.get_edges(2)
    X["dose"] = np.resize([*edges, *np.nextafter(edges, np.inf), np.nan, np.inf, -np.inf], len(X))
    model.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in X, X[:1], X[:0]:
        assert_allclose(session.run(None, model.onnx_inputs(rows))[0], model.predict_proba(rows), rtol=1e-9)


@pytest.fixture
def binnings(monkeypatch):
    """The binning of each call that bins rows."""
    calls = []
    bin_rows = binned._bin_rows
    monkeypatch.setattr(
        binned, "_bin_rows", lambda binning, batch: calls.append(binning) or bin_rows(binning, batch)
    )
    return calls


def test_the_binning_is_stored_once_and_run_once(models, binnings, tmp_path):
    X = draw_rows(50, 5)[0]
    models[1].save(tmp_path / "model.odds")
    with zipfile.ZipFile(tmp_path / "model.odds") as archive:
        assert archive.read("oddsmith.json").count(b'"record": "binning"') == 1
    expected = models[1].predict_proba(X)
    for model in open_saved(tmp_path / "model.odds"), pickle.loads(pickle.dumps(models[1])):
        binnings.clear()
        assert_array_equal(model.predict_proba(X), expected)
        assert len(binnings) == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_only_the_trees_columns_of_a_sparse_table_are_made_dense(binnings, n_classes):
    X = sparse.random_array((300, 50), density=0.3, format="csr", rng=0)
    y = pd.qcut(X[:, :9].sum(axis=1), n_classes, labels=False)
    fitted = GradientBoostingClassifier(n_estimators=20).fit(X, y).model_
    as_trees, model = add_effects(fitted, X, np.arange(5, 50), n_trees=1)
    binnings.clear()
    scores = model.scores(X)
    assert [len(binning.sources) for binning in binnings] == [len(model.ensemble.used_columns)]
    dense = X.toarray()
    assert_allclose(scores, as_trees.scores(dense), atol=1e-4)
    assert_allclose(model.explain(X[:9]).values, as_trees.explain(dense[:9]).values, atol=1e-4)
    assert_array_equal(model.predict_proba(dense[:2]), model.predict_proba(X[:2]))
    X.data[:40] = np.nan
    counts = [Counter(), Counter()]
    assert_allclose(
        model.scores(X, unseen=counts[0]), model.scores(X.toarray(), unseen=counts[1]), atol=1e-12
    )
    assert counts[0] == counts[1] and counts[0].total() == 40


def test_unsound_terms_are_refused(models):
    terms = models[1].components[1]
    for change in [
        {"features": terms.features + terms.n_features},
        {"features": terms.features - terms.n_features},
        {"features": terms.features[::-1]},
        {"tables": terms.tables[1:]},
        {"tables": terms.tables[:, :0]},
        {"tables": terms.tables + 1},
        {"tables": terms.tables.astype(float)},
        {"coefficients": terms.coefficients * np.nan},
        {"coefficients": terms.coefficients[1:]},
        {"gains": terms.gains[1:]},
        {"base_score": np.zeros(5)},
        {"binning": None},
    ]:
        with pytest.raises(ModelFileError):
            replace(terms, **change)
    five_outputs = replace(terms, base_score=np.zeros(5), coefficients=np.zeros((len(terms.gains), 5), "f4"))
    with pytest.raises(ModelFileError, match="a score for each class"):
        replace(models[1], components=(models[1].ensemble, five_outputs))
