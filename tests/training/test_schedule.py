"""Members that are fitted side by side give what they would in order."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from oddsmith import AdditiveClassifier, CalibratedBoostingClassifier, CalibratedBoostingSurvival
from oddsmith.engine.jit import threads
from oddsmith.training import schedule
from oddsmith.training.bagging import BoostedMember
from oddsmith.training.linear import LinearMember

TIMEOUT = 20  # seconds, after which a member that is waited for will never come


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    """Every step that a large table would share among threads is shared on a small one."""
    monkeypatch.setattr(threads, "usable_cores", lambda: 64)
    monkeypatch.setattr(threads, "_MIN_SHARED_ARRAY_SIZE", 0)


def draw_table(n_rows=500):
    rng = np.random.default_rng(0)
    words = np.array([f"word{k}" for k in range(40)])[rng.integers(40, size=(2, n_rows, 5))]
    X = pd.DataFrame(rng.normal(size=(n_rows, 3))).add_prefix("x")
    X["town"] = [f"town {k}" for k in rng.integers(25, size=n_rows)]
    X["seen"] = np.datetime64("2024-01-01", "us") + rng.integers(300, size=n_rows).astype("m8[D]")
    X["note"], X["reply"] = ([" ".join(each) for each in column] for column in words)
    return X, X.x0.to_numpy() * X.x1.to_numpy() + 3 * (words[0] < "word2").mean(axis=1) + rng.logistic(
        size=n_rows
    )


def save(model, folder):
    model.save(folder / "model.odds")
    return (folder / "model.odds").read_bytes()


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("kind", ["three_classes", "in_time_order", "additive", "survival"])
def test_up_to_64_threads_save_the_same_bytes(kind, tmp_path):
    X, risk = draw_table()
    follow_up = pd.DataFrame({"event": np.arange(len(X)) % 3, "duration": np.exp(-risk / 2)})
    estimator, y, rules = {
        "three_classes": (CalibratedBoostingClassifier, np.digitize(risk, [0, 2]), {}),
        "in_time_order": (CalibratedBoostingClassifier, risk > 1, {"time": np.arange(len(X))}),
        "additive": (AdditiveClassifier, risk > 1, {}),
        "survival": (CalibratedBoostingSurvival, follow_up, {}),
    }[kind]
    assert len({save(estimator(n_jobs=n).fit(X, y, **rules), tmp_path) for n in (1, 3, 64)}) == 1


def count_rounds(model):
    members, counts = np.unique(model.model_.history.learning_curve["member"], return_counts=True)
    return dict(zip(members.tolist(), counts.tolist(), strict=True))


def test_trees_that_finish_before_a_far_better_member_still_give_up(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 12))
    y = X.sum(axis=1) > 0
    in_order = CalibratedBoostingClassifier(n_jobs=1).fit(X, y)
    assert list(count_rounds(in_order)) == ["pair_trees"]

    fit_trees = BoostedMember.fit
    fit_linear = LinearMember.fit
    finished = threading.Semaphore(0)
    rounds = []

    def fit_first(member, *arguments):
        fit = fit_trees(member, *arguments)
        if member.name == "pair_trees":
            rounds.append(len(fit.validation_losses))
        finished.release()
        return fit

    def fit_last(*arguments):
        assert all(finished.acquire(timeout=TIMEOUT) for _ in range(4))
        return fit_linear(*arguments)

    monkeypatch.setattr(BoostedMember, "fit", fit_first)
    monkeypatch.setattr(LinearMember, "fit", fit_last)
    assert save(CalibratedBoostingClassifier(n_jobs=8).fit(X, y), tmp_path) == save(in_order, tmp_path)
    assert rounds[0] > rounds[1] == count_rounds(in_order)["pair_trees"]


@pytest.fixture
def numbers():
    X, risk = draw_table(300)
    return X[["x0", "x1"]], risk + X.x0 > 1


def test_progress_comes_in_the_callers_thread_and_never_falls(numbers):
    events = []
    CalibratedBoostingClassifier(n_jobs=8).fit(
        *numbers, progress=lambda event: events.append((threading.get_ident(), event.stage, event.done))
    )
    thread_ids, stages, done = zip(*events, strict=True)
    assert set(thread_ids) == {threading.get_ident()} and sum("trees" in each for each in set(stages)) == 4
    assert done[0] == 0 and (np.diff(done) >= 0).all() and done[-1] == 1


def fail():
    raise MemoryError


@pytest.mark.parametrize("cause", ["member", "progress", "ctrl_c"])
def test_endless_members_are_stopped(monkeypatch, numbers, cause):
    fit_trees = BoostedMember.fit

    def fit_for_ever(member, *arguments):
        return fit_trees(replace(member, stopping=replace(member.stopping, max_rounds=10**9)), *arguments)

    monkeypatch.setattr(BoostedMember, "fit", fit_for_ever)
    monkeypatch.setattr(schedule.Schedule, "_get_rival_loss", lambda *_: np.inf)
    monkeypatch.setattr("oddsmith.training.stopping.OverrunStopping.count_rounds_to_add", lambda *_: 5)
    actions = {"member": lambda: None, "progress": fail, "ctrl_c": lambda: signal.raise_signal(signal.SIGINT)}
    if cause == "member":
        monkeypatch.setattr(LinearMember, "fit", lambda *_: fail())
    n_threads = threading.active_count()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    with pytest.raises(KeyboardInterrupt if cause == "ctrl_c" else MemoryError):
        CalibratedBoostingClassifier(n_jobs=5).fit(
            *numbers, progress=lambda event: event.rounds and actions[cause]()
        )
    signal.signal(signal.SIGINT, usual)
    assert threading.active_count() <= n_threads


@pytest.mark.parametrize("limit", ["time", "memory"])
def test_under_a_limit_the_members_take_turns(monkeypatch, numbers, limit):
    if limit == "memory":
        monkeypatch.setattr(schedule, "_MAX_BYTES_AT_ONCE", 1000)
    events = []
    model = CalibratedBoostingClassifier(n_jobs=4, time_limit=1000 if limit == "time" else None)
    model.fit(*numbers, progress=events.append)
    stages = [event.stage for event in events]
    assert stages == sorted(stages, key=stages.index)
