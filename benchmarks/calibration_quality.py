"""Test log loss of "auto" beside scikit-learn's methods and probcal's selection, and its harm.

    python benchmarks/calibration_quality.py CACHE_FOLDER [all|tuning|held_out]

The folder comes from calibration_scores.py. Every third table is held out from tuning. The peers'
losses are cached in the folder too. Probabilities are clipped at 1e-15 for everyone.
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from probcal import CalibratorSelector
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from oddsmith import Calibrator

MODELS = ("svm", "forest", "bayes", "network", "lightgbm")
DRAWS = {200: 2, 1000: 2, 3000: 1, 10_000: 1}  # calibration rows: disjoint draws of that size
LABELLINGS = 5  # of each case, when measuring harm
KEYS = ["table", "model", "rows", "draw"]
PEERS = ["sigmoid", "isotonic", "temperature", "probcal"]


class Given(ClassifierMixin, BaseEstimator):
    """A classifier whose output is its input."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), dtype=int)


class GivenMargins(Given):
    def decision_function(self, X):
        return X


class GivenProbabilities(Given):
    def predict_proba(self, X):
        return X


def cases(cache, tables):
    """Yield a key, the scores, the labels, and the calibration and test rows."""
    for table in tables:
        data = dict(np.load(cache / f"{table}.npz"))
        y = data["y"]
        pool = min(10_000, 2 * len(y) // 3)
        for model in MODELS:
            for rows, draws in DRAWS.items():
                for draw in range(min(draws, pool // rows)):
                    fit, test = slice(draw * rows, (draw + 1) * rows), slice(pool, None)
                    yield (table, model, rows, draw), data[model], y, fit, test


def usable(y, fit):
    """Whether every class has calibration rows, as all of the tools require."""
    return len(set(y[fit])) == y.max() + 1


def log_loss(truth, p):
    return -(truth * np.log(np.clip(p, 1e-15, 1))).sum(axis=1).mean()


def auto(model, scores, y, fit, test):
    calibrator = Calibrator("score" if model == "svm" else "probability").fit(scores[fit], y[fit])
    return calibrator.predict_proba(scores[test]), calibrator.method_


def peers(model, scores, y, fit, test):
    given = FrozenEstimator((GivenMargins if model == "svm" else GivenProbabilities)().fit(scores, y))
    everything = [(np.arange(len(y[fit])),) * 2]
    for method in ("sigmoid", "isotonic", "temperature"):
        fitted = CalibratedClassifierCV(given, method=method, cv=everything).fit(scores[fit], y[fit])
        yield method, fitted.predict_proba(scores[test])
    if y.max() == 1 and np.bincount(y[fit]).min() >= 5:  # probcal's limits
        p = expit(scores) if model == "svm" else scores[:, 1]
        p = CalibratorSelector().fit(p[fit], y[fit]).predict_proba(p[test])
        yield "probcal", np.column_stack([1 - p, p])


def peer_losses(cache, table):
    path = cache / f"{table}.peers.csv"
    if not path.exists():
        rows = [
            dict(zip(KEYS, key, strict=True))
            | {name: log_loss(one_hot(y)[test], p) for name, p in peers(key[1], scores, y, fit, test)}
            for key, scores, y, fit, test in cases(cache, [table])
            if usable(y, fit)
        ]
        pd.DataFrame(rows, columns=[*KEYS, *PEERS]).to_csv(path, index=False)
    return pd.read_csv(path)


def one_hot(y):
    return np.eye(y.max() + 1)[y]


def compare(cache, tables):
    rows = []
    for key, scores, y, fit, test in cases(cache, tables):
        if usable(y, fit):
            p, method = auto(key[1], scores, y, fit, test)
            rows.append((*key, log_loss(one_hot(y)[test], p), method))
    results = pd.DataFrame(rows, columns=[*KEYS, "auto", "method"])
    return results.merge(pd.concat([peer_losses(cache, table) for table in results.table.unique()]), on=KEYS)


def harm(cache, tables):
    """The rise in expected loss where labels are drawn from the probabilities, which so are calibrated."""
    rng, rows = np.random.default_rng(0), []
    for (key, p, _, fit, test), _ in product(cases(cache, tables), range(LABELLINGS)):
        if key[1] in ("forest", "network", "lightgbm"):
            y = (p.cumsum(axis=1)[:, :-1] < rng.random((len(p), 1))).sum(axis=1)
            if len(set(y[fit])) == p.shape[1]:
                calibrated, method = auto(key[1], p, y, fit, test)
                rows.append(
                    (*key, 100 * (log_loss(p[test], calibrated) / log_loss(p[test], p[test]) - 1), method)
                )
    return pd.DataFrame(rows, columns=[*KEYS, "harm", "method"])


def report(results):
    for peer in PEERS:
        both = results.dropna(subset=peer)
        change = 100 * (both.auto / both[peer] - 1)
        print(
            f"{peer:12} {len(both)} cases  mean log loss {both[peer].mean():.4f}, auto {both.auto.mean():.4f}"
            f"  auto wins {(change < 0).mean():.0%}, median change {change.median():+.2f}%"
        )
    for by in ("model", "rows"):
        print(results.groupby(by)[["auto", "sigmoid", "isotonic", "temperature"]].mean().round(4))
        print(results.dropna().groupby(by)[["auto", "probcal"]].mean().round(4))


def main(cache, part="all"):
    names = sorted(path.stem for path in cache.glob("*.npz"))
    tables = {"all": names, "held_out": names[2::3], "tuning": sorted(set(names) - set(names[2::3]))}[part]
    report(compare(cache, tables))
    harms = harm(cache, tables).harm
    print(
        f"harm on calibrated input, {len(harms)} cases: median {harms.median():.2f}%, "
        f"95th percentile {harms.quantile(0.95):.2f}%"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), *sys.argv[2:])
