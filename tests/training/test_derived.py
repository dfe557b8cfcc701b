"""Which derived features are chosen, on simulated truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.training.constraints import Constraints
from oddsmith.training.derived import derive_features
from oddsmith.training.inputs import make_dataset


def plan(X, y, monotonic_cst=None, interaction_cst=None, **rows):
    dataset = make_dataset(X, y, **rows)
    constraints = Constraints.from_options(dataset.schema, dataset.n_classes, monotonic_cst, interaction_cst)
    return dataset.schema, derive_features(
        dataset, EncodingParams(max_combinations=12), constraints, ThreadPool(1)
    )


def choose(X, y, **options):
    schema, found = plan(X, y, **options)
    return [name for each in found.derivations for name in each.features.name_features(schema)]


def draw(score, rng, n_classes=2):
    p = softmax(np.outer(score, [0, 1, -1][:n_classes]), axis=1)
    return (rng.random((len(p), 1)) > p.cumsum(axis=1)).sum(axis=1)


def make_accounts(n_rows, rng):
    """A table, and scores that each depend on one combination of its columns."""
    shop = rng.integers(0, 40, n_rows)
    surprise = rng.normal(size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 14))).add_prefix("x")
    X["debt"], X["income"] = rng.lognormal([[9], [11]], 1, (2, n_rows))
    X["amount"] = np.exp(shop / 8 + 0.4 * surprise)
    X["shop"] = [f"shop {k}" for k in shop]
    is_middling = np.abs(np.log(X.debt / X.income) + 2) < 0.6
    return X, {"ratio": 3 * is_middling - 1.5, "product": 1.5 * X.x3 * X.x12, "level": 1.5 * surprise}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("truth", "words"),
    [("ratio", "debt / income"), ("product", "x3 * x12"), ("level", "amount / typical for shop")],
)
def test_the_true_combination_is_found(truth, words, n_classes):
    rng = np.random.default_rng(0)
    X, scores = make_accounts(2000, rng)
    names = choose(X, draw(scores[truth], rng, n_classes))
    assert any(all(word in name for word in words.split()) for name in names)
    assert len(names) <= 4


@pytest.mark.parametrize("kind", ["plain", "classes", "rare", "weights", "groups", "counts"])
def test_nothing_passes_on_noise(kind):
    n_passed = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, _ = make_accounts(900, rng)
        y = draw(np.full(900, -3.5 if kind == "rare" else 0), rng, 3 if kind == "classes" else 2)
        rows = {"sample_weight": rng.lognormal(0, 1.5, 900)} if kind == "weights" else {}
        if kind == "groups":  # each person is seen six times, with the same label
            people = np.arange(900) // 6
            X, y, rows = X.iloc[people], y[people], {"groups": people}
        if kind == "counts":  # each cell has a row for each outcome
            events = rng.binomial(10, 0.3, 450)
            X, y = X.iloc[np.arange(900) % 450], np.arange(900) // 450
            rows = {"counts": np.append(10 - events, events)}
        n_passed += bool(choose(X, y, **rows))
    assert n_passed == 0


def test_what_two_splits_find_exactly_is_left_to_the_trees():
    rng = np.random.default_rng(0)
    X, _ = make_accounts(3000, rng)
    is_in_corner = (X.debt > X.debt.median()) & (X.income < X.income.median())
    assert choose(X, draw(5 * is_in_corner - 3, rng)) == []


def test_constraints_bar_combinations():
    rng = np.random.default_rng(0)
    X, scores = make_accounts(2000, rng)
    y = draw(scores["ratio"], rng)
    for options in {"monotonic_cst": {"debt": 1}}, {"interaction_cst": [["debt", "x0"], ["income", "x0"]]}:
        assert not any("debt" in name and "income" in name for name in choose(X, y, **options))


def test_what_an_offset_explains_is_not_chosen():
    rng = np.random.default_rng(0)
    X, scores = make_accounts(2000, rng)
    assert choose(X, draw(scores["product"], rng), offset=scores["product"]) == []


def test_a_small_category_has_no_typical_value():
    rng = np.random.default_rng(0)
    X, scores = make_accounts(2000, rng)
    X.loc[:3, "shop"] = "a small one"
    schema, found = plan(X, draw(scores["level"], rng))
    typical = next(
        each.features.typical[0] for each in found.derivations if hasattr(each.features, "typical")
    )
    by_shop = pd.Series(typical[:-2], schema.columns[-1].categories)
    assert np.isnan(by_shop.pop("a small one"))
    medians = X.groupby("shop").amount.median()[by_shop.index]
    assert np.median(np.abs(np.log(by_shop / medians))) < 0.05


def make_visits(start, n_days, rng, n_rows=2000):
    def days(numbers):
        return pd.to_timedelta(numbers, "D")

    elapsed = rng.integers(0, n_days, n_rows)
    wait, stay, age = rng.integers([0, 0, 6000], [60, 30, 30_000], (n_rows, 3)).T
    seen = pd.Timestamp(start) + days(elapsed + wait)
    X = pd.DataFrame({"born": seen - days(age), "booked": seen - days(wait), "seen": seen})
    X["left"] = seen + days(stay)
    scores = {
        "wait": (wait - 40) / 10,
        "stay": (stay - 20) / 5,
        "age": (age - 24_000) / 2000,
        "weekend": 2.5 * (seen.day_of_week >= 5) - 1.5,
        "payday": 2.5 * np.isin(X.booked.dt.day, [1, 2, 15, 16]) - 1.5,
        "winter": 2 * np.cos(X.booked.dt.month.to_numpy() * np.pi / 6) - 1,
        "trend": 3 * elapsed / n_days - 2,
    }
    return X, scores


@pytest.mark.parametrize("truth", ["wait", "stay", "age", "weekend", "payday", "winter"])
def test_later_years_keep_their_level(truth):
    rng = np.random.default_rng(1)
    X, scores = make_visits("2019-01-01", 730 if truth == "winter" else 365, rng)
    estimator = CalibratedBoostingClassifier if truth in ("wait", "winter") else GradientBoostingClassifier
    model = estimator(random_state=0, n_jobs=1).fit(X, draw(scores[truth], rng))
    later, scores = make_visits("2026-01-01", 365, rng)
    risk = model.predict_risk(later)
    assert abs(risk.mean() - expit(scores[truth]).mean()) < 0.035
    assert np.corrcoef(risk, expit(scores[truth]))[0, 1] > 0.8


def test_a_trend_within_one_year_is_no_season_and_stays_at_its_last_level():
    rng = np.random.default_rng(1)
    X, scores = make_visits("2019-01-01", 365, rng)
    y = draw(scores["trend"], rng)
    assert "season of booked" not in choose(X, y)
    model = CalibratedBoostingClassifier(random_state=0, n_jobs=1).fit(X, y)
    next_spring, _ = make_visits("2020-01-01", 90, rng)
    assert model.predict_risk(next_spring).mean() == pytest.approx(expit(0.8), abs=0.08)


def test_a_second_date_keeps_its_bins_if_it_matters_in_itself():
    rng = np.random.default_rng(0)
    X, _ = make_visits("1995-01-01", 9000, rng)
    cohort = X.born.dt.year.between(1950, 1960)
    limits = plan(X, draw(3 * cohort - 2, rng))[1].edge_limits
    assert np.isfinite(limits[0])
    assert plan(X, draw(np.zeros(len(X)), rng))[1].edge_limits[0] == -np.inf


def test_one_gap_is_found_among_many_dates():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 300, (2000, 1)) + rng.integers(0, 60, (2000, 12)) * np.arange(1, 13)
    X = pd.DataFrame(np.datetime64("2020-01-01") + days).add_prefix("d")
    names = choose(X, draw(3 * (np.abs(days[:, 7] - days[:, 8]) < 80) - 1.5, rng))
    assert "gap between d7 and d8" in names
    assert len(names) < 20


def test_dates_give_only_the_parts_that_they_have():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 500)
    monthly = np.datetime64("2015-01") + rng.integers(0, 60, 500)
    minutes = np.datetime64("2015-01-01T00:00") + rng.integers(0, 5 * 24 * 60, 500)
    assert choose({"at": monthly}, y) == ["season of at"]
    assert choose({"at": minutes}, y) == ["hour of at"]
    assert choose({"at": minutes}, y, monotonic_cst={"at": 1}) == []
