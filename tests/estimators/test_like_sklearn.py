"""The options and attributes that the plain model shares with scikit-learn's class, against that class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import oddsmith
from oddsmith import GradientBoostingClassifier, InputError

RNG = np.random.default_rng(0)
X = RNG.integers(12, size=(600, 4)).astype(float)  # so few values that the bins lose nothing
SCORE = (X[:, 0] - 5) / 3 + (X[:, 1] > 7) * 2 - (X[:, 2] > 3) + RNG.logistic(size=600)
Y = (SCORE > 0).astype(int)
THREE = np.digitize(SCORE, [-1, 1])


@pytest.mark.parametrize("init", [None, "zero", LogisticRegression()])
def test_stumps_start_where_scikit_learns_do(init):
    options = {"init": init, "max_depth": 1, "n_estimators": 1}
    ours = GradientBoostingClassifier(**options).fit(X, Y)
    theirs = ensemble.GradientBoostingClassifier(**options).fit(X, Y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


@pytest.mark.parametrize(("y", "positive"), [(Y, None), (Y, 0), (THREE, None)])
def test_no_rounds_after_an_init_estimator_give_its_probabilities(y, positive):
    model = GradientBoostingClassifier(init=LogisticRegression(), n_estimators=0, positive=positive).fit(X, y)
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(model.predict_proba(X[:1]), expected[:1])
    assert_allclose(model.init_.predict_proba(X), expected)
    assert not hasattr(model.init, "coef_")


def test_an_init_estimator_is_an_offset_that_is_never_forgotten(tmp_path):
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    offset = logit(frozen.predict_proba(X)[:, 1])
    options = {"n_estimators": 8, "random_state": 0}
    model = GradientBoostingClassifier(init=frozen, **options)
    model.fit(X[:400], Y[:400], validation=(X[400:], Y[400:]))
    twin = GradientBoostingClassifier(init="zero", **options)
    twin.fit(X[:400], Y[:400], offset=offset[:400], validation=(X[400:], Y[400:], None, offset[400:]))
    expected = twin.predict_proba(X, offset)
    assert_allclose(model.learning_curve_["held_out_loss"], twin.learning_curve_["held_out_loss"])
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    assert_allclose(list(model.staged_predict_proba(X))[-1], expected, atol=1e-6)
    assert model.score(X, Y) == twin.score(X, Y, offset=offset)
    with pytest.raises(InputError, match="give its log odds as offset"):
        model.decide(X[:2])
    with pytest.raises(InputError, match="cannot hold the init estimator"):
        model.save(tmp_path / "m.odds")
    assert not list(tmp_path.iterdir())


def test_an_init_estimator_stays_through_a_warm_start_and_can_be_searched():
    model = GradientBoostingClassifier(init=LogisticRegression(), n_estimators=3, warm_start=True).fit(X, Y)
    first = model.init_
    model.set_params(n_estimators=6).fit(X, Y)
    whole = GradientBoostingClassifier(init=LogisticRegression(), n_estimators=6).fit(X, Y)
    assert model.init_ is first
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-3)
    assert GridSearchCV(whole, {"init__C": [1e-9, 1]}, cv=2).fit(X, Y).best_params_ == {"init__C": 1}


@pytest.mark.parametrize(
    ("init", "y", "arguments", "message"),
    [
        (LogisticRegression, Y, {}, "init must be"),
        (LogisticRegression(), Y, {"offset": Y * 0.0}, "only one of them"),
        (KNeighborsClassifier(), Y, {"sample_weight": Y + 0.5}, "does not support sample weights"),
        (LogisticRegression(), np.array(["a", "b"])[Y], {}, "init depends on which"),
        (FrozenEstimator(LogisticRegression().fit(X, Y + 1)), Y, {}, "init has the classes"),
    ],
)
def test_an_init_that_cannot_serve_is_refused(init, y, arguments, message):
    with pytest.raises(InputError, match=message):
        GradientBoostingClassifier(init=init).fit(X, y, **arguments)


def descend(nodes, row):
    node = 0
    while nodes.children_left[node] >= 0:
        value = row[nodes.feature[node]]
        is_left = nodes.missing_go_to_left[node] if np.isnan(value) else value <= nodes.threshold[node]
        node = nodes.children_left[node] if is_left else nodes.children_right[node]
    return node


@pytest.mark.parametrize(
    ("y", "options"),
    [(Y, {}), (Y, {"positive": 0}), (Y, {"loss": "exponential"}), (THREE, {}), (Y, {"ccp_alpha": 1.0})],
)
def test_the_trees_add_up_to_the_decision_function(y, options):
    holed = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    model = GradientBoostingClassifier(n_estimators=4, init="zero", learning_rate=0.3, **options).fit(
        holed, y
    )
    leaves = model.apply(holed)
    total = np.zeros((len(y), model.n_trees_per_iteration_))
    for (i, k), tree in np.ndenumerate(model.estimators_):
        assert leaves[:40, i, k].tolist() == [descend(tree.tree_, row) for row in holed[:40]]
        assert tree.get_n_leaves() == len(set(leaves[:, i, k])) <= 2 ** tree.get_depth() <= 8
        total[:, k] += 0.3 * tree.predict(holed)
    assert_allclose(total.squeeze(), model.decision_function(holed), atol=1e-6)


def test_an_unseen_category_follows_most_rows():
    table = pd.DataFrame({"ward": np.where(X[:, 0] > 9, "rare", "common")})
    model = GradientBoostingClassifier(n_estimators=2).fit(table, Y)
    new, common, rare = model.apply(pd.DataFrame({"ward": ["new", "common", "rare"]}))
    assert (new == common).all() and (new != rare).all()
    assert np.isnan(model.estimators_[0, 0].tree_.threshold[0])


def test_out_of_bag_losses_are_near_scikit_learns_and_are_saved(tmp_path):
    options = {"n_estimators": 30, "subsample": 0.5, "random_state": 0}
    GradientBoostingClassifier(**options).fit(X, Y).save(tmp_path / "m.odds")
    ours = oddsmith.load(tmp_path / "m.odds")
    theirs = ensemble.GradientBoostingClassifier(**options).fit(X, Y)
    assert ours.oob_scores_.mean() == pytest.approx(theirs.oob_scores_.mean() / 2, rel=0.03)
    assert ours.oob_score_ == pytest.approx(log_loss(Y, ours.predict_proba(X)), rel=0.15)
    assert ours.oob_improvement_[:10].sum() == pytest.approx(theirs.oob_improvement_[:10].sum() / 2, rel=0.3)
    assert not hasattr(GradientBoostingClassifier(n_estimators=1).fit(X, Y), "oob_scores_")


def test_a_monitor_sees_each_round_and_changes_none():
    seen = []

    def monitor(i, model, arguments):
        seen.append((model.train_score_[i], model.oob_improvement_[i]))
        return i == 6 and arguments["y"] is Y

    options = {"subsample": 0.7, "random_state": 0}
    model = GradientBoostingClassifier(**options).fit(X, Y, monitor=monitor)
    twin = GradientBoostingClassifier(n_estimators=7, **options).fit(X, Y)
    assert_array_equal(model.predict_proba(X), twin.predict_proba(X))
    assert seen == list(zip(twin.train_score_, twin.oob_improvement_, strict=True))
    pickle.dumps(model)  # the function is not kept


def test_verbose_prints_the_losses_of_round_numbers(capsys):
    model = GradientBoostingClassifier(n_estimators=35, verbose=True).fit(X, Y)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [int(line[0]) for line in lines] == [*range(1, 11), 20, 30]
    assert float(lines[-1][1]) == pytest.approx(model.train_score_[29], abs=1e-4)


@pytest.mark.parametrize(
    "limit", [{"min_weight_fraction_leaf": 0.15}, {"min_impurity_decrease": 0.005}, {"ccp_alpha": 0.004}]
)
def test_a_limit_leaves_as_many_leaves_as_in_scikit_learn(limit):
    # Before release 1.9, scikit-learn measured the impurity on another scale by default.
    is_old = ensemble.GradientBoostingClassifier().criterion == "friedman_mse"
    sizes = [
        estimator(n_estimators=1, **options).fit(X, Y).estimators_[0, 0].get_n_leaves()
        for estimator, options in [
            (GradientBoostingClassifier, limit),
            (ensemble.GradientBoostingClassifier, limit | ({"criterion": "squared_error"} if is_old else {})),
            (GradientBoostingClassifier, {}),
        ]
    ]
    assert sizes[0] == sizes[1] < sizes[2]
