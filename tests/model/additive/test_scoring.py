"""Scores, warnings, explanations and files of a model of additive terms."""

import warnings
from collections import Counter
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array

from oddsmith import ModelFileError, OddsmithWarning, open_saved
from oddsmith.model.components.additive import AdditiveTerms, CategoryAxis, NumberAxis

quietly = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def add_up(model, X):
    """The scores by NumPy's search, without the kernel."""
    table = model.missing_codes.blank(model.read(X))
    return sum(
        (term.values[term.find_steps(table)] for term in model.additive.terms), model.additive.base_score
    )


@quietly
@pytest.mark.parametrize(("n_classes", "seed"), [(2, 0), (2, 1), (3, 0)])
def test_the_kernel_adds_up_the_tables(mixed, table, n_classes, seed):
    model = mixed(n_classes, seed)
    X = table(500, seed, odd=True)  # these rows lie on the cuts
    np.testing.assert_array_equal(model.log_odds(X), add_up(model, X).squeeze())
    assert model.predict_proba(X[:0]).shape == (0, n_classes)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_form_of_a_matrix_scores_alike(made_up, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3)).astype(np.float32) * (rng.random((900, 3)) < 0.7)
    X[::7, 1] = -999.9
    X[::5, 2] = np.nan
    model = made_up(X, n_classes, 0, [("x2", "x0")], {"x1": [-999.9]}, max_cuts=600)
    assert len(model.additive.terms[0].axes[0].cuts) > 256
    np.testing.assert_array_equal(model.log_odds(X), add_up(model, X).squeeze())
    expected = model.predict_proba(X)
    for form in X.astype(float), np.asfortranarray(X), csr_array(X), X.tolist():
        np.testing.assert_array_equal(model.predict_proba(form), expected)
    for start in range(30):  # the quick path answers, even for special and missing values
        rows = slice(start, start + 1)
        np.testing.assert_array_equal(model.quick_path.score_row(X[rows], True), expected[rows])


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "neither for nor against"), (-999, "customary code")]
)
def test_a_matrix_brings_the_usual_warnings(made_up, n_rows, value, message):
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = made_up(X, 2, 0)
    X[n_rows - 1, 1] = value
    with warnings.catch_warnings(record=True, action="always") as caught:
        risk = model.predict_risk(X[:n_rows])[-1]
        assert model.explain(X[:n_rows]).effects[-1, 1] == pytest.approx(0, abs=1e-12)
    assert any(message in str(each.message) and "'x1'" in str(each.message) for each in caught)
    assert risk == model.predict_risk(np.array([[X[n_rows - 1, 0], np.nan]]), unseen=Counter())[0]


def test_unseen_values_are_counted_by_column(mixed, table):
    unseen = Counter()
    with pytest.warns(OddsmithWarning, match="'age' holds -999 and 9999"):
        mixed().predict_proba(table(50, 3, odd=True), unseen=unseen)
    assert unseen == {"age": 3, "ward": 2, "bureau": 1, "seen": 1}


def test_explanations_are_the_shapley_values_over_the_training_rows(made_up):
    X = np.random.default_rng(0).normal(size=(60, 3)) @ np.triu(np.ones((3, 3)))
    model = made_up(X, 3, 0, [("x0", "x1"), ("x2", "x1")], max_cuts=4)

    def worth(known):
        return model.log_odds(np.where(np.isin(range(3), known), X[0], X)).mean(axis=0)

    expected = np.zeros((3, 3))
    for column in range(3):
        for size in range(3):
            for known in combinations({0, 1, 2} - {column}, size):
                expected[column] += (worth([*known, column]) - worth(known)) / (3 * comb(2, size))
    np.testing.assert_allclose(model.explain(X[:1]).effects[0], expected, atol=1e-12)


@pytest.mark.parametrize(("stages", "last"), [(3, "6 other terms"), (1, "8 additive terms")])
def test_a_trace_names_the_terms(mixed, table, stages, last):
    model = mixed()
    row = table(500, 0)[:1]
    assert {"start", "age", "age × ward"} < set(model.trace(row)["stage"])
    trace = model.trace(row, stages=stages)
    assert trace["stage"][stages:].tolist() == [last]
    assert trace["probability"][-1] == pytest.approx(model.predict_risk(row)[0])


@quietly
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_saved_model_and_its_onnx_graph_give_the_same_risks(mixed, table, tmp_path, n_classes):
    model = mixed(n_classes)
    X = table(500, 0, odd=True)
    model.save(tmp_path / "model.odds")
    np.testing.assert_array_equal(
        open_saved(tmp_path / "model.odds").predict_proba(X), model.predict_proba(X)
    )
    onnxruntime = pytest.importorskip("onnxruntime")
    for each in model, replace(model, components=(replace(model.additive, terms=()),)):
        each.to_onnx(tmp_path / "model.onnx")
        p, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, each.onnx_inputs(X))
        np.testing.assert_allclose(p, each.predict_proba(X), atol=1e-12)


def test_damaged_tables_are_refused(mixed):
    model = mixed()
    age, ward = model.additive.terms[:2]

    def with_terms(*terms):
        return replace(model, components=(AdditiveTerms(np.zeros(1), terms),))

    damages = [
        lambda: NumberAxis(0, np.array([2.0, 1.0])),
        lambda: NumberAxis(0, np.array([np.nan])),
        lambda: CategoryAxis(1, np.array([0, 2])),
        lambda: CategoryAxis(1, np.array([-1, 0])),
        lambda: replace(age, values=age.values[1:]),
        lambda: replace(age, values=age.values + np.inf),
        lambda: replace(age, weights=-age.weights),
        lambda: replace(age, is_edited=np.ones(1, bool)),
        lambda: with_terms(age, age),
        lambda: with_terms(replace(age, axes=(replace(age.axes[0], position=6),))),
        lambda: with_terms(replace(age, axes=(replace(age.axes[0], position=1),))),
        lambda: with_terms(replace(age, axes=(replace(age.axes[0], position=2),))),
        lambda: with_terms(replace(ward, axes=(CategoryAxis(1, np.arange(4)),))),
        lambda: replace(model, components=model.components * 2),
    ]
    for damage in damages:
        with pytest.raises(ModelFileError):
            damage()
