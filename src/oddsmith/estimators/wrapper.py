"""`CalibratedClassifier`: honest probabilities from any scikit-learn classifier or pipeline."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _num_samples, check_is_fitted, column_or_1d, has_fit_parameter

from oddsmith import odds
from oddsmith.calibration.calibrator import (
    Calibrator,
    SavedCalibrator,
    check_columns,
    read_scores,
    warn_of_notes,
)
from oddsmith.calibration.fitting import check_method, fit_map
from oddsmith.calibration.record import Calibration
from oddsmith.errors import InputError, warn
from oddsmith.inputs import Array, Floats, as_vector, as_weights, check_number, encode_labels
from oddsmith.splits import Fold, group_codes, make_folds, time_ranks


class _Rows(NamedTuple):
    """What is known of each row besides X. The last three are named as `fit` methods name them."""

    numbers: Array
    y: Array
    sample_weight: Floats | None
    groups: Array | None
    time: Array | None

    def take(self, chosen: Array) -> "_Rows":
        numbers, y, *rest = self
        return _Rows(numbers[chosen], y[chosen], *(None if part is None else part[chosen] for part in rest))


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Calibrate `estimator` on its out-of-fold scores from `cv` folds, then refit it on all rows.

    Wrap a fitted estimator in scikit-learn's `FrozenEstimator` to leave it as it is; `fit` then takes
    a calibration set that it has never seen. The input to the calibrator is `predict_proba` where there
    is one, and otherwise `decision_function`. `method` is as for `Calibrator`. `predict` is positive where
    p ≥ `threshold`, or among more classes gives the likeliest.

    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.svm import SVC
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> CalibratedClassifier(SVC()).fit(X, y).predict_proba(X).shape
    (569, 2)
    """

    def __init__(
        self,
        estimator: Any,
        method: str = "auto",
        *,
        cv: int = 5,
        threshold: float = 0.5,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.estimator, self.method, self.cv = estimator, method, cv
        self.threshold, self.n_jobs, self.random_state = threshold, n_jobs, random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> Self:
        """Weights, `groups` and `time` reach the folds, the calibrator and each step whose `fit` takes them."""
        self._check_options()
        (X,) = indexable(X)
        rows = _checked_rows(X, y, sample_weight, groups, time)
        frozen = isinstance(self.estimator, FrozenEstimator)
        encode_labels(rows.y)  # labels that no classifier can use get our message, not the estimator's
        estimator = self.estimator if frozen else _fit_clone(self.estimator, X, rows)
        kind = self._kind(estimator)
        classes, labels = encode_labels(rows.y, classes=np.sort(estimator.classes_))
        self._check_classes(classes, kind)
        if frozen:
            scores = _scores(estimator, _part(estimator, X, rows.numbers), kind)
        else:
            tested, scores = self._out_of_fold(X, rows, labels, classes, kind)
            rows, labels = rows.take(tested), labels[tested]
        calibration = fit_map(
            scores,
            labels,
            rows.sample_weight,
            kind=kind,
            method=self.method,
            groups=rows.groups,
            time=rows.time,
            seed=self.random_state,
        )
        warn_of_notes(calibration, self.method)
        self.estimator_, self.classes_ = estimator, classes
        self.calibrator_ = Calibrator.from_record(
            SavedCalibrator(calibration, classes, self.method, self.random_state)
        )
        return self

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes) calibrated probabilities, with columns as in `classes_`."""
        scores = self._scores(X)
        return self.calibrator_.predict_proba(scores)

    def decision_function(self, X: Any) -> Floats:
        """The calibrated log odds, or (rows, classes) logits."""
        scores = self._scores(X)
        return self.calibrator_.decision_function(scores)

    def predict(self, X: Any) -> Array:
        p = self.predict_proba(X)
        chosen = odds.classify(p[:, 1], self.threshold) if p.shape[1] == 2 else p.argmax(axis=1)
        return self.classes_[chosen.astype(np.intp)]

    @available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), "predict_proba"))
    def uncalibrated_proba(self, X: Any) -> Floats:
        """The estimator's own probabilities."""
        p = self._scores(X)
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p

    @property
    def calibration_(self) -> Calibration:
        """The map, the method chosen, the comparison of methods and the notes."""
        return self.calibrator_.calibration_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        return replace(super().__sklearn_tags__(), input_tags=get_tags(self.estimator).input_tags)

    def _check_options(self) -> None:
        check_method("log_odds", self.method)
        check_number("cv", self.cv, 2, whole=True)
        check_number("threshold", self.threshold, 0, 1)
        check_number("random_state", self.random_state, 0, whole=True)
        if not isinstance(self.estimator, FrozenEstimator) and hasattr(self.estimator, "classes_"):
            warn(
                "the estimator is already fitted, but a copy of it is fitted afresh on these rows; to "
                "calibrate it as it is, pass sklearn.frozen.FrozenEstimator(estimator)"
            )

    def _check_classes(self, classes: Array, kind: str) -> None:
        if len(classes) == 2:
            return
        if self.threshold != 0.5:
            raise InputError(f"threshold is for two classes, but y has {len(classes)}; use a Policy instead")
        options = (
            getattr(self.estimator, "estimator", self.estimator).get_params() | self.estimator.get_params()
        )
        shapes = [value for name, value in options.items() if name.endswith("decision_function_shape")]
        if kind == "score" and "ovo" in shapes:
            raise InputError('decision_function_shape="ovo" scores pairs of classes; use "ovr"')

    def _kind(self, estimator: Any) -> str:
        if hasattr(estimator, "predict_proba"):
            return "probability"
        if not hasattr(estimator, "decision_function") or not hasattr(estimator, "classes_"):
            raise InputError(
                f"{type(estimator).__name__} gives no scores to calibrate; "
                "use a classifier with predict_proba or decision_function"
            )
        check_method("score", self.method)
        return "score"

    def _out_of_fold(
        self, X: Any, rows: _Rows, labels: Array, classes: Array, kind: str
    ) -> tuple[Array, Floats]:
        """The rows that the folds test, and their scores."""
        if rows.sample_weight is not None and not _takes_weights(self.estimator):
            warn("the estimator's fit takes no sample_weight, so the weights reach only the calibration")
        folds = make_folds(
            labels, self.cv, groups=rows.groups, time=rows.time, seed=self.random_state, classes=classes
        )
        jobs = (delayed(_fold_scores)(self.estimator, X, rows, fold, kind) for fold in folds)
        return np.concatenate([fold.test for fold in folds]), np.concatenate(Parallel(self.n_jobs)(jobs))

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        return _scores(self.estimator_, X, self.calibration_.kind)


def _checked_rows(X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> _Rows:
    """The rows that have weight."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    count = _num_samples(X)
    if getattr(y, "shape", ())[1:] == (1,):
        y = column_or_1d(y, warn=True)
    y, weights = as_vector(y, "y", count), as_weights(sample_weight, count) if count else None
    rows = _Rows(np.arange(count), y, weights, group_codes(groups, count), time_ranks(time, count))
    return rows if weights is None else rows.take(np.flatnonzero(weights))


def _part(estimator: Any, X: Any, rows: Array, fitted_on: Array | None = None) -> Any:
    """Some rows of X. A precomputed kernel also keeps only the columns of the rows `fitted_on`."""
    if len(rows) < _num_samples(X):
        X = _safe_indexing(X, rows)
    if fitted_on is not None and get_tags(estimator).input_tags.pairwise:
        return _safe_indexing(X, fitted_on, axis=1)
    return X


def _fit_clone(estimator: Any, X: Any, rows: _Rows) -> Any:
    extras = {name: getattr(rows, name) for name in ("sample_weight", "groups", "time")}
    arguments = _fit_arguments(
        estimator, {name: value for name, value in extras.items() if value is not None}
    )
    with config_context(enable_metadata_routing=False):  # the arguments are already addressed step by step
        return clone(estimator).fit(_part(estimator, X, rows.numbers, rows.numbers), rows.y, **arguments)


def _fold_scores(estimator: Any, X: Any, rows: _Rows, fold: Fold, kind: str) -> Floats:
    fitted = _fit_clone(estimator, X, rows.take(fold.train))
    return _scores(fitted, _part(estimator, X, rows.numbers[fold.test], rows.numbers[fold.train]), kind)


def _scores(estimator: Any, X: Any, kind: str) -> Floats:
    """The estimator's output, with the classes in sorted order."""
    output = np.asarray(
        estimator.predict_proba(X) if kind == "probability" else estimator.decision_function(X)
    )
    order = np.argsort(estimator.classes_)
    if output.shape[1:] == order.shape:
        output = output[:, order]
    elif order[0] == 1:
        output = -output
    scores = read_scores(output, kind)
    check_columns(scores, estimator.classes_)
    return scores


def _fit_arguments(estimator: Any, extras: dict[str, Array]) -> dict[str, Array]:
    """Address `extras` to each part of a pipeline or a search whose `fit` takes them."""
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": value
            for name, step in estimator.steps
            for key, value in _fit_arguments(step, extras).items()
        }
    own = {name: value for name, value in extras.items() if has_fit_parameter(estimator, name)}
    if not (hasattr(estimator, "refit") and hasattr(estimator, "estimator")):
        return own
    # A search splits by `groups` and hands everything else on.
    return _fit_arguments(estimator.estimator, extras) | {k: v for k, v in extras.items() if k == "groups"}


def _takes_weights(estimator: Any) -> bool:
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return bool(_fit_arguments(estimator, {"sample_weight": np.ones(0)}))
