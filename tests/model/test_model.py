"""A model from `open_saved` answers as the estimator from `load` does."""

import subprocess
import sys

import pytest
from numpy.testing import assert_array_equal

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, Policy, load, open_saved
from oddsmith.model.model import Model

ESTIMATORS = {
    "plain": (2, GradientBoostingClassifier(n_estimators=5)),
    "exponential": (2, GradientBoostingClassifier(n_estimators=5, loss="exponential")),
    "ovr": (3, GradientBoostingClassifier(n_estimators=5, multiclass="ovr")),
    "calibrated": (2, CalibratedBoostingClassifier(effort="fast", calibration="beta", threshold=0.3)),
}


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_method_gives_the_estimators_answer(kind, three_classes, tmp_path):
    n_classes, estimator = ESTIMATORS[kind]
    X, y = three_classes(400, 0)
    y = y if n_classes == 3 else y == "bee"
    estimator.fit(X[:300], y[:300]).save(tmp_path / "model.odds")
    X, y = X[300:], y[300:]

    def answers(model):
        copies = [
            model,
            model.with_prevalence([1 / n_classes] * n_classes, X),
            model.recalibrate(X, y),
            model.with_policy(None),
        ]
        assert all(type(copy) is type(model) for copy in copies)
        for copy in copies:
            yield from (copy.predict_proba(X), copy.predict_log_proba(X), copy.predict(X))
            yield from (copy.decision_function(X), copy.explain(X).values, copy.assumption_)
        yield from (model.feature_importances_, model.classes_, model.onnx_inputs(X)["X"])
        yield from map(repr, (model.trace(X[:1]), model.decide(X), model.estimate_prevalence(X)))
        yield repr(model.monitor(X, y))
        if n_classes == 2:
            yield repr(model.with_policy(Policy(1, 3)).alarm_margin(X[:5]))
        if kind != "calibrated":
            yield from (*model.staged_decision_function(X), *model.staged_predict_proba(X))
            yield from model.staged_predict(X)

    opened = open_saved(tmp_path / "model.odds")
    assert type(opened) is Model
    for ours, theirs in zip(answers(opened), answers(load(tmp_path / "model.odds")), strict=True):
        assert_array_equal(ours, theirs)


def test_decision_function_is_on_the_scale_of_the_loss(three_classes):
    X, y = three_classes(100, 0)
    halved = GradientBoostingClassifier(n_estimators=3, loss="exponential").fit(X, y == "bee").model_
    assert_array_equal(halved.decision_function(X), halved.scores(X) / 2)
    one_vs_rest = GradientBoostingClassifier(n_estimators=3, multiclass="ovr").fit(X, y).model_
    assert_array_equal(one_vs_rest.decision_function(X), one_vs_rest.scores(X))


def test_no_method_imports_scikit_learn(risk, visits, tmp_path):
    risk.save(tmp_path / "risk.odds")
    X, y = visits(200, 1)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet")
    script = """
import sys, importlib.util, polars, oddsmith
model, X = oddsmith.open_saved("risk.odds"), polars.read_parquet("rows.parquet")
model.predict_log_proba(X), model.explain(X), model.trace(X[:1]), model.alarm_margin(X[:3]), model.decide(X)
model.estimate_prevalence(X), model.monitor(X, X["y"]), model.onnx_inputs(X), next(model.staged_predict(X))
model.with_prevalence(0.1).recalibrate(X, X["y"]).with_policy(oddsmith.Policy(1, 9)).save("new.odds")
if importlib.util.find_spec("onnx"):
    model.to_onnx("risk.onnx")
print({"sklearn", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "set()"
