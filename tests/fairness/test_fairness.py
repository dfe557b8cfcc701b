import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from oddsmith import InputError, OddsmithWarning, Policy, fairness, metrics, odds
from oddsmith.calibration.isotonic import fit_steps
from oddsmith.fairness import comparison
from oddsmith.fairness.equalised_odds import equalise_odds
from oddsmith.fairness.rounding import count_by_score


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    by = pd.DataFrame({"sex": rng.choice(["f", "m"], rows), "site": rng.integers(3, size=rows)})
    p = rng.beta(1 + by["site"], 3).round(2)
    return (rng.random(rows) < p) * 1, p, by, rng


@pytest.mark.parametrize(
    ("group", "false_positive", "false_negative"),
    [("all", 0.3235, 0.3740), ("African-American", 0.4485, 0.2799), ("Caucasian", 0.2345, 0.4772)],
)
def test_propublicas_compas_error_rates(data_folder, group, false_positive, false_negative):
    compas = pl.read_parquet(data_folder / "scores" / "compas_deciles.parquet")
    table = fairness.audit(compas["y"], compas["decile_score"] / 10, compas["race"], 0.5)
    row = next(row for row in table if row["group"] == group)
    assert round(row["false_positive_rate"], 4) == false_positive
    assert round(1 - row["true_positive_rate"], 4) == false_negative


@pytest.mark.parametrize("weighted", [False, True])
def test_rates_and_gaps_agree_with_fairlearn(weighted):
    peer = pytest.importorskip("fairlearn.metrics")
    from sklearn.metrics import precision_score

    y, p, by, rng = people(2000)
    weights = rng.exponential(size=2000) if weighted else np.ones(2000)
    rates = {n: getattr(peer, n) for n in ("true_positive_rate", "false_positive_rate", "selection_rate")}
    rates["precision"] = precision_score
    shared = {"y_true": y, "y_pred": p >= 0.4, "sensitive_features": by}
    theirs = peer.MetricFrame(
        metrics=rates, sample_params={n: {"sample_weight": weights} for n in rates}, **shared
    )
    ours = fairness.audit(y, p, by, 0.4, sample_weight=weights)
    for name in rates:
        assert ours[name][ours["by"] == "sex & site"] == pytest.approx(theirs.by_group[name].to_numpy())
    gap = peer.equalized_odds_difference(sample_weight=weights, **shared)
    assert ours.gaps["equalized_odds"][-1] == pytest.approx(gap)


def test_calibration_and_intervals_agree_with_metrics_and_statsmodels():
    from statsmodels.stats.proportion import proportion_confint

    y, p, by, _ = people(600)
    for row in list(fairness.audit(y, p, by["site"]))[1:]:
        own = by["site"] == int(row["group"])
        assert row["calibration_error"] == pytest.approx(metrics.expected_calibration_error(y[own], p[own]))
        assert row["noise_floor"] == pytest.approx(metrics.noise_floor(p[own]), rel=0.03)
        interval = proportion_confint(row["positives"], row["rows"], method="wilson")
        assert (row["observed_rate_low"], row["observed_rate_high"]) == pytest.approx(interval)


def test_any_data_frame_works_and_zero_weight_is_absent():
    y, p, by, _ = people(300)
    expected = fairness.audit(y, p, by).to_pandas()
    for frame in (pl.from_pandas(by), pa.Table.from_pandas(by), by.to_dict("list")):
        pd.testing.assert_frame_equal(fairness.audit(y, p, frame).to_pandas(), expected)
    padded = pd.concat([by, pd.DataFrame({"sex": ["x"], "site": [9]})])
    table = fairness.audit([*y, 1], [*p, 0.5], padded, sample_weight=[1e-6] * 300 + [0])
    pd.testing.assert_frame_equal(table.to_pandas(), expected)


def test_duplicates_in_groups_do_not_narrow_the_intervals():
    y, p, by, _ = people(400)
    once, rows = fairness.audit(y, p, by), np.repeat(np.arange(400), 5)
    copied = fairness.audit(y[rows], p[rows], by.iloc[rows], groups=rows)
    assert copied["selection_rate_low"] == pytest.approx(once["selection_rate_low"], abs=0.01)


def test_a_rate_without_rows_is_nan_and_says_so():
    table = fairness.audit([0, 0, 1, 0], [0.2, 0.7, 0.8, 0.1], ["<a>", "<a>", "b", "b"])
    assert np.isnan(table["true_positive_rate"][1])
    assert "as in '<a>'" in repr(table)
    assert "<a>" not in table._repr_html_()


def test_the_audit_prints_each_rate_with_its_interval_in_one_column():
    table = fairness.audit([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.7], ["a", "a", "b", "b"])
    for shown in (repr(table), table._repr_html_()):
        assert "0.500 (0.150-0.850)" in shown
        assert "_low" not in shown


def unequal(rows, seed=0):
    """One score for two subgroups with base rates of 0.2 and 0.5, and its true probabilities."""
    rng = np.random.default_rng(seed)
    by = rng.choice(["a", "b"], rows)
    rates = np.where(by == "a", 0.2, 0.5)
    scores = rng.normal(1.5 * (y := rng.random(rows) < rates))
    return y, scores, by, odds.update(rates, 1.5 * scores - 1.125)


def test_large_subgroups_get_their_own_calibration_and_cutoff():
    y, scores, by, truth = unequal(20_000)
    fitted = fairness.calibrate_by_group(y, scores, by, kind="score")
    assert np.abs(fitted.predict_proba(scores, by)[:, 1] - truth).mean() < 0.01
    assert fitted.cutoffs(0.5) == pytest.approx({"a": 0.75 + np.log(4) / 1.5, "b": 0.75}, abs=0.06)


def test_small_subgroups_that_do_not_differ_stay_near_the_pooled_fit():
    y, p, _, rng = people(2000)
    fitted = fairness.calibrate_by_group(y, p, by := rng.integers(100, size=2000), kind="probability")
    assert np.abs(fitted.predict_proba(p, by) - fitted.pooled.predict_proba(p)).mean() < 0.015


def test_an_unseen_subgroup_gets_the_pooled_fit_and_a_warning():
    fitted = fairness.calibrate_by_group(*unequal(1000)[:3], kind="score")
    with pytest.warns(OddsmithWarning, match=r"1 of .* not seen at fit \('c'\)"):
        found = fitted.predict_proba([1.0, 1.0], ["c", "a"])
    assert found[0] == pytest.approx(fitted.pooled.predict_proba([1.0])[0])
    assert found[1, 1] < found[0, 1]


def test_columns_of_by_are_matched_by_name():
    y, p, by, _ = people(1000)
    fitted = fairness.calibrate_by_group(y, p, by, kind="probability")
    assert (fitted.predict_proba(p, by[["site", "sex"]]) == fitted.predict_proba(p, by)).all()


def test_equalised_cutoffs_are_exact_and_as_cheap_as_fairlearns():
    peer = pytest.importorskip("fairlearn.postprocessing")
    from sklearn.linear_model import LogisticRegression

    y, scores, by, _ = unequal(1500)
    scores = scores + (by == "b") * np.random.default_rng(1).normal(size=1500)
    a, b = equalise_odds([fit_steps(scores[by == name], y[by == name] == 1) for name in "ab"], 1, 1)
    chance = np.where(by == "a", a.chance_of_selection(scores), b.chance_of_selection(scores))
    for label in (0, 1):
        assert chance[(y == label) & (by == "a")].mean() == pytest.approx(
            chance[(y == label) & (by == "b")].mean()
        )
    model = peer.ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds")
    model.fit(scores[:, None], y * 1, sensitive_features=by)
    theirs = [model.predict(scores[:, None], sensitive_features=by, random_state=seed) for seed in range(30)]
    assert np.abs(chance - y).mean() == pytest.approx(np.mean(theirs != y), abs=0.003)


def test_the_comparison_shows_the_trade_off():
    comparison = fairness.compare(*unequal(10_000)[:3], Policy(1, 2), kind="score")
    pooled, by_group, equalised = comparison.summary
    assert by_group["calibration_error"] < pooled["calibration_error"] / 3
    assert equalised["equalized_odds_gap"] < 0.03 < 0.2 < by_group["equalized_odds_gap"]
    assert by_group["cost"] < equalised["cost"]
    cutoffs = comparison.by_group["cutoff"]
    assert cutoffs[0] == cutoffs[1]
    assert cutoffs[2:4] == pytest.approx(0.75 + np.log([2, 0.5]) / 1.5, abs=0.08)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y, s, by: fairness.audit([], [], []), "no rows"),
        (lambda y, s, by: fairness.audit(y, y, {}), "no columns"),
        (lambda y, s, by: fairness.audit(y, y, by[1:]), "199 values for 200 rows"),
        (lambda y, s, by: fairness.audit(y, y, s), "cut it into bands"),
        (
            lambda y, s, by: fairness.compare(y & (by == "a"), s, by, kind="score"),
            "subgroups 'b' have too few",
        ),
        (
            lambda y, s, by: fairness.compare(y, s, by, Policy(review=0.1), kind="score"),
            "only one false_positive",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*unequal(200)[:3])


def test_the_audit_has_the_error_and_the_floor_of_the_metrics():
    rng = np.random.default_rng(0)
    p = rng.random(500).round(1)
    y = rng.random(500) < p
    everyone = next(iter(fairness.audit(y, p, np.zeros(500))))
    assert everyone["calibration_error"] == pytest.approx(metrics.expected_calibration_error(y, p))
    assert everyone["noise_floor"] == pytest.approx(metrics.noise_floor(p))


def test_a_subgroup_whose_scores_run_backwards_gets_its_own_rate_and_no_reversed_cutoff():
    rng, by = np.random.default_rng(0), np.repeat(["a", "b"], [8000, 2000])
    y = rng.random(10_000) < 0.3
    scores = rng.normal(np.where(by == "a", 2, -1) * y)
    with pytest.warns(OddsmithWarning, match="not monotone"):
        fitted = fairness.calibrate_by_group(y, scores, by, kind="score")
    assert 0 < fitted.slopes[1] < 0.05
    assert fitted.predict_proba(scores, by)[by == "b", 1].mean() == pytest.approx(
        y[by == "b"].mean(), abs=0.01
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_each_intersection_has_the_figures_of_its_own_rows(weighted):
    y, p, by, rng = people(300)
    by["ward"] = rng.choice(["a", "b", None], 300)
    weights = rng.random(300) if weighted else np.ones(300)
    table = fairness.audit(y, p, by, 0.3, sample_weight=weights)
    assert len(table) == 1 + (2 + 3 + 3) + (6 + 6 + 9) + 18
    for row in list(table)[1:]:
        values = by[row["by"].split(" & ")].fillna("(missing)").astype(str).agg(" & ".join, axis=1)
        rows = (values == row["group"]).to_numpy()
        assert row["rows"] == rows.sum()
        assert row["selection_rate"] == pytest.approx(np.average(p[rows] >= 0.3, weights=weights[rows]))
        error = metrics.expected_calibration_error(y[rows], p[rows], sample_weight=weights[rows])
        assert row["calibration_error"] == pytest.approx(error)


@pytest.mark.parametrize("kind", ["score", "probability"])
def test_many_rows_are_compared_as_if_their_scores_were_not_rounded(kind, monkeypatch):
    rng = np.random.default_rng(0)
    by = rng.choice(3, 30_000, p=[0.6, 0.3, 0.1])
    y = rng.random(30_000) < 0.1 + 0.2 * by
    scores = rng.normal(1.5 * y)
    if kind == "probability":
        scores = odds.to_probability(2 * scores).round(2)  # ties, with 0 and 1 among them
    exact = fairness.compare(y, scores, by, 0.3, kind=kind)
    monkeypatch.setattr(comparison, "_MAX_EXACT_ROWS", 0)
    rounded = fairness.compare(y, scores, by, 0.3, kind=kind)
    for name in "cost", "cost_low", "cost_high", "calibration_error", "noise_floor":
        np.testing.assert_allclose(rounded.summary[name], exact.summary[name], atol=0.002)
    for name in "cutoff", "true_positive_rate", "false_positive_rate":  # of the two calibrations
        np.testing.assert_allclose(rounded.by_group[name][:6], exact.by_group[name][:6], atol=0.02)


def test_rounding_keeps_every_row_the_extremes_and_each_tie():
    rng = np.random.default_rng(0)
    scores = np.append(rng.standard_cauchy(5000), np.zeros(1000))
    is_event = rng.random(6000) < 0.3
    middles, counts = count_by_score(scores, is_event)
    assert len(middles) < 400
    assert counts.sum(axis=0).tolist() == np.bincount(is_event).tolist()
    assert middles[[0, -1]].tolist() == [scores.min(), scores.max()]
    assert counts[middles == 0].tolist() == [np.bincount(is_event[scores == 0]).tolist()]
