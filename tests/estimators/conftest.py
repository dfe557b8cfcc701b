from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier

CLASSIFIERS = {
    "plain": partial(GradientBoostingClassifier, random_state=0),
    "calibrated": CalibratedBoostingClassifier,
}


def _as_array(columns):
    arrays = [np.asarray(values) for values in columns.values()]
    alike = len({array.dtype for array in arrays}) == 1
    return np.column_stack(arrays if alike else [array.astype(object) for array in arrays])


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return CLASSIFIERS[request.param]


@pytest.fixture(params=["numpy", "pandas", "polars", "arrow"])
def table(request):
    """Makes one library's table from a dictionary of columns."""
    makers = {"numpy": _as_array, "pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
    return makers[request.param]


@pytest.fixture(scope="session")
def simple():
    """Two normal columns, and labels drawn from σ(2·x₀)."""

    def draw(rows=400, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, 2))
        return X, (rng.random(rows) < expit(2 * X[:, 0])).astype(int)

    return draw


@pytest.fixture(scope="session")
def mixed():
    """Every kind of column, two of them correlated and two with gaps."""

    def draw(rows=600, seed=0, classes=2):
        rng = np.random.default_rng(seed)
        age, ward, town = rng.normal(60, 12, rows), rng.integers(4, size=rows), rng.integers(25, size=rows)
        X = pd.DataFrame(
            {
                "age": age,
                "years": age + rng.normal(0, 4, rows),
                "dose": np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(size=rows)),
                "smoker": rng.random(rows) < 0.3,
                "seen": np.datetime64("2024-01-01", "us") + rng.integers(300, size=rows).astype("m8[D]"),
                "ward": np.array(["north", "south", "east", None], object)[ward],
                "town": [f"town {k}" for k in town],
            }
        )
        risk = (X.age - 60) / 12 + (X.years - X.age) / 3 + (ward == 1) + (town % 3 - 1) + X.smoker
        risk = risk.to_numpy() + rng.logistic(size=rows)
        return X, np.searchsorted(np.quantile(risk, np.arange(1, classes) / classes), risk)

    return draw
