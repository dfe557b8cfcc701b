"""`init=` another classifier: boosting from that classifier's log odds, which serve as each row's offset."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.calibration.logits import finite_log_odds
from oddsmith.core.arrays import Floats
from oddsmith.core.event import check_event, find_positive
from oddsmith.core.inputs import encode_labels
from oddsmith.data.frame import TableLike
from oddsmith.data.table import Table
from oddsmith.errors import InputError, listed
from oddsmith.estimators import routing
from oddsmith.estimators.routing import Estimator
from oddsmith.model.model import Model
from oddsmith.training.inputs import Validation, is_partitioned


class FittedInit(NamedTuple):
    estimator: Estimator
    event_column: int | None  # of `predict_proba`. None among more than two classes

    def compute_offset(self, X: TableLike) -> Floats:
        p = np.asarray(self.estimator.predict_proba(X), float)
        return finite_log_odds(p if self.event_column is None else p[:, self.event_column])

    def add_offset(self, validation: Validation | None) -> Validation | None:
        if not isinstance(validation, tuple) or len(validation) < 2:  # `fit` explains what is wrong
            return validation
        X, y, weights, offset, *others = (*validation, None, None)[: max(4, len(validation))]
        return X, y, weights, self.compute_offset(X) if offset is None else offset, *others


def is_estimator(init: object) -> bool:
    """Check the `init` option, and tell whether it is a classifier."""
    if init is None or (isinstance(init, str) and init == "zero"):
        return False
    if isinstance(init, type) or not hasattr(init, "fit") or not hasattr(init, "predict_proba"):
        raise InputError(f'init must be None, "zero" or a classifier that has predict_proba; got {init!r}')
    return True


def fit_init(
    init: Estimator, X: TableLike, y: ArrayLike, positive: object, **vectors: ArrayLike | None
) -> FittedInit:
    """Fit a copy of `init`, with those of the weights, groups, time and counts that it takes."""
    if is_partitioned(X):
        raise InputError("an init estimator needs a table in memory; leave it out, or load the rows")
    given = {name: np.asarray(values) for name, values in vectors.items() if values is not None}
    if "counts" in given:
        given["sample_weight"] = given.pop("counts") * given.get("sample_weight", 1)
    if "sample_weight" in given and not routing.takes_weights(init):
        raise InputError("the init estimator does not support sample weights; use one that does")
    classes, codes = encode_labels(y)
    check_event(classes, positive, "init")
    estimator = routing.fit_copy(init, X, classes[codes], given)
    if not np.array_equal(getattr(estimator, "classes_", classes), classes):
        raise InputError(f"init has the classes {listed(estimator.classes_)}, but y has {listed(classes)}")
    if len(classes) != 2:
        return FittedInit(estimator, None)
    return FittedInit(estimator, 1 if positive is None else find_positive(positive, classes))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelWithInit(Model):
    """A model that computes its own offset, unless it is given one."""

    init: FittedInit

    @classmethod
    def from_model(cls, model: Model, init: FittedInit) -> "ModelWithInit":
        return cls(**{field.name: getattr(model, field.name) for field in fields(Model)}, init=init)

    def to_file(self) -> NoReturn:
        raise InputError(
            "a model file cannot hold the init estimator; pickle the model, or fit with that estimator's log "
            "odds as offset="
        )

    def read_offset(self, offset: ArrayLike | None, n_rows: int) -> Floats | None:
        if offset is None:
            raise InputError("this method cannot run the init estimator; give its log odds as offset=")
        return super().read_offset(offset, n_rows)

    def scores(
        self,
        X: TableLike,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> Floats:
        return super().scores(X, self._find_offset(X, offset), n_jobs, unseen)

    def staged_scores(self, X: TableLike, offset: ArrayLike | None = None) -> Iterator[Floats]:
        return super().staged_scores(X, self._find_offset(X, offset))

    def compute_probabilities(
        self, X: TableLike, offset: ArrayLike | None, n_jobs: int | None, unseen: Counter[str] | None
    ) -> Floats:
        return super().compute_probabilities(X, self._find_offset(X, offset), n_jobs, unseen)

    def _find_offset(self, X: TableLike, offset: ArrayLike | None) -> ArrayLike | None:
        # A `Table` has been read by the model's schema, so the estimator would not know it.
        return self.init.compute_offset(X) if offset is None and not isinstance(X, Table) else offset
