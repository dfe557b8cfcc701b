"""`monitor`: whether new rows have drifted from those that a model knows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Floats
from oddsmith.core.censoring.subjects import PREDICTED_RISK, SubjectsAtHorizon, read_at_horizon
from oddsmith.core.follow_up import ANY_CAUSE, FollowUpLike, as_follow_up, is_follow_up
from oddsmith.core.inputs import check_same_index
from oddsmith.data.frame import TableLike
from oddsmith.data.table import Table
from oddsmith.drift.performance import UNLABELLED
from oddsmith.drift.periods import Period
from oddsmith.drift.report import References, make_report
from oddsmith.drift.result import DriftReport
from oddsmith.drift.rows import find_labelled, read_rows
from oddsmith.errors import InputError, warn
from oddsmith.model.decisions import choose_policy
from oddsmith.model.drift_reference import read_profiled
from oddsmith.model.follow_up import choose_outcome, list_covariates
from oddsmith.model.label_shift import describe_downsampling, read_new_rows
from oddsmith.model.overlap import refuse_training_rows
from oddsmith.model.state import ModelMixin, ModelState


class MonitorMixin(ModelMixin):
    def monitor(
        self,
        X_new: TableLike,
        y_new: ArrayLike | FollowUpLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        period: Period | None = None,
        threshold: float | None = None,
        false_alarms: float = 0.01,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> DriftReport:
        """Test new rows for drift in the columns, in the probabilities and, given labels, in calibration.

        Parameters
        ----------
        X_new : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The new rows, with the columns that the model was fitted on. Its training rows are refused.
        y_new : array-like of shape (n_rows,), or follow-up, optional
            Their labels, with None or NaN for those that have not arrived. Whether a row has a label may
            depend on its columns, but not on the label itself. A classifier from a survival model's `at`
            takes follow-up instead, and allows for censoring.
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights, such as those that undo downsampling. A row of weight zero is left out.
        counts : array-like of shape (n_rows,), optional
            For an aggregated table, the number of people that each row stands for.
        groups : array-like of shape (n_rows,), optional
            An id for rows that belong together, such as one patient's visits. They count for less than
            independent rows.
        time : array-like of shape (n_rows,), optional
            Each row's date, or the name or number of its period. Each period is then tested by itself.
        period : {"day", "week", "month", "quarter", "year"}, optional
            How to group dates. By default, the shortest that gives at most 24 periods.
        threshold : float, optional
            The probability from which a row is flagged, for the precision. By default that of the model's
            policy if it has one, and otherwise the one that `predict` uses.
        false_alarms : float, default=0.01
            The chance of any alarm, in all periods together, when nothing has changed.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        DriftReport
            True in an ``if`` when anything has drifted; as from `oddsmith.drift.monitor`.

        Examples
        --------
        >>> import numpy as np
        >>> from oddsmith import GradientBoostingClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(1000, 1))
        >>> y = X[:, 0] > rng.logistic(size=1000)
        >>> model = GradientBoostingClassifier(n_estimators=30, max_depth=1).fit(X[:500], y[:500])
        >>> "x0" in model.monitor(X[500:] + 1).drifted
        True
        """
        per_row: dict[str, Any] = {
            "sample_weight": sample_weight,
            "counts": counts,
            "groups": groups,
            "time": time,
        }
        check_same_index(X_new=X_new, y_new=y_new, offset=offset, **per_row)
        model = self._model
        table = read_new_rows(model, X_new)
        if is_follow_up(y_new) and model.horizon_risk is None:
            raise InputError(
                "y is follow-up, but this model has no horizon; give labels, or use evaluate_model"
            )
        is_labelled = False
        if y_new is not None and not is_follow_up(y_new):
            is_labelled = bool(find_labelled(y_new, table.n_rows, model.classes)[1].all())
        refuse_training_rows(model, table, y_new if is_labelled else None)
        return monitor_table(
            model,
            table,
            y_new,
            **per_row,
            period=period,
            threshold=threshold,
            false_alarms=false_alarms,
            offset=offset,
            n_jobs=self._choose_n_jobs(n_jobs),
        )


def monitor_table(
    model: ModelState,
    table: Table,
    y: ArrayLike | FollowUpLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    period: Period | None = None,
    threshold: float | None = None,
    false_alarms: float = 0.01,
    offset: ArrayLike | None = None,
    n_jobs: int | None = None,
    p: Floats | None = None,
) -> DriftReport:
    """`monitor`, for rows that have been read and are known not to be training rows.

    `p` is the model's `compute_probabilities` for them, if the caller has it.
    """
    reference = model.drift_baseline
    if reference is None:
        raise InputError("this model holds no description of its training rows; fit it again")
    if not reference.columns.columns and not reference.score_profiles and y is None:
        raise InputError("the model has only date columns, which always differ; give labels to monitor it")
    if threshold is None:
        threshold = _find_threshold(model)
    else:
        model.check_event("threshold")
    if p is None:
        p = model.compute_probabilities(table, offset, n_jobs, None)
    subjects = None
    if is_follow_up(y):
        subjects = _read_subjects(
            model, table, y, p, sample_weight=sample_weight, counts=counts, groups=groups
        )
        y = None
    rows = read_rows(table.n_rows, p, y, sample_weight, counts, groups, model.classes)
    is_known = rows.labels != UNLABELLED
    # Rows that were picked for labelling by their risk would pass for downsampled ones.
    if is_known.all() and (caveat := describe_downsampling(model, rows.labels, rows.weights)):
        warn(caveat)
    references = References(reference.columns, reference.score_profiles, reference.effective_class_sizes)
    columns = read_profiled(model.schema, model.missing_codes.blank(table), reference.columns.columns)
    return make_report(references, columns, rows, time, period, threshold, false_alarms, subjects)


def _read_subjects(
    model: ModelState, table: Table, y: FollowUpLike, p: Floats, **per_row: Any
) -> SubjectsAtHorizon | None:
    """None for a cohort so young that only its columns and risks can be tested."""
    horizon, cause = choose_outcome(model, y, None, None, None)
    assert horizon is not None  # it is the model's own
    follow_up = as_follow_up(y, table.n_rows)
    if cause not in (None, ANY_CAUSE) and str(cause) not in map(str, follow_up.causes):  # none of it so far
        follow_up = replace(follow_up, causes=np.array([*follow_up.causes.tolist(), cause], object))
    if follow_up.durations.max() >= horizon:
        columns = list_covariates(model, table)
        subjects = read_at_horizon(
            follow_up, horizon, cause, columns, risks={PREDICTED_RISK: p[:, 1]}, **per_row
        )
        if not subjects.known.cautions:
            return subjects
    warn(f"too few subjects have been followed to the horizon of {horizon:g}, so calibration was not tested")
    return None


def _find_threshold(model: ModelState) -> float:
    if model.policy is not None:
        with suppress(InputError):  # a policy of more than two actions has none
            return float(choose_policy(model, None).threshold)
    return model.threshold
