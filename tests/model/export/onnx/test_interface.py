"""Most inputs here are written by hand, as a program in another language would write them."""

import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

from oddsmith import (
    CalibratedBoostingClassifier,
    GradientBoostingClassifier,
    InputError,
    OddsmithWarning,
    Policy,
)
from oddsmith.cli import main


def fitted_on(name, values):
    """A model that gives each of the values a rate of its own, and a table of them."""
    X = pd.DataFrame({name: values})
    rows = np.repeat(np.arange(len(X)), 200)
    y = np.tile(np.arange(200), len(X)) < 20 * (1 + rows)
    return GradientBoostingClassifier(n_estimators=30).fit(X.iloc[rows], y), X


def all_differ(p):
    return len(np.unique(p[:, 1].round(3))) == len(p)


@pytest.mark.parametrize("missing", ["", None, np.nan, pd.NA, "N/A", "null"])
def test_missing_text_however_it_is_spelt(agree, missing):
    model, X = fitted_on(
        "ward", pd.Categorical.from_codes([0, 1, 2, 3, 4, -1], ["a", "A", "a ", "ä", "a\0b"])
    )
    given = np.array(["a", "A", "a ", "ä", "a\0b", missing], object)
    assert all_differ(agree(model, X, inputs={"ward": given}))


def test_text_that_looks_missing_stays_a_category(agree, exported):
    model, X = fitted_on("ward", pd.Categorical(["", "None", "x", None]))
    assert all_differ(agree(model, X, inputs={"ward": np.array(["", "None", "x", "nan"], object)}))
    agree(model, pd.DataFrame({"ward": ["", "nan", "<NA>", "None", None]}))


def test_numbered_categories(agree):
    model, X = fitted_on("code", pd.Categorical([10, 2, 33]))
    assert all_differ(agree(model, X, inputs={"code": np.array(["10", "2", "33"], object)}))


def test_dates_a_nanosecond_apart(agree):
    model, X = fitted_on("at", np.array([*(1_700_000_000 * 10**9 + k for k in range(3)), "NaT"], "M8[ns]"))
    given = np.array([*([19_675, 80_000e9 + k] for k in range(3)), [np.nan, np.nan]])
    assert all_differ(agree(model, X, inputs={"at": given}))
    np.testing.assert_array_equal(model.onnx_inputs(X)["at"], given)


def test_far_dates_and_time_zones(agree):
    model, X = fitted_on(
        "at", np.array(["1500-06-01T12", "1969-12-31T23", "2024-02-29", "9999-12-31"], "M8[s]")
    )
    assert all_differ(agree(model, X))
    agree(model, X.assign(at=X["at"].dt.tz_localize("UTC").dt.tz_convert("Etc/GMT+5")))
    agree(model, pl.DataFrame({"other": [1, 2], "at": ["2024-03-01", None]}))


@pytest.mark.parametrize(
    ("first", "dtype"), [(2**62 - 2, "Int64"), (-(2**63), "Int64"), (2**64 - 4, "UInt64")]
)
def test_huge_integers_one_apart(agree, first, dtype):
    model, X = fitted_on("serial", pd.array([first, first + 1, first + 2, first + 3, None], dtype))
    given = np.array([*(divmod(first + k, 2**32) for k in range(4)), (np.nan, np.nan)], float)
    assert all_differ(agree(model, X, inputs={"serial": given}))
    agree(model, X)
    agree(model, pd.DataFrame({"serial": [float(first), np.inf, -np.inf, np.nan, 0.5]}))


def test_unnamed_columns_of_mixed_kinds_each_get_an_input(agree, claims):
    X, y = claims(300)
    rows = X.drop(columns="filed").to_numpy()
    model = GradientBoostingClassifier(n_estimators=10).fit(rows, y)
    assert list(model.onnx_inputs(rows)) == ["x0", "x1", "x2", "x3", "x4"]
    agree(model, rows)


def test_columns_keep_names_that_the_graph_would_use(agree, exported):
    names = ["label", "label_", "probabilities", "offset", "constant_0", "Cast_1", "x y/ü:0"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 7)), columns=names)
    model = GradientBoostingClassifier(n_estimators=20).fit(X, X.sum(axis=1) > 0, offset=np.zeros(200))
    session = exported(model)
    assert [given.name for given in session.get_inputs()] == [*names, "offset_"]
    assert [result.name for result in session.get_outputs()] == ["probabilities_", "label__"]
    agree(model, X, np.linspace(-1, 1, 200))


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [2.0, 5.0], ["survived", "died"]])
def test_labels_keep_their_type_and_order(agree, exported, classes):
    model, X = fitted_on("x", np.arange(9.0))
    model = model.from_model(replace(model.model_, classes=np.array(classes)))
    agree(model, X)
    session = exported(model)
    labels = session.run(["label"], model.onnx_inputs(X))[0].tolist()
    assert [labels[0], labels[-1]] == classes and type(labels[0]) is type(classes[0])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == classes


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("", [1.0, 2.0], "empty name"),
        (
            "ward",
            pd.Categorical(["", "nan", "None", "<NA>"]),
            "column 'ward' .* no text to mean a missing value",
        ),
        ("ward", pd.Series(["a", "b\udcff"], dtype=object), "column 'ward' .* not Unicode"),
    ],
)
def test_refusals_name_the_cause_and_leave_the_old_file(exported, tmp_path, name, values, message):
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(InputError, match=message):
        exported(fitted_on(name, values)[0])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_too_large_a_file_is_refused(exported, monkeypatch):
    monkeypatch.setattr("onnx.checker.MAXIMUM_PROTOBUF", 1000)
    with pytest.raises(InputError, match="2 GiB"):
        exported(fitted_on("x", [1, 2])[0])


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        GradientBoostingClassifier().to_onnx(tmp_path / "model.onnx")


def test_a_threshold_set_after_the_fit_is_exported(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X = np.random.default_rng(0).normal(size=(200, 1))
    model = CalibratedBoostingClassifier(effort="fast").fit(X, X[:, 0] > 0).set_params(threshold=0.0)
    model.to_onnx(tmp_path / "model.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["label"], model.onnx_inputs(X))[0].all()


def test_an_offset_is_needed_exactly_if_one_was_fitted():
    model, X = fitted_on("x", [1, 2])
    with pytest.raises(InputError, match="without an offset"):
        model.onnx_inputs(X, offset=[0, 1])
    with pytest.raises(InputError, match="pass offset="):
        model.from_model(replace(model.model_, needs_offset=True)).onnx_inputs(X)


def test_a_policy_is_not_dropped_in_silence(exported):
    with pytest.warns(OddsmithWarning, match="policy is not in the ONNX file"):
        exported(fitted_on("x", [1, 2])[0].with_policy(Policy(false_negative=9)))


def test_the_command_writes_what_the_method_does(tmp_path, monkeypatch, capsys, claims):
    pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    model = GradientBoostingClassifier(n_estimators=5).fit(*claims(200))
    model.save("risk.odds")
    model.to_onnx("method.onnx")
    assert main(["export", "risk.odds", "-o", "risk.onnx"]) == 0
    assert "a number; NaN if missing: 'age', 'amount'" in capsys.readouterr().out
    assert (tmp_path / "risk.onnx").read_bytes() == (tmp_path / "method.onnx").read_bytes()
    assert main(["export", "risk.odds", "-o", "risk.onnx", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["inputs"]) == model.feature_names_in_.tolist()
    assert main(["export", "risk.odds", "-o", "risk.odds"]) == 2
    assert "never overwritten" in capsys.readouterr().err


def test_without_the_extra_the_message_gives_the_install_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.chdir(tmp_path)
    model = fitted_on("x", [1, 2])[0]
    with pytest.raises(ImportError, match=r'pip install "oddsmith\[onnx\]"'):
        model.to_onnx("risk.onnx")
    model.save("risk.odds")
    assert main(["export", "risk.odds", "-o", "risk.onnx"]) == 2
    assert 'pip install "oddsmith[onnx]"' in capsys.readouterr().err
