"""Derived features on simulated truths: what they gain, how often noise passes, and the level of later years.

python benchmarks/derived_features.py
"""

from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.training import derived, train
from oddsmith.training.constraints import Constraints
from oddsmith.training.inputs import make_dataset

N_ROWS = 3000
N_NOISE_TABLES = 100
N_OPTIMISM_TABLES = 30
N_SEEDS = 3


def make_accounts(n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("x")
    X["debt"], X["income"] = rng.lognormal([[9], [10]], 1, (2, n_rows))
    merchant = rng.integers(0, 100, n_rows)
    surprise = rng.normal(size=n_rows)
    X["amount"] = np.exp(merchant / 20 + 0.4 * surprise)
    X["merchant"] = [f"merchant {k}" for k in merchant]
    truths = {
        "debt above income": 3 * (X.debt > X.income) - 1.5,
        "product": 1.5 * X.x3 * X.x17,
        "amount for the merchant": 1.5 * surprise,
        "additive": X.x1 + np.sin(2 * X.x2) + X.x5 / 2,
    }
    return X, {name: np.asarray(score + X.x0 / 2) for name, score in truths.items()}


def to_probabilities(score: np.ndarray, n_classes: int) -> np.ndarray:
    return softmax(np.outer(score, [0, 1, -1, 0.5][:n_classes]), axis=1)


def draw(p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((len(p), 1)) > p.cumsum(axis=1)).sum(axis=1)


def measure_gains() -> None:
    print("Log loss above that of the true probabilities: without combinations, and with them")
    for n_classes in 2, 4:
        rng = np.random.default_rng(0)
        X, truths = make_accounts(N_ROWS, rng)
        new, new_truths = make_accounts(10_000, rng)
        for name, score in truths.items():
            y = draw(to_probabilities(score, n_classes), rng)
            p = to_probabilities(new_truths[name], n_classes)
            model = CalibratedBoostingClassifier(random_state=0, n_jobs=1)
            with patch.object(derived, "choose_combinations", return_value=[]):
                without = model.fit(X, y).predict_proba(new)
            excess = [
                (p * np.log(p / q)).sum(axis=1).mean() for q in (without, model.fit(X, y).predict_proba(new))
            ]
            print(f"  {n_classes} classes, {name:24} {excess[0]:.3f} {excess[1]:.3f}")


def count_false_selections() -> None:
    print(f"Tables of noise, out of {N_NOISE_TABLES}, on which any combination passes")
    for kind in "2 classes", "4 classes", "2% events", "uneven weights", "groups of 5":
        n_passed = 0
        for seed in range(N_NOISE_TABLES):
            rng = np.random.default_rng(seed)
            X, _ = make_accounts(N_ROWS, rng)
            y = (
                rng.integers(0, 4, N_ROWS)
                if kind == "4 classes"
                else rng.random(N_ROWS) < (0.02 if "%" in kind else 0.5)
            )
            weights = rng.lognormal(0, 1.5, N_ROWS) if "weights" in kind else None
            people = np.arange(N_ROWS) // (5 if "groups" in kind else 1)
            dataset = make_dataset(X.iloc[people], y[people], weights, people if "groups" in kind else None)
            constraints = Constraints.from_options(dataset.schema, dataset.n_classes)
            plan = derived.derive_features(
                dataset, EncodingParams(max_combinations=12), constraints, ThreadPool(1)
            )
            n_passed += bool(plan.derivations)
        print(f"  {kind:16} {n_passed}")


def measure_optimism() -> None:
    """On 600 rows with a weak additive truth, where the choice among sums is mostly luck."""
    gaps = np.zeros((N_OPTIMISM_TABLES, 2))
    for seed, is_screened in np.ndindex(gaps.shape):
        rng = np.random.default_rng(seed)
        X, truths = make_accounts(600, rng)
        new, new_truths = make_accounts(5000, rng)
        choose = derived.choose_combinations if is_screened else lambda *_: []
        with (
            patch.object(derived, "choose_combinations", choose),
            patch.object(train, "_calibrate", wraps=train._calibrate) as calibrate,
        ):
            model = CalibratedBoostingClassifier(random_state=0, n_jobs=1)
            model.fit(X, rng.random(600) < expit(0.7 * truths["additive"]))
        out_of_fold = calibrate.call_args.args[0]
        out_of_fold_loss = compute_loss(out_of_fold.scores, out_of_fold.metadata.labels)
        new_loss = compute_loss(model.decision_function(new), expit(0.7 * new_truths["additive"]))
        gaps[seed, is_screened] = new_loss - out_of_fold_loss
    added = gaps[:, 1] - gaps[:, 0]
    error = added.std() / np.sqrt(len(added))
    print(f"The screen adds {added.mean():.4f} ± {error:.4f} to the gap between new and out-of-fold log loss")


def compute_loss(scores: np.ndarray, p: np.ndarray) -> float:
    return float(np.mean(np.logaddexp(0, scores) - p * scores))


def make_visits(start: str, rng: np.random.Generator) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Two years of visits."""
    booked = pd.Timestamp(start) + pd.to_timedelta(rng.integers(0, 730, N_ROWS), "D")
    wait, age = rng.integers([0, 6500], [90, 33_000], (N_ROWS, 2)).T
    seen = booked + pd.to_timedelta(wait, "D")
    X = pd.DataFrame({"born": seen - pd.to_timedelta(age, "D"), "booked": booked, "seen": seen})
    truths = {
        "wait": (wait - 60) / 15,
        "age": (age - 25_000) / 3000,
        "weekend": 1.5 * (seen.day_of_week >= 5) - 1,
        "season": np.sin(booked.day_of_year.to_numpy() * 2 * np.pi / 365) - 1,
    }
    return X, truths


def measure_later_years() -> None:
    print(f"Mean risk less the true one, three years on; the worst of {N_SEEDS} seeds: default, plain")
    for name in "wait", "age", "weekend", "season":
        errors = np.zeros((N_SEEDS, 2))
        for seed, k in np.ndindex(errors.shape):
            rng = np.random.default_rng(seed)
            X, truths = make_visits("2020-01-01", rng)
            later, later_truths = make_visits("2023-01-01", rng)
            model = (CalibratedBoostingClassifier, GradientBoostingClassifier)[k](random_state=0, n_jobs=1)
            model.fit(X, rng.random(N_ROWS) < expit(truths[name]))
            errors[seed, k] = model.predict_risk(later).mean() - expit(later_truths[name]).mean()
        print(f"  {name:8}", np.abs(errors).max(axis=0).round(3))


if __name__ == "__main__":
    measure_gains()
    count_false_selections()
    measure_optimism()
    measure_later_years()
