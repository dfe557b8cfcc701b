"""The simulated loans that `interfaces.py` passes to every call, as arrays, pandas, polars or files."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import oddsmith
from oddsmith import credit, drift, fairness

HORIZON = 1.0
N_NUMBERS = 12
BY = [f"segment_{k}" for k in range(10)]
WORDS = np.array(["late", "payment", "moved", "house", "new", "job", "card", "lost", "called", "twice"])


def simulate_loans(n_rows: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The columns to learn from, and the rest: outcomes, other models' probabilities, groups and days.

    The first are numbers, some with gaps, categories of 4 and 200 values, a date and free text.
    """
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(N_NUMBERS, n_rows)).round(4)
    region = rng.integers(4, size=n_rows)
    branch = rng.integers(200, size=n_rows)
    words = rng.integers(len(WORDS), size=(6, n_rows))
    log_odds = numbers[0] + np.sin(2 * numbers[1]) + numbers[2] * numbers[3] / 2 - 1.8
    log_odds += 0.3 * region + 0.3 * np.sin(branch) - 0.5 + 0.4 * (words == 0).sum(axis=0)
    numbers[1:4][rng.random((3, n_rows)) < 0.1] = np.nan
    regions = pl.Series(["north", "south", "east", None])
    X = pl.DataFrame({f"x{k}": column for k, column in enumerate(numbers)}, nan_to_null=True).with_columns(
        region=regions[region],
        branch="b" + pl.Series(branch).cast(pl.String),
        opened=pl.Series(rng.integers(18_000, 20_000, n_rows)).cast(pl.Date),
        notes=pl.concat_str([pl.Series(f"w{k}", WORDS)[row] for k, row in enumerate(words)], separator=" "),
    )

    p = expit(log_odds)
    times = HORIZON * rng.exponential(size=n_rows) / -np.log1p(-p)
    ends = rng.exponential(2 * np.exp(-0.3 * log_odds))  # censoring depends on the risk: the slower case
    logits = rng.normal(size=(n_rows, 3))
    others = {
        "y": (times <= HORIZON).astype(int),
        "event": (times <= ends).astype(int),
        "duration": np.minimum(times, ends),
        "p": p,
        "score": log_odds,
        "p_old": expit(log_odds + rng.normal(size=n_rows)),
        "y3": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1),
        **{f"p_{k}": column for k, column in enumerate(softmax(logits, axis=1).T)},
        "weight": rng.lognormal(0, 0.5, n_rows),
        "amount": rng.lognormal(3, 1, n_rows),
        "customer": rng.integers(n_rows // 5, size=n_rows),
        "day": pl.Series(rng.integers(20_089, 20_454, n_rows)).cast(pl.Date),
        "site": pl.Series(list("abcdef"))[rng.integers(6, size=n_rows)],
        **{name: pl.Series(list("abcd"))[rng.integers(2 + k % 3, size=n_rows)] for k, name in enumerate(BY)},
    }
    return X, pl.DataFrame(others)


class Inputs:
    """Training rows and as many new rows, in one `way`. `inputs.p` is a column of the new rows.

    `inputs["model"]` is one of `PREPARED`, which is made when it is first needed.
    """

    def __init__(self, n_rows: int, way: str) -> None:
        self.n_rows = n_rows
        self.way = way
        self.prepared: dict[str, Any] = {}
        self.training = simulate_loans(n_rows, seed=0)
        self.new = simulate_loans(n_rows, seed=1)
        X, others = self.training
        self.X_train = self.convert(X)
        self.y_train = self.convert(others["y"])
        self.followed_train = self.convert_named(others["event", "duration"])
        X, others = self.new
        self.X = self.convert(X)
        self.followed = self.convert_named(others["event", "duration"])
        self.ten_by = self.convert_named(others[BY])
        self.columns = self.convert_named(X.select(pl.col(pl.Float64)))
        self.p3 = self.convert(others["p_0", "p_1", "p_2"])
        vars(self).update({column.name: self.convert(column) for column in others})

    def convert(self, data: pl.DataFrame | pl.Series) -> Any:
        if self.way != "arrays":
            return data.to_pandas() if self.way == "pandas" else data
        if isinstance(data, pl.DataFrame):  # an array holds only numbers
            return data.select(pl.col(pl.Float64), pl.col(pl.String).rank("dense")).to_numpy(order="c")
        return data.to_numpy().astype(str) if data.dtype == pl.String else data.to_numpy()

    def convert_named(self, table: pl.DataFrame) -> Any:
        if self.way == "arrays":
            return {column.name: self.convert(column) for column in table}
        return self.convert(table)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The probabilities as an array, whatever the way."""
        return self.new[1]["p"].to_numpy()

    def prepare(self, name: str) -> Any:
        self.prepared[name] = PREPARED[name](self)
        return self.prepared[name]

    def __getitem__(self, name: str) -> Any:
        return self.prepared[name] if name in self.prepared else self.prepare(name)


def _fit_peer(d: Inputs) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(verbose=-1).fit(d["peer's columns"], d.training[1]["y"].to_numpy())


def _fit_with_intervals(d: Inputs) -> Any:
    model = oddsmith.CalibratedBoostingClassifier(effort="fast", intervals=True)
    return model.fit(d.X_train[:5000], d.y_train[:5000])


PREPARED: dict[str, Callable[[Inputs], Any]] = {
    "model": lambda d: oddsmith.CalibratedBoostingClassifier().fit(d.X_train, d.y_train),
    "plain": lambda d: oddsmith.GradientBoostingClassifier().fit(d.X_train, d.y_train),
    "additive": lambda d: oddsmith.AdditiveClassifier().fit(d.X_train, d.y_train),
    "survival": lambda d: oddsmith.CalibratedBoostingSurvival().fit(d.X_train, d.followed_train),
    "intervals": _fit_with_intervals,
    "peer's columns": lambda d: d.training[0].select(pl.exclude("notes").rank("dense")).to_numpy(),
    "peer": _fit_peer,
    "at horizon": lambda d: d["survival"].at(HORIZON),
    "scorecard": lambda d: d["additive"].scorecard(),
    "explanation": lambda d: d["model"].explain(d.X[:1000]),
    "saved": lambda d: d["model"].save("saved.odds") or "saved.odds",
    "calibrator": lambda d: oddsmith.Calibrator("score").fit(d.score, d.y),
    "by group": lambda d: fairness.calibrate_by_group(d.y, d.score, d.site, kind="score"),
    "sets": lambda d: oddsmith.PredictionSets(0.9).fit(d.p3, d.y3),
    "grades": lambda d: credit.fit_grades(d.y, d.p),
    "score profile": lambda d: drift.profile_scores(d.p),
    "table profile": lambda d: drift.profile_columns(d.columns),
    "evaluation": lambda d: oddsmith.evaluate(d.y, d.p, by=d.site),
    "evaluation by ten": lambda d: oddsmith.evaluate(d.y, d.p, by=d.ten_by),
    "comparison": lambda d: oddsmith.compare_models(d.y, {"old": d.p_old, "new": d.p}),
}
