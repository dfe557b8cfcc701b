"""`train` without an estimator, and the interface of a member."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_array_equal

from oddsmith import CalibratedBoostingClassifier
from oddsmith.training.inputs import make_dataset
from oddsmith.training.members import Member
from oddsmith.training.recipe import choose_recipe
from oddsmith.training.train import FitConfig, train

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = X[:, 0] + RNG.logistic(size=300) > 0


def test_train_gives_the_estimators_model():
    dataset = make_dataset(X, Y)
    model = train(dataset, FitConfig(choose_recipe(dataset, "fast", seed=0)))
    estimator = CalibratedBoostingClassifier(effort="fast").fit(X, Y)
    assert_array_equal(model.predict_proba(X), estimator.predict_proba(X))


def test_a_member_sees_every_row_in_one_fold_and_may_decline():
    validation_rows = []

    @dataclass(frozen=True)
    class Declining(Member):
        relative_cost = 1

        def fit(self, binned, folds, refits, monitor):
            validation_rows.extend(row for fold in folds for row in fold.validation_rows)

    dataset = make_dataset(X, Y)
    recipe = choose_recipe(dataset, "fast", seed=0)
    longer = replace(recipe, members=(*recipe.members, Declining("declining", uses_pairs=False)))
    with_it, without = (train(dataset, FitConfig(each)).predict_proba(X) for each in (longer, recipe))
    assert_array_equal(with_it, without)
    assert sorted(validation_rows) == list(range(300))
