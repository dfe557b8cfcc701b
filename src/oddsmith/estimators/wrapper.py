"""`CalibratedClassifier`: calibrated probabilities from any scikit-learn classifier or pipeline."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from oddsmith.calibration.calibrator import Calibrator, warn_of_notes
from oddsmith.calibration.fitting import check_method, fit_calibration
from oddsmith.calibration.reading import check_columns, read_scores
from oddsmith.calibration.record import Calibration
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.event import check_event, is_event_unclear, put_event_last
from oddsmith.core.inputs import check_number, encode_labels
from oddsmith.core.progress import Progress, ProgressFunction, report, reporting_part, reporting_to
from oddsmith.core.splits import Fold
from oddsmith.data.duplicates import Duplicates, check_duplicates
from oddsmith.data.schema import TEXT_IDENTIFIER
from oddsmith.data.screening import CONSTANT, EMPTY
from oddsmith.errors import InputError, warn
from oddsmith.estimators import routing, third_party, training_rows
from oddsmith.estimators.routing import Estimator
from oddsmith.estimators.third_party import FitRows, Inputs, fit_clone, take_rows
from oddsmith.estimators.user_folds import CURE, is_splitter, read_folds
from oddsmith.model.link import check_threshold
from oddsmith.odds import to_class_codes
from oddsmith.training.folds import split_rows

_WHOLE_FIT_SHARE = 0.2  # of the progress, for the fit on all rows
_DEFAULT_N_FOLDS = 5
_HARMLESS = (None, CONSTANT, EMPTY, TEXT_IDENTIFIER)  # of the reasons for which Oddsmith would drop a column


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Calibrate any scikit-learn classifier or pipeline on its out-of-fold scores.

    The calibrator is fitted on `predict_proba` where the estimator has it, and otherwise on
    `decision_function`. The estimator that predicts is fitted on all rows. Without `groups`, duplicated rows
    are kept in the same fold.

    Parameters
    ----------
    estimator : classifier or pipeline
        It is cloned and fitted afresh. To calibrate a fitted one as it is, wrap it in scikit-learn's
        `FrozenEstimator`, and give `fit` rows that it has never seen.
    method : str, default="auto"
        The calibration method, as for `Calibrator`.
    cv : int, splitter or list of (train, test) indices, default=5
        The number of stratified folds, or your own splits. Those must respect `groups` and `time`, and test
        no row twice. Leave it out for a `FrozenEstimator`.
    positive : label, optional
        The event, of two classes: the one that `predict_risk` and `threshold` speak of. By default it is
        the estimator's own, or else the last label in sorted order. If that is text and not plainly the
        event, as "yes" is, `threshold` asks for `positive`.
    threshold : float, default=0.5
        `predict` gives the event where its probability is at least this. For two classes.
    duplicates : {"auto", "grouped", "independent"}, default="auto"
        Whether equal rows are copies of one row, which stay in one fold ("grouped"), or different cases
        that happen to be alike ("independent"). "auto" judges by the table.
    n_jobs : int, optional
        How many folds to fit at once, as in joblib.
    random_state : int, default=0
        The seed of the folds and of the choice of method.

    Attributes
    ----------
    estimator_ : classifier or pipeline
        The fitted estimator.
    calibrator_ : Calibrator
        The fitted map from its scores to probabilities.
    calibration_ : Calibration
        The method chosen, its map, and the comparison behind the choice.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    positive_ : label or None
        The event, if there are two classes.
    n_features_in_ : int
        That of the estimator, if it has one.
    feature_names_in_ : ndarray of shape (n_columns,)
        Those of the estimator, if it has them.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.svm import SVC
    >>> from oddsmith import CalibratedClassifier
    >>> X, y = make_classification(n_samples=200, random_state=0)
    >>> CalibratedClassifier(SVC()).fit(X, y).predict_proba(X).shape
    (200, 2)
    """

    def __init__(
        self,
        estimator: Estimator,
        method: str = "auto",
        *,
        cv: Any = _DEFAULT_N_FOLDS,
        positive: object = None,
        threshold: float = 0.5,
        duplicates: Duplicates = "auto",
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.positive = positive
        self.threshold = threshold
        self.duplicates = duplicates
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        progress: ProgressFunction | None = None,
    ) -> Self:
        """Fit the estimator, unless it is frozen, and the calibrator.

        Weights, groups and time reach the folds, the calibrator, and every part of the estimator whose
        `fit` takes them.

        Parameters
        ----------
        X : array-like
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_rows,)
            The class labels.
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights. A weight of zero equals an absent row.
        groups : array-like of shape (n_rows,), optional
            An id for rows that belong together, such as one patient's visits. They stay in the same fold.
        time : array-like of shape (n_rows,), optional
            Numbers, dates or ISO 8601 text. Each fold is then scored by a model fitted on earlier rows.
        counts : array-like of shape (n_rows,), optional
            For an aggregated table, the number of people that each row stands for.
        progress : callable, optional
            It is called with a `Progress` event before each fit of the estimator, and throughout the fit of
            an Oddsmith model, unless `n_jobs` fits the folds side by side. It can end the fit by raising an
            exception.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB()).fit([[k] for k in range(60)], [0] * 30 + [1] * 30)
        >>> model.classes_.tolist()
        [0, 1]
        """
        self._check_options()
        fitted = copy.copy(self)  # so that an interrupted fit leaves this estimator as it was
        with reporting_to(progress):
            fitted._fit(X, y, sample_weight, groups, time, counts)
        self.__dict__.update(vars(fitted))
        return self

    def _fit(
        self,
        X: Inputs,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        time: ArrayLike | None,
        counts: ArrayLike | None,
    ) -> None:
        rows = third_party.read_fit_rows(X, y, sample_weight, groups, time, counts)
        (X,) = indexable(X)
        positive = third_party.get_named_event(self)
        template = routing.clone_with_options(self.estimator, positive, self.duplicates)
        if self._is_frozen:
            training_rows.refuse_rows_of_inner_model(template, X, y)
        else:
            third_party.check_takes_weights(template, rows, "the weights reach only the calibration")
        with reporting_part("fitting", 0, _WHOLE_FIT_SHARE):
            estimator = template if self._is_frozen else fit_clone(template, X, rows)
        kind = self._choose_score_kind(estimator)
        sorted_classes = np.sort(estimator.classes_)
        classes, labels = encode_labels(rows.y, classes=put_event_last(sorted_classes, positive))
        rows = replace(rows, labels=labels)  # a frozen estimator may know classes that these rows lack
        self._check_classes(sorted_classes, kind)
        if self._is_frozen:
            scores = _predict_scores(estimator, take_rows(estimator, X, rows.rows), kind, classes)
        else:
            with reporting_part("folds", _WHOLE_FIT_SHARE, 1):
                scores, rows = self._score_out_of_fold(template, X, y, rows, classes, kind)
        report(Progress("calibration", 1.0))
        calibration = fit_calibration(scores, rows, kind=kind, method=self.method, seed=self.random_state)
        warn_of_notes(calibration, self.method)
        saved = SavedCalibrator(
            calibration,
            classes,
            self.method,
            self.random_state,
            is_event_first=bool(classes[0] != sorted_classes[0]),
            is_event_unclear=is_event_unclear(sorted_classes, positive),
        )
        self.calibrator_ = Calibrator.from_record(saved)
        self.estimator_ = estimator
        self.classes_ = sorted_classes
        self.positive_ = classes.tolist()[-1] if len(classes) == 2 else None
        self._sketched_rows = training_rows.sketch_rows(template, X, y, sample_weight, counts)
        self._warn_of_identifiers()
        self._columns = _get_column_names(X)

    def predict_proba(self, X: Inputs) -> Floats:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : array-like
            Rows as the estimator takes them. A dataframe's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB()).fit([[k] for k in range(60)], [0] * 30 + [1] * 30)
        >>> model.predict_proba([[5], [55]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        scores = self._predict_uncalibrated(X)
        return self.calibrator_.predict_proba(scores)

    def predict_risk(self, X: Inputs) -> Floats:
        """Predict the calibrated probability of the event, which is `positive_`.

        Parameters
        ----------
        X : array-like
            Rows as the estimator takes them. A dataframe's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_rows,)
            The risks.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB(), positive="fraud")
        >>> model = model.fit([[k] for k in range(60)], ["legit"] * 30 + ["fraud"] * 30)
        >>> model.predict_risk([[5], [55]]).round().tolist()
        [0.0, 1.0]
        """
        scores = self._predict_uncalibrated(X)
        return self.calibrator_.predict_risk(scores)

    def decision_function(self, X: Inputs) -> Floats:
        """Predict calibrated log odds.

        Parameters
        ----------
        X : array-like
            Rows as the estimator takes them. A dataframe's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log odds of the last of `classes_`, or with more than two classes their logits.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB()).fit([[k] for k in range(60)], [0] * 30 + [1] * 30)
        >>> (model.decision_function([[5], [55]]) > 0).tolist()
        [False, True]
        """
        scores = self._predict_uncalibrated(X)
        return self.calibrator_.decision_function(scores)

    def predict(self, X: Inputs) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : array-like
            Rows as the estimator takes them. A dataframe's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_rows,)
            The event where its probability is at least `threshold`, or the likeliest of more classes.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB()).fit([[k] for k in range(60)], [0] * 30 + [1] * 30)
        >>> model.predict([[5], [55]]).tolist()
        [0, 1]
        """
        probabilities = self.predict_proba(X)
        self._check_threshold(self.classes_)  # it may have been set since the fit
        return self._reorder(self.classes_)[to_class_codes(self._reorder(probabilities), self.threshold)]

    @available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), "predict_proba"))
    def uncalibrated_proba(self, X: Inputs) -> Floats:
        """Give the estimator's own probabilities, if it has `predict_proba`.

        Parameters
        ----------
        X : array-like
            Rows as the estimator takes them. A dataframe's columns may be in any order.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities before calibration, in the order of `classes_`.

        Examples
        --------
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from oddsmith import CalibratedClassifier
        >>> model = CalibratedClassifier(GaussianNB()).fit([[k] for k in range(60)], [0] * 30 + [1] * 30)
        >>> model.uncalibrated_proba([[5], [55]]).shape
        (2, 2)
        """
        probabilities = self._predict_uncalibrated(X)
        if probabilities.ndim == 1:
            return self._reorder(np.column_stack([1 - probabilities, probabilities]))
        return probabilities

    @property
    def calibration_(self) -> Calibration:
        """The method chosen, its map, and the comparison behind the choice."""
        return self.calibrator_.calibration_

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the estimator was fitted on."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns that the estimator was fitted on."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), input_tags=get_tags(self.estimator).input_tags)

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _warn_of_identifiers(self) -> None:
        """Oddsmith's own models leave out ids and row counters, but a foreign one is given every column."""
        parts = routing.list_parts(self.estimator)
        may_drop = any(isinstance(part, ColumnTransformer) or hasattr(part, "column_types") for part in parts)
        if self._sketched_rows is None or self._is_frozen or may_drop:
            return
        columns = self._sketched_rows.schema.columns
        shown = [
            f"{column.name!r} ({column.dropped})" for column in columns if column.dropped not in _HARMLESS
        ]
        if shown:
            warn(
                f"X holds {', '.join(shown)}; if the estimator learns from that, it will fail on new rows, "
                "so leave it out"
            )

    def _reorder(self, by_class: Array) -> Array:
        """Turn the last axis from the order of `classes_` to the one with the event last, or back."""
        return by_class[..., ::-1] if self.positive_ == self.classes_[0] else by_class

    def _check_threshold(self, classes: Array) -> None:
        check_threshold(self.threshold, len(classes))
        if self.threshold != 0.5:
            check_event(classes, third_party.get_named_event(self), "threshold")

    def _check_options(self) -> None:
        check_duplicates(self.duplicates)
        check_method("log_odds", self.method)
        if isinstance(self.cv, str):
            raise InputError(f"cv={self.cv!r} is not an option; wrap a fitted estimator in FrozenEstimator")
        if not is_splitter(self.cv):
            check_number("cv", self.cv, 2, whole=True)
        check_number("threshold", self.threshold, 0, 1)
        check_number("random_state", self.random_state, 0, whole=True)
        if self._is_frozen and not (isinstance(self.cv, Integral) and self.cv == _DEFAULT_N_FOLDS):
            raise InputError("a FrozenEstimator is not fitted in folds, so cv does not apply; leave it out")
        if not self._is_frozen and hasattr(self.estimator, "classes_"):
            warn(
                "the estimator is already fitted, but a copy of it is fitted afresh on these rows; to "
                "calibrate it as it is, pass sklearn.frozen.FrozenEstimator(estimator)"
            )

    def _check_classes(self, classes: Array, kind: str) -> None:
        self._check_threshold(classes)
        if len(classes) == 2 or kind != "score":
            return
        inner: Estimator = getattr(self.estimator, "estimator", self.estimator)
        options = inner.get_params() | self.estimator.get_params()
        if "ovo" in [value for name, value in options.items() if name.endswith("decision_function_shape")]:
            raise InputError('decision_function_shape="ovo" scores pairs of classes; use "ovr"')

    def _choose_score_kind(self, estimator: Estimator) -> Literal["probability", "score"]:
        if hasattr(estimator, "predict_proba"):
            return "probability"
        if not hasattr(estimator, "decision_function") or not hasattr(estimator, "classes_"):
            raise InputError(
                f"{type(estimator).__name__} gives no scores to calibrate; "
                "use a classifier with predict_proba or decision_function"
            )
        check_method("score", self.method)
        return "score"

    def _score_out_of_fold(
        self, template: Estimator, X: Inputs, y: ArrayLike, rows: FitRows, classes: Array, kind: str
    ) -> tuple[Floats, FitRows]:
        """The out-of-fold scores, and the rows that they belong to."""
        copies = third_party.find_copies(X, rows, self.duplicates).groups
        grouped = rows if copies is None else replace(rows, groups=copies)
        if is_splitter(self.cv):
            folds = read_folds("cv", self.cv, X, y, rows, copies)
        else:
            folds = split_rows(grouped, classes, int(self.cv), self.random_state)
        tested = np.concatenate([fold.test for fold in folds])
        if np.bincount(tested).max() > 1:
            raise InputError(f"cv must test no row twice; {CURE}")
        jobs = (
            delayed(_fit_and_score)(template, X, rows, fold, k, len(folds), kind, classes)
            for k, fold in enumerate(folds)
        )
        return np.concatenate(Parallel(self.n_jobs)(jobs)), grouped.take(tested)

    def _predict_uncalibrated(self, X: Inputs) -> Floats:
        check_is_fitted(self)
        # Put a frame's columns in the order of the fit. If it lacks some, the estimator may not need them.
        columns = _get_column_names(X)
        if self._columns and columns != self._columns and set(self._columns) <= set(columns):
            X = X[self._columns]
        return _predict_scores(self.estimator_, X, self.calibration_.kind, self._reorder(self.classes_))


def _get_column_names(X: Inputs) -> list[Hashable]:
    """Those of a pandas or polars frame. Anything else has none."""
    return list(X.columns) if hasattr(X, "dtypes") and hasattr(X, "columns") else []


def _fit_and_score(
    estimator: Estimator,
    X: Inputs,
    rows: FitRows,
    fold: Fold,
    k: int,
    n_folds: int,
    kind: str,
    classes: Array,
) -> Floats:
    with reporting_part("fitting", k / n_folds, (k + 1) / n_folds, fold=k):
        fitted = fit_clone(estimator, X, rows.take(fold.train))
    tested = take_rows(estimator, X, rows.rows[fold.test], rows.rows[fold.train])
    return _predict_scores(fitted, tested, kind, classes)


def _predict_scores(estimator: Estimator, X: Inputs, kind: str, classes: Array) -> Floats:
    """The estimator's output in the order of `classes`. One score is for the last."""
    score = estimator.predict_proba if kind == "probability" else estimator.decision_function
    output = np.asarray(score(X))
    order = encode_labels(classes, classes=np.asarray(estimator.classes_))[1]
    if output.shape[1:] == order.shape:
        output = output[:, order]
    elif order[0] == 1:  # one score, for the first of `classes`
        output = -output
    scores = read_scores(output, kind)
    check_columns(scores, estimator.classes_)
    return scores
