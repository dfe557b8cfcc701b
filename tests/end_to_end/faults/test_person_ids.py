"""A table of visits, with a column that says whose they are, and no `groups`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier, OddsmithWarning, cross_evaluate
from oddsmith.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def make_visits(n_people, seed):
    """Each person has one label, at random. Only knowing the person could predict it."""
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.arange(n_people).repeat(5))
    columns = {"patient_id": 10_000 * seed + 3 * people, "height": rng.normal(size=n_people)[people]}
    X = pd.DataFrame(columns | {"pulse": rng.integers(9, size=len(people)) / 1000})
    return X, rng.integers(2, size=n_people)[people]


X, Y = make_visits(150, 1)
AS_TEXT = X.assign(patient_id="P" + X["patient_id"].astype(str))
COPIED = X.assign(pulse=np.random.default_rng(0).random(len(Y)))  # which could be a key of the rows
WITH_GAPS = X.assign(patient_id=X["patient_id"].where(X["patient_id"] % 20 > 0))


@pytest.mark.parametrize("table", [X, AS_TEXT, WITH_GAPS], ids=["numbers", "text", "gaps"])
def test_the_default_model_is_not_overconfident_about_new_people(table):
    with pytest.warns(OddsmithWarning, match="left out 'patient_id' .a person's id"):
        model = CalibratedBoostingClassifier(effort="fast").fit(table, Y)
    new, y = make_visits(500, 2)
    assert log_loss(y, model.predict_proba(new.drop(columns="patient_id"))) < 0.715
    assert "each 'patient_id' were kept in the same fold" in str(model.summary())


def test_without_the_grouping_it_would_be():
    model = CalibratedBoostingClassifier(effort="fast", duplicates="independent").fit(X, Y)
    new, y = make_visits(500, 2)
    assert log_loss(y, model.predict_proba(new)) > 0.75


def test_any_model_is_evaluated_on_new_people():
    assert cross_evaluate(KNeighborsClassifier(3), X, Y).figures["auc"].value < 0.65
    assert cross_evaluate(KNeighborsClassifier(3), X, Y, duplicates="independent").figures["auc"].value > 0.9


@pytest.mark.parametrize("table", [X, AS_TEXT, COPIED], ids=["numbers", "text", "copies"])
def test_so_is_one_fitted_in_the_shell(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.assign(sick=Y).to_csv("visits.csv", index=False)
    main(["fit", "visits.csv", "--target", "sick", "--model", "plain", "--evaluate", "--json"])
    assert json.loads(capsys.readouterr().out)["evaluation"]["figures"]["auc"]["value"] < 0.65


@pytest.mark.parametrize(
    ("options", "arguments"),
    [({"column_types": {"patient_id": "keep"}}, {}), ({}, {"time": np.arange(len(Y))})],
)
def test_the_id_is_kept_on_request_and_where_later_rows_validate_it(options, arguments):
    model = GradientBoostingClassifier(n_estimators=5, **options).fit(X, Y, **arguments)
    assert model.feature_importances_[0] > 0
