import inspect
import re
from pathlib import Path

import pytest
from sklearn.model_selection import GridSearchCV

from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingClassifier,
    CalibratedBoostingSurvival,
    GradientBoostingClassifier,
    InputError,
    OddsmithWarning,
)
from oddsmith.estimators.other_names import OUR_NAMES

X, Y = [[0], [1], [2], [3]], [0, 1, 0, 1]


def test_every_translation_is_an_argument_of_ours_and_no_other_name_is():
    ours = {
        *GradientBoostingClassifier().get_params(),
        *inspect.signature(GradientBoostingClassifier.fit).parameters,
    }
    assert set(OUR_NAMES.values()) <= ours
    assert not ours & set(OUR_NAMES)


def test_the_guide_gives_the_same_translations():
    page = (Path(__file__).parents[2] / "docs/guide/switching.md").read_text(encoding="utf-8")
    rows = page.partition("| Oddsmith | LightGBM")[2].partition("\n\n")[0].splitlines()[2:]
    assert len(rows) > 15
    for row in rows:
        ours, *others = re.findall(r"`(?:fit\()?(\w+)", row)
        assert {OUR_NAMES[name] for name in others} == {ours}


def test_all_wrong_names_are_answered_at_once():
    with pytest.raises(TypeError, match=r"'num_leaves': use max_leaf_nodes .*'max_bin': leave it out"):
        GradientBoostingClassifier(num_leaves=31, learning_rate=0.1, max_bin=63)


@pytest.mark.parametrize(
    "estimator", [CalibratedBoostingClassifier, AdditiveClassifier, CalibratedBoostingSurvival]
)
def test_a_model_that_tunes_itself_points_to_the_plain_one(estimator):
    with pytest.raises(TypeError, match=r"GradientBoostingClassifier\(n_estimators=\.\.\.\)"):
        estimator(iterations=500)
    with pytest.raises(InputError, match="use monotonic_cst"):
        estimator().set_params(monotone_constraints=[1])
    with pytest.raises(TypeError, match="give column_types to the constructor"):
        estimator().fit(X, Y, cat_features=[0])


def test_fit_and_searches_and_typing_mistakes():
    with pytest.raises(TypeError, match="'eval_set': use validation"):
        GradientBoostingClassifier().fit(X, Y, eval_set=[(X, Y)])
    with pytest.raises(TypeError, match="give progress to fit"):
        GradientBoostingClassifier(callbacks=[])
    with pytest.raises(ValueError, match="use l2_regularization"):
        GridSearchCV(GradientBoostingClassifier(), {"reg_lambda": [1]}, cv=2).fit(X, Y)
    with pytest.raises(TypeError, match="did you mean 'learning_rate'"):
        GradientBoostingClassifier(lerning_rate=0.1)


@pytest.mark.filterwarnings("error")
def test_a_leaf_limit_that_the_depth_puts_out_of_reach():
    with pytest.warns(OddsmithWarning, match="max_depth=3 allows 8 leaves; give max_depth=None"):
        GradientBoostingClassifier(max_leaf_nodes=9).fit(X, Y)
    GradientBoostingClassifier(max_leaf_nodes=8).fit(X, Y)
    GradientBoostingClassifier(max_leaf_nodes=9, max_depth=None).fit(X, Y)
