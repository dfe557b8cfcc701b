"""`AdditiveClassifier`: a model that is a list of tables."""

from typing import Literal

from numpy.typing import ArrayLike

from oddsmith.core.inputs import check_choice, check_number
from oddsmith.data.column_options import ColumnTypes, SpecialValues
from oddsmith.data.duplicates import Duplicates
from oddsmith.estimators.calibrated import CrossFittedClassifier
from oddsmith.estimators.options import Seed
from oddsmith.estimators.other_names import translating_names
from oddsmith.model.additive.methods import AdditiveMixin
from oddsmith.model.model import Model
from oddsmith.training.additive.interactions import Interactions
from oddsmith.training.additive.recipe import MAX_STEPS, AdditiveRecipe
from oddsmith.training.additive.sampling import AdditiveRows
from oddsmith.training.constraints import MonotonicCst
from oddsmith.training.dataset import Dataset
from oddsmith.training.train import FitConfig


class AdditiveClassifier(CrossFittedClassifier, AdditiveMixin):
    """A model that can be read and printed: a table for each column, and for a few pairs of columns.

    A row's log odds are a base score plus one value from each table, and nothing else. Each term is boosted
    and smoothed as far as its own evidence allows, so there is nothing to tune. The calibration is fitted to
    out-of-fold scores, and is part of the tables. Free text is left out.

    Parameters
    ----------
    interactions : "auto", int or list of pairs, default="auto"
        The terms for pairs of columns. "auto" adds up to 10, and only if they lower the loss on held-out
        folds. A number is another limit, and 0 allows none. A list such as `[("age", "sex")]` names the pairs
        to fit, by name or position. A column with a monotone constraint is in no pair.
    shape : {"smooth", "linear"}, default="smooth"
        With "linear", the term of a number follows a straight line, in steps. With `interactions=0` too, the
        model is a penalised logistic regression: the baseline of `cross_evaluate`.
    max_steps : int, default=32
        The most steps in a column's table, beside those for special and missing values. The steps that
        differ least are merged. About 6 gives a scorecard of the customary length, at some cost in accuracy.
    positive : label, optional
        The event, of two classes. By default it is the last label in sorted order.
    threshold : float, default=0.5
        `predict` gives the event where its probability is at least this. For two classes. It may be
        changed after fitting.
    prevalence : float or array-like of shape (n_classes,), optional
        The true prevalence of the event, or of each class in sorted order, if the rows were downsampled.
    monotonic_cst : dict or list of int, optional
        `{column: 1 or -1}`, or a list with 1, -1 or 0 for each column. The risk may then only rise (1) or
        only fall (-1) with that column. For two classes, and columns of numbers or dates.
    column_types : dict, optional
        `{column: type}` overrules how a column is read, as in `CalibratedBoostingClassifier`.
    special_values : dict, optional
        `{column: [codes]}`, for codes such as -9 or 9999 that are not amounts. Each gets its own step,
        outside any monotone constraint.
    duplicates : {"auto", "grouped", "independent"}, default="auto"
        Whether equal rows are copies of one row, as in `CalibratedBoostingClassifier`.
    time_limit : float, optional
        Seconds after which boosting stops. The model then depends on the speed of the machine.
    n_jobs : int, optional
        The number of threads: None or -1 for all usable cores, -2 for all but one. It never changes
        the model.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=0
        The seed of the folds. None draws one from NumPy's global generator.

    Attributes
    ----------
    calibration_ : Calibration
        A map that changes nothing, since the tables are already calibrated.
    learning_curve_ : ResultTable
        A row for each round: `round`, `training_loss` and `held_out_loss`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    positive_ : label or None
        The event, if there are two classes.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's fraction of the terms' variances. The two columns of a pair share its variance.
    model_ : Model
        The fitted model, which needs no scikit-learn.

    See Also
    --------
    CalibratedBoostingClassifier : The default model, which is often more accurate and cannot be printed.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from oddsmith import AdditiveClassifier
    >>> X, y = make_classification(n_samples=200, n_features=5, random_state=0)
    >>> AdditiveClassifier(interactions=0).fit(X, y).predict_risk(X[:3]).shape
    (3,)
    """

    class_weight = None
    interaction_cst = None

    @translating_names
    def __init__(
        self,
        *,
        interactions: Interactions = "auto",
        shape: Literal["smooth", "linear"] = "smooth",
        max_steps: int = MAX_STEPS,
        positive: object = None,
        threshold: float = 0.5,
        prevalence: ArrayLike | None = None,
        monotonic_cst: MonotonicCst = None,
        column_types: ColumnTypes = None,
        special_values: SpecialValues = None,
        duplicates: Duplicates = "auto",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.interactions = interactions
        self.shape = shape
        self.max_steps = max_steps
        self.positive = positive
        self.threshold = threshold
        self.prevalence = prevalence
        self.monotonic_cst = monotonic_cst
        self.column_types = column_types
        self.special_values = special_values
        self.duplicates = duplicates
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_options(self) -> None:
        check_choice("shape", self.shape, ("smooth", "linear"))
        check_number("max_steps", self.max_steps, 2, 255, whole=True)

    def _make_config(self, dataset: Dataset, seed: int, warm_start: Model | None) -> FitConfig:
        recipe = AdditiveRecipe(
            interactions=self.interactions,
            is_linear=self.shape == "linear",
            max_steps=int(self.max_steps),
            thinning=AdditiveRows(seed),
            seed=seed,
        )
        # The recipe calibrates, since only it can put the calibration inside the tables.
        return FitConfig(recipe, threshold=self.threshold, calibration="none", prevalence=self.prevalence)
