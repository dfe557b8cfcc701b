"""`Model`: a fitted classifier that needs no scikit-learn, and the methods that estimators share with it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oddsmith.core import storage
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.results import ResultTable
from oddsmith.core.storage import PathLike, Storable, stored
from oddsmith.model.additive.methods import AdditiveMixin
from oddsmith.model.calibrated import CalibratedPredictMixin
from oddsmith.model.decisions import DecideMixin
from oddsmith.model.explain.effect import EffectMixin
from oddsmith.model.explain.explanation import ExplainMixin
from oddsmith.model.explain.margins import AlarmMarginMixin
from oddsmith.model.explain.trace import TraceMixin
from oddsmith.model.export.additive_methods import AdditiveExportMixin
from oddsmith.model.export.methods import ExportMixin
from oddsmith.model.flags import FlagsMixin
from oddsmith.model.label_shift import LabelShiftMixin
from oddsmith.model.monitoring import MonitorMixin
from oddsmith.model.prediction import PredictMixin, StagedPredictMixin
from oddsmith.model.scorecard import ScorecardMixin
from oddsmith.model.state import ModelState
from oddsmith.model.summary import SummaryMixin


class ModelMethods(
    PredictMixin,
    FlagsMixin,
    ExplainMixin,
    EffectMixin,
    TraceMixin,
    AlarmMarginMixin,
    DecideMixin,
    LabelShiftMixin,
    MonitorMixin,
    ExportMixin,
    AdditiveExportMixin,
    SummaryMixin,
    ScorecardMixin,
):
    """Everything that a fitted classifier can do. `Model` and the estimators both inherit it."""

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `oddsmith.load` and `oddsmith.open_saved` open.

        Parameters
        ----------
        path : str or path-like
            The file to write, by custom ending in ``.odds``. An older file is replaced atomically.

        Examples
        --------
        >>> import tempfile
        >>> from oddsmith import GradientBoostingClassifier, load
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/risk.odds")
        ...     load(f"{folder}/risk.odds").predict([[3]]).tolist()
        ['yes']
        """
        storage.write(path, self._model)

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the columns of `predict_proba`."""
        return self._model.reorder(self._model.classes)

    @property
    def positive_(self) -> Any:
        """The event, which risks, thresholds, costs and reasons speak of. None among more classes."""
        classes = self._model.classes
        return classes.tolist()[1] if len(classes) == 2 else None

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model was fitted on."""
        return len(self._model.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns that the model was fitted on, if they had names."""
        if not self._model.schema.named:
            raise AttributeError("feature_names_in_: this model was fitted on columns without names")
        return np.array(self._model.schema.names, dtype=object)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the gain of all splits. A pair of columns divides its gain equally."""
        return self._model.importances()

    @property
    def n_estimators_(self) -> int:
        """The number of rounds of boosting that were kept."""
        return self._model.history.n_rounds

    @property
    def learning_curve_(self) -> ResultTable:
        """The training loss, and any validation loss, after each round."""
        return ResultTable(self._model.history.learning_curve)


@stored("model")
@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelState, ModelMethods, StagedPredictMixin, CalibratedPredictMixin, AdditiveMixin):
    """A fitted classifier that cannot be changed or fitted again, and that needs no scikit-learn.

    `oddsmith.open_saved` returns one, and a fitted estimator holds one as `model_`. It has the estimator's
    methods, apart from `fit` and `score`, and gives the same answers.

    Attributes
    ----------
    schema : Schema
        The name, kind and categories of each column.
    components : tuple of Component
        The summands of the score: the boosted trees, and any terms of the linear member.
    classes : ndarray of shape (n_classes,)
        The labels. Of two, the second is the event. `classes_` has them in the order of `predict_proba`.
    prevalence : ndarray of shape (n_classes,)
        How common each of `classes` is in the population that the probabilities are for.
    history : History
        The estimator's options, and the learning curve.
    is_one_vs_rest : bool
        Whether each class's score is its log odds against the rest, and not a logit.
    needs_offset : bool
        Whether the model was fitted with an offset, and so needs one to predict.
    calibration : Calibration or None
        The map from scores to log odds.
    updates : tuple of Update
        The later maps from `with_prevalence` and `recalibrate`, in order.
    threshold : float
        The probability from which `predict` gives the positive class.
    file_metadata : FileMetadata
        How the training file was written, for a model fitted at the command line.
    policy : Policy or None
        The costs that `decide` goes by.
    drift_baseline : DriftReference or None
        What `monitor` compares new rows with.
    is_event_first : bool
        Whether the event is the first of `classes_`, which is then the reverse of `classes`.
    is_event_unclear : bool
        Whether the event is the last label only for want of `positive`. One-sided methods then refuse.
    training_sketches : tuple of RowSketch
        What recognises the training rows as a group. It is empty in a file of format 1.
    risk_intervals : RiskIntervals or None
        What `predict_risk_interval` needs, if the model was fitted with ``intervals=True``.
    code_limits : ndarray of shape (n_numeric_columns, 2) or None
        The nearest customary codes, below and above each column's training values, that score as missing.
    population : Population or None
        The summary of the training rows from which `effect` simulates others.
    training_ranges : ndarray of shape (n_columns, 2) or None
        The least and greatest training value of each number or date that the model uses, rounded outward.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y).model_
    >>> model.decide([[3]])["action"].tolist()
    ['positive']
    """

    def __repr__(self) -> str:
        components = " and ".join(component.summarise() for component in self.components)
        return (
            f"<Model of classes {self.classes_.tolist()}: {len(self.schema.columns)} columns, {components}>"
        )

    @property
    def _model(self) -> ModelState:
        return self

    def _replace(self, **changes: Storable) -> Self:
        return replace(self, **changes)
