"""The weights of the known outcomes, and each subject's influence through them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_follow_up import make_tied_table, simulate

from oddsmith.core.censoring import read_at_horizon
from oddsmith.core.censoring.weights import Censoring, compute_weights, stratify
from oddsmith.core.follow_up import as_follow_up


def read(data, censoring=None, **options):
    return read_at_horizon(data.y, 1, censoring=censoring, risks={"p": data.p}, **options).known


def mean_label(known):
    return np.average(known.labels, weights=known.weights)


def test_weights_are_inverse_chances_of_being_uncensored():
    table = make_tied_table()
    event, duration = table["event"], table["duration"]
    known = read_at_horizon({"event": event, "duration": duration}, 6, 1, risks={}).known
    chances = np.ones(len(event))
    for time in range(1, 6):
        # An event comes before a censoring at the same time.
        is_censored = (duration == time) & (event == 0)
        chances[duration > time] *= 1 - is_censored.sum() / (is_censored | (duration > time)).sum()
    assert known.rows.tolist() == np.flatnonzero((event > 0) | (duration >= 6)).tolist()
    inverse = 1 / chances[known.rows]
    np.testing.assert_allclose(known.weights, inverse / inverse.mean())


@pytest.mark.parametrize("has_entries", [False, True])
def test_influence_is_the_derivative_by_a_subjects_weight(has_entries):
    data = simulate(600, competing=0.2, censoring=lambda x, z: 1.2 * np.exp(z))
    rng = np.random.default_rng(1)
    entries = data.y["duration"] * rng.random(600) * (rng.random(600) < 0.3) * has_entries
    follow_up = as_follow_up(data.y | {"entry": entries})
    weights = rng.uniform(0.5, 2, 600)

    def estimate(weights):
        final = compute_weights(stratify(follow_up, 1, weights, None, [data.z]), 600)
        return np.average(data.x, weights=final)

    strata = stratify(follow_up, 1, weights, None, [data.z])
    is_divided_in_time = sum(len(stratum.rows) for stratum in strata) > 600
    assert len(strata) > 1 and is_divided_in_time != has_entries
    final = compute_weights(strata, 600)
    rows = np.flatnonzero(final)
    direct = (final * (data.x - estimate(weights)) / final.sum())[rows]
    censoring = Censoring.from_strata(strata, rows, weights, None)
    influence = (censoring.compute_influence(direct) / censoring.inflation)[np.argsort(censoring.order)]
    for row in np.argsort(data.z)[::-40]:
        step = 1e-5 * weights * (np.arange(600) == row)
        derivative = (estimate(weights + step) - estimate(weights - step)) / 2e-5
        assert influence[row] == pytest.approx(derivative, abs=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_the_censored_give_all_their_weight_to_known_outcomes(seed):
    data = simulate(1000, seed, censoring=lambda x, z: np.exp(2 * z))
    follow_up = as_follow_up(data.y)
    follow_up = replace(follow_up, durations=np.ceil(follow_up.durations * 10) / 10)  # ties with 0.6 and 1
    weights = compute_weights(stratify(follow_up, 1, np.ones(1000), None, [data.z]), 1000)
    assert weights.sum() == pytest.approx(1000)
    assert ((weights > 0) == ((follow_up.events > 0) | (follow_up.durations >= 1))).all()
    assert weights[weights > 0].min() > 1 - 1e-9


@pytest.mark.parametrize(
    "encode",
    [
        lambda z: z,
        lambda z: np.where(z > 0, "north", "south"),
        lambda z: np.where(z > 0, np.nan, 1.0),
        lambda z: pd.DataFrame({"z": pd.Categorical(z > 0), "constant": 1, "empty": None}),
        lambda z: {"day": np.datetime64("2020-01-01") + (100 * z).astype(int)},
    ],
)
def test_a_column_that_drives_censoring_is_allowed_for(encode):
    data = simulate(40_000, z_effect=0.8, censoring=lambda x, z: np.where(z > 0, 1.5, 0.1))
    assert mean_label(read(data, "independent")) < data.labels.mean() - 0.025
    assert mean_label(read(data, encode(data.z))) == pytest.approx(data.labels.mean(), abs=0.007)


def test_columns_that_do_not_matter_leave_kaplan_meier_weights():
    data = simulate(3000)
    known = read(data, np.random.default_rng(1).normal(size=(3000, 20)))
    assert known.depends_on == ()
    np.testing.assert_array_equal(known.weights, read(data, "independent").weights)


def test_a_date_that_decides_follow_up_is_passed_over():
    data = simulate(3000, censoring=lambda x, z: 1e-9)
    ages = np.linspace(2, 0.001, 3000)
    y = {"event": data.y["duration"] <= ages, "duration": np.minimum(data.y["duration"], ages)}
    known = read(data._replace(y=y), time=-ages)
    assert (known.passed_over, known.depends_on) == (("time",), ())


def test_one_rare_event_does_not_stand_for_hundreds():
    rng = np.random.default_rng(0)
    ages = 1.7 * rng.random(20_000)
    delays = np.where(rng.random(20_000) < 0.02, rng.random(20_000), np.inf)
    y = {"event": delays <= ages, "duration": np.minimum(delays, ages)}
    drifting = ages + 0.17 * rng.normal(size=20_000)
    known = read_at_horizon(y, 1, censoring={"drifting": drifting}, risks={}).known
    assert known.depends_on == ("drifting",)
    assert known.weights.max() < 200 * known.weights.min()


def test_a_start_that_nobody_was_seen_at_gets_a_caution():
    data = simulate(3000)
    late = {"event": data.y["event"], "duration": data.y["duration"] + 0.5, "entry": np.full(3000, 0.5)}
    assert "a later start" in read(data._replace(y=late)).cautions[0]
    assert not read(data).cautions
