"""Each row's flags, against the faults that were put into it."""

import json
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingSurvival,
    GradientBoostingClassifier,
    InputError,
    open_saved,
)
from oddsmith.model import flags

pytestmark = pytest.mark.filterwarnings("error::oddsmith.OddsmithWarning")

USUAL = {"age": 50, "dose": 30.0, "bureau": 640, "ward": "a", "grade": "low", "seen": "2024-03-01"}
FAULTS = [
    ("age", 95, "above_range"),
    ("age", np.inf, "above_range"),
    ("age", 15, "below_range"),
    ("age", None, "unseen_missing"),
    ("age", "n/a", "unseen_missing"),
    ("age", -999, "missing_code"),
    ("age", "51", None),
    ("dose", None, None),
    ("dose", 0, None),
    ("dose", 0.03, "unusual_magnitude"),
    ("bureau", -9, None),
    ("bureau", 9999, "unseen_special_value"),
    ("ward", "z", "unseen_category"),
    ("ward", " A", None),
    ("ward", None, "unseen_missing"),
    ("grade", "unheard of", "unseen_category"),
    ("grade", None, "unseen_missing"),
    ("seen", "2026-01-01", "above_range"),
]


@pytest.fixture(scope="module", params=["boosted", "additive", "survival"])
def model(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, 600),
            "dose": np.choose(rng.integers(4, size=600), [np.nan, 0, *rng.uniform(20, 40, (2, 600))]),
            "bureau": np.where(rng.random(600) < 0.2, -9, rng.normal(650, 50, 600)),
            "ward": rng.choice(["a", "b"], 600),
            "grade": pd.Categorical.from_codes(rng.integers(2, size=600), ["low", "high"], ordered=True),
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=600), "D"),
        }
    )
    signs = [X.age > 55, X.dose > 25, X.bureau > 640, X.ward == "a", X.grade == "low", X.seen.dt.month > 5]
    y = np.sum(signs, axis=0) + rng.normal(0, 0.5, 600) > 3
    options = {"special_values": {"bureau": [-9, 9999]}}
    path = tmp_path_factory.mktemp("flags") / "model.odds"
    with warnings.catch_warnings(action="ignore"):
        if request.param == "survival":
            follow_up = {"event": np.ones(600, int), "duration": rng.exponential(np.where(y, 1, 9))}
            CalibratedBoostingSurvival(effort="fast", **options).fit(X, follow_up).save(path)
        else:
            estimator = AdditiveClassifier if request.param == "additive" else GradientBoostingClassifier
            estimator(**options).fit(X, y).save(path)
    return open_saved(path)


def test_each_fault_gets_its_flag_alone_and_in_a_batch(model, monkeypatch):
    rows = [USUAL | {name: value} for name, value, _ in FAULTS]
    expected = [{name: flag} if flag else {} for name, _, flag in FAULTS]
    assert [model.flags(row)[0] for row in rows] == expected
    assert json.loads(json.dumps(model.flags(rows))) == expected
    monkeypatch.setattr(flags, "_MAX_CELLS_AT_ONCE", 40)
    assert model.flags(pd.DataFrame(rows)) == expected


def test_cells_that_reading_warns_of(model):
    rows = [USUAL | {"age": age} for age in ["41", "forty", None, *["50"] * 20]]
    assert model.flags(pl.DataFrame(rows))[:3] == [{}, {"age": "unreadable"}, {"age": "unseen_missing"}]
    assert model.flags(USUAL | {"seen": "2024-03-01T10:00+02:00"}) == [{"seen": "time_zone"}]
    with pytest.raises(InputError, match="'age' has 1 cell that is not a number"):
        model.flags(rows[1])


def test_several_flags_come_in_the_order_of_the_columns(model):
    (found,) = model.flags(USUAL | {"ward": "z", "age": 95, "seen": None})
    assert list(found.items()) == [
        ("age", "above_range"),
        ("ward", "unseen_category"),
        ("seen", "unseen_missing"),
    ]
    assert model.flags(pd.DataFrame([USUAL])[:0]) == []


@pytest.mark.parametrize("model", ["boosted", "additive"], indirect=True)
def test_a_request_that_would_warn_has_a_flag_on_that_column(model):
    for name, value, _ in FAULTS:
        with warnings.catch_warnings(record=True, action="always") as said:
            model.predict_proba(USUAL | {name: value})
        assert not said or name in model.flags(USUAL | {name: value})[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_training_row_is_flagged_and_arrays_are(dtype):
    X = np.random.default_rng(0).integers(1, 8, (300, 3)) / 10
    y = X.sum(axis=1) > 1.2
    model = GradientBoostingClassifier(n_estimators=20, warm_start=True).fit(X, y)
    assert not any(model.flags(X.astype(dtype)))
    new = np.array([[0.8, 0.2, np.nan], [0.2, 0, 0.2]], dtype)
    expected = [{"x0": "above_range", "x2": "unseen_missing"}, {"x1": "below_range"}]
    assert model.flags(new) == model.flags(csr_array(new)) == expected
    assert replace(model.model_, training_ranges=None).flags(new) == [{"x2": "unseen_missing"}, {}]
    unseen = Counter()
    model.predict_proba(new, unseen=unseen)
    assert unseen == {"x2": 1}

    model.set_params(n_estimators=21).fit(X + 0.25, y)
    assert not any(model.flags(np.vstack([X, X + 0.25])))
