"""Fit and predict time of the plain classifier beside its peers, on tables of many shapes.

python benchmarks/boosting_speed.py [--threads N] [--only LEARNER] [CASE ...]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
import peers
from harness import fastest, log_loss, simulate, tables_folder
from scipy import sparse

NUMERIC = peers.NAMES
TEXT = SPARSE = peers.NAMES[:-1]  # bonsai takes neither


def dense(rows, columns, classes=2):
    X, y = simulate(rows + 100_000, columns, classes)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def scattered(rows=100_000, columns=20_000, density=0.002):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2 * rows, columns), density=density, format="csr", dtype=np.float32, rng=rng)
    effects = rng.normal(0, 4, columns) * (rng.random(columns) < 0.03)
    y = (X @ effects + rng.logistic(size=2 * rows) > 0).astype(int)
    return sparse.csr_matrix(X[:rows]), y[:rows], sparse.csr_matrix(X[rows:]), y[rows:]


def real(name):
    """Text columns as pandas categories, the one form that all the learners take."""
    X = pd.read_parquet(tables_folder() / f"{name}.parquet")
    y, test = pd.factorize(X.pop("target"), sort=True)[0], (X.pop("fold") == 0).to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X.columns = [f"c{k}" for k in range(X.shape[1])]
    return X[~test], y[~test], X[test], y[test]


CASES = {  # the table, the learners, the leaves
    "1000 rows": (partial(dense, 1000, 20), NUMERIC, 31),
    "narrow": (partial(dense, 500_000, 6), NUMERIC, 63),
    "64 leaves": (partial(dense, 200_000, 50), (*NUMERIC, "catboost"), 64),
    "255 leaves": (partial(dense, 300_000, 28), NUMERIC, 255),
    "1000 leaves": (partial(dense, 300_000, 28), NUMERIC, 1000),
    "100 classes": (partial(dense, 20_000, 30, 100), NUMERIC, 31),
    "sparse": (scattered, SPARSE, 63),
    **{
        name: (partial(real, name), TEXT, 63)
        for name in ("rain_australia", "diabetes_readmission", "amazon_access")
    },
}


def measure(name, threads, leaves, X, y, X_test, y_test):
    peers.make(name, threads, leaves, rounds=2).fit(X, y).predict_proba(X_test[:1000])
    model = peers.make(name, threads, leaves)
    fit = fastest(lambda: model.fit(X, y), most=5)
    options = {"thread_count": threads} if name == "catboost" else {}
    p = []
    predict = fastest(lambda: p.append(model.predict_proba(X_test, **options)), most=5)
    return {"fit": fit, "predict": predict, "log loss": log_loss(y_test, p[-1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        make_table, names, leaves = CASES[case]
        table, names = make_table(), [arguments.only] if arguments.only else names
        results = pd.DataFrame({name: measure(name, arguments.threads, leaves, *table) for name in names}).T
        print(f"\n{case}\n{results.round(4)}", flush=True)
        if not arguments.only:
            ratios = results.drop("oddsmith").min() / results.loc["oddsmith"]
            print(f"times the fastest peer: fit {ratios['fit']:.1f}, predict {ratios['predict']:.1f}")


if __name__ == "__main__":
    main()
