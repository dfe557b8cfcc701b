"""Check that two machines fit the same models, and that each answers alike from the other's files.

python .ci/same_models.py record FOLDER     # on the first
python .ci/same_models.py compare FOLDER    # on the second
"""

import sys
from pathlib import Path

import numpy as np

import oddsmith
from oddsmith.errors import suppress_warnings
from oddsmith.estimators.samples import fit_samples

# The kernels are exact. NumPy, BLAS and the C library may round their last digit differently.
TOLERANCE = 1e-9


def answer(model, X):
    """What a batch, a few rows and a lone row get, which are three paths, and some reasons."""
    if isinstance(model, oddsmith.CalibratedBoostingSurvival):
        model = model.at(3, cause=1)
    answers = [model.predict_proba(rows) for rows in (X, X[:3], X[:1])]
    if not isinstance(model, oddsmith.Calibrator):
        answers.append(model.explain(X[:3]).values)
    return np.concatenate([np.ravel(each) for each in answers])


def record(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, estimator, X in fit_samples():
        estimator.save(folder / f"{name}.odds")
        np.save(folder / f"{name}.npy", answer(estimator, X))
    return 0


def compare(folder):
    n_failures = 0
    print(f"{'largest difference':20}{'saved there':>14}{'fitted here':>14}")
    for name, estimator, X in fit_samples():
        expected = np.load(folder / f"{name}.npy")
        models = oddsmith.load(folder / f"{name}.odds"), estimator
        saved, fitted = (np.abs(answer(model, X) - expected).max() for model in models)
        is_alike = saved <= TOLERANCE and fitted <= TOLERANCE
        n_failures += not is_alike
        print(f"{name:20}{saved:14.1e}{fitted:14.1e}{'' if is_alike else '  FAILED'}", flush=True)
    return int(n_failures > 0)


if __name__ == "__main__":
    with suppress_warnings():
        sys.exit({"record": record, "compare": compare}[sys.argv[1]](Path(sys.argv[2])))
