"""Follow-up in the wrong place is refused, and what is known at the start is not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from training.survival.cohorts import draw_cohort, observe

from oddsmith import CalibratedBoostingSurvival, GradientBoostingClassifier, InputError
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.survival.subjects import read_subjects

X, Y = draw_cohort(1000)
RNG = np.random.default_rng(1)
STARTS = RNG.uniform(0, 5, 1000)


def read(X, y, time=None):
    return read_subjects(X, y, None, None, time, 1, IntakeOptions())


def to_dates(years):
    return pd.Timestamp("2015-01-01") + pd.to_timedelta(np.round(365 * years), "D")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (Y.duration, "duration"),
        (np.round(12 * Y.duration), "duration"),
        (10 - Y.duration, "duration"),
        (Y.duration * np.where(RNG.random(1000) < 0.02, 2, 1), "duration"),
        (Y.duration.where(Y.event > 0), "duration"),
        (Y.duration + RNG.exponential(5, 1000) * (RNG.random(1000) < 0.6), "duration"),  # a later event
        (Y.duration + RNG.exponential(5, 1000) * (Y.event > 0), "duration"),  # one that always follows
        (1 - Y.event, "event"),
        (np.where(Y.event, "dead", "alive"), "event"),
    ],
)
def test_a_column_that_repeats_the_outcome_is_refused(values, message):
    with pytest.raises(InputError, match=f"column 'extra' repeats y's {message}"):
        read(X.assign(extra=values), Y)


def test_a_pair_of_dates_that_gives_the_duration_is_refused():
    with pytest.raises(InputError, match=r"column '(began|ended)' less '(began|ended)' repeats y's duration"):
        read(X.assign(began=to_dates(STARTS), ended=to_dates(STARTS + Y.duration)), Y)


@pytest.mark.parametrize(("choice", "is_used"), [("keep", True), ("drop", False)])
def test_column_types_overrule_the_refusal(choice, is_used):
    model = CalibratedBoostingSurvival(effort="fast", column_types={"extra": choice})
    model.fit(X.assign(extra=np.round(Y.duration, 1)), Y)
    assert ("extra" in model.summary().used) == is_used


@pytest.mark.parametrize(
    ("time", "message"),
    [(Y.duration, "time is the follow-up time"), (to_dates(STARTS + Y.duration), "on which follow-up ended")],
)
def test_time_must_be_when_follow_up_began(time, message):
    with pytest.raises(InputError, match=message):
        read(X, Y, time)


def test_what_is_known_at_the_start_is_used():
    """Most loans reach their term, and the first ones all had short terms."""
    rng = np.random.default_rng(0)
    terms = np.where(STARTS < 1.5, 12, rng.integers(6, 61, 1000))
    y = observe([rng.exponential(400, 1000), terms], 12 * (9 - STARTS))
    loans = pd.DataFrame({"duration": terms, "opened": STARTS, "tenure_months": rng.integers(0, 99, 1000)})
    assert read(loans, y, time=STARTS).dataset.schema.needed_names == list(loans)


def test_age_at_entry_is_used_when_age_is_the_clock():
    ages = 40 + 10 * STARTS
    y = Y.assign(entry=ages, duration=ages + Y.duration)
    assert "age" in read(X.assign(age=ages), y).dataset.schema.needed_names


@pytest.mark.parametrize(
    "y", [Y, pd.to_timedelta(Y.duration, "D"), pl.Series("fu_days", np.arange(1000) % 15)]
)
def test_a_classifier_refuses_follow_up(y):
    with pytest.raises(InputError, match="CalibratedBoostingSurvival"):
        GradientBoostingClassifier().fit(X, y)


@pytest.mark.parametrize(
    ("name", "n_classes"), [("sentiment", 25), ("time_zone", 25), ("T3", 25), ("time", 4)]
)
def test_a_classifier_takes_classes_whose_name_resembles_a_time(name, n_classes):
    y = pd.Series(np.arange(1000) % n_classes, name=name)
    assert len(GradientBoostingClassifier(n_estimators=1).fit(X, y).classes_) == n_classes
