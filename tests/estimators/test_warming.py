"""After `warm_up`, no call needs a kernel that has not been compiled."""

import json
import subprocess
import sys

import pytest

import oddsmith
from oddsmith.engine.jit import cache

# It runs in a process of its own, where no other test has called a kernel.
SCRIPT = """
import importlib, json, pkgutil, warnings
import numpy as np
import oddsmith
from oddsmith.engine.jit.decorators import KERNELS
from oddsmith.estimators import samples

def list_ready():
    return {(each.__module__, each.__name__, str(types)) for each in KERNELS for types in each.overloads}

def forget_kernels():
    for each in KERNELS:
        each._clear(), each.overloads.clear(), each._converted.clear()

def use(model, X):
    if isinstance(model, oddsmith.CalibratedBoostingSurvival):
        model.predict_cumulative_incidence(X, [1, 2])
        model = model.at(2, cause=2)
    tables = [X, X[:1], X[:3], X[:40]]
    if isinstance(X, np.ndarray):
        tables += [rows.astype(np.float32) for rows in tables] + [np.asfortranarray(X), X[:9] * np.nan]
    elif hasattr(X, "to_dicts"):
        tables += [X.to_dicts()[0], X.to_pandas(), dict.fromkeys(X.columns), X.clear(99)]
    costs = 1 - np.eye(len(model.classes_))
    for rows in tables:
        model.predict_proba(rows)
    for rows in tables[1:4]:
        model.explain(rows)
        model.decide(rows, oddsmith.Policy(costs=costs), reasons=2)

warnings.simplefilter("ignore")
fitted = list(samples.fit_samples())
samples.fit_samples = lambda: fitted
oddsmith.warm_up()
for module in pkgutil.walk_packages(oddsmith.__path__, "oddsmith."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
found = {"unused": [f"{each.__module__}.{each.__name__}" for each in KERNELS if not each.overloads]}
found["late"], found["modules"] = [], []
for name, model, X in fitted:
    if not isinstance(model, oddsmith.Calibrator):
        forget_kernels()
        oddsmith.warm_up(model)
        ready = list_ready()
        use(model, X)
        found["late"] += [(name, *each) for each in list_ready() - ready]
        found["modules"] += [module for module, *_ in ready]
print(json.dumps(found))
"""


def test_everything_or_all_that_a_model_needs_is_compiled():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["unused"] == [], "add a fit that needs these kernels to estimators/samples.py"
    assert found["late"] == [], "make model/warming.py reach these kernels"
    assert not [module for module in found["modules"] if ".boosting." in module]


def test_models_of_the_first_release_and_offsets_can_be_warmed(request):
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    with_offset = oddsmith.GradientBoostingClassifier(n_estimators=2).fit(X, y, offset=[0, 1, 0, 1])
    files = sorted((request.config.rootpath / "tests/compatibility").rglob("*.odds"))
    assert files
    oddsmith.warm_up(with_offset, *files)
    assert oddsmith.warm_up(with_offset, *files) == 0


def test_a_kernel_that_could_not_be_saved_is_an_error(monkeypatch):
    monkeypatch.setattr(cache.tally, "n_unsaved", 1)
    with pytest.raises(OSError, match="set NUMBA_CACHE_DIR"):
        oddsmith.warm_up(oddsmith.Calibrator("score"))


def test_an_unfitted_model_is_refused():
    with pytest.raises(oddsmith.InputError, match="fitted Oddsmith models"):
        oddsmith.warm_up(oddsmith.GradientBoostingClassifier())
