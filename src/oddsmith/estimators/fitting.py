"""What the two boosted classifiers share: `fit`, and scikit-learn's conventions around a `Model`."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from oddsmith.core.arrays import Array
from oddsmith.core.event import find_class
from oddsmith.core.inputs import as_weights, check_same_index, encode_labels, factorize
from oddsmith.core.progress import ProgressFunction, reporting_to
from oddsmith.core.storage import Storable
from oddsmith.data.column_options import ColumnOptions, ColumnTypes, SpecialValues
from oddsmith.data.duplicates import Duplicates
from oddsmith.data.frame import TableLike
from oddsmith.errors import InputError, listed, warn
from oddsmith.estimators.options import accept_tables, draw_seed, record_options, start_monitor
from oddsmith.estimators.other_names import TranslatingEstimator, translating_names
from oddsmith.model.model import Model, ModelMethods
from oddsmith.training.constraints import InteractionCst, MonotonicCst
from oddsmith.training.dataset import Dataset
from oddsmith.training.inputs import Validation, is_dask_collection, make_dataset
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.partitioned.table import make_empty_table
from oddsmith.training.survival.mistakes import refuse_follow_up_as_labels
from oddsmith.training.train import FitConfig, train
from oddsmith.training.weights import ClassWeight

PredictMethod = TypeVar("PredictMethod", bound=Callable[..., Array])


def lazy_on_dask(method: PredictMethod) -> PredictMethod:
    """Let a method from rows to an array take a Dask collection too, for which it returns a lazy array."""

    @wraps(method)
    def wrapper(self: Any, X: TableLike, *args: Any, **kwargs: Any) -> Array:
        if type(X) is np.ndarray or not is_dask_collection(X):  # the first test is quicker
            return method(self, X, *args, **kwargs)
        from oddsmith.training.partitioned.collections import map_rows  # it imports Dask

        options = signature(method).bind(self, X, *args, **kwargs).arguments
        options = {name: value for name, value in options.items() if name not in ("self", "X")}
        if options.get("offset") is not None or getattr(self._model, "needs_offset", False):
            raise InputError("offset needs a table in memory; load the rows, or use map_partitions")
        if options.get("n_jobs") is not None or options.get("unseen") is not None:
            raise InputError("n_jobs and unseen need a table in memory; leave them out, or load the rows")
        on_one_thread = copy.copy(self).set_params(n_jobs=1)  # Dask runs the partitions side by side
        empty_result = method(self, make_empty_table(self._model.schema), **options)
        return map_rows(
            partial(getattr(type(self), method.__name__), on_one_thread, **options), X, empty_result
        )

    return cast(PredictMethod, wrapper)


class BoostedClassifier(ModelMethods, ClassifierMixin, TranslatingEstimator):
    """An estimator whose `fit` sets `model_`. Its other methods are those of `Model`.

    A subclass checks its own options and turns them into a `FitConfig`. `train` does the rest.
    """

    _trims_weights: ClassVar[bool] = False
    model_: Model
    positive: object
    class_weight: ClassWeight
    monotonic_cst: MonotonicCst
    interaction_cst: InteractionCst
    column_types: ColumnTypes
    special_values: SpecialValues
    duplicates: Duplicates

    predict_proba = lazy_on_dask(ModelMethods.predict_proba)
    predict_risk = lazy_on_dask(ModelMethods.predict_risk)
    predict_log_proba = lazy_on_dask(ModelMethods.predict_log_proba)
    decision_function = lazy_on_dask(ModelMethods.decision_function)
    predict = lazy_on_dask(ModelMethods.predict)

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
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A NumPy array, a list of rows or of dicts, a dict of columns, a pandas or polars frame, an Arrow
            table, a SciPy sparse matrix, a Dask collection, a `ParquetTable`, or one list or series of texts.
            Columns may hold numbers, dates, categories, free text and missing values. With a `ParquetTable`
            the next five arguments are names of its columns, and with a Dask dataframe they may be. Rows are
            paired with them by position.
        y : array-like of shape (n_rows,)
            Class labels of one type, none missing. Text that differs only in spaces or letter case is one
            class.
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights. Scaling them all changes nothing, and a weight of zero equals an absent row.
            If a few are so heavy that their rows would decide the model, `CalibratedBoostingClassifier` trims
            them, and its `summary` says so.
        groups : array-like of shape (n_rows,), optional
            An id for rows that belong together, such as one patient's visits. They stay on the same side
            of every validation split, and never enter each other's target encodings.
        time : array-like of shape (n_rows,), optional
            Numbers or dates, which may be text. Validation rows are then later than their training rows, and
            target encodings learn only from earlier rows.
        counts : array-like of shape (n_rows,), optional
            For an aggregated table, the number of people that each row stands for. Unlike weights, greater
            counts are more evidence.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Known log odds of the event, or logits, to add to each row's score. Predicting then needs `offset`
            too. It needs X in memory.
        validation : tuple, optional
            `(X, y, sample_weight, offset, counts)`, of which the last three may be left out: other rows, to
            use in place of any split. `CalibratedBoostingClassifier` stops, stacks and calibrates on them, so
            its probabilities are for their population, and they are no longer a test set. It needs X in
            memory.
        progress : callable, optional
            It is called with a `Progress` event about once a second, or more often. It can end the fit by
            raising an exception, or keep the model so far by raising `StopIteration`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X = [[0], [1], [2], [3]]
        >>> model = GradientBoostingClassifier().fit(X, ["no", "no", "yes", "yes"], groups=[1, 2, 2, 3])
        >>> model.classes_.tolist()
        ['no', 'yes']
        """
        monitor = start_monitor(self.time_limit)
        refuse_follow_up_as_labels(y)
        if getattr(y, "shape", ())[1:] == (1,):  # scikit-learn's checks look for these words
            message = "A column-vector y was passed when a 1d array was expected; its one column is used"
            warn(message, DataConversionWarning)
        check_same_index(
            X=X, y=y, sample_weight=sample_weight, groups=groups, time=time, counts=counts, offset=offset
        )
        self._check_options()
        seed = draw_seed(self.random_state)
        earlier = self._get_warm_start(has_offset=offset is not None)
        columns = ColumnOptions(self.column_types, self.special_values, self.monotonic_cst)
        options = IntakeOptions(
            positive=self.positive,
            columns=columns,
            duplicates=self.duplicates,
            expects_more_rows=bool(getattr(self, "warm_start", False)),
            trims_weights=self._trims_weights,
        )
        # Intervals come from further fits, which would get no rounds.
        with reporting_to(progress, can_finish_early=not getattr(self, "intervals", False)):
            dataset = make_dataset(
                X,
                y,
                sample_weight,
                groups,
                time,
                offset,
                validation,
                earlier,
                self.n_jobs,
                counts=counts,
                options=options,
            )
            config = replace(
                self._make_config(dataset, seed, earlier),
                recorded_options=record_options(self),
                positive=self.positive,
                class_weight=self.class_weight,
                monotonic_cst=self.monotonic_cst,
                interaction_cst=self.interaction_cst,
                n_jobs=self.n_jobs,
                seed=seed,
            )
            model = train(dataset, config, monitor)
        self.model_ = model
        return self

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Measure the accuracy of `predict`. To judge the probabilities, use `oddsmith.evaluate_model`.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts. By default all count the same.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.

        Returns
        -------
        float
            The fraction of rows whose label is predicted correctly.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight, offset=offset)
        predicted = self._model.predict(X, offset, self.n_jobs)
        weights = as_weights(sample_weight, len(predicted))
        labels, codes = factorize(y, "y", len(predicted))
        classes = self._model.classes.tolist()
        positions = [find_class(label, classes) for label in labels.tolist()]  # None for one never fitted
        if len(labels) and isinstance(labels[0], str) != isinstance(classes[0], str):
            raise InputError(f"y holds {listed(labels)}, but the classes are {listed(self.classes_)}")
        is_right = np.array(positions)[codes] == encode_labels(predicted, classes=self._model.classes)[1]
        return float(np.average(is_right, weights=weights))

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Make a fitted estimator with the options that a `Model` was fitted with.

        Parameters
        ----------
        model : Model
            A model that this class fitted, as `oddsmith.open_saved` returns it.

        Returns
        -------
        estimator
            An estimator whose `model_` is `model`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> GradientBoostingClassifier.from_model(model.model_)
        GradientBoostingClassifier(n_estimators=3)
        """
        estimator = cls(**model.history.parameters)
        estimator.model_ = model
        return estimator

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first") from None

    def _replace(self, **changes: Storable) -> Self:
        model = replace(self._model, **changes)
        estimator = copy.copy(self)
        estimator.model_ = model
        return estimator

    def __sklearn_tags__(self) -> Tags:
        return accept_tables(super().__sklearn_tags__())

    @abstractmethod
    def _check_options(self) -> None:
        """Check what can be checked before the rows are read."""

    @abstractmethod
    def _make_config(self, dataset: Dataset, seed: int, warm_start: Model | None) -> FitConfig:
        """Give the recipe, and any options that only this subclass has."""

    def _get_warm_start(self, has_offset: bool) -> Model | None:
        """The model that this fit adds to, if any."""
        return None
