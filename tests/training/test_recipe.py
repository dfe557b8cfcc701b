"""The default model on tables of awkward shapes."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss

from oddsmith import CalibratedBoostingClassifier, open_saved
from oddsmith.training import stacking
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.recipe import choose_recipe


@pytest.mark.parametrize("as_table", [np.asarray, csr_array])
def test_the_one_useful_column_of_a_wide_table_is_found(as_table):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 1700))
    X[np.abs(X) < 0.4] = 0
    y = np.where(rng.random(1100) < 0.95, np.abs(X[:, 345]) > 0.7, rng.integers(0, 2, 1100))
    model = CalibratedBoostingClassifier(effort="fast", n_jobs=1).fit(as_table(X[:100]), y[:100])
    assert model.feature_importances_.argmax() == 345
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.4


def test_a_wide_table_of_noise_does_not_seem_to_predict():
    """A shortlist that had seen a fold's validation rows would lower their loss."""
    X = np.random.default_rng(1).normal(size=(100, 700))
    model = CalibratedBoostingClassifier(effort="fast", n_jobs=1).fit(X, np.arange(100) % 2)
    assert model.learning_curve_["held_out_loss"].min() > 0.66


def test_few_bits_in_the_leaves_halve_the_file_and_barely_move_a_probability(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    y = np.arange(600) % 60
    X = rng.normal(size=(600, 6)) + 2 * rng.normal(size=(60, 6))[y]
    paths = tmp_path / "rounded.odds", tmp_path / "exact.odds"
    for path in paths:
        CalibratedBoostingClassifier(effort="fast", n_jobs=1).fit(X, y).save(path)
        monkeypatch.setattr(stacking, "round_ensemble", lambda ensemble: ensemble)
    rounded, exact = (open_saved(path).predict_proba(X) for path in paths)
    np.testing.assert_allclose(rounded, exact, atol=0.01)
    assert paths[0].stat().st_size < 0.6 * paths[1].stat().st_size


def test_trees_give_up_where_a_linear_model_is_far_better():
    rng = np.random.default_rng(3)
    y = np.arange(150) % 2
    X = rng.normal(size=(150, 300)) + 0.45 * y[:, None]
    curve = CalibratedBoostingClassifier(n_jobs=1).fit(X, y).learning_curve_
    assert set(curve["member"]) == {"pair_trees"}
    assert len(curve["round"]) < 200


def test_a_large_table_with_few_events_validates_on_all_of_them():
    y = np.arange(150_000) % 1500 == 0
    X = np.random.default_rng(4).normal(size=(len(y), 1))
    dataset = InMemoryDataset.from_table(X, {"y": y}, None, IntakeOptions(), None)
    assert choose_recipe(dataset, "balanced", seed=0).n_folds == 8
