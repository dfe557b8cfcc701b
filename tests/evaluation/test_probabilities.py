import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from oddsmith import InputError, Policy, evaluate, metrics


def draw(rows=4000, centre=0.0, seed=0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(centre, 1.5, rows)
    return (rng.random(rows) < expit(log_odds)).astype(int), log_odds


def draw_classes(rows=4000):
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 1.5, (rows, 4))
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), logits


@pytest.mark.parametrize(
    ("distort", "status", "words"),
    [
        (lambda z: z, "calibrated", "match what happened"),
        (lambda z: z + 0.5, "miscalibrated", "are too high"),
        (lambda z: z - 0.5, "miscalibrated", "are too low"),
        (lambda z: 2 * z, "miscalibrated", "are too extreme"),
        (lambda z: z / 2, "miscalibrated", "are too cautious"),
        (lambda z: -z, "miscalibrated", "the wrong way round"),
        (lambda z: z + (np.minimum(z**2, 9) - 1.4) / 5, "miscalibrated", "off in places"),
    ],
)
def test_verdicts(distort, status, words):
    y, log_odds = draw()
    verdict = evaluate(y, expit(distort(log_odds))).verdict
    assert verdict.status == status
    assert words in verdict.headline


def test_a_slight_fault_on_many_rows_is_not_an_alarm():
    y, log_odds = draw(200_000)
    assert evaluate(y, expit(log_odds + 0.04)).verdict.status == "nearly calibrated"


def test_too_few_events():
    y, log_odds = draw(600, centre=-4)
    assert evaluate(y, expit(log_odds)).verdict.status == "too few events to tell"
    assert evaluate(y, expit(log_odds + 3)).verdict.status == "miscalibrated"  # plain even so
    duplicates = evaluate(np.tile(y, 10), np.tile(expit(log_odds), 10), groups=np.tile(np.arange(600), 10))
    assert duplicates.verdict.status == "too few events to tell"
    assert f"not independent, these count as only about {y.sum()}." in duplicates.verdict.detail


def test_a_forest_that_is_sometimes_certain_is_not_called_overconfident():
    y, log_odds = draw()
    p = np.where(np.arange(len(y)) < 5, 1 - y, expit(log_odds / 1.5))
    result = evaluate(y, p)
    assert "too cautious" in result.verdict.headline
    assert "In 5 rows" in result.warnings[-1]


def test_figures_are_those_of_the_metrics():
    y, log_odds = draw()
    p, groups, weights = expit(1.2 * log_odds), np.arange(len(y)) // 4, np.abs(log_odds) % 1
    result = evaluate(y, p, weights, groups)
    assert result.figures["slope"] == metrics.calibration_slope(y, p, sample_weight=weights, groups=groups)
    assert result.figures["auc"].value == pytest.approx(roc_auc_score(y, p, sample_weight=weights))
    assert result.figures["ece"].value == pytest.approx(
        metrics.expected_calibration_error(y, p, sample_weight=weights)
    )
    constant = next(iter(result.baselines))
    assert constant["log_loss"] == pytest.approx(result.decompositions["log_loss"].uncertainty)
    assert constant["gain"] == pytest.approx(constant["log_loss"] - result.figures["log_loss"].value)
    assert (result.cohort.rows, result.cohort.groups, result.cohort.events) == (4000, 1000, y.sum())


def test_rows_of_no_weight_are_absent_from_every_part():
    y, log_odds = draw(900)
    p, by, time, amounts = expit(log_odds), np.arange(900) % 2, np.arange(900), np.arange(900.0)
    kept = np.arange(900) % 3 > 0
    weighted = evaluate(y, p, kept * 1e-6, by=by, time=time, policy=Policy(5, amounts)).to_dict()
    dropped = evaluate(
        y[kept], p[kept], by=by[kept], time=time[kept], policy=Policy(5, amounts[kept])
    ).to_dict()
    for result in (weighted, dropped):
        del result["decisions"]["policy"]
    assert weighted == dropped


def test_the_wrong_positive_label_is_pointed_out():
    y, log_odds = draw()
    words = np.array(["survived", "died"])[y]
    assert "are those of 'survived'" in evaluate(words, expit(log_odds)).warnings[0]
    right = evaluate(words, expit(log_odds), positive="died")
    assert (right.cohort.positive, right.warnings) == ("died", ())


def test_subgroups_and_periods_that_are_off_are_named():
    y, log_odds = draw(9000)
    site, day = np.array(["north", "south", "west"])[np.arange(9000) % 3], np.arange(9000) // 100
    by = pd.DataFrame({"site": site, "sex": np.arange(9000) % 2})
    result = evaluate(y, expit(log_odds + 0.6 * (site == "west")), by=by)
    assert [row["fault"] for row in result.subgroups if row["by"] == "site"] == ["", "", "too high"]
    assert "site = west" in result.warnings[0]
    assert [len(part.comparison.summary) for part in result.trade_offs] == [3, 3]
    periods = evaluate(y, expit(log_odds - (day >= 75)), time=np.datetime64("2024-01-01") + day).periods
    assert periods["name"][0] == "2024-01-01 to 2024-01-15"
    assert periods["fault"].tolist() == [""] * 5 + ["too low"]


@pytest.mark.parametrize(
    ("time", "first"),
    [
        (np.arange(600) // 200 + 2020, "2020"),
        (np.arange(600) / 7, "0 to 14"),
        (
            pd.Series(pd.date_range("2024-01-01", periods=600, freq="h", tz="Asia/Tokyo")),
            "2024-01-01 to 2024-01-05",
        ),
        (np.datetime64("2024-01-01", "ns") + np.arange(600) // 200 * np.timedelta64(1, "D"), "2024-01-01"),
    ],
)
def test_periods_have_short_names(time, first):
    y, log_odds = draw(600)
    assert evaluate(y, expit(log_odds), time=time).periods["name"][0] == first


def test_decisions_follow_the_policy():
    y, log_odds = draw()
    p = expit(log_odds)
    decisions = evaluate(y, p, policy=Policy(false_positive=1, false_negative=4)).decisions
    assert decisions.threshold == pytest.approx(0.2)
    assert decisions.rates["sensitivity"].value == pytest.approx(recall_score(y, p >= 0.2))
    assert decisions.rates["precision"].value == pytest.approx(precision_score(y, p >= 0.2))
    assert decisions.cost.value == pytest.approx(np.mean(np.where(p >= 0.2, 1 - y, 4 * y)))
    assert decisions.cost_without_model.value == pytest.approx(1 - y.mean())


def test_multiclass():
    y, logits = draw_classes()
    result = evaluate(y, softmax(logits, axis=1), by=logits[:, 0] > 0, policy=Policy(costs=1 - np.eye(4)))
    assert result.verdict.status == "calibrated"
    assert result.decisions.cost.value == pytest.approx(np.mean(logits.argmax(axis=1) != y))
    assert result.decisions.curve["error"][0] == pytest.approx(result.decisions.cost.value)
    assert result.classes["events"].tolist() == np.bincount(y).tolist()
    assert "too high" in evaluate(y, softmax(2 * logits, axis=1)).verdict.headline


def test_one_wrong_class_is_named():
    y, logits = draw_classes()
    verdict = evaluate(np.array(list("abcd"))[y], softmax(logits - 0.4 * np.eye(4)[2], axis=1)).verdict
    assert verdict.headline == "The probabilities for class 'c' are too low"


def test_the_diagram_stretches_for_rare_events_and_shows_the_fitted_map():
    y, log_odds = draw(30_000, centre=-6)
    diagram = evaluate(y, expit(log_odds), uncalibrated=expit(log_odds + 1)).diagram
    assert diagram.scale == "logit"
    assert (diagram.histogram["events"].sum(), diagram.histogram["others"].sum()) == (y.sum(), (1 - y).sum())
    assert np.median(diagram.fitted_map["before"] / diagram.fitted_map["after"]) == pytest.approx(
        np.e, rel=0.05
    )
    assert evaluate(y, expit(log_odds), uncalibrated=expit(log_odds)).diagram.before is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 1.5}, "threshold"),
        ({"threshold": 0.3, "policy": Policy()}, "leave it out"),
        ({"policy": 0.3}, "Policy"),
        ({"policy": Policy(np.ones(3))}, "3 rows"),
        ({"by": np.arange(1000)}, "groups"),
        ({"by": [1, 2]}, "2 values"),
        ({"time": ["soon"] * 1000}, "date"),
        ({"uncalibrated": [0.5]}, "uncalibrated"),
    ],
)
def test_refusals(options, message):
    y, log_odds = draw(1000)
    with pytest.raises(InputError, match=message):
        evaluate(y, expit(log_odds), **options)


PROBABILITY = st.one_of(st.sampled_from([0.0, 1.0, 0.5, 1e-300]), st.floats(0, 1))
ROW = st.tuples(st.booleans(), PROBABILITY, st.sampled_from([0.5, 1.5, 1e6 + 0.5]), st.integers(0, 3))


@pytest.mark.filterwarnings("error")
@given(st.lists(ROW, min_size=1, max_size=12), st.booleans())
def test_any_few_rows_give_strict_json_and_ordered_intervals(rows, grouped):
    y, p, weights, codes = map(np.array, zip(*rows, strict=True))
    result = evaluate(y, p, weights, codes if grouped else None, by=codes % 2, time=codes)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["cohort"]["rows"] == len(rows)
    assert "nan" not in str(result)
    assert all(np.isnan(f.value) or f.low <= f.value <= f.high for f in result.figures.values())


def test_evaluating_loads_neither_plots_nor_scikit_learn():
    script = (
        "import sys, oddsmith; oddsmith.evaluate([0, 1], [0.2, 0.7]);"
        "sys.exit(bool({'matplotlib', 'sklearn', 'numba'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_counts_give_what_the_people_would():
    y, log_odds = draw(300)
    p, counts, by = expit(log_odds).round(2), np.arange(300) % 7, np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    options = {"policy": Policy(1, 3)}
    counted = evaluate(y, p, by=by, time=by, counts=counts, **options)
    people = evaluate(y[rows], p[rows], by=by[rows], time=by[rows], **options)
    assert (counted.verdict, str(counted.cohort)) == (people.verdict, str(people.cohort))
    for name in "subgroups", "periods", "gains", "baselines", "audit":
        pd.testing.assert_frame_equal(getattr(counted, name).to_pandas(), getattr(people, name).to_pandas())
    assert counted.decisions.cost.high == pytest.approx(people.decisions.cost.high)


def test_fairness_tables_wait_to_be_asked_for():
    y, log_odds = draw(600)
    result = evaluate(y, expit(log_odds), by=np.arange(600) % 2)
    assert result.to_dict()["audit"] is None and "True positive rate" not in result.to_html()
    assert len(result.to_dict(fairness=True)["audit"]) == 3
    assert "Fairness trade-off" in result.to_html(fairness=True)


def test_a_report_on_many_columns_has_every_subgroup_and_pair_but_singles_no_row_out():
    y, log_odds = draw(600)
    by = {f"c{k}": np.random.default_rng(k).integers(3, size=600) for k in range(6)}
    result = evaluate(y, expit(log_odds), by=by, threshold=0.3)
    assert len(result.subgroups) == 6 * 3
    assert len(result.audit) == 1 + 6 * 3 + 15 * 9
    assert "all the columns together are left out" in result.audit.note
    few = evaluate(y, expit(log_odds), by={name: by[name] for name in ("c0", "c1", "c2")}, threshold=0.3)
    assert (few.audit["by"] == "c0 & c1 & c2").sum() == 27
