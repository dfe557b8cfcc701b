"""Compiling what a first fit and its report need, on two cores. Numba uses one core in each process."""

import subprocess
import sys

_COMPILE_BOOSTER = [sys.executable, "-P", "-m", "oddsmith.engine.boosting.warming"]


def compile_for_first_fit() -> None:
    """Another process compiles the booster, while this one imports libraries and compiles other kernels.

    If that process fails, the fit compiles the booster as usual.
    """
    with subprocess.Popen(_COMPILE_BOOSTER, stdin=subprocess.DEVNULL):
        import numpy as np

        from oddsmith.errors import suppress_warnings
        from oddsmith.estimators.additive import AdditiveClassifier
        from oddsmith.estimators.plain import GradientBoostingClassifier

        X = np.random.default_rng(0).random((100, 2))
        with suppress_warnings():
            for estimator in GradientBoostingClassifier(n_estimators=0), AdditiveClassifier(interactions=0):
                estimator.fit(X, X[:, 0] > 0.5).predict_proba(X)
