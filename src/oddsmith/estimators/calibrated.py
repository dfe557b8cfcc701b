"""`CalibratedBoostingClassifier`: the default model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from numpy.typing import ArrayLike

from oddsmith.calibration.fitting import METHODS
from oddsmith.core.inputs import check_choice
from oddsmith.data.column_options import ColumnTypes, SpecialValues
from oddsmith.data.duplicates import Duplicates
from oddsmith.errors import InputError
from oddsmith.estimators.fitting import BoostedClassifier, lazy_on_dask
from oddsmith.estimators.options import Seed
from oddsmith.estimators.other_names import translating_names
from oddsmith.model.calibrated import CalibratedPredictMixin
from oddsmith.model.link import check_threshold
from oddsmith.model.model import Model
from oddsmith.training.constraints import InteractionCst, MonotonicCst
from oddsmith.training.dataset import Dataset
from oddsmith.training.recipe import EFFORTS, Effort, choose_recipe
from oddsmith.training.train import FitConfig
from oddsmith.training.weights import ClassWeight


class CrossFittedClassifier(CalibratedPredictMixin, BoostedClassifier):
    """A classifier that is calibrated on out-of-fold scores, and has a `threshold`."""

    _trims_weights = True
    threshold: float

    uncalibrated_proba = lazy_on_dask(CalibratedPredictMixin.uncalibrated_proba)
    predict_risk_interval = lazy_on_dask(CalibratedPredictMixin.predict_risk_interval)

    @classmethod
    def from_model(cls, model: Model) -> Self:  # it inherits its docstring
        return super().from_model(model).set_params(threshold=model.threshold)

    def __setattr__(self, name: str, value: Any) -> None:
        """Pass a new threshold on to the fitted model. Nothing that was learnt depends on it."""
        super().__setattr__(name, value)
        if name == "threshold" and hasattr(self, "model_"):
            with suppress(InputError):  # as in scikit-learn, a bad option is reported when it is used
                _check_new_threshold(self.model_, value)
                self.model_ = replace(self.model_, threshold=value)

    @property
    def _model(self) -> Model:
        model = super()._model
        if model.threshold != self.threshold:
            _check_new_threshold(model, self.threshold)
        return model


class CalibratedBoostingClassifier(CrossFittedClassifier):
    """Boosted trees with nothing to tune, and calibrated probabilities.

    Several kinds of boosted trees and a ridge logistic regression are fitted on cross-validation folds.
    Their out-of-fold scores decide when boosting stops, how they are stacked, and how the result is
    calibrated. Copies of a row are kept in the same fold.

    Parameters
    ----------
    positive : label, optional
        The event, of two classes: the one that `predict_risk`, thresholds, costs, a single prevalence,
        monotone constraints, offsets and reasons speak of. By default it is the last label in sorted order.
        If that is text and not plainly the event, as "yes" is, the one-sided options ask for `positive`.
    effort : {"fast", "balanced", "best"}, default="balanced"
        How much to fit. "fast" has a linear model and one ensemble of trees, on up to 4 folds. "balanced" has
        more kinds of trees and a neural network, on up to 8. "best" has a second network, and up to 16.
    calibration : str, default="auto"
        The calibration method, as `method` of `Calibrator`. "auto" leaves the stacked scores as they are
        unless a calibrator clearly helps. With `interaction_cst`, "auto" is temperature scaling.
    threshold : float, default=0.5
        `predict` gives the event where its probability is at least this. For two classes. It may be
        changed after fitting.
    class_weight : "balanced" or dict, optional
        `{label: factor}` multiplies the weights of a class's rows, and "balanced" gives every class the same
        total. It steers only the trees: the probabilities keep the true prevalence.
    prevalence : float or array-like of shape (n_classes,), optional
        The true prevalence of the event, or of each class in sorted order, if the rows were downsampled.
    monotonic_cst : dict or list of int, optional
        `{column: 1 or -1}`, or a list with 1, -1 or 0 for each column. The risk may then only rise (1) or
        only fall (-1) with that column. For two classes, and columns of numbers or dates.
    interaction_cst : list of lists of str or int, optional
        Up to 62 lists of columns, by name or position. Only columns that share a list may share a branch of
        a tree. The columns in no list form one more.
    column_types : dict, optional
        `{column: type}`, by name or position, overrules how a column is read: as a "number", a "date", a
        "category" or "text". "drop" leaves it out, and "keep" uses it even if it looks like an id.
    special_values : dict, optional
        `{column: [codes]}`, for codes such as -9 or 9999 that are not amounts. Each gets its own effect,
        outside any monotone constraint.
    duplicates : {"auto", "grouped", "independent"}, default="auto"
        Whether equal rows are copies of one row, which stay on one side of every validation split
        ("grouped"), or different cases that happen to be alike ("independent"). "auto" guesses, and
        says so, unless `fit` has `time` or `counts`. `groups` and `validation` take precedence.
    intervals : bool, default=False
        Also fit what `predict_risk_interval` needs: six more models, each on half of the rows. That takes
        about five times as long, enlarges the file, and leaves the probabilities as they are. For two
        classes, and a table in memory.
    time_limit : float, optional
        Seconds after which boosting stops. Binning, a first round or fit of each member, and
        calibration are always finished. The model then depends on the speed of the machine.
    n_jobs : int, optional
        The number of threads: None or -1 for all usable cores, -2 for all but one. It never changes
        the model.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=0
        The seed of the folds and the trees. None draws one from NumPy's global generator.

    Attributes
    ----------
    calibration_ : Calibration
        The method chosen, its map, and the comparison behind the choice.
    n_estimators_ : int
        The boosting rounds, summed over the members.
    learning_curve_ : ResultTable
        A row for each round of each boosted or neural member: `member`, its stacking `weight`, `round`,
        `training_loss` and `held_out_loss`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    positive_ : label or None
        The event, if there are two classes.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names, if they had any.
    feature_importances_ : ndarray of shape (n_columns,)
        Gain importance: each column's fraction of the gain of all splits.
    policy_ : Policy or None
        The policy that `with_policy` attached.
    assumption_ : str
        What `with_prevalence` and `recalibrate` have assumed. It is empty if neither was used.
    model_ : Model
        The fitted model, which needs no scikit-learn.

    See Also
    --------
    GradientBoostingClassifier : One ensemble, with options to tune and no calibration.
    CalibratedClassifier : Calibration for any scikit-learn classifier.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from oddsmith import CalibratedBoostingClassifier
    >>> X, y = make_classification(n_samples=200, n_features=5, random_state=0)
    >>> model = CalibratedBoostingClassifier(threshold=0.2).fit(X, y)
    >>> model.predict_proba(X[:3]).shape
    (3, 2)
    """

    @translating_names
    def __init__(
        self,
        *,
        positive: object = None,
        effort: Effort = "balanced",
        calibration: str = "auto",
        threshold: float = 0.5,
        class_weight: ClassWeight = None,
        prevalence: ArrayLike | None = None,
        monotonic_cst: MonotonicCst = None,
        interaction_cst: InteractionCst = None,
        column_types: ColumnTypes = None,
        special_values: SpecialValues = None,
        duplicates: Duplicates = "auto",
        intervals: bool = False,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.positive = positive
        self.effort = effort
        self.calibration = calibration
        self.threshold = threshold
        self.class_weight = class_weight
        self.prevalence = prevalence
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.column_types = column_types
        self.special_values = special_values
        self.duplicates = duplicates
        self.intervals = intervals
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_options(self) -> None:
        check_choice("effort", self.effort, EFFORTS)
        check_choice("calibration", self.calibration, METHODS)
        check_choice("intervals", self.intervals, (False, True))

    def _make_config(self, dataset: Dataset, seed: int, warm_start: Model | None) -> FitConfig:
        config = FitConfig(choose_recipe(dataset, self.effort, seed), threshold=self.threshold)
        return replace(
            config, calibration=self.calibration, prevalence=self.prevalence, intervals=self.intervals
        )


def _check_new_threshold(model: Model, threshold: float) -> None:
    check_threshold(threshold, len(model.classes))
    if threshold != 0.5:
        model.check_event("threshold")
