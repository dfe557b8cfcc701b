"""The quick path gives the general path's answers, warnings and errors."""

import copy
import multiprocessing
import os
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit
from simulated_notes import make_notes

from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingClassifier,
    CalibratedBoostingSurvival,
    GradientBoostingClassifier,
    InputError,
)

BERLIN = ZoneInfo("Europe/Berlin")
SPECIAL_VALUES = {"bureau": [-9, 999.9, 5000]}
ODD_VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, np.inf, True, False, np.True_, 0, -0.0, 1, 1.0, 2, -9, 999.9, 5000, -999),
    *(np.float32(999.9), np.int64(3), 1e-4, 1e7, 2**60 + 3, 10**400, Decimal("2.0"), 20240131, 3j, b"a"),
    *(
        "",
        " ",
        "n/a",
        "NA",
        "41",
        " 41.5",
        "1,250",
        "1,5",
        "$7",
        "7%",
        "yes",
        "2.0",
        "a",
        " B ",
        "new",
        "low",
    ),
    *("2024-03-31", "2024-03-31T02:30", "2024-03-31 23:59:59.25", "2024-03-31T01:00:00Z", "2024-02-30"),
    *("2024-03-31T03:00:00+02:00", "1969-12-31T23:00:00.000001-11:30", "03/04/2024", "31.01.2024"),
    *(date(2024, 5, 1), datetime(2024, 5, 1, 7), datetime(2024, 5, 1, 7, tzinfo=UTC), timedelta(seconds=40)),
    *(datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=BERLIN), pd.Timestamp("2024-05-01 07:00:00.000000001")),
    *(np.datetime64("2024-05-01"), "see the nurse", "x " * 200, [1], ["a", "b"], {"a": 1}, np.array([1.0])),
]


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    notes, _, from_notes = make_notes(n_rows, seed, strength=1)
    hours = pd.to_timedelta(rng.integers(0, 8000, n_rows), "h")
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n_rows),
            "rate": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(12, 2, n_rows)),
            "bureau": np.choose(rng.integers(4, size=n_rows), [-9, 999.9, *rng.normal(650, 50, (2, n_rows))]),
            "serial": 2**60 + rng.integers(9, size=n_rows),
            "smoker": rng.random(n_rows) < 0.3,
            "ward": rng.choice(["a", "b", "c", "True", None], n_rows),
            "code": pd.Categorical(rng.integers(30, size=n_rows)),
            "grade": pd.Categorical.from_codes(rng.integers(3, size=n_rows), ["low", "mid", "top"], True),
            "born": pd.Timestamp("2024-01-01") + hours[::-1],
            "seen": pd.Timestamp("2024-01-01", tz=BERLIN) + hours,
            "note": np.choose(rng.integers(6, size=n_rows), ["See the nurse", None, *[notes] * 4]),
            "site": 1.0,
        }
    )
    X["weight"] = X.age + rng.normal(60, 5, n_rows)
    z = (X.weight - X.age - 60) / 4 + (X.ward == "c") + (X.bureau < 0) + 2 * (X.seen.dt.hour < 8) + from_notes
    z += X.grade.cat.codes + X.code.cat.codes % 2 + (X.serial - 2**60) / 8 + X.rate.fillna(9) / 3 - 7
    return X, rng.random(n_rows) < expit(z)


@pytest.fixture(scope="module", params=["default", "updated", "three classes", "additive", "survival"])
def model(request):
    X, y = draw(600)
    if request.param == "additive":
        return AdditiveClassifier(special_values=SPECIAL_VALUES).fit(X.drop(columns="note"), y).model_
    if request.param == "survival":
        follow_up = {"event": np.arange(600) % 3, "duration": np.arange(600) % 7 + 9 * y + 1}
        estimator = CalibratedBoostingSurvival(effort="fast", special_values=SPECIAL_VALUES)
        return estimator.fit(X, follow_up).at(12, 1)
    if request.param == "three classes":
        estimator = GradientBoostingClassifier(
            n_estimators=20, multiclass="ovr", special_values=SPECIAL_VALUES
        )
        return estimator.fit(X, y * 1 + (X.ward == "a")).model_
    if request.param == "updated":
        estimator = CalibratedBoostingClassifier(effort="fast", calibration="isotonic")
        return estimator.fit(X.drop(columns="bureau"), y).with_prevalence(0.1).model_
    return CalibratedBoostingClassifier(special_values=SPECIAL_VALUES).fit(X, y).model_


def without_quick_path(model):
    general = replace(model)
    vars(general)["quick_path"] = SimpleNamespace(
        read=lambda X: None,
        bin_row=lambda table, _: None,
        score_row=lambda X, _: None,
        score_table=lambda table: None,
    )
    return general


def observe(model, X):
    """The probabilities' bytes or the error, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            result = model.predict_proba(X).tobytes()
        except InputError as error:
            result = str(error)
    return result, [str(each.message) for each in said]


def as_json(row):
    return {
        name: value.isoformat() if isinstance(value, datetime) else None if value != value else value
        for name, value in row.items()
    }


def test_usual_requests_take_the_quick_path_and_get_the_bits_of_a_batch(model, monkeypatch):
    X, _ = draw(600)
    X = X[:40]
    expected = without_quick_path(model).predict_proba(X)
    rows = X.to_dict("records")
    polars_frame = pl.from_pandas(X.astype({"code": int}))
    monkeypatch.setattr(type(model.schema), "read", None)
    monkeypatch.setattr(type(model.component_sum), "score", None)
    for k, row in enumerate(rows):
        for form in row, [row], as_json(row), X[k : k + 1], polars_frame[k]:
            assert_array_equal(model.predict_proba(form), expected[k : k + 1])
    for form in rows[:16], X[:16], polars_frame[:16]:
        assert_array_equal(model.predict_proba(form), expected[:16])
    assert_array_equal(model.predict(rows[0]), model.classify(expected[:1]))
    assert model.decide(rows[0], reasons=0)["probability"] in expected[0]


def test_odd_requests_get_the_answers_warnings_and_errors_of_the_general_path(model):
    general = without_quick_path(model)
    rng = np.random.default_rng(0)
    rows = draw(600)[0].to_dict("records")
    for _ in range(60):
        table = [dict(rows[k]) for k in rng.integers(len(rows), size=rng.choice([1, 1, 1, 2, 6]))]
        name = rng.choice(list(rows[0])).item()
        for row in table:
            row[name] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
        if rng.random() < 0.2:
            table[0] |= [{"extra": [1, 2]}, {1: 0, "1": 0}][rng.integers(2)]
        if rng.random() < 0.2:
            del table[-1][rng.choice(["site", "ward", "age"])]
        for form in table[0], table:
            assert observe(model, form) == observe(general, form), (name, [row.get(name) for row in table])


@pytest.mark.parametrize("model", ["default"], indirect=True)
def test_every_odd_value_in_every_kind_of_column(model):
    general = without_quick_path(model)
    frame = draw(600)[0][:1]
    (usual,) = frame.to_dict("records")
    for name in usual:
        for value in ODD_VALUES:
            request = usual | {name: value}
            expected = observe(general, request)
            # The second answer may come from memory.
            assert observe(model, request) == observe(model, request) == expected, (name, value)


@pytest.mark.parametrize("model", ["default"], indirect=True)
@pytest.mark.parametrize("name", ["rate", "serial", "ward", "born"])
def test_a_frames_types_count_as_on_the_general_path(model, name):
    general = without_quick_path(model)
    frame = draw(600)[0][:2].astype({"code": int})
    pandas_columns = [
        *(pd.array([None, None], dtype) for dtype in ["datetime64[ns]", "Int64", "string", "timedelta64[s]"]),
        *([True, 1], [1, True], [True, False], [20240131, 20240201], ["$5", "€5"], ["1,250", "1,5"]),
        *(np.float32([12.1, np.nan]), pd.Categorical([1, None]), [2**60 + 1, 12.5]),
    ]
    for values in pandas_columns:
        X = frame.assign(**{name: values})
        assert observe(model, X) == observe(general, X), values
    for dtype in pl.Date, pl.String, pl.List(pl.Int8), pl.Float32, pl.Null:
        X = pl.from_pandas(frame).with_columns(pl.lit(None, dtype).alias(name))
        assert observe(model, X) == observe(general, X), dtype


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_arrays_with_odd_numbers(three_classes, n_classes, dtype):
    X, y = three_classes(400, 0)
    X = (X + 20).astype(dtype)
    X[::9, 1] = np.nan
    X[::7, 2] = 999.9
    X[:, 3] = 1
    estimator = GradientBoostingClassifier(n_estimators=20, special_values={2: [999.9]})
    model = estimator.fit(X, y if n_classes == 3 else y == "ant").model_
    general = without_quick_path(model)
    expected = general.predict_proba(X)
    for row in range(30):
        assert_array_equal(model.quick_path.score_row(X[row : row + 1], True)[0], expected[row])
    for n_rows in 1, 3, 12:
        for column in range(4):
            for value in np.nan, np.inf, 0, -999, 999.9, 0.01, 3, 1e5:
                rows = X[:n_rows].copy()
                rows[:, column] = value
                assert observe(model, rows) == observe(general, rows)


@pytest.mark.parametrize("special_values", [None, {2: [999.9]}])
def test_a_row_of_many_columns(special_values):
    rng = np.random.default_rng(0)
    X = rng.normal(20, 1, (500, 300))
    y = X[:, 1] + X[:, -1] > 40
    X[::9, 1] = np.nan
    X[::7, 2] = 999.9
    model = GradientBoostingClassifier(n_estimators=20, special_values=special_values).fit(X, y).model_
    general = without_quick_path(model)
    for row, expected in zip(X[:30], general.predict_proba(X), strict=False):
        assert_array_equal(model.quick_path.score_row(row[None], True)[0], expected)
    assert_array_equal(model.explain(X[:1]).values, general.explain(X[:1]).values)
    X[0, 5] = np.nan
    assert observe(model, X[:1]) == observe(general, X[:1])


def test_a_few_rows_that_are_in_other_units_only_together_bring_the_warning():
    X = np.exp(np.random.default_rng(0).normal(0, 2, (2000, 1)))
    model = GradientBoostingClassifier(n_estimators=2).fit(X, X[:, 0] > 1)
    with pytest.warns(UserWarning, match="are the units the same"):
        model.predict_proba(np.linspace(200, 300, 16)[:, None])


@pytest.mark.parametrize("model", ["default"], indirect=True)
def test_threads_get_their_own_answers_and_lose_no_warning(model):
    rows = draw(600)[0][:100].to_dict("records")
    for k, row in enumerate(rows):
        row["age"] = f"{row['age']}.{k}"  # so that each thread has the general reader's warnings held
        row["grade"] = "unheard of" if k % 10 == 0 else row["grade"]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with warnings.catch_warnings(record=True, action="always") as said, ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(model.predict_proba, rows * 3))
    finally:
        sys.setswitchinterval(interval)
    assert sum("no place in its order" in str(each.message) for each in said) == 30
    assert np.vstack(answers).tobytes() == observe(without_quick_path(model), rows * 3)[0]


def test_a_copy_of_a_model_that_has_answered_answers_other_rows(model):
    first, second = draw(600)[0][:2].to_dict("records")
    model.predict_proba(first)
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert_array_equal(other.predict_proba(second), model.predict_proba(second))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("model", ["default"], indirect=True)
def test_a_model_that_has_used_threads_and_polars_answers_after_a_fork(model):
    X = draw(600)[0].astype({"code": int})
    X["age"] = X.age.astype(str)
    in_polars = pl.from_pandas(X)
    row = X[:1].to_dict("records")[0]
    many = pd.concat([X] * 20)
    with_nulls = X.assign(serial=X.serial.astype("Int64").where(X.smoker))
    tables = [row, as_json(row), row | {"ward": "new"}, X.to_dict("records"), X[:2], many, in_polars[:16]]
    tables += [each.convert_dtypes(dtype_backend="pyarrow") for each in (X, with_nulls)]

    def answer():
        with warnings.catch_warnings(action="ignore"):
            risks = [model.predict_risk(each, n_jobs=2).tolist() for each in tables]
            return risks, list(model.decide(X, n_jobs=2)), model.flags(X)

    model.predict_risk(pl.concat([in_polars] * 20), n_jobs=2)
    expected = answer()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(answer() != expected))
    child.start()
    child.join(30)
    status = child.exitcode
    child.kill()
    assert status == 0
