"""`CalibratedBoostingSurvival`: the default model for time-to-event outcomes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from oddsmith.core.follow_up import CENSORED, FollowUpLike, as_follow_up
from oddsmith.core.inputs import as_weights, check_choice, check_same_index
from oddsmith.core.progress import ProgressFunction, reporting_to
from oddsmith.data.column_options import ColumnOptions, ColumnTypes, SpecialValues
from oddsmith.data.duplicates import Duplicates
from oddsmith.data.frame import TableLike
from oddsmith.errors import InputError, listed
from oddsmith.estimators.fitting import lazy_on_dask
from oddsmith.estimators.options import Seed, accept_tables, draw_seed, record_options, start_monitor
from oddsmith.estimators.other_names import TranslatingEstimator, translating_names
from oddsmith.metrics.concordance import compute_concordance
from oddsmith.model.survival import SurvivalMethods, SurvivalModel
from oddsmith.training.constraints import MonotonicCst
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.recipe import EFFORTS, Effort
from oddsmith.training.survival.subjects import read_subjects
from oddsmith.training.survival.train import SurvivalConfig, train_survival


class CalibratedBoostingSurvival(SurvivalMethods, TranslatingEstimator):
    """The risk of an event by any horizon, from follow-up that may be incomplete. There is nothing to tune.

    Each cause's hazard is fitted by the stack of `CalibratedBoostingClassifier`, and calibrated on held-out
    subjects. Effects may change with time, so hazards need not be proportional. Censoring and entry may
    depend on the columns, but not otherwise on the outcome.

    Parameters
    ----------
    effort : {"fast", "balanced", "best"}, default="balanced"
        How many members and folds to fit, as in `CalibratedBoostingClassifier`.
    monotonic_cst : dict or list of int, optional
        `{column: 1 or -1}`, or a list with 1, -1 or 0 for each column. The risk by every horizon may then
        only rise (1) or only fall (-1) with that column. For a single cause, and numbers or dates.
    column_types : dict, optional
        `{column: type}`, by name or position, overrules how a column is read: as a "number", a "date", a
        "category" or "text". "drop" leaves it out, and "keep" uses it even if it looks like an id or
        repeats the outcome.
    special_values : dict, optional
        `{column: [codes]}`, for codes such as -9 or 9999 that are not amounts. Each gets its own effect.
    duplicates : {"auto", "grouped", "independent"}, default="auto"
        Whether equal rows are copies of one row, which stay in one fold, or different subjects. "auto"
        guesses, and says so.
    time_limit : float, optional
        Seconds after which boosting stops. The causes share them equally. The model then depends on the
        speed of the machine.
    n_jobs : int, optional
        The number of threads: None or -1 for all usable cores, -2 for all but one. It never changes
        the model.
    random_state : int, numpy.random.Generator, numpy.random.RandomState or None, default=0
        The seed of the folds and the trees. None draws one from NumPy's global generator.

    Attributes
    ----------
    causes_ : ndarray of shape (n_causes,)
        The labels of the events, sorted.
    max_horizon_ : float
        The longest follow-up, beyond which no risk is given.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_columns,)
        Their names, if they had any.
    feature_importances_ : ndarray of shape (n_columns,)
        Gain importance, over all causes.
    model_ : SurvivalModel
        The fitted model, which needs no scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith import CalibratedBoostingSurvival
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(40, 90, 300)
    >>> years = rng.exponential(np.exp((90 - age) / 15))
    >>> y = {"event": years <= 10, "duration": np.minimum(years, 10)}
    >>> model = CalibratedBoostingSurvival().fit({"age": age}, y)
    >>> young, old = model.predict_risk({"age": [45, 85]}, horizon=5)
    >>> bool(young < 0.5 < old)
    True
    """

    model_: SurvivalModel

    predict_risk = lazy_on_dask(SurvivalMethods.predict_risk)
    predict_cumulative_incidence = lazy_on_dask(SurvivalMethods.predict_cumulative_incidence)

    @translating_names
    def __init__(
        self,
        *,
        effort: Effort = "balanced",
        monotonic_cst: MonotonicCst = None,
        column_types: ColumnTypes = None,
        special_values: SpecialValues = None,
        duplicates: Duplicates = "auto",
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.monotonic_cst = monotonic_cst
        self.column_types = column_types
        self.special_values = special_values
        self.duplicates = duplicates
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    @translating_names
    def fit(
        self,
        X: TableLike,
        y: FollowUpLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        *,
        progress: ProgressFunction | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : table of shape (n_subjects, n_columns)
            What is known of each subject when follow-up begins, in any form that a classifier takes. With a
            `ParquetTable` the next four arguments name its columns, and with a Dask dataframe they may.
        y : dataframe, dict or structured array
            The columns `event`, which is 0 or False if censored and otherwise the cause, and `duration`, the
            time of the event or of censoring. An optional `entry`, on the same clock, is when a subject came
            under observation. scikit-survival's arrays work too. To name the columns of a table in
            partitions, give `["event", "duration"]` or, say, `{"event": "died", "duration": "days"}`.
        sample_weight : array-like of shape (n_subjects,), optional
            Relative weights. A weight of zero equals an absent row, and a few very heavy ones are trimmed.
        groups : array-like of shape (n_subjects,), optional
            An id for rows that belong together, such as one borrower's loans. They stay in one fold.
        time : array-like of shape (n_subjects,), optional
            The date on which each subject's follow-up began. Later subjects then validate earlier ones.
        progress : callable, optional
            It is called with a `Progress` event about once a second, or more often. It can end the fit by
            raising an exception, or keep the model so far by raising `StopIteration`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 2, 0] * 20, "duration": range(1, 61)}
        >>> CalibratedBoostingSurvival().fit({"age": [70, 60, 50, 40] * 15}, y).causes_.tolist()
        [1, 2]
        """
        monitor = start_monitor(self.time_limit)
        check_choice("effort", self.effort, EFFORTS)
        fields = y if isinstance(y, Mapping) else {"y": y}
        check_same_index(**{"X": X, **fields}, sample_weight=sample_weight, groups=groups, time=time)
        seed = draw_seed(self.random_state)
        columns = ColumnOptions(self.column_types, self.special_values, self.monotonic_cst)
        options = IntakeOptions(columns=columns, duplicates=self.duplicates, trims_weights=True)
        config = SurvivalConfig(self.effort, self.monotonic_cst, self.n_jobs, seed, record_options(self))
        with reporting_to(progress, can_finish_early=True):
            subjects = read_subjects(X, y, sample_weight, groups, time, self.n_jobs, options)
            model = train_survival(subjects, config, monitor)
        self.model_ = model
        return self

    def score(self, X: TableLike, y: FollowUpLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure Harrell's concordance. To judge the risks, use `oddsmith.evaluate_model` with a horizon.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_subjects, n_columns)
            The subjects, with the columns that the model was fitted on.
        y : dataframe, dict or structured array
            Their follow-up, as in `fit`.
        sample_weight : array-like of shape (n_subjects,), optional
            How much each subject counts. By default all count the same.

        Returns
        -------
        float
            How often a subject with an event had a higher risk of its cause than one who was still at risk.
            The risks are those by the median time of the events. 0.5 is chance.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> X = {"age": [70, 60, 50, 40] * 15}
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> 0 <= CalibratedBoostingSurvival().fit(X, y).score(X, y) <= 1
        True
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        table = self._model.any_event.read(X)
        follow_up = as_follow_up(y, table.n_rows)
        known = self.causes_.tolist()
        if unknown := [cause for cause in follow_up.causes.tolist() if cause not in known]:
            raise InputError(f"y has the cause {listed(unknown)}, but the model has only {listed(known)}")
        event_times = follow_up.durations[follow_up.events != CENSORED]
        if not len(event_times):
            raise InputError("y has no event, so no subjects can be ranked; give some with an event")
        horizon = min(float(np.median(event_times)), self.max_horizon_)
        states = self._model.compute_states(table, [horizon], self.n_jobs, None)
        risks = states[:, [1 + known.index(cause) for cause in follow_up.causes.tolist()], 0]
        return compute_concordance(follow_up, risks, as_weights(sample_weight, table.n_rows))

    @classmethod
    def from_model(cls, model: SurvivalModel) -> Self:
        """Make a fitted estimator with the options that a `SurvivalModel` was fitted with.

        Parameters
        ----------
        model : SurvivalModel
            As `oddsmith.open_saved` returns it.

        Returns
        -------
        CalibratedBoostingSurvival
            An estimator whose `model_` is `model`.

        Examples
        --------
        >>> from oddsmith import CalibratedBoostingSurvival
        >>> y = {"event": [1, 1, 0] * 20, "duration": range(1, 61)}
        >>> model = CalibratedBoostingSurvival(effort="fast").fit({"age": [70, 60, 50, 40] * 15}, y)
        >>> CalibratedBoostingSurvival.from_model(model.model_)
        CalibratedBoostingSurvival(effort='fast')
        """
        estimator = cls(**model.history.parameters)
        estimator.model_ = model
        return estimator

    @property
    def _model(self) -> SurvivalModel:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first") from None

    def __sklearn_tags__(self) -> Tags:
        tags = accept_tables(super().__sklearn_tags__())
        return replace(tags, target_tags=replace(tags.target_tags, required=True))
