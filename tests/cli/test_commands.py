"""Calibrate, evaluate, explain, adapt, monitor, plan and describe, each against an independent figure."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import log_loss

import oddsmith
from oddsmith import planning


def test_calibrate_recovers_a_known_distortion(run, new):
    new.with_columns(margin=(logit(new["risk"]) - 3) / 2).write_csv("scores.csv")
    fitted = run(
        "calibrate scores.csv --score margin --target outcome --method platt -o cal.odds --json"
    ).json
    assert (fitted["slope"], fitted["intercept"]) == pytest.approx((2, 3), rel=0.15)
    p = run("predict cal.odds scores.csv").table["probability"]
    assert (p - new["risk"]).abs().mean() < 0.02
    assert oddsmith.load("cal.odds").slope_ == run("describe cal.odds --json").json["slope"]


def test_a_calibrator_is_judged_on_rows_that_it_did_not_see(run):
    rng = np.random.default_rng(0)
    pl.DataFrame({"s": rng.normal(size=300), "y": rng.integers(0, 2, 300)}).write_csv("noise.csv")
    report = run("calibrate noise.csv --score s --target y --method isotonic --report r.html --json").json
    assert (
        report["evaluation"]["figures"]["log_loss"]["value"]
        > report["evaluation"]["baselines"][0]["log_loss"]
    )
    assert "from the other rows alone" in Path("r.html").read_text()


def test_a_calibrator_from_python_is_told_its_column(run, new):
    calibrator = oddsmith.Calibrator("probability", "platt").fit(new["risk"], new["outcome"] == "died")
    calibrator.save("cal.odds")
    assert "--probability" in run("predict cal.odds new.csv", status=2).err
    p = run("predict cal.odds new.csv --probability risk").table["probability"]
    np.testing.assert_allclose(p, calibrator.predict_proba(new["risk"])[:, 1])


def test_evaluate_agrees_with_scikit_learn(run, new):
    new.with_columns(z=logit(new["risk"]), safe=1 - new["risk"]).write_csv("p.csv")
    truth = log_loss(new["outcome"] == "died", new["risk"], sample_weight=new["age"])
    for options in ("--probability risk", "--log-odds z", "--probability safe --positive survived"):
        figures = run(f"evaluate p.csv --target outcome --weight age {options} --json").json["figures"]
        assert figures["log_loss"]["value"] == pytest.approx(truth)


def test_evaluate_takes_a_model_on_new_rows_only(run, new):
    truth = log_loss(new["outcome"] == "died", oddsmith.load("risk.odds").predict_proba(new)[:, 1])
    report = run("evaluate new.csv --model risk.odds --by sex --json").json
    assert report["figures"]["log_loss"]["value"] == pytest.approx(truth)
    pl.read_csv("visits.csv").write_parquet("again.parquet")
    assert "very rows" in run("evaluate again.parquet --model risk.odds", status=2).err


def test_effects_add_up_to_the_log_odds(run):
    assert run("explain risk.odds new.csv --json").json["importance"][0]["column"] == "age"
    run("explain risk.odds new.csv --keep id -o effects.parquet")
    effects = pl.read_parquet("effects.parquet")
    total = effects.drop("id", "probability").sum_horizontal()
    np.testing.assert_allclose(total, logit(effects["probability"]), atol=1e-5)
    one = run("explain risk.odds new.csv --row 17 --trace --json").json
    assert one["probability"] == effects["probability"][16] == pytest.approx(one["trace"][-1]["probability"])


def test_adapt_moves_to_a_rarer_population(run, new):
    rarer = new.filter((pl.col("outcome") == "survived") | (pl.int_range(pl.len()) % 4 == 0))
    rarer.write_csv("rarer.csv")
    rate = (rarer["outcome"] == "died").mean()
    assert run("predict risk.odds rarer.csv").table["probability"].mean() > rate + 0.1
    for how in (f"--prevalence {rate}", "rarer.csv", "rarer.csv --target outcome"):
        assert "Assumes" in run(f"adapt risk.odds {how} -o adapted.odds").out
        assert run("predict adapted.odds rarer.csv").table["probability"].mean() == pytest.approx(
            rate, abs=0.04
        )


def test_monitor_exits_with_an_alarm_only_on_a_change(run, new):
    assert run("monitor risk.odds new.csv --target outcome --json").json["alarm"] is False
    new.with_columns(pl.col("age") + 20).write_csv("older.csv")
    assert "age" in run("monitor risk.odds older.csv --group id --json", status=3).json["drifted"]
    new.with_columns(pl.col("outcome").shuffle(0)).write_csv("shuffled.csv")
    assert run("monitor risk.odds shuffled.csv --target outcome --json", status=3).json["drifted"] == [
        "(calibration)"
    ]


def test_plan(run, new):
    answers = run("plan new.csv --probability risk --tested 50 --hits 20 --base-rate 0.3 --json").json
    assert answers["expected_hits"]["value"] == pytest.approx(new["risk"].top_k(50).sum())
    assert 20 <= answers["candidates_needed"] <= 23
    needed = planning.rows_to_validate(planning.typical_probabilities(0.2, auc=0.8))["rows"].max()
    assert f"{needed:,} rows meet every margin" in run("plan --prevalence 0.2 --auc 0.8").out


def test_describe_lists_what_predict_needs(run):
    about = run("describe risk.odds --json").json
    assert about["columns"] == {"age": "number", "lactate": "number", "ward": "category", "sex": "category"}
    assert "the positive one is 'died'" in run("describe risk.odds").out


def test_training_rows_are_known_in_any_order_and_among_later_ones(run, new):
    old, later = pl.read_csv("visits.csv", infer_schema=False), new.drop("risk").cast(pl.String)
    for table in (old.sort("lactate"), pl.concat([old, later]), pl.concat([later, old.reverse()])):
        table.write_csv("again.csv")
        assert "very rows" in run("evaluate again.csv --model risk.odds", status=2).err


def test_probabilities_of_the_other_class_are_noticed(run, new):
    new.with_columns(p=1 - pl.col("risk"), p_survived=1 - pl.col("risk")).write_csv("other.csv")
    named = run("evaluate other.csv --target outcome --probability p_survived --json").json
    assert named["read"]["positive"] == "survived"
    assert named["figures"]["auc"]["value"] > 0.7
    assert (
        "'survived', give it to --positive" in run("evaluate other.csv --target outcome --probability p").err
    )


def test_one_group_in_two_spellings_stays_one(run, new):
    patients = [f"{letter}{row}" for row in range(len(new) // 2) for letter in "pP"]
    new.with_columns(patient=pl.Series(patients)).write_csv("twice.csv")
    result = run("evaluate twice.csv --target outcome --probability risk --group patient --json").json
    assert result["cohort"]["groups"] == len(new) // 2
