import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import oddsmith
from oddsmith import CalibratedBoostingSurvival, Calibrator, GradientBoostingClassifier, InputError

NO_SEARCH = {"pip_requirements": ["oddsmith"]}  # or MLflow finds them in another process, which is slow


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("mlflow")


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"age": rng.normal(size=300), "ward": rng.choice(["a", "b"], 300)}, range(600, 0, -2))


def test_a_logged_model_comes_back_whole_and_serves_probabilities(mlflow, X):
    model = GradientBoostingClassifier(positive="fraud").fit(
        X, np.where((X.age > 0) ^ (X.index % 10 == 0), "fraud", "legit")
    )
    with mlflow.start_run():
        uri = oddsmith.mlflow.log_model(model, input_example=X[:3], **NO_SEARCH).model_uri
    opened = oddsmith.mlflow.load_model(uri)
    assert opened.get_params() == model.get_params()
    assert (opened.predict_risk(X) == model.predict_risk(X)).all()
    served = mlflow.pyfunc.load_model(uri).predict(X)
    pd.testing.assert_frame_equal(served, pd.DataFrame(model.predict_proba(X), X.index, ["fraud", "legit"]))


def test_a_calibrator_in_a_folder(mlflow, X):
    calibrator = Calibrator("score", "platt").fit(X.age, (X.age > 0) ^ (X.index % 10 == 0))
    oddsmith.mlflow.save_model(calibrator, "folder", **NO_SEARCH)
    assert oddsmith.mlflow.load_model("folder").slope_ == calibrator.slope_
    served = mlflow.pyfunc.load_model("folder").predict(X[["age"]])
    assert served["True"].tolist() == calibrator.predict_risk(X.age).tolist()


def test_a_survival_model_is_served_at_a_horizon(mlflow, X):
    y = {"event": np.ones(300, int), "duration": np.random.default_rng(0).exponential(np.exp(X.age))}
    model = CalibratedBoostingSurvival(effort="fast").fit(X, y)
    oddsmith.mlflow.save_model(model, "whole", **NO_SEARCH)
    oddsmith.mlflow.save_model(model.at(1), "at", **NO_SEARCH)
    assert (oddsmith.mlflow.load_model("whole").predict_risk(X, 1) == model.predict_risk(X, 1)).all()
    np.testing.assert_allclose(mlflow.pyfunc.load_model("at").predict(X).iloc[:, 1], model.predict_risk(X, 1))
    with pytest.raises(InputError, match=r"log model\.at"):
        mlflow.pyfunc.load_model("whole").predict(X)


def test_other_models_are_sent_to_mlflow_itself(mlflow):
    with pytest.raises(InputError, match=r"Pipeline .* mlflow\.sklearn\.log_model"):
        oddsmith.mlflow.log_model(make_pipeline(GradientBoostingClassifier()))
    mlflow.pyfunc.save_model("other", python_model=lambda model_input: model_input, **NO_SEARCH)
    with pytest.raises(InputError, match=r"mlflow\.pyfunc\.load_model"):
        oddsmith.mlflow.load_model("other")


def test_without_the_extra_the_message_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(ImportError, match=r'pip install "oddsmith\[mlflow\]"'):
        oddsmith.mlflow.load_model("folder")
