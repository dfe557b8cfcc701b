"""Ids are left out however they come, measurements are kept, and leaks are named."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import datasets
from sklearn.preprocessing import minmax_scale, scale

from oddsmith.data.frame import as_frame
from oddsmith.data.schema import Schema
from oddsmith.data.screening import screen_table

N = 800
ROWS = np.arange(N)
SORTED = (ROWS >= 500).astype(int)


def screen(X, y):
    return screen_table(*Schema.infer(as_frame(X)), np.asarray(y, int))


def beside_noise(column, y, name=None):
    others = np.random.default_rng(1).normal(size=(len(y), 2)) + 0.7 * (np.asarray(y) == 1)[:, None]
    X = np.c_[column, others]
    return X if name is None else pd.DataFrame(X, columns=[name, "a", "b"])


def draw(log_odds):
    return np.random.default_rng(2).random(len(log_odds)) < expit(log_odds)


NUMBERINGS = {
    "from zero": ROWS,
    "falling, with a step": 90_000 - 13 * ROWS,
    "small gaps": np.random.default_rng(3).integers(1, 6, N).cumsum(),
    "wide gaps": np.sort(np.random.default_rng(4).choice(10**8, N, replace=False)),
    "standardised": scale(ROWS),
    "scaled to one": minmax_scale(ROWS),
    "restarting": np.r_[0:500, 0:300],
    "some missing": np.where(ROWS % 17, ROWS, np.nan),
}
LABELS = {
    "sorted": SORTED,
    "three classes": ROWS // 300,
    "partly sorted": np.where(ROWS < 300, 0, draw(np.zeros(N))),
    "two blocks and a mixture": np.where(ROWS < 400, ROWS < 200, draw(np.zeros(N))),
    "nearly sorted": SORTED ^ draw(np.full(N, -3)),
}


@pytest.mark.parametrize("name", [None, "k"])
@pytest.mark.parametrize("column", NUMBERINGS.values(), ids=NUMBERINGS)
def test_any_numbering_of_a_sorted_table_is_found(column, name):
    assert list(screen(beside_noise(column, SORTED, name), SORTED).identifiers) == [0]


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("picking", ["shuffled", "a third", "oversampled"])
def test_an_id_is_found_among_any_choice_of_rows(y, picking):
    rng = np.random.default_rng(0)
    rows = {
        "shuffled": ROWS,
        "a third": rng.permutation(N)[: N // 3],
        "oversampled": np.r_[ROWS, 500:800, 500:800],
    }
    chosen = rng.permutation(rows[picking])
    assert list(screen(beside_noise(ROWS + 7000, y)[chosen], y[chosen]).identifiers) == [0]


def test_an_id_is_found_in_a_sample_of_a_large_table_and_in_a_sparse_one():
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.01
    X = np.c_[
        rng.permutation(200_000), rng.integers(200_000, size=200_000), rng.integers(10**8, size=200_000)
    ]
    assert list(screen(X, y).identifiers) == [0]
    assert list(screen(sparse.csr_array(beside_noise(ROWS, SORTED)), SORTED).identifiers) == [0]


MEASUREMENTS = {
    "incomes": np.sort(np.random.default_rng(5).lognormal(11, 0.5, N).round()),
    "even amounts": NUMBERINGS["wide gaps"],
    "doses": 10 + 5 * ROWS,
    "fractional doses": np.linspace(0, 3, N),
    "replicated doses": ROWS // 4,
    "ranks": np.random.default_rng(6).permutation(N),
    "days of the year": ROWS % 365,
}


@pytest.mark.parametrize("slope", [0.7, 2, 6])
@pytest.mark.parametrize("column", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_a_measurement_that_moves_the_risk_is_kept(column, slope):
    y = draw(slope * scale(column))
    assert not screen(beside_noise(column, y), y).identifiers


def test_a_name_settles_only_what_behaviour_leaves_open():
    y = draw(scale(ROWS))
    dropped = {
        name: bool(screen(beside_noise(ROWS, y, name), y).identifiers) for name in ("VisitID", "cycle", None)
    }
    assert dropped == {"VisitID": True, "cycle": False, None: True}
    assert screen(beside_noise(ROWS, y, "cycle"), y).doubtful == [0]
    y = draw(scale(MEASUREMENTS["incomes"]))
    assert not screen(beside_noise(MEASUREMENTS["incomes"], y, "cell_number"), y).identifiers


def test_dates_and_lone_columns_are_kept():
    days = pd.DataFrame({"opened": pd.date_range("2020-01-01", periods=N), "a": np.sin(ROWS)})
    assert not screen(days, SORTED).identifiers
    assert not screen(ROWS[:, None], SORTED).identifiers
    ages = np.random.default_rng(0).integers(20, 90, 300)
    assert not screen(np.c_[ages, ages // 10], ages > 50).identifiers


def test_ids_that_recur_are_found_by_name_or_by_sharing_a_label():
    rng = np.random.default_rng(0)
    patients = rng.integers(200, size=N)
    of_patient = rng.integers(2, size=200)[patients]
    of_visit = rng.integers(2, size=N)
    assert screen(beside_noise(patients, of_patient), of_patient).recurring == [0]
    assert screen(beside_noise(patients, of_visit, "shop_id"), of_visit).recurring == [0]
    assert screen(beside_noise(patients, of_visit, "PatientNo"), of_visit).person_id == 0
    assert screen(beside_noise(patients, of_visit), of_visit).recurring == []


def test_a_column_is_constant_only_if_it_is_so_outside_the_sample():
    X = np.zeros((50_000, 23))
    X[np.arange(20) * 2003, np.arange(20)] = 1
    X[:, 22] = np.nan
    assert screen(X, np.arange(50_000) % 2).constants == {20: "constant", 21: "constant", 22: "empty"}


@pytest.mark.parametrize("rate", [0.5, 0.01])
def test_leaks_are_found_and_honest_columns_are_not(rate):
    rng = np.random.default_rng(0)
    y = rng.random(6000) < rate
    X = pd.DataFrame(
        {
            "strong": rng.normal(size=6000) + 1.5 * y,
            "postcode": pd.Categorical(rng.integers(0, 2000, 6000)),
            "flag": rng.random(6000) < np.where(y, 0.5, 0.02),
            "refund": np.where(y, rng.random(6000), np.nan),
            "closed_as": np.where(y, "loss", rng.choice(["open", "paid"], 6000)),
            "cause": np.where(y & (rng.random(6000) < 0.6), "fire", None),
            "stay": rng.normal(size=6000) - 9 * y,
        }
    )
    assert list(screen(X, y).leaks) == [3, 4, 5, 6]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_classic_tables_raise_no_alarm(name):
    found = screen(*getattr(datasets, f"load_{name}")(return_X_y=True))
    assert not (found.identifiers or found.leaks or found.recurring or found.doubtful)


def test_a_date_whose_latest_rows_have_one_label_is_a_suspected_leak():
    X = pd.DataFrame({"added": pd.date_range("2020", periods=N), "a": np.sin(ROWS)})
    y = draw(np.full(N, -1.0))
    assert not screen(X, y).leaks
    assert not screen(X, draw((ROWS - 400) / 150)).leaks
    assert "the latest 2" in screen(X, y | (ROWS >= 600)).leaks[0]


def test_a_risk_that_fades_along_dates_of_birth_is_no_leak():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 90, 3000)
    X = pd.DataFrame({"born": pd.Timestamp("2020") - pd.to_timedelta(365 * age, "D"), "a": np.sin(age)})
    y = rng.logistic(size=3000) < (age - 80) / 6
    assert not y[age < 30].any()
    assert not screen(X, y).leaks
    assert "the latest" in screen(X, (age > 40) & (rng.random(3000) < 0.3)).leaks[0]


def test_the_axes_of_a_grid_are_no_recurring_ids():
    X = np.c_[ROWS % 40, ROWS // 40]
    assert not screen(X, X[:, 0] > 20).recurring
