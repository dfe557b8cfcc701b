"""A table with a line for each row of a pandas input joins that input by its index."""

import numpy as np
import pandas as pd
import pytest

from oddsmith import GradientBoostingClassifier, Policy

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"age": RNG.integers(20, 90, 60), "ward": RNG.choice(["a", "b"], 60)})
INDEXES = [
    pd.Index(RNG.permutation(60)),
    pd.Index([f"p{k // 2}" for k in range(60)], name="patient"),
    pd.MultiIndex.from_product([range(30, 0, -1), ["first", "second"]], names=["patient", "visit"]),
]
CALLS = {
    "decide": lambda model, X: model.decide(X),
    "explain_actions": lambda model, X: model.explain_actions(X),
    "reasons": lambda model, X: model.explain(X).reasons(),
    "alarm_margin": lambda model, X: model.alarm_margin(X).rows,
    "policy": lambda model, X: Policy(false_negative=3).table(X["age"] / 100),
}


@pytest.fixture(scope="module")
def model():
    return GradientBoostingClassifier(n_estimators=5).fit(ROWS, ROWS["age"] > 60)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("n_rows", [1, 60])
def test_each_line_has_the_label_of_its_row(model, call, index, n_rows):
    labelled = call(model, ROWS.set_axis(index)[:n_rows]).to_pandas()
    by_position = call(model, ROWS[:n_rows]).to_pandas()
    pd.testing.assert_frame_equal(labelled, by_position.set_axis(index[:n_rows]))


def test_other_rows_are_numbered(model):
    assert model.decide(ROWS.to_dict("records")).to_pandas().index.tolist() == list(range(60))
