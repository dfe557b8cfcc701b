"""`GradientBoostingClassifier` does exactly what it is told."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from oddsmith import GradientBoostingClassifier, InputError

pytestmark = pytest.mark.filterwarnings("error", "ignore:possible leak")

KINDS = [
    (2, {}),
    (2, {"loss": "exponential"}),
    (3, {}),
    (3, {"multiclass": "ovr"}),
    (3, {"multiclass": "ovr", "loss": "exponential"}),
]


def booster(**options):
    return GradientBoostingClassifier(**{"random_state": 0, **options})


def leaf_sizes(model, X):
    """The rows in each leaf of each tree, found from the steps that the rows take."""
    steps = np.diff(list(model.staged_decision_function(X)), axis=0)
    return [np.unique(step.round(9), return_counts=True)[1] for step in steps]


def test_the_published_example():
    X, y = make_classification(n_samples=200, n_features=5, random_state=42)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=42)
    assert (
        booster(n_estimators=100, learning_rate=0.1, max_depth=3).fit(X, y).predict(X_test) == y_test
    ).sum() >= 50


@pytest.mark.parametrize(("classes", "options"), KINDS)
def test_with_no_trees_a_model_predicts_the_base_rates(classes, options):
    X, y = np.arange(100.0)[:, None], np.minimum(np.arange(100) % 5, classes - 1)
    model = booster(n_estimators=0, **options).fit(X, y)
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / 100)
    if classes == 2:
        assert_allclose(model.decision_function(X), np.log(4) / (2 if options else 1))


def test_a_first_round_worked_by_hand():
    X, y = np.repeat([[0], [1]], 10, axis=0), np.r_[[1] * 2, [0] * 8, [1] * 8, [0] * 2]
    newton = (0.8 - 0.5) / (0.5 * 0.5)
    assert_allclose(booster(n_estimators=1).fit(X, y).decision_function([[0], [1]]), [-0.12, 0.12], rtol=1e-6)
    shrunk = booster(n_estimators=1, l2_regularization=2.5).fit(X, y).decision_function([[1]])
    assert_allclose(shrunk, 0.1 * newton / 2, rtol=1e-6)


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
@pytest.mark.parametrize("weighted", [False, True])
def test_stumps_on_one_flag_step_as_scikit_learns_do(loss, weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(500, 1))
    y, weights = rng.random(500) < 0.2 + 0.5 * X[:, 0], rng.exponential(size=500) if weighted else None
    ours = booster(loss=loss, n_estimators=20).fit(X, y, weights)
    theirs = ensemble.GradientBoostingClassifier(loss=loss, n_estimators=20).fit(X, y, weights)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("classes", "loss"), [(2, "log_loss"), (2, "exponential"), (4, "log_loss")])
def test_it_is_as_good_as_scikit_learns(classes, loss):
    X, y = make_classification(6000, 8, n_informative=5, n_classes=classes, flip_y=0.1, random_state=0)
    ours, theirs = (
        kind(loss=loss, n_estimators=60, random_state=0).fit(X[:1000], y[:1000]).predict_proba(X[1000:])
        for kind in (GradientBoostingClassifier, ensemble.GradientBoostingClassifier)
    )
    assert log_loss(y[1000:], ours) < 1.03 * log_loss(y[1000:], theirs)
    assert np.abs(ours - theirs).mean() < (0.04 if classes == 2 else 0.07)  # its steps are (K − 1)/K of ours


def test_shared_options_have_scikit_learns_defaults():
    ours, theirs = (
        GradientBoostingClassifier().get_params(),
        ensemble.GradientBoostingClassifier().get_params(),
    )
    assert {name: ours[name] for name in theirs.keys() & ours}.items() <= theirs.items()


def test_deviance_is_the_log_loss(simple):
    X, y = simple()
    assert_array_equal(
        booster(loss="deviance").fit(X, y).predict_proba(X), booster().fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize(("classes", "options"), KINDS)
@pytest.mark.parametrize("rate", [0.1, 3])
def test_a_round_on_all_rows_never_raises_the_training_loss(mixed, classes, options, rate):
    model = booster(learning_rate=rate, n_estimators=40, **options).fit(*mixed(classes=classes))
    assert len(model.train_score_) == 40 and (np.diff(model.train_score_) <= 1e-7).all()


@pytest.mark.parametrize(("classes", "options"), KINDS)
def test_each_stage_is_the_model_of_that_many_rounds(mixed, classes, options):
    X, y = mixed(classes=classes)
    model, short = (booster(n_estimators=rounds, **options).fit(X, y) for rounds in (9, 4))
    for method in "decision_function", "predict_proba", "predict":
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 9
        assert_allclose(stages[3], getattr(short, method)(X), atol=1e-12)
        assert_allclose(stages[-1], getattr(model, method)(X), atol=1e-12)


def test_the_stages_follow_an_update(simple):
    X, y = simple()
    model = booster(n_estimators=5).fit(X, y).with_prevalence(0.1)
    assert_allclose(list(model.staged_decision_function(X))[-1], model.decision_function(X))


def test_one_against_the_rest_is_a_binary_model_for_each_class(simple):
    X, _ = simple()
    y = np.digitize(X[:, 0] + X[:, 1] ** 2 + np.random.default_rng(1).normal(size=400), [0, 1.5])
    each = np.column_stack([booster(n_estimators=5).fit(X, y == k).predict_proba(X)[:, 1] for k in range(3)])
    together = booster(n_estimators=5, multiclass="ovr").fit(X, y).predict_proba(X)
    assert_allclose(together, each / each.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(("least", "rows"), [(2, 2), (7, 7), (40, 40), (0.1, 100), (500, 500)])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_leaf_has_fewer_rows_than_asked(simple, least, rows, weighted):
    X, y = simple(1000)
    weights = np.random.default_rng(0).lognormal(0, 2, 1000) if weighted else None
    model = booster(min_samples_leaf=least, max_depth=6, learning_rate=0.3, n_estimators=40).fit(
        X, y, weights
    )
    assert min(sizes.min() for sizes in leaf_sizes(model, X)) >= rows


@pytest.mark.parametrize("least", [5, 20, 100])
def test_a_leaf_may_have_exactly_as_few_rows_as_asked(least):
    X, y = np.arange(200)[:, None], np.arange(200) < least
    assert booster(min_samples_leaf=least, max_depth=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        ({"max_depth": 1}, 2),
        ({}, 8),
        ({"max_leaf_nodes": 5}, 5),
        ({"max_leaf_nodes": 8}, 8),
        ({"max_leaf_nodes": 21, "max_depth": None}, 21),
        ({"min_samples_split": 1000}, 2),
        ({"min_samples_split": 1001}, 1),
    ],
)
def test_limits_on_a_trees_size(simple, options, leaves):
    model = booster(n_estimators=10, **options).fit(*simple(1000))
    assert model.model_.ensemble.trees.table[:, 0].max() + 1 == leaves


def test_a_tree_without_limits_fits_every_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 6)), rng.integers(2, size=3000)
    assert booster(n_estimators=1, max_depth=None, learning_rate=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"subsample": 0.5},
        {"subsample": 0.3, "sampling": "gradient"},
        *({"max_features": share} for share in (1, 0.5, "sqrt", "log2")),
    ],
)
def test_sampling_follows_the_seed_and_costs_little(simple, options):
    (X, y), (X_new, y_new) = simple(5000), simple(5000, 1)
    first, again, other = (
        booster(**options, random_state=s).fit(X, y).predict_proba(X_new) for s in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01
    assert log_loss(y_new, first) < 1.05 * log_loss(y_new, booster().fit(X, y).predict_proba(X_new))


def test_one_column_a_node_is_drawn_evenly():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = booster(max_features=1, max_depth=1, n_estimators=400, learning_rate=1e-3).fit(X, X[:, 0] > 0)
    assert_allclose(np.bincount(model.model_.ensemble.trees.splits[:, 0]), 100, atol=30)


def test_without_sampling_the_seed_hardly_matters(simple):
    X, y = simple()
    first, other = (booster(random_state=seed).fit(X, y).predict_proba(X) for seed in (1, 2))
    assert np.abs(first - other).mean() < 0.01


def test_early_stopping_keeps_the_best_round(simple):
    (X, y), held_out = simple(), simple(2000, 1)
    whole = booster(n_estimators=300).fit(X, y, validation=held_out)
    stopped = booster(n_estimators=300, n_iter_no_change=15, tol=0).fit(X, y, validation=held_out)
    losses = whole.learning_curve_["held_out_loss"]
    assert whole.n_estimators_ == 300 and stopped.n_estimators_ == losses.argmin() + 1
    assert log_loss(held_out[1], stopped.predict_proba(held_out[0])) == pytest.approx(losses.min(), rel=1e-5)


def test_early_stopping_can_hold_out_rows_of_its_own(simple):
    rounds = [
        booster(n_estimators=500, n_iter_no_change=5, validation_fraction=0.3, tol=tol)
        .fit(*simple(2000))
        .n_estimators_
        for tol in (0, 0.05)
    ]
    assert 0 < rounds[1] < rounds[0] < 200


def test_validation_rows_teach_the_model_nothing(mixed):
    (X, y), (X_held, y_held) = mixed(), mixed(seed=1)
    first, second = (booster().fit(X, y, validation=(X_held, labels)) for labels in (y_held, 0 * y_held))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert_allclose(first.model_.prevalence, second.model_.prevalence)


def test_balanced_class_weights_ignore_validation_rows(simple):
    X, y = simple()
    model = booster(n_estimators=0, class_weight="balanced").fit(X, y, validation=(X, 0 * y))
    assert_allclose(model.predict_proba(X), 0.5)


def test_the_learning_curve_is_the_weighted_loss_of_each_stage(simple):
    (X, y), (X_held, y_held), weights = simple(), simple(seed=1), np.arange(400.0) % 4
    model = booster(n_estimators=8).fit(X, y, weights, validation=(X_held, y_held, weights))
    assert model.learning_curve_["round"].tolist() == list(range(1, 9))
    for name, rows, labels in ("training_loss", X, y), ("held_out_loss", X_held, y_held):
        losses = [log_loss(labels, p, sample_weight=weights) for p in model.staged_predict_proba(rows)]
        assert_allclose(model.learning_curve_[name], losses, rtol=1e-5)


@pytest.mark.parametrize(("classes", "options"), [*KINDS, (2, {"subsample": 0.5, "max_features": 0.5})])
def test_a_warm_start_carries_on_as_if_never_stopped(mixed, classes, options):
    X, y = mixed(classes=classes)
    whole = booster(n_estimators=12, **options).fit(X, y)
    resumed = (
        booster(n_estimators=5, warm_start=True, **options).fit(X, y).set_params(n_estimators=12).fit(X, y)
    )
    assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(resumed.train_score_, whole.train_score_)


def test_a_warm_start_on_new_rows_keeps_what_the_old_trees_mean(mixed):
    (X, y), (X_new, y_new) = mixed(), mixed(seed=1)
    X = X.drop(columns="town").assign(ward=np.where(y == y[0], "east", ["north", "south"] * (len(y) // 2)))
    model = booster(n_estimators=20, warm_start=True).fit(X, y)
    before = model.predict_proba(X)
    model.set_params(n_estimators=30).fit(X_new.assign(ward="north"), y_new)
    assert_allclose(list(model.staged_predict_proba(X))[19], before, atol=1e-12)


def test_a_warm_start_on_new_rows_refuses_to_change_target_encodings(mixed):
    model = booster(n_estimators=5, warm_start=True).fit(*mixed())
    with pytest.raises(InputError, match=r"warm_start .* 'town'"):
        model.set_params(n_estimators=9).fit(*mixed(seed=1))
    assert model.n_estimators_ == 5


@pytest.mark.parametrize(
    "change",
    [{"n_estimators": 3}, {"loss": "exponential"}, {"multiclass": "ovr"}, {"special_values": {0: [-9]}}],
)
def test_a_warm_start_refuses_what_it_cannot_do(simple, change):
    X, y = simple()
    y = y + (X[:, 1] > 1) if "multiclass" in change else y
    model = booster(n_estimators=5, warm_start=True).fit(X, y)
    with pytest.raises(InputError, match="warm_start"):
        model.set_params(**change).fit(X, y)


def test_a_warm_start_cannot_drop_the_offset(simple):
    model = booster(n_estimators=5, warm_start=True).fit(*simple(), offset=np.arange(400.0))
    with pytest.raises(InputError, match="offset"):
        model.set_params(n_estimators=9).fit(*simple())


def test_a_warm_start_cannot_add_a_constraint_that_old_trees_break(simple):
    model = booster(n_estimators=5, warm_start=True).fit(*simple())
    with pytest.raises(InputError, match="warm_start"):
        model.set_params(n_estimators=9, monotonic_cst=[-1, 0]).fit(*simple())


@pytest.mark.parametrize("spread", [0, 2, 8])
def test_the_base_score_makes_up_for_the_offset(simple, spread):
    X, y = simple()
    offset = 3 + spread * X[:, 1]
    model = booster(n_estimators=0).fit(X, y, offset=offset)
    assert model.predict_proba(X, offset)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)


def test_scores_are_on_the_losss_own_scale(simple):
    X, y = simple()
    logistic, exponential = (booster(loss=loss).fit(X, y) for loss in ("log_loss", "exponential"))
    assert_allclose(logit(logistic.predict_proba(X)[:, 1]), logistic.decision_function(X), atol=1e-9)
    assert_allclose(exponential.predict_proba(X)[:, 1], expit(2 * exponential.decision_function(X)))
