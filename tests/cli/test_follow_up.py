"""Follow-up in every command. The library's answers on the same cells are the truth."""

import shlex
from contextlib import chdir

import numpy as np
import polars as pl
import pytest

import oddsmith
from oddsmith.cli import main

FIT = "--effort fast --threads 1 -o new.odds"


def follow(n_rows, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, n_rows).round(1)
    hazard = 0.15 * np.exp((age - 60) / 15)
    times = np.array([rng.uniform(1, 9, n_rows), rng.exponential(1 / hazard), rng.exponential(15, n_rows)])
    columns = {"age": age, "stage": rng.choice(["I", "II"], n_rows), "years": times.min(axis=0).round(3)}
    return pl.DataFrame(columns | {"status": np.array(["alive", "relapse", "death"])[times.argmin(axis=0)]})


def to_follow_up(cohort):
    return cohort.select(event=pl.col("status").replace("alive", "censored"), duration="years")


COHORT = follow(500, seed=0)
LATER = follow(400, seed=1)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    COHORT.write_csv(folder / "cohort.csv")
    LATER.with_columns(p=(pl.col("age") - 20) / 120).write_csv(folder / "later.csv")
    with chdir(folder):
        command = "fit cohort.csv --target status --duration years --effort fast -o risk.odds"
        assert main(shlex.split(command)) == 0
    return folder


def test_fit_and_predict_are_those_of_the_library(run):
    model = oddsmith.CalibratedBoostingSurvival(effort="fast").fit(
        COHORT["age", "stage"], to_follow_up(COHORT)
    )
    states = model.predict_cumulative_incidence(LATER, [1, 3])
    one = run("predict risk.odds later.csv --horizon 3 --cause Relapse --reasons 1").table
    assert np.allclose(one["probability"], states[:, 2, 1])
    several = run("predict risk.odds later.csv --horizon 3,1 --cause any").table
    assert np.allclose(several["probability_by_1", "probability_by_3"], 1 - states[:, 0])
    assert run("describe risk.odds --json").json["causes"] == ["death", "relapse"]
    explained = run("explain risk.odds later.csv --row 1 --horizon 3 --cause death --json").json
    assert explained["probability"] == pytest.approx(states[0, 1, 1])


@pytest.mark.parametrize(
    ("labels", "option"),
    [
        ((0, 1), ""),
        ((False, True), ""),
        (("no", "yes"), ""),
        ((1, 2), "--censored 1"),
        ((1, 0), "--positive 0"),
        (("yes", "no"), "--positive no"),
    ],
)
def test_every_coding_of_events_is_read_alike_and_the_horizon_is_kept(run, labels, option):
    is_event = (COHORT["status"] != "alive")[:100]
    COHORT[:100].with_columns(status=pl.Series(labels).gather(is_event.cast(int))).write_csv("coded.csv")
    fitted = run(f"fit coded.csv --target status --duration years --horizon 2 {option} {FIT} --json").json
    assert fitted["counts"][fitted["classes"].index(labels[1])] == is_event.sum()
    assert fitted["censored"] == labels[0]
    expected = oddsmith.open_saved("new.odds").predict_risk(LATER, 2)
    assert np.allclose(run("predict new.odds later.csv").table["probability"], expected)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict risk.odds later.csv", "give a --horizon, up to 8."),
        ("predict risk.odds later.csv --horizon 3", "'death', 'relapse' to --cause, or any"),
        ("predict risk.odds later.csv --horizon 3 --cause cure", "no cause 'cure'"),
        ("predict risk.odds later.csv --horizon 30 --cause any", "beyond the follow-up"),
        ("predict risk.odds later.csv --horizon 1,2 --cause any --reasons 1", "several horizons"),
        ("predict risk.odds later.csv --horizon 3 --cause any --held-out later.csv", "were not followed"),
        ("evaluate later.csv --probability p --target status --horizon 3", "--horizon goes with --duration"),
        ("evaluate later.csv --probability p --target status --duration years --censored alive", "--horizon"),
        ("evaluate cohort.csv --model risk.odds --horizon 3 --cause any", "training"),
        ("fit cohort.csv --target stage --duration years", "--censored I"),
        ("fit cohort.csv --target status --duration years --time years", "--time is for the calendar"),
        ("fit cohort.csv --target status --duration years --use years", "not known when a risk is wanted"),
        ("fit cohort.csv --target status --duration years --cause cure", "no cause 'cure'"),
        ("fit cohort.csv --target status --duration years --model additive", "leave out --model"),
        ("fit cohort.csv --target years", "give it to --duration"),
    ],
)
def test_mistakes_name_the_right_way(run, command, message):
    assert message in run(command, status=2).err


def test_a_horizon_beyond_the_follow_up_is_refused_before_the_fit(run, monkeypatch):
    monkeypatch.delattr(oddsmith.CalibratedBoostingSurvival, "fit")
    error = run(f"fit cohort.csv --target status --duration years --horizon 30 {FIT}", status=2).err
    assert f"ends at {COHORT['years'].max()}" in error


@pytest.fixture(params=["in memory", "on disk"])
def write(request, monkeypatch):
    """Write a table, and give the name of its file. Two Parquet files stay on disk, however small."""

    def write(table):
        if request.param == "in memory":
            table.write_csv("table.csv")
            return "table.csv"
        monkeypatch.setattr("oddsmith.training.partitioned.labelled.MAX_CELLS_IN_MEMORY", 0)
        table[:200].write_parquet("table/0.parquet", mkdir=True)
        table[200:].write_parquet("table/1.parquet")
        return "table"

    return write


@pytest.mark.parametrize(("option", "message"), [("", "give it to --duration"), ("--time years", "calendar")])
def test_a_follow_up_time_is_kept_from_a_classifier(run, write, option, message):
    file = write(COHORT.with_columns(died=pl.col("status") != "alive").drop("status"))
    assert message in run(f"fit {file} --target died {option} {FIT}", status=2).err


@pytest.mark.parametrize(
    ("option", "message"), [("", "give it to --use"), ("--time seen", "belongs in --duration")]
)
def test_a_copy_of_the_duration_is_refused_in_the_shells_words(run, option, message):
    COHORT.with_columns(seen=pl.col("years") * 365).write_csv("copy.csv")
    assert message in run(f"fit copy.csv --target status --duration years {option} {FIT}", status=2).err


@pytest.mark.parametrize("target", ["repaid", "status"])
def test_predictors_that_are_named_like_times_are_used(run, target):
    term = pl.Series(6 * np.random.default_rng(0).integers(1, 12, 500))
    names = ["duration", "months_employed", "time_at_address", "days_past_due"]
    loans = COHORT.select(*(term.shuffle(k).alias(name) for k, name in enumerate(names)))
    loans.with_columns((loans["duration"] < term).alias(target)).write_csv("loans.csv")
    assert list(run(f"fit loans.csv --target {target} {FIT} --json").json["columns"]) == names


@pytest.mark.parametrize(
    ("column", "value", "fault"),
    [("years", -1.0, "negative"), ("years", None, "missing"), ("joined", 20.0, "not before 'years'")],
)
def test_a_bad_time_names_its_row_in_the_file(run, write, column, value, fault):
    is_present = pl.int_range(500) != 2  # an absent row must not shift the count
    damaged = COHORT.with_columns(weight=is_present.cast(int), joined=0.0)
    damaged[306, column] = value
    file = write(damaged)
    error = run(f"fit {file} --target status --duration years --entry joined --weight weight", status=2).err
    where, row = ("in 1.parquet, ", 107) if file == "table" else ("", 307)
    assert f"{where}column {column!r} is {fault} in row {row}" in error


def test_delayed_entry_and_time_differences_are_read(run, write):
    cohort = COHORT.with_columns(joined=pl.Series(np.random.default_rng(0).uniform(0, 1.5, 500)))
    cohort = cohort.filter(pl.col("joined") < pl.col("years"))
    if (file := write(cohort)) == "table":  # these are counted in days
        write(cohort.with_columns((pl.col("years", "joined") * 86_400_000).cast(pl.Duration("ms"))))
    fitted = run(f"fit {file} --target status --duration years --entry joined {FIT} --json").json
    assert ("batches" in fitted["form"]) == (file == "table")
    model = oddsmith.CalibratedBoostingSurvival(effort="fast")
    model.fit(cohort["age", "stage"], to_follow_up(cohort).with_columns(entry=cohort["joined"]))
    found = oddsmith.open_saved("new.odds").predict_risk(LATER, 3, "relapse")
    assert np.abs(found - model.predict_risk(LATER, 3, "relapse")).mean() < (
        0.03 if file == "table" else 1e-9
    )


def test_a_later_file_that_is_coded_otherwise_is_not_read_upside_down(run):
    is_event = (pl.col("status") != "alive").cast(int)
    COHORT[:100].with_columns(status=is_event + 1).write_csv("coded.csv")
    LATER.with_columns(status=is_event).write_csv("flags.csv")
    run(f"fit coded.csv --target status --duration years --censored 1 --horizon 2 {FIT}")
    assert "--censored" in run("monitor new.odds flags.csv --target status", status=2).err


def test_evaluate_and_compare_are_those_of_the_library(run):
    model = oddsmith.open_saved("risk.odds")
    risks = {"p": (LATER["age"] - 20) / 120, "risk.odds": model.predict_risk(LATER, 3, "relapse")}
    outcome = {"horizon": 3, "cause": "relapse"}
    options = "--target status --duration years --horizon 3 --cause relapse --json"
    expected = oddsmith.evaluate(to_follow_up(LATER), risks["p"], **outcome).to_dict()
    found = run(f"evaluate later.csv --probability p {options}").json
    assert found["figures"] == expected["figures"]
    expected = oddsmith.compare_models(to_follow_up(LATER), risks, **outcome).to_dict()
    found = run(f"compare later.csv --probability p --model risk.odds {options}").json
    assert found["differences"] == [pytest.approx(row) for row in expected["differences"]]


def test_a_score_is_judged_at_a_horizon(run):
    options = "--target status --duration years --horizon 3 --cause relapse --json"
    found = run(f"evaluate later.csv --score age {options}").json["discrimination"]["auc"]
    # `p` is a rising line in the age, so it ranks the subjects alike.
    expected = run(f"evaluate later.csv --probability p {options}").json["discrimination"]["auc"]
    assert found == pytest.approx(expected, abs=0.002)


def test_calibrate_and_adapt_are_those_of_the_library_and_keep_their_horizon(run):
    y = to_follow_up(LATER)
    options = "--target status --duration years --horizon 3 --cause relapse"
    run(f"calibrate later.csv --score age --method platt {options} -o calibrator.odds")
    run(f"adapt risk.odds later.csv --method slope {options} -o adapted.odds")
    calibrator = oddsmith.Calibrator("score", "platt").fit(LATER["age"], y, horizon=3, cause="relapse")
    adapted = oddsmith.open_saved("risk.odds").at(3, "relapse").recalibrate(LATER, y, method="slope")
    expected = {"calibrator": calibrator.predict_risk(COHORT["age"]), "adapted": adapted.predict_risk(COHORT)}
    for name, risks in expected.items():
        assert np.allclose(run(f"predict {name}.odds cohort.csv").table["probability"], risks)
        assert "only the risk by 3" in run(f"predict {name}.odds cohort.csv --horizon 5", status=2).err
    calibrator.save("python.odds")
    assert "cause 'relapse' by 3" in run("describe python.odds").out
    assert "only the risk by 3" in run("predict python.odds cohort.csv --score age --horizon 5", status=2).err


def test_monitor_and_export_take_a_horizon(run):
    expected = oddsmith.open_saved("risk.odds").at(3, "any").monitor(LATER, to_follow_up(LATER))
    found = run("monitor risk.odds later.csv --target status --horizon 3 --cause any --json").json
    assert found["periods"][0]["observed_rate"] == pytest.approx(expected.periods["observed_rate"][0])
    pytest.importorskip("onnx")
    assert "'death' by 3" in run("export risk.odds --horizon 3 --cause death -o risk.onnx").out


def test_a_blank_event_and_a_flag_for_censoring_are_not_guessed_at(run):
    COHORT.with_columns(pl.col("status").replace("alive", None)).write_csv("blank.csv")
    assert "as censored" in run("fit blank.csv --target status --duration years --censored 0", status=2).err
    COHORT.with_columns(CNSR=(pl.col("status") == "alive").cast(int)).write_csv("flag.csv")
    assert "--censored" in run("fit flag.csv --target CNSR --duration years", status=2).err
