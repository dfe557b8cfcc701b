from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.boosting.losses import SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.arrays import FEATURE, LOW, N_SPLITS, SPAN, WIDTH, Trees
from oddsmith.training.constraints import Constraints
from oddsmith.training.derived import derive_features
from oddsmith.training.inputs import make_dataset
from oddsmith.training.plain import PlainRecipe
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import StoppingRule


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {}),
        (2, {"loss": "exponential"}),
        (2, {"max_depth": 1}),
        (2, {"max_depth": None, "n_estimators": 3}),
        (4, {}),
        (4, {"multiclass": "ovr"}),
    ],
)
def test_plain_models_match_on_ordinary_and_odd_rows(agree, claims, classes, options):
    model = GradientBoostingClassifier(**{"n_estimators": 25} | options).fit(*claims(1500, classes))
    assert agree(model, claims(500, seed=1, odd=True)[0]).std(axis=0).min() > 0.01


@pytest.mark.parametrize("classes", [2, 3])
def test_the_default_recipe_matches(agree, claims, classes):
    agree(CalibratedBoostingClassifier().fit(*claims(600, classes)), claims(300, seed=1, odd=True)[0])


def fit_with_encoding(X, y, encoding, *params):
    """A model of fifteen rounds under each of `params`, whatever the default recipe may be."""
    model = GradientBoostingClassifier(n_estimators=0).fit(X, y)
    dataset = make_dataset(X, y)
    constraints = Constraints.from_options(dataset.schema, dataset.n_classes)
    derived = derive_features(dataset, encoding, constraints, ThreadPool(1))
    binned = dataset.bin(encoding, constraints, np.ones(dataset.n_classes), ThreadPool(1), None, derived)
    recipes = [PlainRecipe(params=each, stopping=StoppingRule(15)) for each in params]
    parts = [recipe.fit(binned, FitMonitor()).components[0] for recipe in recipes]
    (ensemble,) = binned.make_components(
        Trees.concatenate([part.trees for part in parts]), parts[0].base_score
    )
    assert any(len(ensemble.binning.sources[k]) == 2 for k in ensemble.trees.splits[:, FEATURE])
    return replace(model.model_, components=(ensemble,))


def test_pairs_and_vector_leaves_mixed_with_single_ones(agree, claims):
    kinds = [BoosterParams(SOFTMAX, max_leaves=12, shared_trees=shared) for shared in (False, True)]
    model = fit_with_encoding(
        *claims(1500, classes=4), EncodingParams(max_paired_columns=3, max_pair_features=12), *kinds
    )
    assert set(model.ensemble.trees.table[:, WIDTH]) == {1, 4}
    agree(model, claims(1000, seed=1, odd=True)[0])


@pytest.mark.parametrize("named", [False, True])
def test_differences_on_their_thresholds_and_with_missing_halves(agree, named):
    def table(values):
        return (
            pd.DataFrame(values, columns=list("abc")).assign(kind=values[:, 0] > 0).astype({"kind": str})
            if named
            else values
        )

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + rng.normal(0, 0.1, (1500, 3))
    y = (X[:, 0] - X[:, 1] > rng.normal(0, 0.05, 1500)) ^ (X[:, 1] > X[:, 2])
    X[::9, 2] = np.nan
    model = fit_with_encoding(table(X), y, EncodingParams(max_differences=3), BoosterParams(max_leaves=16))
    (contrasts,) = model.ensemble.binning.derived
    bins = model.ensemble.binning.derived_bins
    for k, (first, second) in enumerate(contrasts.pairs):
        rows = slice(400 * k, 400 * (k + 1))
        X[rows, first] = rng.choice(bins.get_edges(k), 400) + contrasts.factors[k] * X[rows, second]
    X[1200:] = rng.choice([0, 1, np.nan, np.inf, -np.inf], (300, 3))
    agree(model, table(X))


@pytest.mark.parametrize("scale", [1.0, 1e-50, 1e300])
def test_rows_on_each_threshold_and_beside_it(agree, scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1))
    model = GradientBoostingClassifier(n_estimators=40).fit(x * scale, rng.random(2000) < np.sin(4 * x[:, 0]))
    edges = model.model_.ensemble.binning.numbers.edges
    X = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])[:, None]
    below, on, above = agree(model, X, inputs={"X": X})[:, 1].reshape(3, -1)
    np.testing.assert_allclose(below, on, rtol=1e-12)
    assert np.count_nonzero(np.abs(on - above) > 1e-6) > 20


@pytest.mark.parametrize("positive", range(5))
def test_infinities_and_missing_values_stay_apart(agree, positive):
    values = np.array([-np.inf, 0, 1, np.inf, np.nan])
    X = np.repeat(values, 50)[:, None]
    model = GradientBoostingClassifier().fit(X, np.repeat(range(5), 50) == positive)
    p = agree(model, np.append(values, [-1.7e308, 1.7e308, 255])[:, None])
    assert (p[:5, 1] > 0.5).tolist() == [k == positive for k in range(5)]


def test_an_unknown_value_goes_both_ways(agree):
    X = pd.DataFrame({"kind": ["a"] * 300 + ["b"] * 100})
    y = np.concatenate([np.arange(300) < 30, np.arange(100) < 80])
    p = agree(GradientBoostingClassifier().fit(X, y), pd.DataFrame({"kind": ["a", "b", "c", None]}))
    a, b, new, missing = np.log(p[:, 1] / p[:, 0])
    assert new == missing == pytest.approx(0.75 * a + 0.25 * b, abs=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_trees_that_never_split(agree, claims, classes):
    X, y = claims(200, classes)
    agree(GradientBoostingClassifier(n_estimators=0).fit(X, y), X)
    grown = GradientBoostingClassifier(n_estimators=5).fit(X, y).model_
    ensemble, outputs = grown.ensemble, len(grown.ensemble.base_score)
    stump = replace(
        Trees.concatenate([]), table=np.int32([[0, 0, outputs]]), values=np.arange(1, outputs + 1, dtype="f4")
    )
    mixed = replace(ensemble, trees=Trees.concatenate([stump, ensemble.trees, stump]))
    assert mixed.trees.table[0, N_SPLITS] == 0
    agree(replace(grown, components=(mixed,)), claims(100, seed=1, odd=True)[0])


def test_sparse_training_rows(agree):
    X = sparse.random_array((400, 50), density=0.2, format="csr", rng=0)
    agree(GradientBoostingClassifier(n_estimators=20).fit(X, X[:, :5].sum(axis=1) > 0.4), X)


def test_a_row_does_not_depend_on_its_batch(exported, claims):
    model = GradientBoostingClassifier(n_estimators=150, max_depth=4).fit(*claims(800, classes=3))
    session, inputs = exported(model), model.onnx_inputs(claims(5003, seed=1, odd=True)[0])
    whole = session.run(None, inputs)[0]  # several blocks, the last of them short
    for rows in slice(0), slice(1), slice(5002, None), slice(2000, 2700):
        part, labels = session.run(None, {name: values[rows] for name, values in inputs.items()})
        assert part.shape == whole[rows].shape and labels.shape == part.shape[:1]
        np.testing.assert_allclose(part, whole[rows], rtol=1e-12)


def test_the_reference_runtime_agrees_too(tmp_path, claims):
    reference = pytest.importorskip("onnx.reference")
    model = GradientBoostingClassifier(n_estimators=6).fit(*claims(400, classes=3))
    model.to_onnx(tmp_path / "model.onnx")
    X = claims(20, seed=1, odd=True)[0]
    p = reference.ReferenceEvaluator(str(tmp_path / "model.onnx")).run(None, model.onnx_inputs(X))[0]
    with pytest.warns(match="new categories"):
        np.testing.assert_allclose(p, model.predict_proba(X), rtol=1e-10)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(-1e300, 1e300) | st.sampled_from([np.nan, np.inf, -np.inf]), min_size=2, max_size=12),
    st.integers(0, 2**32 - 1),
    st.integers(2, 4),
)
def test_any_floats(agree, values, seed, classes):
    rng = np.random.default_rng(seed)
    X, y = rng.choice(values, (80, 2)), np.arange(80) % classes
    model = GradientBoostingClassifier(n_estimators=4, max_depth=5).fit(X, y)
    edges = model.model_.ensemble.binning.numbers.edges
    agree(model, rng.choice([*values, *edges, np.nan, np.inf, -np.inf], (200, 2)))


@pytest.mark.parametrize("name", ["german_credit", "eucalyptus"])
def test_real_tables(agree, data_folder, name):
    X = pd.read_parquet(data_folder / "tables" / f"{name}.parquet")
    y, test = X.pop("target"), X.pop("fold") == 0
    model = CalibratedBoostingClassifier(effort="fast").fit(X[~test], y[~test])
    agree(model, X[test])
    agree(model, X[test].mask(np.random.default_rng(0).random(X[test].shape) < 0.1))


def test_a_split_on_an_inner_range_is_refused(exported, claims):
    model = GradientBoostingClassifier(n_estimators=2).fit(*claims(200)).model_
    splits = model.ensemble.trees.splits.copy()
    splits[0, [FEATURE, LOW, SPAN]] = 1, 5, 3
    ensemble = replace(model.ensemble, trees=replace(model.ensemble.trees, splits=splits))
    with pytest.raises(ValueError, match="middle of column 'amount'"):
        exported(replace(model, components=(ensemble,)))
