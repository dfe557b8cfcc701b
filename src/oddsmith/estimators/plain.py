"""`GradientBoostingClassifier`: one ensemble that does exactly what it is told."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.event import find_positive
from oddsmith.core.inputs import check_choice, check_number
from oddsmith.core.progress import ProgressFunction
from oddsmith.data.column_options import ColumnTypes, SpecialValues
from oddsmith.data.duplicates import Duplicates
from oddsmith.data.frame import TableLike
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.boosting.losses import EXPONENTIAL, LOGISTIC, SOFTMAX, Loss
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.trees.records import WeightLimits
from oddsmith.errors import InputError, warn
from oddsmith.estimators.fitting import BoostedClassifier
from oddsmith.estimators.initial import ModelWithInit, fit_init, is_estimator
from oddsmith.estimators.options import Seed, record_options
from oddsmith.estimators.other_names import translating_names
from oddsmith.estimators.routing import Estimator
from oddsmith.estimators.watching import Monitor, RoundWatcher
from oddsmith.model.model import Model
from oddsmith.model.prediction import StagedPredictMixin
from oddsmith.model.single_trees import apply_trees, list_trees
from oddsmith.training.constraints import InteractionCst, MonotonicCst
from oddsmith.training.dataset import Dataset
from oddsmith.training.inputs import Validation
from oddsmith.training.plain import PlainRecipe
from oddsmith.training.stopping import EarlyStopping, StoppingRule
from oddsmith.training.train import FitConfig
from oddsmith.training.weights import ClassWeight

_MAX_COUNT = 2**31
_FIXED_BY_WARM_START = ("monotonic_cst", "interaction_cst", "column_types", "special_values")


class GradientBoostingClassifier(StagedPredictMixin, BoostedClassifier):
    """Gradient-boosted trees (Friedman, 2001), with scikit-learn's names and defaults.

    Each round fits a tree to the gradients of the loss, takes a safeguarded Newton step in each leaf, and
    adds the tree shrunk by `learning_rate`. Numbers are split between up to 254 bins. Categories, dates and
    missing values are taken as they are. The probabilities are not calibrated.

    Parameters
    ----------
    positive : label, optional
        The event, of two classes: the one that `predict_risk`, thresholds, costs, a single prevalence,
        monotone constraints, offsets and reasons speak of. By default it is the last label in sorted order.
        If that is text and not plainly the event, as "yes" is, the one-sided options ask for `positive`.
    loss : {"log_loss", "deviance", "exponential"}, default="log_loss"
        "deviance" is another name for "log_loss". "exponential" is AdaBoost's loss, for which
        `decision_function` gives half the log odds.
    init : "zero" or classifier, optional
        Where the scores start: by default at the log odds of the prevalence, with "zero" at even odds, or
        else at the log odds of a copy of this classifier, which is fitted first. Such a model can be pickled,
        but not saved. As with an `offset`, explanations cover the trees alone.
    n_estimators : int, default=100
        The number of rounds. Each adds one tree, or with more than two classes one for each class. With 0,
        the model predicts the prevalence.
    learning_rate : float, default=0.1
        The fraction of each leaf's Newton step that is taken.
    max_depth : int or None, default=3
        The greatest depth of a tree. None sets no limit.
    max_leaf_nodes : int, optional
        The most leaves in a tree. With this limit, the leaf that gains most is split first. `max_depth`
        still holds, and a limit that it puts out of reach brings a warning.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf: a count of the rows that the tree sees, or as a float a fraction of all.
    min_samples_split : int or float, default=2
        The fewest rows in a node that may be split, as a count or a fraction.
    min_weight_fraction_leaf : float, default=0.0
        The least weight in a leaf, as a fraction of that of all the rows that the tree sees.
    min_impurity_decrease : float, default=0.0
        A node's best split is made only if it lowers the tree's impurity by this much. The impurity is the
        weighted mean squared error of the gradients around their leaves' means.
    ccp_alpha : float, default=0.0
        Prune each tree to the subtree whose impurity, plus this much for each leaf, is least.
    l2_regularization : float, default=0.0
        Added to each leaf's sum of hessians, with the sample weights scaled to average 1.
    subsample : float, default=1.0
        Each row's chance of being seen in a round.
    sampling : {"uniform", "gradient"}, default="uniform"
        How `subsample` draws rows. "gradient" is minimal-variance sampling: it favours rows with large
        gradients and weights them to make up for it, which pays on large tables.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The columns tried at each split: a count, a fraction, or a function of their number. None tries all.
    multiclass : {"multinomial", "ovr"}, default="multinomial"
        With more than two classes, use a softmax, or fit each class against the rest. The exponential loss
        needs "ovr".
    n_iter_no_change : int, optional
        Stop after this many rounds without a gain of `tol` in the validation loss, and keep the best round.
    validation_fraction : float, default=0.1
        The fraction of the rows held out for early stopping, unless `fit` is given `validation`.
    tol : float, default=1e-4
        The least fall in the validation loss that counts as a gain.
    class_weight : "balanced" or dict, optional
        `{label: factor}` multiplies the weights of a class's rows, and "balanced" gives every class the same
        total. It moves the probabilities.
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
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`. The event, the loss, the constraints, how
        columns are read and the use of an offset cannot change. Other rows are refused if a column has 16 or
        more categories.
    time_limit : float, optional
        Seconds after which boosting stops. Binning and a first round are always finished. The model then
        depends on the speed of the machine.
    verbose : int, default=0
        With 1, print the loss after rounds 1 to 10, 20 to 100 and so on. With 2, after every round.
    n_jobs : int, optional
        The number of threads: None or -1 for all usable cores, -2 for all but one. It never changes
        the model.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=None
        The seed of sampling and of the validation split. None draws one from NumPy's global generator.

    Attributes
    ----------
    n_estimators_ : int
        The rounds that were kept.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss on the training rows after each round.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The mean loss after each round, on the rows that it left out. Like the next two, it exists only with
        uniform sampling and `subsample` below 1.
    oob_score_ : float
        The last of those.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        How much each round lowered the loss on the rows that it left out.
    learning_curve_ : ResultTable
        A row for each round: `round` and `training_loss`, `held_out_loss` if there were validation rows, and
        `oob_loss` and `oob_improvement` if rows were left out.
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The trees. Each has `predict`, `apply`, `get_depth`, `get_n_leaves` and `feature_importances_`, and
        its nodes as `tree_`.
    n_trees_per_iteration_ : int
        One for two classes, and otherwise the number of classes.
    init_ : classifier, "zero" or None
        The fitted `init`.
    max_features_ : int
        The number of columns that `max_features` stands for.
    n_classes_ : int
        The number of classes.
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
    CalibratedBoostingClassifier : Better probabilities, with nothing to tune.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.2], [2.9]]).tolist()
    ['no', 'yes']
    """

    _watcher: RoundWatcher | None = None  # only during a fit

    @translating_names
    def __init__(
        self,
        *,
        positive: object = None,
        loss: Literal["log_loss", "deviance", "exponential"] = "log_loss",
        init: Estimator | Literal["zero"] | None = None,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        min_samples_split: float = 2,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        subsample: float = 1.0,
        sampling: Literal["uniform", "gradient"] = "uniform",
        max_features: float | Literal["sqrt", "log2"] | None = None,
        multiclass: Literal["multinomial", "ovr"] = "multinomial",
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-4,
        class_weight: ClassWeight = None,
        monotonic_cst: MonotonicCst = None,
        interaction_cst: InteractionCst = None,
        column_types: ColumnTypes = None,
        special_values: SpecialValues = None,
        duplicates: Duplicates = "auto",
        warm_start: bool = False,
        time_limit: float | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.positive = positive
        self.loss = loss
        self.init = init
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.sampling = sampling
        self.max_features = max_features
        self.multiclass = multiclass
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.class_weight = class_weight
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.column_types = column_types
        self.special_values = special_values
        self.duplicates = duplicates
        self.warm_start = warm_start
        self.time_limit = time_limit
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    @translating_names
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        validation: Validation | None = None,
        progress: ProgressFunction | None = None,
        monitor: Monitor | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, in any form that `CalibratedBoostingClassifier.fit` takes.
        y, sample_weight, groups, time, counts, offset : array-like of shape (n_rows,)
            As in `CalibratedBoostingClassifier.fit`. All but `y` are optional.
        validation : tuple, optional
            `(X, y, sample_weight, offset, counts)`, of which the last three may be left out: other rows, for
            the learning curve and for early stopping.
        progress : callable, optional
            It is called with a `Progress` event about once a second, or more often. It can end the fit by
            raising an exception, or keep the model so far by raising `StopIteration`.
        monitor : callable, optional
            It is called after each round as ``monitor(i, self, arguments)``, with the round counted from 0
            and a dict of `X`, `y` and `sample_weight`. It may read `train_score_` and the out-of-bag
            attributes so far. If it returns True, boosting stops.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> def stop_when_good(i, model, arguments):
        ...     return model.train_score_[i] < 0.5
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
        >>> GradientBoostingClassifier().fit(X, y, monitor=stop_when_good).n_estimators_
        3
        """
        if monitor is not None and not callable(monitor):
            raise InputError(f"monitor must be a function that takes three arguments; got {monitor!r}")
        init = None
        if is_estimator(self.init):
            if offset is not None:
                raise InputError("an init estimator takes the place of an offset; give only one of them")
            init = getattr(getattr(self, "model_", None), "init", None) if self.warm_start else None
            vectors = {"sample_weight": sample_weight, "groups": groups, "time": time, "counts": counts}
            init = init or fit_init(self.init, X, y, self.positive, **vectors)
            offset = init.compute_offset(X)
            validation = init.add_offset(validation)
        others: dict[str, Any] = {"counts": counts, "offset": offset, "validation": validation}
        try:
            if monitor or self.verbose:
                self._watcher = RoundWatcher(self, monitor, {"X": X, "y": y, "sample_weight": sample_weight})
            super().fit(X, y, sample_weight, groups, time, progress=progress, **others)
        finally:
            self.__dict__.pop("_watcher", None)
        if init:
            self.model_ = ModelWithInit.from_model(self.model_, init)
        return self

    def apply(self, X: TableLike) -> Integers:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows. A value that training never saw follows the greater part of the training rows.

        Returns
        -------
        ndarray of shape (n_rows, n_estimators_, n_trees_per_iteration_)
            Each leaf's number among the nodes of its tree in `estimators_`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> model = GradientBoostingClassifier(n_estimators=2).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        >>> model.apply([[0], [3]])[:, :, 0].tolist()
        [[1, 1], [2, 2]]
        """
        nodes = apply_trees(self._model, self._model.ensemble, X)
        return nodes.reshape(len(nodes), self.n_estimators_, self.n_trees_per_iteration_)

    @property
    def estimators_(self) -> Array:
        """The trees, by round and by class."""
        return list_trees(self._model)

    @property
    def n_trees_per_iteration_(self) -> int:
        """One for two classes, and otherwise the number of classes."""
        return self._model.n_outputs

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self._model.classes)

    @property
    def init_(self) -> Estimator | str | None:
        """The fitted `init`."""
        model = self._model
        return model.init.estimator if isinstance(model, ModelWithInit) else self.init

    @property
    def max_features_(self) -> int:
        """The number of columns that `max_features` stands for."""
        return round(self._read_feature_fraction(self.n_features_in_) * self.n_features_in_)

    @property
    def train_score_(self) -> Floats:
        """The mean loss on the training rows after each round."""
        return self._get_curve("training_loss")

    @property
    def oob_scores_(self) -> Floats:
        """The mean loss after each round, on the rows that it left out."""
        return self._get_curve("oob_loss")

    @property
    def oob_score_(self) -> float:
        """The last of `oob_scores_`."""
        return float(self.oob_scores_[-1]) if len(self.oob_scores_) else math.nan

    @property
    def oob_improvement_(self) -> Floats:
        """How much each round lowered the loss on the rows that it left out."""
        return self._get_curve("oob_improvement")

    def _get_curve(self, name: str) -> Floats:
        get_curve = self._watcher and self._watcher.get_curve
        curve = get_curve() if get_curve else self._model.history.learning_curve
        if name not in curve:
            raise AttributeError("out-of-bag figures need a fit with subsample below 1 and uniform sampling")
        return curve[name]

    def _check_options(self) -> None:
        check_choice("loss", self.loss, ("log_loss", "deviance", "exponential"))
        check_choice("sampling", self.sampling, ("uniform", "gradient"))
        check_choice("multiclass", self.multiclass, ("multinomial", "ovr"))
        check_choice("warm_start", self.warm_start, (False, True))
        check_number("n_estimators", self.n_estimators, 0, whole=True)
        check_number("subsample", self.subsample, 0, 1, above=True)
        check_number("validation_fraction", self.validation_fraction, 0, 1, above=True, below=True)
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5)
        if not isinstance(self.verbose, bool):
            check_number("verbose", self.verbose, 0, whole=True)
        for name in "learning_rate", "l2_regularization", "tol", "min_impurity_decrease", "ccp_alpha":
            check_number(name, getattr(self, name), 0, 1e9)
        for name, minimum in {"max_depth": 1, "max_leaf_nodes": 2, "n_iter_no_change": 1}.items():
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), minimum, _MAX_COUNT, whole=True)
        if self.sampling == "gradient" and self.subsample == 1:
            raise InputError('sampling="gradient" does nothing while subsample=1; try subsample=0.3')
        if self.sampling == "gradient" and any(self._read_weight_limits()):
            raise InputError(
                "min_weight_fraction_leaf, min_impurity_decrease and ccp_alpha need uniform sampling; leave "
                'them out, or leave out sampling="gradient"'
            )
        if self.max_leaf_nodes and self.max_depth and math.log2(self.max_leaf_nodes) > self.max_depth:
            warn(
                f"max_leaf_nodes={self.max_leaf_nodes} is never reached, since max_depth={self.max_depth} "
                f"allows {2**self.max_depth} leaves; give max_depth=None"
            )

    def _make_config(self, dataset: Dataset, seed: int, warm_start: Model | None) -> FitConfig:
        limits = self._read_weight_limits()
        params = BoosterParams(
            loss=self._choose_loss(dataset.n_classes),
            learning_rate=self.learning_rate,
            max_leaves=self.max_leaf_nodes,
            max_depth=self.max_depth,
            min_rows=_read_count("min_samples_leaf", self.min_samples_leaf, dataset.n_rows),
            min_rows_to_split=_read_count("min_samples_split", self.min_samples_split, dataset.n_rows),
            l2=self.l2_regularization,
            weight_limits=limits if any(limits) else None,
            subsample=self.subsample,
            scores_out_of_bag=self.subsample < 1 and self.sampling == "uniform",
            by_gradient=self.sampling == "gradient",
            feature_fraction=self._read_feature_fraction(len(dataset.schema.columns)),
            seed=seed,
        )
        stops_early = self.n_iter_no_change is not None
        encoding = EncodingParams(encodes_few_categories=True, holds_out_rows=stops_early)
        recipe = PlainRecipe(
            encoding=encoding,
            params=params,
            stopping=StoppingRule(self.n_estimators),
            warm_start=warm_start,
            starts_at_zero=self.init is not None,
            watcher=self._watcher,
        )
        if self.n_iter_no_change is None:
            return FitConfig(recipe)
        stopping = EarlyStopping(self.n_estimators, patience=self.n_iter_no_change, tolerance=self.tol)
        return FitConfig(replace(recipe, stopping=stopping, validation_fraction=self.validation_fraction))

    def _choose_loss(self, n_classes: int) -> Loss:
        if n_classes == 2 or self.multiclass == "ovr":
            return EXPONENTIAL if self.loss == "exponential" else LOGISTIC
        if self.loss == "exponential":
            raise InputError('loss="exponential" serves two classes at a time; add multiclass="ovr"')
        return SOFTMAX

    def _read_weight_limits(self) -> WeightLimits:
        limits = self.min_weight_fraction_leaf, self.min_impurity_decrease, self.ccp_alpha
        return WeightLimits(*map(float, limits))

    def _read_feature_fraction(self, n_columns: int) -> float:
        if self.max_features is None:
            return 1.0
        if isinstance(self.max_features, str):
            check_choice("max_features", self.max_features, ("sqrt", "log2"))
            count = math.sqrt(n_columns) if self.max_features == "sqrt" else math.log2(n_columns)
            return max(1, int(count)) / n_columns
        return min(1.0, _read_count("max_features", self.max_features, n_columns) / n_columns)

    def _get_warm_start(self, has_offset: bool) -> Model | None:
        if not self.warm_start or not hasattr(self, "model_"):
            return None
        model = self.model_
        n_rounds = model.history.n_rounds
        if self.n_estimators < n_rounds:
            raise InputError(f"with warm_start, n_estimators must be at least the {n_rounds} fitted")
        if model.needs_offset != has_offset:
            raise InputError("with warm_start, give an offset to every fit or to none")
        event = model.classes_[-1] if self.positive is None else self.positive
        if model.positive_ is not None and find_positive(event, model.classes) == 0:
            raise InputError(f"warm_start cannot change the event from {model.positive_!r}; fit afresh")
        if model.updates:
            raise InputError("warm_start cannot follow recalibrate or with_prevalence; fit afresh")
        earlier = self.from_model(model)
        n_classes = len(model.classes)
        if earlier._choose_loss(n_classes) != self._choose_loss(n_classes):
            raise InputError("warm_start cannot change loss or multiclass; fit afresh")
        options = record_options(self)
        for name in _FIXED_BY_WARM_START:
            if getattr(earlier, name) != options[name]:
                raise InputError(f"warm_start cannot change {name}; fit afresh")
        return model


def _read_count(name: str, value: float, total: int) -> int:
    """An option that is a count if it is an integer, and otherwise a fraction of `total`."""
    if isinstance(value, Integral):
        check_number(name, value, 1, _MAX_COUNT, whole=True)
        return int(value)
    check_number(name, value, 0, 1, above=True)
    return math.ceil(value * total)
