"""`SurvivalModel`: fitted hazards that need no scikit-learn, and the methods that the estimator shares."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.core import storage
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.follow_up import ANY_CAUSE, check_within_follow_up, mark_causes
from oddsmith.core.inputs import as_finite, check_number
from oddsmith.core.storage import PathLike, require, stored
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.frame import TableLike
from oddsmith.data.schema import Schema
from oddsmith.errors import InputError, listed
from oddsmith.model.components.hazards import Hazards
from oddsmith.model.components.horizon_risk import HorizonRisk
from oddsmith.model.components.summation import ComponentSum
from oddsmith.model.drift_reference import DriftReference
from oddsmith.model.model import Model
from oddsmith.model.quick import QuickPath
from oddsmith.model.row_sketch import RowSketch
from oddsmith.model.state import History
from oddsmith.model.summary import ModelSummary
from oddsmith.model.survival_reference import SurvivalReference


class SurvivalMethods(ABC):
    """Everything that a fitted survival model can do. `SurvivalModel` and the estimator both inherit it."""

    n_jobs: int | None = None

    @property
    @abstractmethod
    def _model(self) -> "SurvivalModel":
        """The fitted model."""

    def predict_risk(
        self,
        X: TableLike,
        horizon: float,
        cause: Any = None,
        *,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> Floats:
        """Predict the probability of an event by a horizon.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        horizon : float
            A time in the units of the durations, at most `max_horizon_`. An event at that very time counts.
        cause : label or "any", optional
            One of `causes_`, for the risk that it comes first; or "any". It is required if there are several.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ndarray of shape (n_rows,)
            The risk of a subject who is followed from time 0.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> model = CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y)
        >>> model.predict_risk({"age": [45, 65]}, horizon=30).shape
        (2,)
        """
        model = self._model
        check_number("horizon", horizon, 0)
        is_event = np.append(False, mark_causes(model.causes, cause))
        states = self.predict_cumulative_incidence(X, [horizon], n_jobs=n_jobs, unseen=unseen)
        return np.minimum(states[:, is_event, 0].sum(axis=1), 1)

    def predict_cumulative_incidence(
        self, X: TableLike, times: ArrayLike, *, n_jobs: int | None = None, unseen: Counter[str] | None = None
    ) -> Floats:
        """Predict the probability of each state at some times: no event yet, or a first event of each cause.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        times : array-like of shape (n_times,)
            Times from 0 to `max_horizon_`, in any order.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ndarray of shape (n_rows, 1 + n_causes, n_times)
            First the survival curve, and then the cumulative incidence of each of `causes_`. They sum to 1.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 2, 0] * 20, "duration": range(1, 61)}
        >>> model = CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y)
        >>> model.predict_cumulative_incidence({"age": [45]}, [10, 20, 30, 40]).shape
        (1, 3, 4)
        """
        return self._model.compute_states(X, times, self.n_jobs if n_jobs is None else n_jobs, unseen)

    def flags(self, X: TableLike) -> list[dict[str, str]]:
        """Name what is unseen or out of range in each row, as a classifier's `flags` does. This never warns.

        Parameters
        ----------
        X : dict, list of dicts, dataframe, array or sparse matrix
            The rows, with the columns that the model was fitted on.

        Returns
        -------
        list of dict
            For each row, the flag of each column that has one, by the column's name.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> X, y = {"age": [30, 40, 50, 60] * 10}, {"event": [1] * 40, "duration": range(1, 41)}
        >>> CalibratedBoostingSurvival(effort="fast").fit(X, y).flags({"age": 95})
        [{'age': 'above_range'}]
        """
        return self._model.any_event.flags(X)

    def at(self, horizon: float, cause: Any = None) -> Model:
        """Make a fitted classifier of whether there is an event by a horizon: 1 if so, and otherwise 0.

        Parameters
        ----------
        horizon : float
            A time in the units of the durations, at most `max_horizon_`.
        cause : label or "any", optional
            One of `causes_`, or "any". It is required if there are several.

        Returns
        -------
        Model
            Its `predict_risk` gives the same risks. It explains, decides, monitors, saves and exports.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> model = CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y)
        >>> model.at(30)
        <Model of classes [0, 1]: 1 columns, the risk of an event by 30>
        """
        model = self._model
        check_number("horizon", horizon, 0)
        model.check_horizon(horizon)
        label = cause.item() if isinstance(cause, np.generic) else cause
        risk = HorizonRisk.from_hazards(
            model.hazards, float(horizon), label, mark_causes(model.causes, label)
        )
        if not risk.baseline_by_horizon[risk.is_counted].any():
            raise InputError(f"nobody in training had {risk.outcome}, so choose a later horizon")
        classifier = replace(model.any_event, components=(risk,), prevalence=_find_typical_risk(risk))
        return model.reference.add_to(classifier, risk) if model.reference else classifier

    def summary(self) -> ModelSummary:
        """Show the causes and the longest horizon, and what the model used, dropped and guessed.

        Returns
        -------
        ModelSummary
            It displays itself, and holds the same as data. Its `classes` are the causes.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y).summary().used
        {'age': 'number'}
        """
        causes = self.causes_.tolist()
        event = "an event" if len(causes) == 1 else f"a first event of any of {listed(causes)}"
        outcome = f"{event}, by any horizon up to {self.max_horizon_:.10g}"
        return replace(self._model.any_event.summary(), classes=causes, positive=None, outcome=outcome)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which `oddsmith.load` and `oddsmith.open_saved` open.

        Parameters
        ----------
        path : str or path-like
            The file to write, by custom ending in ``.odds``. An older file is replaced atomically.

        Examples
        --------
        >>> import tempfile
        >>> from oddsmith import CalibratedBoostingSurvival, open_saved
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> model = CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/risk.odds")
        ...     open_saved(f"{folder}/risk.odds").causes_.tolist()
        [1]
        """
        storage.write(path, self._model)

    @property
    def causes_(self) -> Array:
        """The causes of events, in the order of `predict_cumulative_incidence`."""
        return self._model.causes

    @property
    def max_horizon_(self) -> float:
        """The end of the follow-up. No risk is given beyond it."""
        return float(self._model.hazards.times[-1])

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model was fitted on."""
        return self._model.any_event.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns that the model was fitted on, if they had names."""
        return self._model.any_event.feature_names_in_

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the gain of all splits, for all causes together."""
        return self._model.any_event.feature_importances_


@stored("survival_model")
@dataclass(frozen=True, eq=False, repr=False)
class SurvivalModel(SurvivalMethods):
    """A fitted survival model that cannot be changed or fitted again, and that needs no scikit-learn.

    `oddsmith.open_saved` returns one, and a fitted `CalibratedBoostingSurvival` holds one as `model_`.

    Attributes
    ----------
    schema : Schema
        The name, kind and categories of each column.
    hazards : Hazards
        Each cause's baseline hazard, and the components that give its hazard ratio in each period.
    causes : ndarray of shape (n_causes,)
        The sorted labels of the events.
    history : History
        The estimator's options, and what was assumed about the rows.
    code_limits : ndarray of shape (n_numeric_columns, 2) or None
        The nearest customary codes, below and above each column's training values, that score as missing.
    training_sketches : tuple of RowSketch
        What recognises the training rows as a group.
    file_metadata : FileMetadata
        How the training file was written, for a model fitted at the command line.
    reference : SurvivalReference or None
        The summary of the training rows that `monitor` and `effect` need, at any horizon.
    training_ranges : ndarray of shape (n_columns, 2) or None
        The least and greatest training value of each number or date that the model uses, rounded outward.

    Examples
    --------
    >>> from oddsmith import CalibratedBoostingSurvival
    >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
    >>> CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y).model_.causes.tolist()
    [1]
    """

    schema: Schema
    hazards: Hazards
    causes: Array
    history: History
    code_limits: Floats | None = None
    training_sketches: tuple[RowSketch, ...] = ()
    file_metadata: FileMetadata = field(default_factory=FileMetadata)
    reference: SurvivalReference | None = None
    training_ranges: Floats | None = None
    any_event: Model = field(init=False)  # by the end of the follow-up; it reads and checks new rows

    def __post_init__(self) -> None:
        require(type(self.hazards) is Hazards, "hazards")
        require(self.causes.shape == (self.hazards.n_causes,), "a label for each cause")
        require(len(set(self.causes.tolist())) == len(self.causes), "distinct causes")
        require(isinstance(self.reference, SurvivalReference | None), "a summary of the training rows")
        if self.reference is not None:
            self.reference.check_against(self.hazards)
        object.__setattr__(self, "any_event", self._make_any_event())  # which checks the other fields

    def __repr__(self) -> str:
        size = f"{len(self.schema.columns)} columns, horizons up to {self.max_horizon_:g}"
        return f"<SurvivalModel of causes {self.causes.tolist()}: {size}>"

    @property
    def _model(self) -> "SurvivalModel":
        return self

    def check_horizon(self, horizon: float) -> None:
        check_within_follow_up(horizon, self.max_horizon_)

    def compute_states(
        self, X: TableLike, times: ArrayLike, n_jobs: int | None, unseen: Counter[str] | None
    ) -> Floats:
        """`predict_cumulative_incidence`. Only one batch's scores are ever in memory."""
        horizons = np.atleast_1d(as_finite(times, "times"))
        if horizons.ndim > 1 or not len(horizons) or horizons.min() < 0:
            raise InputError("times must be a list of one or more times, with none below 0")
        self.check_horizon(horizons.max())
        table = self.any_event.read(X)
        order = np.argsort(horizons)
        hazards, general_path, quick_path = self._scorers[self.hazards.count_periods(horizons.max()) - 1]
        states = np.empty((table.n_rows, 1 + len(self.causes), len(horizons)))

        def receive(rows: slice, scores: Floats) -> None:
            states[rows, :, order] = hazards.compute_states(scores.T, horizons[order])

        self.any_event.score_with_checks(general_path, quick_path, table, n_jobs, unseen, receive)
        return states

    def _make_any_event(self) -> Model:
        is_counted = np.ones(len(self.causes), bool)
        risk = HorizonRisk.from_hazards(self.hazards, self.max_horizon_, ANY_CAUSE, is_counted)
        return Model(
            self.schema,
            (risk,),
            classes=np.array([0, 1]),
            prevalence=_find_typical_risk(risk),
            history=self.history,
            file_metadata=self.file_metadata,
            training_sketches=self.training_sketches,
            code_limits=self.code_limits,
            training_ranges=self.training_ranges,
            drift_baseline=DriftReference(self.reference.columns) if self.reference else None,
            population=self.reference.population if self.reference else None,
        )

    @cached_property
    def _scorers(self) -> list[tuple[Hazards, ComponentSum, QuickPath]]:
        """For the first period, the first two and so on, since an early horizon needs no later scores."""
        kept = map(self.hazards.keep_periods, range(1, self.hazards.n_periods + 1))
        model = self.any_event
        return [
            (each, ComponentSum([each], model.missing_codes), model.make_quick_path([each])) for each in kept
        ]


def _find_typical_risk(risk: HorizonRisk) -> Floats:
    """The two classes' probabilities when no column is known, which stand in for their prevalence."""
    return odds.to_probability(risk.base_score * [-1, 1])
