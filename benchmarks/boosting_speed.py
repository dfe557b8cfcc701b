"""Fit and predict time of the plain classifier beside its peers, on tables of many shapes.

python benchmarks/boosting_speed.py [--threads N] [--only LEARNER] [--avx2] [CASE ...]
"""

import argparse
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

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


class Case(NamedTuple):
    make_table: Callable
    learners: tuple[str, ...] = NUMERIC
    leaves: int = 63
    rounds: int = 100


CASES = {
    "1000 rows": Case(partial(dense, 1000, 20), leaves=31),
    "small": Case(partial(dense, 10_000, 28)),
    "tall": Case(partial(dense, 1_000_000, 28), (*NUMERIC, "oddsmith sampled")),
    "narrow": Case(partial(dense, 500_000, 6)),
    "wide": Case(partial(dense, 50_000, 500)),
    "7 classes": Case(partial(dense, 150_000, 40, 7)),
    "100 classes": Case(partial(dense, 20_000, 30, 100), leaves=31),
    "64 leaves": Case(partial(dense, 200_000, 50), (*NUMERIC, "catboost"), 64),
    "255 leaves": Case(partial(dense, 300_000, 28), leaves=255),
    "1000 leaves": Case(partial(dense, 300_000, 28), leaves=1000),
    "sparse": Case(scattered, SPARSE, rounds=4),  # the peers take seconds a round
    **{
        name: Case(partial(real, name), TEXT)
        for name in ("rain_australia", "diabetes_readmission", "amazon_access")
    },
}


def measure(name, threads, case, X, y, X_test, y_test):
    peers.make(name, threads, case.leaves, rounds=1).fit(X, y).predict_proba(X_test[:1000])
    model = peers.make(name, threads, case.leaves, case.rounds)
    fit = fastest(lambda: model.fit(X, y), most=5)
    options = {"thread_count": threads} if name == "catboost" else {}
    predict, row, p = partial(model.predict_proba, **options), X_test[:1], []
    predict(row)  # a lone row's kernel may have to be compiled
    return {
        "fit": fit,
        "predict": fastest(lambda: p.append(predict(X_test)), most=5),
        "one row, ms": 1000 * fastest(lambda: predict(row), budget=0.2),
        "log loss": log_loss(y_test, p[-1]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only")
    parser.add_argument("--avx2", action="store_true", help="compile Oddsmith as if there were no AVX-512")
    arguments = parser.parse_args()
    if arguments.avx2:  # Numba reads these when it is imported, which is later
        os.environ.update(NUMBA_CPU_NAME="znver3", NUMBA_CPU_FEATURES="+avx2,+fma,+bmi,+bmi2,+popcnt")
    warnings.simplefilter("ignore")
    for title in arguments.cases:
        case = CASES[title]
        table, names = case.make_table(), [arguments.only] if arguments.only else case.learners
        results = pd.DataFrame({name: measure(name, arguments.threads, case, *table) for name in names}).T
        print(f"\n{title}\n{results.round(4)}", flush=True)
        if not arguments.only:
            times, ours = results.drop(columns="log loss"), results.index.str.startswith("oddsmith")
            print(f"times as fast as the fastest peer\n{(times[~ours].min() / times[ours]).round(1)}")


if __name__ == "__main__":
    main()
