"""Kaplan-Meier and Aalen-Johansen, against R and against a loop over the times."""

import numpy as np
import pytest
from simulated_follow_up import make_tied_table

from oddsmith.core.follow_up import FollowUp, as_follow_up
from oddsmith.core.product_limit import ProductLimit, count_at_risk

TIMES = [1, 4, 9]


def aalen_johansen(follow_up, times, weights=None):
    """The chance of each state at each time, (1 + n_causes, n_times).

    The first row is Kaplan and Meier's chance of no event yet, and the others are the causes' cumulative
    incidences. They are NaN after the longest follow-up, unless everyone had an event.
    """
    times = np.asarray(times, np.float64)
    weights = np.ones(follow_up.n_rows) if weights is None else weights
    present = np.flatnonzero(weights)
    follow_up = follow_up.take(present)
    estimate = ProductLimit(follow_up, np.inf, weights[present])
    shape = (1 + len(follow_up.causes), 1 + len(estimate.times))
    jumps = np.zeros(shape)
    np.add.at(jumps, (follow_up.events[estimate.known], 1 + estimate.steps), estimate.shares)
    states = np.cumsum(jumps, axis=1)
    states[0] = estimate.survival
    states = states[:, np.searchsorted(estimate.times, times, side="right")]
    is_known = (times <= follow_up.durations.max(initial=-np.inf)) | estimate.is_complete
    return np.where(is_known, states, np.nan)


def read(table, *names):
    return as_follow_up({name: table[name] for name in names})


def loop_over_times(follow_up, until, weights):
    states = np.append(1.0, np.zeros(len(follow_up.causes)))
    for time in np.unique(follow_up.durations[follow_up.durations <= until]):
        at_risk = (follow_up.entries < time) & (time <= follow_up.durations)
        ending = weights * (follow_up.durations == time)
        moved = states[0] * np.bincount(follow_up.events, ending, len(states))[1:] / weights[at_risk].sum()
        states += np.append(-moved.sum(), moved)
    return states


# survival 3.8-12: survfit(Surv([entry,] duration, factor(event)) ~ 1, weights = weight, id = id)$pstate
R_STATES = {
    ("event", "duration"): [
        [0.8125, 0.13875, 0.04875],
        [0.47267519, 0.38041665, 0.14690815],
        [0.20942794, 0.54467363, 0.24589843],
    ],
    ("event", "duration", "entry"): [
        [0.55752212, 0.32743363, 0.11504425],
        [0.26493593, 0.53119870, 0.20386536],
        [0.11738502, 0.62326526, 0.25934972],
    ],
}


@pytest.mark.parametrize("names", R_STATES)
def test_states_agree_with_r(names):
    table = make_tied_table()
    states = aalen_johansen(read(table, *names), TIMES, table["weight"])
    np.testing.assert_allclose(states.T, R_STATES[names], atol=1e-8)


def test_numbers_at_risk_agree_with_r():
    follow_up = read(make_tied_table(), "event", "duration", "entry")
    assert count_at_risk(follow_up, TIMES).tolist() == [170, 182, 46]


@pytest.mark.parametrize("seed", range(40))
def test_small_tables_agree_with_a_loop(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 25)
    durations = rng.integers(1, 7, n_rows).astype(float)
    entries = np.floor(durations * rng.random(n_rows)) * (seed % 2)
    follow_up = FollowUp(np.array([1, 2]), rng.integers(0, 3, n_rows), durations, entries)
    weights = rng.lognormal(size=n_rows)
    times = np.arange(durations.max() + 1)
    expected = [loop_over_times(follow_up, time, weights) for time in times]
    np.testing.assert_allclose(aalen_johansen(follow_up, times, weights).T, expected, atol=1e-12)


def test_nothing_is_known_after_the_last_censoring():
    assert np.isnan(aalen_johansen(as_follow_up({"event": [1, 0], "duration": [1, 2]}), [3])).all()
    assert aalen_johansen(as_follow_up({"event": [0, 1], "duration": [1, 2]}), [3]).tolist() == [[0], [1]]
