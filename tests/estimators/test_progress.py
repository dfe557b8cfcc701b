"""`progress` means the same in every call, and can end it."""

import threading
import time
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingClassifier,
    CalibratedBoostingSurvival,
    CalibratedClassifier,
    GradientBoostingClassifier,
    InputError,
    ParquetTable,
    Progress,
    cross_evaluate,
)
from oddsmith.core import progress as reporting
from oddsmith.engine.jit import threads
from oddsmith.engine.jit.threads import ThreadPool

rng = np.random.default_rng(0)
X = pl.DataFrame(rng.normal(size=(400, 3)))
LOG_ODDS = 2 * X[:, 0].to_numpy() + X[:, 1].to_numpy() * X[:, 2].to_numpy()
Y = LOG_ODDS + rng.logistic(size=400) > 0
FOLLOW_UP = {"event": rng.random(400) < 0.8, "duration": rng.exponential(np.exp(-LOG_ODDS / 2))}

PLAIN = GradientBoostingClassifier(n_estimators=25, random_state=0)
BINNING = "reading screening features binning"
STACKING = f"{BINNING} folds linear medium_trees stacking calibration summaries"
FITS = {  # the estimator, its y, and stages that it must report
    "plain": (PLAIN, Y, f"{BINNING} trees summaries"),
    "default": (CalibratedBoostingClassifier(effort="fast"), Y, STACKING),
    "survival": (CalibratedBoostingSurvival(effort="fast"), FOLLOW_UP, STACKING),
    "additive": (AdditiveClassifier(), Y, "reading screening binning columns pairs tables summaries"),
    "wrapper": (CalibratedClassifier(PLAIN, cv=2), Y, "reading fitting trees calibration"),
}


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    monkeypatch.setattr(threads, "_MIN_SHARED_ARRAY_SIZE", 0)


def watch(call):
    """The events of a call, which must come in this thread and rise to 1."""
    events = []
    thread_ids = set()

    def record(event):
        events.append(event)
        thread_ids.add(threading.get_ident())
        return True  # as a tqdm bar's `update` may

    call(progress=record)
    done = [event.done for event in events]
    assert thread_ids == {threading.get_ident()}
    assert all(isinstance(event, Progress) for event in events)
    assert done == sorted(done) and done[0] == 0 and done[-2] < done[-1] == 1
    assert events[-1].stage == "finished"
    return events


def raise_in(stage, error, n_rounds=0):
    def progress(event):
        if event.stage == stage and event.rounds >= n_rounds:
            raise error

    return progress


@pytest.mark.parametrize("kind", FITS)
def test_each_stage_is_reported_and_can_end_the_fit(kind):
    template, y, stages = FITS[kind]
    events = watch(partial(clone(template).fit, X, y))
    assert {event.stage for event in events} >= set(stages.split())

    n_threads = threading.active_count()
    for stage in [*stages.split(), "finished"]:
        estimator = clone(template)
        error = InputError(stage)  # of a class that the fit itself catches in places
        with pytest.raises(InputError) as caught:
            estimator.fit(X, y, progress=raise_in(stage, error))
        assert caught.value is error
        assert vars(estimator).keys() == vars(clone(template)).keys()
        assert threading.active_count() <= n_threads


def test_an_interrupted_fit_keeps_the_earlier_model():
    model = clone(PLAIN).fit(X, Y)
    earlier = model.model_
    with pytest.raises(KeyError):
        model.fit(X, ~Y, progress=raise_in("summaries", KeyError))
    assert model.model_ is earlier


def test_every_tenth_round_has_the_losses_of_the_learning_curve():
    model = GradientBoostingClassifier(n_estimators=35, learning_rate=0.02, n_iter_no_change=7)
    events = [event for event in watch(partial(model.fit, X, Y)) if event.held_out_loss is not None]
    assert {event.rounds for event in events} >= {10, 20, 30}
    for event in events:
        assert event.training_loss == model.learning_curve_["training_loss"][event.rounds - 1]
        assert event.held_out_loss == model.learning_curve_["held_out_loss"][event.rounds - 1]


def test_stop_iteration_keeps_the_trees_so_far():
    model = GradientBoostingClassifier(n_estimators=10**6, random_state=0)
    model.fit(X, Y, progress=raise_in("trees", StopIteration, n_rounds=10))
    assert 10 <= model.n_estimators_ < 10**5
    shorter = clone(model).set_params(n_estimators=model.n_estimators_).fit(X, Y)
    assert (model.predict_risk(X) == shorter.predict_risk(X)).all()


@pytest.mark.parametrize("rules", [{}, {"time": np.arange(len(Y))}])
def test_stop_iteration_leaves_a_calibrated_model(rules):
    model = CalibratedBoostingClassifier().fit(X, Y, progress=raise_in("reading", StopIteration), **rules)
    assert set(model.learning_curve_["round"]) == {1}
    assert np.abs(model.predict_risk(X) - 1 / (1 + np.exp(-LOG_ODDS))).mean() < 0.15


@pytest.mark.parametrize(
    "call",
    [
        CalibratedBoostingClassifier(intervals=True).fit,
        CalibratedClassifier(PLAIN).fit,
        partial(cross_evaluate, PLAIN),
    ],
)
def test_stop_iteration_is_refused_where_a_part_gives_no_result(call):
    with pytest.raises(InputError, match="progress raised StopIteration"):
        call(X, Y, progress=raise_in("binning", StopIteration))


def test_cross_evaluate_passes_on_the_events_of_each_fold():
    events = watch(partial(cross_evaluate, make_pipeline(PLAIN), X, Y, folds=2))
    last_rounds = [event for event in events if event.rounds == 25 and event.training_loss > 0]
    assert [event.fold for event in last_rounds] == [0, 1]
    assert last_rounds[1].done == pytest.approx(2 * last_rounds[0].done)
    assert {event.stage for event in events if event.fold is None} >= {"baselines", "importance"}
    with pytest.raises(KeyError):
        cross_evaluate(GaussianNB(), X, Y, progress=raise_in("fitting", KeyError))


def test_partitions_report_between_their_steps(monkeypatch, tmp_path):
    monkeypatch.setattr(reporting, "_QUIET_SECONDS", -1)
    for k, part in enumerate(X.with_columns(y=Y).iter_slices(100)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    stages = [event.stage for event in watch(partial(clone(PLAIN).fit, ParquetTable(tmp_path), "y"))]
    assert all(stages.count(stage) > 2 for stage in ("reading", "screening", "binning", "trees"))


def test_events_go_on_while_the_caller_waits_and_an_error_ends_the_other_threads(monkeypatch):
    monkeypatch.setattr(reporting, "_QUIET_SECONDS", 0.01)
    has_started = threading.Event()
    events = []

    def work_for_ever():
        has_started.set()
        while True:
            ThreadPool(1).map(time.sleep, [0.001])

    def give_up_at_last(event):
        events.append(event)
        if len(events) == 5:
            raise KeyError

    with pytest.raises(KeyError), reporting.reporting_to(give_up_at_last), ThreadPool(2) as pool:
        pool.run(partial(has_started.wait, 20), work_for_ever)
    assert len(events) == 5


def test_a_fit_inside_the_function_does_not_report_to_it():
    stages = []

    def fit_another(event):
        stages.append(event.stage)
        if event.stage == "folds":
            clone(PLAIN).fit(X, Y)

    CalibratedBoostingClassifier(effort="fast").fit(X, Y, progress=fit_another)
    assert "folds" in stages and "trees" not in stages
