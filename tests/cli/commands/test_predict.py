import datetime as dt
import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oddsmith
from oddsmith.data.files import blocks
from oddsmith.model.files import open_saved


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)


def test_rows_keep_their_order_and_their_ids(run, new, small_batches):
    result = run("predict risk.odds new.csv --keep ID")
    assert result.err == ""
    assert run("predict risk.odds new.csv --keep age").out.splitlines()[1].startswith(f"{new['age'][0]},")
    assert result.table["id"].equals(new["id"])
    np.testing.assert_array_equal(result.table["probability"], oddsmith.load("risk.odds").predict_risk(new))
    assert ((result.table["probability"] >= 0.5) == (result.table["prediction"] == "died")).all()
    assert (result.table["probability"] - new["risk"]).abs().mean() < 0.08


def test_another_dialect_order_or_format_changes_nothing(run, new):
    upper_case = (
        new.select(reversed(new.columns)).with_columns(pl.col("ward").str.to_uppercase()).rename(str.upper)
    )
    Path("other.gz").write_bytes(
        gzip.compress(upper_case.write_csv(separator=";", decimal_comma=True).encode())
    )
    new.with_columns(pl.col("ward").cast(pl.Categorical)).write_parquet("other.parquet")
    new.write_excel("other.xlsx")
    new.drop("risk", "outcome").write_csv("bare.csv", include_header=False)
    expected = run("predict risk.odds new.csv").out
    for name in ("other.gz", "other.parquet", "other.xlsx", "bare.csv"):
        assert run(f"predict risk.odds {name}").out == expected


def test_a_model_from_python_predicts_from_a_file(run):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "code": rng.choice(["1", "2", "NA"], 300),
            "flag": rng.random(300) < 0.5,
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in rng.integers(0, 300, 300)],
            "big": 1_700_000_000_000_000_000 + rng.integers(0, 2, 300),
        }
    )
    model = oddsmith.GradientBoostingClassifier(n_estimators=20).fit(table, rng.integers(0, 2, 300))
    model.save("python.odds")
    table.write_csv("table.csv", date_format="%d/%m/%Y")
    np.testing.assert_array_equal(
        run("predict python.odds table.csv").table["probability"], model.predict_proba(table)[:, 1]
    )


def test_unseen_values_give_one_warning_for_the_whole_file(run, new, small_batches):
    new.with_columns(pl.col("ward").replace("Medical", "Maternity"), pl.col("lactate") * 1000).write_csv(
        "odd.csv"
    )
    unseen, units = sorted(
        run("predict risk.odds odd.csv").err.splitlines(), key=lambda line: "units" in line
    )
    assert f"'ward' ({(new['ward'] == 'Medical').sum()} rows)" in unseen
    assert "'lactate'" in units


def test_costs_give_the_cheapest_action(run, new, small_batches):
    table = run("predict risk.odds new.csv --false-positive 10 --false-negative 10 --review 1").table
    p = table["probability"].to_numpy()
    assert (
        table["action"].to_list()
        == np.select([p <= 0.1, p >= 0.9], ["negative", "positive"], "review").tolist()
    )
    table = run("predict risk.odds new.csv --false-positive 2 --false-negative lactate").table
    assert ((table["action"].to_numpy() == "positive") == (p >= 2 / (2 + new["lactate"].to_numpy()))).all()
    table = run("predict risk.odds new.csv --threshold 0.2").table
    assert ((table["prediction"].to_numpy() == "died") == (p >= 0.2)).all()


def test_capacity_is_allocated_over_the_whole_file(run, small_batches):
    table = run("predict risk.odds new.csv --false-negative 9 --capacity 40").table
    chosen = table["action"] == "positive"
    assert chosen.sum() == 40
    assert table.filter(chosen)["probability"].min() >= table.filter(~chosen)["probability"].max()


def test_costs_given_to_fit_stay_with_the_model(run):
    run("fit visits.csv --target outcome --effort fast --false-negative 9 -o costly.odds")
    assert run("predict costly.odds new.csv").out == run("predict risk.odds new.csv --false-negative 9").out


def test_a_capacity_alone_limits_the_saved_policy(run):
    replace(open_saved("risk.odds"), policy=oddsmith.Policy(10, 10, review=1)).save("reviewing.odds")
    assert (run("predict reviewing.odds new.csv --capacity 7").table["action"] == "review").sum() == 7


def test_reasons_are_the_library_s(run, new, small_batches):
    table = run("predict risk.odds new.csv --false-negative 3 --reasons 2").table
    truth = oddsmith.load("risk.odds").decide(new, oddsmith.Policy(false_negative=3), reasons=2)
    assert table["reason_1"].fill_null("").to_list() == [reason or "" for reason in truth["reason_1"]]


def test_no_row_is_skipped_in_silence(run):
    header, rest = Path("new.csv").read_text().split("\n", 1)
    Path("units.csv").write_text(f"Ward report\n{header}\n,years,mmol/l,,,,\n{rest}Total,5,6,,,,\n")
    result = run("predict risk.odds units.csv")
    assert result.out == run("predict risk.odds new.csv").out
    assert "row of units" in result.err
    assert "'Ward report'" in result.err
    assert "totals in line 1,504" in result.err


def test_no_rows_give_a_header(run, new):
    new.clear().write_csv("empty.csv")
    assert run("predict risk.odds empty.csv --keep id").out == "id,probability,prediction\n"
    assert run("predict risk.odds empty.csv --reasons 1 --capacity 5 --json").json == []


def test_a_late_error_leaves_the_old_output(run, small_batches):
    Path("out.csv").write_text("old")
    Path("new.csv").write_text(Path("new.csv").read_text() + "1,2\n")
    before = sorted(Path().iterdir())
    assert "line 1,502" in run("predict risk.odds new.csv -o out.csv", status=2).err
    assert (Path("out.csv").read_text(), sorted(Path().iterdir())) == ("old", before)


def test_a_whole_process_reads_a_pipe_and_loads_no_heavy_library(run):
    command = [sys.executable, "-X", "importtime", "-m", "oddsmith", "predict", "risk.odds", "-"]
    result = subprocess.run(
        command, input=Path("new.csv").read_text(), capture_output=True, text=True, check=True
    )
    assert result.stdout == run("predict risk.odds new.csv").out
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"sklearn", "pandas", "matplotlib", "scipy.stats", "scipy.optimize"}


@pytest.mark.parametrize(
    ("saved", "later"),
    [
        ("--false-positive 5 --false-negative 20", "--review 2"),
        ("--false-positive 5 --capacity 100", "--false-negative age"),
        ("--false-negative 4 --capacity 100", "--review 0.2"),
        ("--threshold 0.2", "--capacity 1400"),
    ],
)
def test_later_costs_add_to_the_saved_ones(run, saved, later):
    run(f"fit visits.csv --target outcome --effort fast -o costed.odds {saved}")
    added = run(f"predict costed.odds new.csv {later}").table
    assert added.equals(run(f"predict risk.odds new.csv {saved} {later}").table)


def test_a_kept_blank_is_the_same_in_every_block(run, new, small_batches):
    lines = new.with_columns(note=None).write_csv().splitlines()
    Path("gap.csv").write_text("\n".join([*lines[:9], "", *lines[9:]]))
    assert {row["note"] for row in run("predict risk.odds gap.csv --keep note --json").json} == {None}


def test_flags_name_what_is_unusual_in_each_row(run, new):
    rows = new[:40].with_columns(pl.col("age").cast(pl.String))
    rows[1, "age"] = "140"
    rows[1, "ward"] = "never seen"
    rows[2, "age"] = "forty"
    rows.rename(str.upper).write_csv("odd.csv")
    flags = run("predict risk.odds odd.csv --flags").table["flags"].fill_null("")
    assert flags[:3].to_list() == ["", "age: above_range; ward: unseen_category", "age: unreadable"]
