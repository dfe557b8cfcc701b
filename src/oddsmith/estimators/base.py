"""What both boosted classifiers do once fitted: they hand over to their frozen model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from oddsmith.errors import InputError
from oddsmith.inputs import Array, Floats, check_number
from oddsmith.model.model import History, Model
from oddsmith.results import ResultTable
from oddsmith.storage import PathLike
from oddsmith.trees.forest import FEATURE


class BoostedClassifier(ClassifierMixin, BaseEstimator):
    model_: Model
    n_jobs: int | None
    random_state: Any
    time_limit: float | None

    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        """(rows, classes) probabilities, with the columns in the order of `classes_`."""
        return self._model.predict_proba(X, offset, self.n_jobs)

    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def predict(self, X: Any, offset: ArrayLike | None = None) -> Array:
        """Labels: the positive class where p ≥ threshold, or among more classes the likeliest."""
        return self._model.classify(self.predict_proba(X, offset))

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `oddsmith.load` opens."""
        self._model.save(path)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        estimator = cls(**model.history.parameters)
        estimator.model_ = model
        return estimator

    @property
    def classes_(self) -> Array:
        return self._model.classes

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self._model.schema.named:
            raise AttributeError("feature_names_in_: this model was fitted on columns without names")
        return np.array(self._model.schema.names, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits. A pair of columns shares its gain equally."""
        ensemble = self._model.ensemble
        sources, forest = ensemble.binning.sources, ensemble.forest
        by_feature = np.bincount(forest.splits[:, FEATURE], forest.gains, len(sources))
        by_column = np.zeros(self.n_features_in_)
        for columns, gain in zip(sources, by_feature, strict=True):
            by_column[list(columns)] += gain / len(columns)
        return by_column / (by_column.sum() or 1)

    @property
    def n_estimators_(self) -> int:
        """The rounds of boosting that were kept."""
        return self._model.history.rounds

    @property
    def learning_curve_(self) -> ResultTable:
        return ResultTable(self._model.history.curve)

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first") from None

    def _history(self, estimator: str, rounds: int, curve: dict[str, Array]) -> History:
        # Threads are the affair of the machine that runs a model, and a generator is no fact about it.
        parameters = self.get_params() | {"n_jobs": None}
        parameters["random_state"] = self.random_state if isinstance(self.random_state, Integral) else None
        return History(
            estimator, {name: _storable(value) for name, value in parameters.items()}, rounds, curve
        )

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.randint(2**32, dtype=np.int64))  # noqa: NPY002 (as scikit-learn does)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return int.from_bytes(self.random_state.bytes(4))
        check_number("random_state", self.random_state, 0, 2**63, whole=True)
        return int(self.random_state)

    def _check_common(self, y: Any, progress: object) -> None:
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, above=True)
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes one event; got {progress!r}")
        if getattr(y, "shape", ())[1:] == (1,):
            message = (
                "A column-vector y was passed when a 1d array was expected; it is read as one label a row"
            )
            warnings.warn(message, DataConversionWarning, stacklevel=3)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = replace(tags.input_tags, allow_nan=True, sparse=True, string=True)
        return replace(tags, input_tags=inputs)


def _storable(option: Any) -> Any:
    if isinstance(option, Mapping):
        return dict(option)
    if isinstance(option, str) or not hasattr(option, "__iter__"):
        return option
    return [_storable(part) for part in option]
