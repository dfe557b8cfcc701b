"""A file from any release opens whole, and answers as it did in the release that wrote it.

The files in `format_1` and their answers were written by release 0.1.0, and those in `format_2` by 0.2.0.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from compatibility.saved_files import LABELLED, NEW, ask, write_csv

from oddsmith import load, open_saved
from oddsmith.cli import main
from oddsmith.core import storage

FILES = sorted(Path(__file__).parent.glob("format_*/*.odds"))
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")


def recorded_answers(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_same_answers(answers, recorded):
    for question, answer in answers.items():
        expected = recorded[question]
        if question == "options":  # a later release may have more of them
            assert json.loads(expected).items() <= json.loads(answer).items()
        elif np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=1e-12, err_msg=question)
        else:
            assert answer == expected, question


@every_file
def test_a_file_answers_as_it_did_also_when_saved_again(path, tmp_path):
    recorded = recorded_answers(path)
    load(path).save(tmp_path / "again.odds")
    for saved in path, tmp_path / "again.odds":
        answers = ask(load(saved), path.stem)
        assert answers.keys() == recorded.keys()
        assert_same_answers(answers, recorded)


def test_the_files_of_the_present_format_hold_every_kind_of_record():
    paths = [path for path in FILES if path.parent.name == f"format_{storage.FORMAT}"]
    manifests = "".join(zipfile.Path(path, "oddsmith.json").read_text() for path in paths)
    ours = [name for name, kind in storage._CLASS_BY_NAME.items() if kind.__module__.startswith("oddsmith.")]
    assert [name for name in ours if f'"record": "{name}"' not in manifests] == []


@every_file
def test_open_saved_gives_the_same_answers(path):
    assert_same_answers(ask(open_saved(path), path.stem), recorded_answers(path))


@pytest.mark.parametrize("path", [path for path in FILES if path.stem in ("shell", "shell-adapted")], ids=str)
def test_a_model_from_the_shell_remembers_its_event_and_how_its_file_was_written(path, tmp_path):
    early_days = NEW.day.dt.day <= 12  # these dates could be read either way
    write_csv(NEW[early_days], tmp_path / "new.csv")
    assert main(["predict", str(path), str(tmp_path / "new.csv"), "-o", str(tmp_path / "out.csv")]) == 0
    recorded = recorded_answers(path)
    expected = np.array(recorded["probabilities"])[early_days, recorded["classes"].index("fraud")]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").probability, expected, rtol=1e-6)


def test_a_model_from_the_shell_still_knows_its_training_rows(tmp_path, capsys):
    write_csv(LABELLED[::-1], tmp_path / "t.csv")
    model = Path(__file__).with_name("format_1") / "shell.odds"
    assert main(["evaluate", str(tmp_path / "t.csv"), "--model", str(model)]) == 2
    assert "rows" in capsys.readouterr().err
