"""Small fits of every kind of model on made-up rows. Together they need every kernel."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.arrays import Bools
from oddsmith.estimators.additive import AdditiveClassifier
from oddsmith.estimators.calibrated import CalibratedBoostingClassifier
from oddsmith.estimators.plain import GradientBoostingClassifier
from oddsmith.estimators.survival import CalibratedBoostingSurvival
from oddsmith.training.partitioned.parquet import ParquetTable

_N_ROWS = 900
_N_TALL_ROWS = 12_000


class Sample(NamedTuple):
    name: str
    estimator: Any  # fitted
    X: Any  # its training rows


def fit_samples() -> Iterator[Sample]:
    """The rows come from whole numbers and plain arithmetic, and so are the same on every processor."""
    rng = np.random.default_rng(0)
    wide = rng.integers(-200, 200, (_N_ROWS, 300)) / 100
    numbers = wide[:, -4:]
    noise = rng.random(_N_ROWS) - 0.5
    y = numbers[:, 0] * numbers[:, 1] + numbers[:, 2] + noise > 0
    stripes = np.floor(numbers.sum(axis=1) / 2) % 3  # which only a network finds
    follow_up = {"event": rng.integers(0, 3, _N_ROWS), "duration": 3 + numbers[:, 0] + noise}
    loans, defaulted = _make_loans(rng)
    deep: dict[str, Any] = {"n_estimators": 3, "max_depth": None, "random_state": 0}
    pruned: dict[str, Any] = {"n_estimators": 1, "ccp_alpha": 0.001, "random_state": 0}
    tall = rng.integers(0, 200, (_N_TALL_ROWS, 4))

    fits: dict[str, tuple[Any, Any, Any]] = {
        "plain": (GradientBoostingClassifier(n_estimators=20, random_state=0), numbers, y),
        "wide": (GradientBoostingClassifier(**deep), wide, stripes),
        "sparse": (GradientBoostingClassifier(**deep), sparse.csr_array(wide * (wide > 1.9)), y),
        "wide_frame": (GradientBoostingClassifier(**deep), pl.DataFrame(wide).hstack(loans[:, 4:5]), stripes),
        "pruned": (GradientBoostingClassifier(**pruned), numbers, y),
        "many_classes": (GradientBoostingClassifier(**deep, n_jobs=1), tall, tall[:, 0] % 8),
        "default": (CalibratedBoostingClassifier(), loans, defaulted),
        "neural": (CalibratedBoostingClassifier(), numbers, stripes),
        "additive": (AdditiveClassifier(), numbers, y),
        "additive_loans": (AdditiveClassifier(), loans.drop("notes"), defaulted),
        "survival": (CalibratedBoostingSurvival(effort="fast"), numbers, follow_up),
        "venn_abers": (Calibrator("score", "venn_abers"), numbers[:, 2], y),
    }
    for name, (estimator, X, outcomes) in fits.items():
        yield Sample(name, estimator.fit(X, outcomes), X)

    by_time = GradientBoostingClassifier(**deep, column_types={"income": "category"})
    by_time.fit(loans, defaulted, time=loans["opened"]).apply(loans)
    yield Sample("by_time", by_time, loans)

    table = pl.DataFrame(numbers, orient="row")
    for n_classes in 2, 3:
        labels = np.digitize(numbers[:, 0] + noise, range(n_classes - 1))
        with tempfile.TemporaryDirectory(prefix="oddsmith-") as folder:
            path = Path(folder, "rows.parquet")
            table.with_columns(y=labels).write_parquet(path)
            estimator = CalibratedBoostingClassifier(effort="fast").fit(ParquetTable(path), "y")
            GradientBoostingClassifier(**pruned).fit(ParquetTable(path), "y")
        yield Sample(f"partitioned_{n_classes}", estimator, table)


def _make_loans(rng: np.random.Generator) -> tuple[pl.DataFrame, Bools]:
    """An outcome that depends on words, a ratio, a difference of dates and a number within its category."""
    debt, income = rng.integers(100, 1000, (2, _N_ROWS))
    opened = np.datetime64("2020-01-01") + rng.integers(0, 2000, _N_ROWS)
    days_open = rng.integers(0, 60, _N_ROWS)
    branch = rng.integers(0, 12, _N_ROWS)
    above_usual = rng.integers(-50, 50, _N_ROWS)
    words = rng.choice([f"{first}{second}a" for first in "bcdfg" for second in "hklmnprstv"], (_N_ROWS, 8))
    has_word = (words[:, :4] < "c").any(axis=1)
    table = pl.DataFrame(
        {
            "debt": debt,
            "income": income,
            "opened": opened,
            "closed": opened + days_open,
            "branch": [f"branch {number}" for number in branch],
            "balance": 100 * branch + above_usual,
            "notes": [" ".join(row) for row in words],
        }
    )
    n_signs = np.sum([debt > income, days_open > 30, above_usual > 0, has_word], axis=0)
    return table, n_signs + rng.random(_N_ROWS) > 2.5
