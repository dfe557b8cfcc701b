"""`Calibrator`: calibrated probabilities from any model's scores, as plain arrays."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.calibration.fitting import check_method, fit_calibration
from oddsmith.calibration.logits import replace_infinities, to_class_probabilities
from oddsmith.calibration.protocol import EstimatorProtocol
from oddsmith.calibration.reading import (
    check_columns,
    order_columns,
    read_followed,
    read_labelled,
    read_scores,
)
from oddsmith.calibration.record import Calibration, invert
from oddsmith.calibration.routing import MetadataRoutingMixin
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.censoring import CensoringLike, check_horizon
from oddsmith.core.event import ask_for_event, is_event_unclear
from oddsmith.core.follow_up import FollowUpLike
from oddsmith.core.inputs import (
    as_probabilities,
    as_vector,
    as_weights,
    check_number,
    check_same_index,
)
from oddsmith.core.onnx import require_onnx
from oddsmith.core.outcomes import expand_people
from oddsmith.core.results import Estimate, ResultTable
from oddsmith.core.storage import PathLike, write
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.errors import InputError, warn
from oddsmith.odds import ScalarOrArray, to_class_codes, to_probability

_SHAPE_NOTES = ("heavy_tails", "clumps", "not_sigmoid")  # the ways in which Platt's sigmoid can fail to fit


class NotFittedError(InputError, AttributeError):
    """A calibrator was asked for a result that it does not have."""


class Calibrator(EstimatorProtocol, MetadataRoutingMixin):
    """Turn any model's scores into calibrated probabilities.

    Fit it on rows that the scoring model was not trained on, such as a held-out set or out-of-fold scores.

    Parameters
    ----------
    kind : {"score", "log_odds", "probability"}
        What the input is. It is never guessed. "score" is any scale, such as an SVM's margin or a rating.
        "log_odds" also covers logits and log probabilities, which may be −inf outside a row's top k. A
        "probability" is converted to log odds before calibration.
    method : str, default="auto"
        The form of the calibration.

        - "auto": the simplest method that cross-validation on the calibration rows supports.
        - "none": no change. It is not possible with ``kind="score"``.
        - "temperature": σ(s / T) (Guo, Pleiss, Sun and Weinberger, 2017).
        - "platt": σ(a·s + b) (Platt, 1999).
        - "beta": σ(a·log p − b·log(1 − p) + c) (Kull, Silva Filho and Flach, 2017).
        - "spline": a smooth, strictly monotone curve.
        - "isotonic": the best rising step function.
        - "venn_abers": two isotonic fits, which also give an interval (Vovk, Petej and Fedorova, 2015).
        - "matrix": structured matrix scaling, for classes that are confused with each other.

        With more than two classes, "platt", "beta", "isotonic" and "venn_abers" fit each class against the
        rest, and the results are normalised to sum to 1.
    random_state : int, default=0
        The seed of the folds that "auto" uses.
    positive : label, optional
        The event: the one of two classes that a vector of scores, `predict_risk` and `score_for` speak of.
        By default it is the last of the sorted labels. If their wording does not bear that out, those two
        methods ask for `positive`.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith import Calibrator
    >>> margins = np.linspace(-2, 2, 200)
    >>> y = np.arange(200) % 10 < np.arange(200) / 20
    >>> calibrator = Calibrator(kind="score", method="platt").fit(margins, y)
    >>> calibrator.predict_proba([1.0]).round(1)
    array([[0.2, 0.8]])
    """

    _record: SavedCalibrator | None = None

    def __init__(
        self, kind: str, method: str = "auto", random_state: int = 0, positive: object = None
    ) -> None:
        self.kind = kind
        self.method = method
        self.random_state = random_state
        self.positive = positive

    def fit(
        self,
        scores: ArrayLike,
        y: ArrayLike | FollowUpLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        horizon: float | None = None,
        cause: object = None,
        censoring: CensoringLike = None,
    ) -> Self:
        """Fit the calibration, and warn of assumptions that the rows contradict.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            Scores of this calibrator's `kind`: a vector for the event, or a column for each class in sorted
            order. A data frame whose columns are named by the labels is read by name.
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights. A row of weight zero is left out.
        groups : array-like of shape (n_rows,), optional
            An id for rows that belong together, such as one patient's visits. They stay in the same fold
            of "auto", and Platt's intervals allow for them.
        time : array-like of shape (n_rows,), optional
            Numbers, dates or their text. With them, "auto" tests each method only on rows later than it
            was fitted on. With `horizon` they are instead a column that censoring may depend on.
        counts : array-like of shape (n_rows,), optional
            For an aggregated table, the number of people that each row stands for.
        classes : array-like of shape (n_classes,), optional
            The label of each column of `scores`, if they are not the sorted labels of `y`.
        horizon : float, optional
            For follow-up: the time by which an event counts. `y` is then a table of `event` and `duration`.
        cause : label, optional
            With `horizon`, which of several competing events counts, or "any".
        censoring : dataframe, dict of columns or "independent", optional
            With `horizon`, columns that censoring may depend on, besides the predictions. With "independent"
            it depends on nothing, and the weights are Kaplan-Meier's.

        Returns
        -------
        Calibrator
            This calibrator, fitted.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> round(calibrator.slope_, 1)
        2.1
        """
        check_method(self.kind, self.method)
        check_number("random_state", self.random_state, 0, whole=True)
        check_horizon(y, horizon, cause, censoring, positive=self.positive, classes=classes)
        metadata = {"sample_weight": sample_weight, "groups": groups, "time": time, "counts": counts}
        check_same_index(scores=scores, y=y, **metadata)
        if horizon is None:
            rows, columns = read_labelled(scores, y, self.kind, classes, self.positive, **metadata)
            source = None
        else:
            rows = read_followed(scores, y, self.kind, horizon, cause, censoring, **metadata)
            columns = rows.classes
            source = FileMetadata(horizon=float(horizon), cause=None if cause is None else str(cause))
        ordered = rows.classes
        rows = expand_people(rows, self.random_state)
        calibration = fit_calibration(
            rows.values, rows, kind=self.kind, method=self.method, seed=self.random_state
        )
        self._record = SavedCalibrator(
            calibration,
            ordered,
            self.method,
            self.random_state,
            source,
            is_event_first=len(ordered) == 2 and bool(ordered[1] < ordered[0]),
            is_event_unclear=classes is None and is_event_unclear(ordered, self.positive),
            columns=columns,
        )
        warn_of_notes(self.calibration_, self.method)
        return self

    def decision_function(self, scores: ArrayLike) -> Floats:
        """Compute calibrated log odds.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            New scores, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log odds of ``classes_[1]``, or else logits.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> calibrator.decision_function([1, 2]).round(1)
        array([-1.,  1.])
        """
        log_odds = self._compute_log_odds(scores)
        return -log_odds if self.record_.is_event_first else log_odds

    def predict_proba(self, scores: ArrayLike) -> Floats:
        """Compute calibrated probabilities.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            New scores, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probability of each class, in the order of `classes_`.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> calibrator.predict_proba([2]).round(2)
        array([[0.26, 0.74]])
        """
        return to_class_probabilities(self.decision_function(scores))

    def predict_risk(self, scores: ArrayLike) -> Floats:
        """Compute the calibrated probability of the event, for two classes.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, 2)
            New scores, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            The probability of `positive_`.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> y = ["legit", "legit", "legit", "fraud"] * 10 + ["legit", "fraud", "fraud", "fraud"] * 10
        >>> calibrator = Calibrator("score", "platt", positive="fraud").fit([1] * 40 + [2] * 40, y)
        >>> calibrator.predict_risk([2]).round(2)
        array([0.74])
        """
        self._check_event("predict_risk")
        return to_probability(self._compute_log_odds(scores))

    def uncalibrated_proba(self, scores: ArrayLike) -> Floats:
        """Convert the input to probabilities without calibrating it, for comparison.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            Log odds or probabilities, in the form that `fit` was given. ``kind="score"`` is an error.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probability of each class, in the order of `classes_`.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> calibrator = Calibrator("probability").fit([0.1, 0.1, 0.9] * 30, [0, 1, 1] * 30)
        >>> calibrator.uncalibrated_proba([0.1])
        array([[0.9, 0.1]])
        """
        if self.calibration_.kind == "score":
            raise InputError('kind="score" has no probabilities before calibration; use predict_proba')
        values = self._read(scores)
        if self.calibration_.kind == "log_odds":
            return self.record_.reorder(to_class_probabilities(values))
        return self.record_.reorder(np.column_stack([1 - values, values])) if values.ndim == 1 else values

    def predict(self, scores: ArrayLike) -> Array:
        """Predict the likeliest label. Of two classes, the event is predicted from a probability of 0.5.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            New scores, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> calibrator.predict([1, 2])
        array([0, 1])
        """
        codes = to_class_codes(to_class_probabilities(self._compute_log_odds(scores)))
        return self.record_.classes[codes]

    def score(self, scores: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy, as scikit-learn's classifiers do.

        It hardly depends on calibration, so give a search ``scoring="neg_log_loss"``.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            New scores, in the form that `fit` was given.
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights.

        Returns
        -------
        float
            The fraction of the rows for which `predict` is right.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> Calibrator("score", "platt").fit(scores, y).score(scores, y)
        0.75
        """
        check_same_index(scores=scores, y=y, sample_weight=sample_weight)
        predicted = self.predict(scores)
        is_right = predicted == as_vector(y, "y", len(predicted))
        return float(np.average(is_right, weights=as_weights(sample_weight, len(predicted))))

    def predict_interval(self, scores: ArrayLike) -> Floats:
        """Compute the two probabilities, p₀ and p₁, of ``method="venn_abers"``.

        They are far apart where calibration rows are few. They are not a confidence interval.

        Parameters
        ----------
        scores : array-like of shape (n_rows,) or (n_rows, n_classes)
            New scores, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_classes, 2)
            The pair p₀, p₁ for the event, or else for each class against the rest.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "venn_abers").fit(scores, y)
        >>> calibrator.predict_interval([2]).round(2)
        array([[0.73, 0.76]])
        """
        if not self.calibration_.bounds:
            raise InputError(f'{self.method_!r} gives no interval; fit with method="venn_abers"')
        return np.stack(self.calibration_.interval(self._read(scores)), axis=-1)

    def score_for(self, probability: ArrayLike) -> ScalarOrArray:
        """Find the score at which a calibrated probability is reached, for two classes.

        Parameters
        ----------
        probability : float or array-like
            Calibrated probabilities of the event.

        Returns
        -------
        float or ndarray
            The lowest input, of this calibrator's `kind`, whose probability is at least `probability`, or
            inf if there is none. For reversed scores it is the highest such input, or −inf.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> float(calibrator.score_for(0.5).round(2))
        1.5
        """
        self._check_event("score_for")
        return invert(self.calibration_, as_probabilities(probability, "probability"))

    @property
    def record_(self) -> SavedCalibrator:
        """All that was fitted, as `save` writes it."""
        if self._record is None:
            raise NotFittedError("this Calibrator is not fitted; call fit(scores, y) first")
        return self._record

    @property
    def calibration_(self) -> Calibration:
        """The fitted map and the evidence for it."""
        return self.record_.calibration

    @property
    def classes_(self) -> Array:
        """The sorted labels, in the order of the columns of `predict_proba`."""
        return self.record_.reorder(self.record_.classes)

    @property
    def positive_(self) -> Any:
        """The label of the event, or None if there are more than two classes."""
        classes = self.record_.classes.tolist()
        return classes[1] if len(classes) == 2 else None

    @property
    def method_(self) -> str:
        """The method that was fitted, which "auto" may have chosen."""
        return self.calibration_.method

    @property
    def comparison_(self) -> ResultTable | None:
        """The cross-validated log loss of each method that "auto" tried, or None."""
        return self.calibration_.comparison

    @property
    def notes_(self) -> dict[str, str]:
        """A sentence for each assumption that the calibration rows contradict."""
        return dict(self.calibration_.notes)

    @property
    def slope_(self) -> float:
        """The a in σ(a·s + b), where s is the score, or the log odds of a probability."""
        return self._slope_and_intercept()[0]

    @property
    def intercept_(self) -> float:
        """The b in σ(a·s + b)."""
        return self._slope_and_intercept()[1]

    @property
    def A_(self) -> float:
        """The A in Platt's own form, 1 / (1 + exp(A·s + B))."""
        return -self.slope_

    @property
    def B_(self) -> float:
        """The B in Platt's own form, 1 / (1 + exp(A·s + B))."""
        return -self.intercept_

    @property
    def temperature_(self) -> float:
        """The temperature, 1 / `slope_`."""
        return 1 / self.slope_ if self.slope_ else math.inf

    @property
    def slope_interval_(self) -> Estimate:
        """Platt's slope with its 95% interval."""
        return self._with_interval("slope", self.slope_)

    @property
    def intercept_interval_(self) -> Estimate:
        """Platt's intercept with its 95% interval."""
        return self._with_interval("intercept", self.intercept_)

    def save(self, path: PathLike) -> None:
        """Write the fitted calibrator to a file that `oddsmith.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing file is replaced.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     calibrator.save(f"{folder}/calibrator.odds")
        """
        write(path, self.record_)

    def to_onnx(self, path: PathLike) -> None:
        """Write the calibration as an ONNX graph from `scores` to `probabilities` and `label`.

        Of two classes the graph takes a vector of the event's scores, and of more a column for each class.
        This needs the ``onnx`` extra.

        Parameters
        ----------
        path : str or path-like
            The file to write. An older file is replaced atomically.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> Calibrator("score", "platt").fit(scores, y).to_onnx("calibrator.onnx")  # doctest: +SKIP
        """
        record = self.record_
        require_onnx()
        from oddsmith.calibration.onnx_graph import write_calibrator  # it imports the extra

        write_calibrator(path, record)

    @classmethod
    def from_record(cls, record: SavedCalibrator) -> Self:
        """Make a fitted calibrator from the contents of a file. `oddsmith.load` calls this.

        Parameters
        ----------
        record : SavedCalibrator
            The calibration, the classes and the options.

        Returns
        -------
        Calibrator
            A fitted calibrator.

        Examples
        --------
        >>> from oddsmith import Calibrator
        >>> scores, y = [1] * 40 + [2] * 40, [0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> Calibrator.from_record(calibrator.record_)
        Calibrator(kind='score', method='platt')
        """
        is_named = len(record.classes) == 2 and not record.is_event_unclear
        is_plain = is_named and not record.is_event_first and not is_event_unclear(record.classes)
        positive = record.classes.tolist()[1] if is_named and not is_plain else None
        calibrator = cls(record.calibration.kind, record.method, record.random_state, positive)
        calibrator._record = record
        return calibrator

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(one_d_array=True),
        )

    def __repr__(self) -> str:
        chosen = f" using {self.method_!r}" if self.method == "auto" and hasattr(self, "classes_") else ""
        event = "" if self.positive is None else f", positive={self.positive!r}"
        return f"Calibrator(kind={self.kind!r}, method={self.method!r}{event}){chosen}"

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None

    def _check_event(self, option: str) -> None:
        """Refuse a result that speaks of one class, unless there are two and the event is clear."""
        if len(self.record_.classes) > 2:
            raise InputError(f"{option} is for a calibrator of two classes; use predict_proba")
        if self.record_.is_event_unclear:
            raise ask_for_event(self.record_.classes, option, is_fitted=True)

    def _slope_and_intercept(self) -> tuple[float, float]:
        if self.calibration_.map.affine is None:
            raise NotFittedError(
                f"this {self.method_!r} map has no single slope and intercept; "
                'use method="temperature", or for two classes "platt"'
            )
        return self.calibration_.map.affine

    def _with_interval(self, name: str, value: float) -> Estimate:
        if name not in self.calibration_.intervals:
            raise NotFittedError(f'{self.method_!r} gives no interval for the {name}; use method="platt"')
        return Estimate(value, *self.calibration_.intervals[name])

    def _read(self, scores: ArrayLike) -> Floats:
        record = self.record_
        columns = record.input_columns
        values = read_scores(order_columns(scores, record.classes, columns), record.calibration.kind)
        check_columns(values, columns)
        return replace_infinities(values) if record.calibration.kind == "log_odds" else values

    def _compute_log_odds(self, scores: ArrayLike) -> Floats:
        """The log odds of the event, or logits."""
        return self.calibration_.apply(self._read(scores))


def warn_of_notes(calibration: Calibration, requested: str) -> None:
    """Warn of each failed assumption that matters to the `requested` method."""
    for code, note in calibration.notes.items():
        if requested == "auto" and code in _SHAPE_NOTES:  # its comparison has already allowed for these
            continue
        if requested == "none" and code != "reversed":  # it assumes nothing else
            continue
        auto_would_help = requested != "auto" and code in (*_SHAPE_NOTES, "not_monotone")
        warn(f'{note}; try method="auto"' if auto_would_help else note)
