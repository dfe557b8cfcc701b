"""A mistake ends in one short message with advice, and harms no file."""

import re
from pathlib import Path

import polars as pl
import pytest

from oddsmith import CalibratedBoostingClassifier
from oddsmith.cli import COMMANDS

FIT = "fit visits.csv -o model.odds --target"


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("fit visit.csv --target outcome", "did you mean 'visits.csv'?"),
        ("fit visits.csv", "--target"),
        (f"{FIT} outcom", "no column 'outcom'; did you mean 'outcome'?"),
        (f"{FIT} outcome --positive dead", "the labels are 'died', 'survived'"),
        (f"{FIT} ward --positive Medical", "--positive is for two classes"),
        (f"{FIT} lactate", "must hold classes"),
        (f"{FIT} outcome --efort fast", "--effort"),
        (f"{FIT} outcome --effort fast --effort best", "--effort"),
        (f"{FIT} outcome --calibration plat", "did you mean 'platt'?"),
        (f"{FIT} outcome --threads 0", "--threads"),
        (f"{FIT} outcome --drop age --numeric age", "both --drop and --numeric"),
        (f"{FIT} outcome --drop id,age,lactate,ward,sex", "no column is left"),
        (f"{FIT} sex", "give --positive F or --positive M"),
        (f"{FIT} outcome --learning-rate 0.2", "--learning-rate goes with --model plain"),
        (f"{FIT} outcome --model plain --effort fast", "--effort goes with --model calibrated"),
        (f"{FIT} outcome --model plain --max-leaf-nodes 1", "--max-leaf-nodes"),
        (f"{FIT} outcome --increasing ward", "--increasing"),
        (f"{FIT} outcome --increasing age --decreasing age", "both --decreasing and --increasing"),
        (f"{FIT} outcome --special-values age", "bureau=-9,9999"),
        (f"{FIT} outcome --special-values ward=1", "--special-values is for columns of numbers"),
        (f"{FIT} outcome --class-weight died", "label=factor"),
        (f"{FIT} outcome --offset age --evaluate", "rule out"),
        ("predict risk.odds new.csv --offset age", "fitted with one"),
        (f"{FIT} outcome --weight ward", "holds no numbers"),
        (f"{FIT} outcome --time ward", "needs dates or numbers"),
        (f"{FIT} outcome --group outcome", "no other role"),
        (f"{FIT} outcome --group ''", "no column ''"),
        (f"{FIT} outcome --prevalence rare", "--prevalence 0.05"),
        (f"{FIT} outcome --sheet one", "does not apply"),
        (f"{FIT} outcome --report visits.csv", "never overwritten"),
        ("fit visits.csv --target outcome -o missing/model.odds", "a folder that exists"),
        ("predict risk.odds new.csv -o risk.odds", "never overwritten"),
        ("predict risk.odds new.csv -o out.xlsx", r"\.csv"),
        ("predict new.csv risk.odds", "not an Oddsmith model"),
        ("predict risk.odds new.csv --keep idd", "did you mean 'id'?"),
        ("predict risk.odds new.csv --threshold 0.2 --review 1", "either --threshold or costs"),
        ("predict risk.odds new.csv --false-negative -1", "--false-negative"),
        ("predict risk.odds new.csv --false-negative ward", "not numbers"),
        ("predict risk.odds new.csv --score risk", "for calibrators"),
        ("calibrate new.csv --target outcome", "exactly one of --score"),
        ("calibrate new.csv --target outcome --probability age", "not a probability in .* row 1;"),
        ("evaluate new.csv --target outcome --score risk --report r.html", "calibrate"),
        ("evaluate new.csv --model risk.odds --fairness", "--by"),
        ("evaluate new.csv --model risk.odds --plot figure.png", "reliability=FILE"),
        ("evaluate new.csv --model risk.odds --plot roc.jpg", r"\.png, \.svg or \.pdf"),
        ("evaluate new.csv --model risk.odds --report r.pdf", "--plot"),
        (f"{FIT} outcome --folds groups", "give --group"),
        (f"{FIT} outcome --folds groups --group id", "there are 1,200"),
        (f"{FIT} outcome --predictions visits.csv", "never overwritten"),
        ("compare new.csv --model risk.odds", "two or more"),
        ("compare visits.csv --model risk.odds --score age", "'risk.odds'.* training rows"),
        ("compare new.csv --model risk.odds --probability risk --threshold 2", "^error: --threshold must"),
        ("compare new.csv --model risk.odds --score age --report risk.odds", "never overwritten"),
        ("predict risk.odds new.csv --coverage 0.9", "--held-out"),
        ("predict risk.odds new.csv --held-out visits.csv", "training rows"),
        ("predict risk.odds new.csv --held-out new.csv --coverage 90", "--coverage must"),
        (
            "predict risk.odds new.csv --held-out new.csv --error-rate 0.1 --by-class",
            "--coverage and --by-class",
        ),
        ("predict risk.odds new.csv --held-out visits.csv -o visits.csv", "never overwritten"),
        ("predict risk.odds new.csv --level 0.8", "--intervals"),
        ("monitor risk.odds new.csv --period month", "--period .* --time"),
        ("monitor risk.odds new.csv --bins new.csv", "never overwritten"),
        ("explain risk.odds", "--effect"),
        ("plan --prevalence 0.1 --parameters 0", "--parameters must"),
        ("evaluate new.csv --model risk.odds --target sex", "holds 'F', 'M'; the labels are"),
        ("explain risk.odds new.csv --row 0", "--row must be"),
        ("adapt risk.odds -o other.odds", "--prevalence"),
        ("adapt risk.odds visits.csv --target outcome -o other.odds", "training rows"),
        ("plan --auc 0.8", "--prevalence"),
    ],
)
def test_a_mistake_gets_advice(run, command, advice):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (message,) = (line for line in run(command, status=2).err.splitlines() if not line.startswith("warning"))
    assert re.search(advice, message)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_missing_column_is_named(run, new):
    new.rename({"lactate": "lactat"}).write_csv("renamed.csv")
    assert (
        "no column 'lactate', which the model needs; did you mean 'lactat'?"
        in run("predict risk.odds renamed.csv", 2).err
    )


def test_a_damaged_model_is_refused(run):
    whole = Path("risk.odds").read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + bytes(64) + whole[middle + 64 :]):
        Path("risk.odds").write_bytes(damaged)
        assert "damaged" in run("predict risk.odds new.csv", status=2).err


def test_a_model_is_replaced_only_by_name(run):
    Path("visits.odds").write_text("old")
    assert "-o visits.odds" in run("fit visits.csv --target outcome", status=2).err


def test_an_interrupted_fit_leaves_the_old_model(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(CalibratedBoostingClassifier, "fit", interrupt)
    old = Path("risk.odds").read_bytes()
    run("fit visits.csv --target outcome -o risk.odds", status=130)
    assert Path("risk.odds").read_bytes() == old


def test_text_from_a_file_cannot_send_commands_to_the_terminal(run, new):
    new.with_columns(pl.col("sex") + "\x1b[2J").write_csv("coloured.csv")
    run("fit coloured.csv --target outcome --effort fast --drop risk -o model.odds")
    assert "\x1b" not in run("explain model.odds coloured.csv --row 1").out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert run(f"{command} --help").out.count(f"oddsmith {command}") >= 2


def test_warming_up_twice_compiles_nothing(run):
    run("warm-up risk.odds")
    assert run("warm-up risk.odds --json").json["compiled"] == 0
    assert "no file 'risk.odd'" in run("warm-up risk.odd", status=2).err
