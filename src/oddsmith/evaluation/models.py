"""`cross_evaluate` and `evaluate_model`: evaluations that have the model as well as its probabilities."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.censoring import CensoringLike
from oddsmith.core.follow_up import FollowUpLike, is_follow_up
from oddsmith.core.inputs import as_vector, encode_labels
from oddsmith.core.progress import Progress, ProgressFunction, report, reporting_part, reporting_to
from oddsmith.core.results import ResultTable
from oddsmith.data.duplicates import Duplicates, check_duplicates
from oddsmith.decision import Policy
from oddsmith.drift import DriftReport
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.estimators import routing, third_party, training_rows
from oddsmith.estimators.third_party import FitRows
from oddsmith.evaluation import survival_models
from oddsmith.evaluation.column_table import tabulate_columns
from oddsmith.evaluation.cross_validation import CalibratorCrossValidation, CrossValidation
from oddsmith.evaluation.decisions import get_row_arguments
from oddsmith.evaluation.followed import FollowedSample
from oddsmith.evaluation.grading import GradesLike
from oddsmith.evaluation.inputs import Classifier, ModelInput, Options, as_sample_pair, load_into_memory
from oddsmith.evaluation.model_methods import EvaluatedModel, describe_model
from oddsmith.evaluation.model_rule import follow_model_rule
from oddsmith.evaluation.permutation_importance import compute_permutation_importance
from oddsmith.evaluation.probabilities import evaluate_sample
from oddsmith.evaluation.result import Evaluation
from oddsmith.evaluation.survival_folds import HorizonCalibratorCrossValidation, SurvivalCrossValidation
from oddsmith.evaluation.target import Target, check_indexes, read_target
from oddsmith.fairness.subgroups import By
from oddsmith.metrics.sample import Sample
from oddsmith.model.explain.effect import Effect
from oddsmith.model.label_shift import describe_downsampling
from oddsmith.model.model import Model
from oddsmith.model.monitoring import monitor_table
from oddsmith.model.survival import SurvivalMethods

_MAX_EFFECTS = 4
_CLASS_NAMES = {
    "additive": "AdditiveClassifier",
    "calibrated": "CalibratedBoostingClassifier",
    "plain": "GradientBoostingClassifier",
    "survival": "CalibratedBoostingSurvival",
}
_DEFAULT_SOURCE = (
    "The model was fitted beforehand. The figures hold only if neither it nor its calibrator was "
    "trained on these rows."
)

_FOLDS_SHARE = 0.85  # of the progress
_BASELINES_END = 0.95


def cross_evaluate(
    model: Classifier,
    X: ModelInput,
    y: ArrayLike | FollowUpLike,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    by: By | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    horizon: float | None = None,
    cause: object = None,
    censoring: CensoringLike = None,
    folds: Any = 5,
    duplicates: Duplicates = "auto",
    positive: object = None,
    policy: Policy | None = None,
    threshold: float | None = None,
    grades: GradesLike = None,
    random_state: int = 0,
    progress: ProgressFunction | None = None,
) -> Evaluation:
    """Evaluate any scikit-learn classifier, or a survival model, by nested cross-validation.

    A clone of `model` is fitted in each fold, so its tuning and its choice of calibrator never see the
    rows that it is tested on. It is compared with the base rate and with ridge logistic regression on the
    same folds. Weights, `groups` and `time` reach every part of the model whose `fit` takes them.

    Parameters
    ----------
    model : classifier, Calibrator or CalibratedBoostingSurvival
        An estimator with `predict_proba`. It is not changed. If it was given a `prevalence`, the test rows
        are weighted to match that. With `horizon`, a survival model or a calibrator.
    X : array-like, dataframe or sparse matrix of shape (n_rows, n_columns)
        Whatever `model` takes, which may also be a list of documents. For a `Calibrator`, the scores.
    y : array-like of shape (n_rows,), or follow-up
        The true labels. Or, with `horizon`, a table of `event` (0 if censored), `duration` and any `entry`.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. They stay in the same fold, and
        the intervals treat each group as one observation. By default, duplicate rows form groups.
        Up to 30 large groups, such as hospitals, are also reported on one by one.
    time : array-like of shape (n_rows,), optional
        Numbers or dates. Each period is then predicted from earlier rows only, so the earliest rows are
        never tested. The result also reports on periods and on drift.
    by : array-like of shape (n_rows,), mapping of such or dataframe, optional
        Subgroups to report on, such as sex or site, with up to 500 values in all. Rows with a missing
        value form a subgroup.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight zero is left out.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    horizon : float, optional
        For follow-up: the time by which an event counts, in the units of the durations. The baselines are
        then fitted with censoring weights.
    cause : label or "any", optional
        With `horizon`, which of several competing events the risk is of.
    censoring : dataframe, mapping of columns or "independent", optional
        With `horizon`, further columns that censoring may depend on. The predictions, `by`, `time`, large
        groups and an Oddsmith model's own columns are always tested. With "independent" none is, and the
        weights are Kaplan-Meier's.
    folds : int, splitter or list of (train, test) indices, default=5
        The number of folds; with 1, a fifth of the rows is held out. Or your own splits, which must respect
        `groups` and `time`. ``LeaveOneGroupOut()`` leaves out one centre at a time.
    duplicates : {"auto", "grouped", "independent"}, default="auto"
        Whether equal rows are copies of one row, which stay in one fold, or different cases that happen to
        be alike. "auto" goes by the model's own option, or else judges by the table.
    positive : label, optional
        Which of two labels is the event. By default, the model's own event, or else the last class.
        If that is text and not plainly the event, as "yes" is, `policy` and `threshold` ask for it.
        A model that has no `positive` of its own is fitted with this one.
    policy : Policy, optional
        The costs by which decisions are made. By default, the model's own policy if it has one.
    threshold : float, optional
        Instead of `policy`, for two classes: the probability from which a row is acted on. By default,
        the report follows the model's `predict`, unless that only cuts at 0.5. It then uses the event rate.
    grades : credit.Grades, int or "auto", optional
        Rating grades to back-test: a master scale, or how many grades to fit to these rows.
    random_state : int, default=0
        The seed of the split into folds.
    progress : callable, optional
        It is called with a `Progress` event about once a second, except while another library's model is
        being fitted. It can end the evaluation by raising an exception.

    Returns
    -------
    Evaluation
        The evidence on the test rows of all folds together, with each row's out-of-fold probability in
        `predictions` and permutation importance in `drivers`.

    See Also
    --------
    evaluate : Evaluate probabilities that were computed elsewhere.
    evaluate_model : Evaluate a fitted model on new rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from oddsmith import cross_evaluate
    >>> X, y = load_iris(return_X_y=True)
    >>> result = cross_evaluate(GaussianNB(), X, y, folds=2)
    >>> result.baselines["baseline"].tolist()
    ['constant', 'logistic']
    """
    _check_can_cross_validate(model, y, horizon)
    check_duplicates(duplicates)
    vectors = {"sample_weight": sample_weight, "groups": groups, "time": time, "counts": counts}
    check_indexes(y, by, censoring, X=X, **vectors)
    if isinstance(policy, Policy):
        policy.check_index(X=X, y=y)
    with reporting_to(progress):
        X = load_into_memory(X)
        target = read_target(y, horizon, cause, censoring, by=by, time=time, positive=positive)
        outcomes = y if target is None else target.labels
        given = third_party.read_fit_rows(X, outcomes, **vectors)
        if positive is None:
            positive = third_party.get_named_event(model)
        if duplicates == "auto":
            duplicates = getattr(routing.get_classifier(model), "duplicates", "auto")
        loop = _make_loop(model, X, y, given, target, positive, duplicates)
        loop.split(folds, outcomes, random_state)
        labels = as_vector(outcomes, "y")
        options = Options(len(labels), by, groups, time, positive, policy, threshold, grades)
        options.check(loop.predict_base_rates().classes, given.rows)  # before the slow fits, not after
        with reporting_part("folds", 0, _FOLDS_SHARE):
            loop.fit()
        report(Progress("predicting", _FOLDS_SHARE))
        _check_has_predict_proba(loop.models[0])
        sample = loop.follow(loop.predict("predict_proba"))
        uncalibrated = (
            loop.predict("uncalibrated_proba") if all(map(_has_uncalibrated, loop.models)) else None
        )
        by_fold = list(zip(loop.models, loop.positions_by_fold, strict=True))
        options = follow_model_rule(options, model, sample, by_fold, loop.predict_labels())
        with reporting_part("baselines", _FOLDS_SHARE, _BASELINES_END):
            baselines = loop.predict_baselines()
        report(Progress("evaluating", _BASELINES_END))
        predict_curves = loop.predict_curves if isinstance(loop, SurvivalCrossValidation) else None
        result = evaluate_sample(sample, options, loop.describe(), uncalibrated, baselines, predict_curves)
        report(Progress("importance", _BASELINES_END))
        drivers = loop.compute_permutation_importance(sample)
        predictions, fold_of_row = loop.align(sample, len(labels))
        return replace(
            result,
            warnings=(*loop.check_identifiers(drivers), *result.warnings),
            cohort=loop.count_once(result.cohort, sample),
            model=_describe(clone(model), loop.models[0]),
            columns=loop.tabulate_columns(),
            drivers=drivers,
            effects=_compute_effects(loop.models[-1], drivers),
            drift=loop.measure_drift(),
            calibrators=loop.compare_calibrators(),
            predictions=predictions,
            folds=fold_of_row,
            _row_arguments={"y": labels.copy(), **loop.collect_row_arguments(len(labels))},
            _target=loop.target,
        )


def evaluate_model(
    model: Classifier,
    X: ModelInput,
    y: ArrayLike | FollowUpLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    by: By | None = None,
    *,
    counts: ArrayLike | None = None,
    time: ArrayLike | None = None,
    horizon: float | None = None,
    cause: object = None,
    censoring: CensoringLike = None,
    positive: object = None,
    policy: Policy | None = None,
    threshold: float | None = None,
    grades: GradesLike = None,
    source: str = _DEFAULT_SOURCE,
) -> Evaluation:
    """Evaluate a fitted classifier or survival model on rows that it was not trained on.

    An Oddsmith model, alone or inside a pipeline or a search, refuses rows that overlap its training rows.

    Parameters
    ----------
    model : classifier, Calibrator or CalibratedBoostingSurvival
        A fitted estimator with `predict_proba` and `classes_`; or, with `horizon`, a survival model.
    X : array-like, dataframe or sparse matrix of shape (n_rows, n_columns)
        The new rows, in a form that `model` takes. For a `Calibrator`, the scores.
    y : array-like of shape (n_rows,), or follow-up
        The true labels. Or, with `horizon`, a table of `event` (0 if censored), `duration` and any `entry`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight zero is left out. If a class was downsampled, give the weights
        that undo it.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. The intervals and the
        calibration test treat each group as one observation.
    by : array-like of shape (n_rows,), mapping of such or dataframe, optional
        Subgroups to report on, such as sex or site, with up to 500 values in all. Rows with a missing
        value form a subgroup.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    time : array-like of shape (n_rows,), optional
        Numbers or dates, to report on periods. Up to 12 distinct times are reported one by one, and
        more are cut into six periods.
    horizon : float, optional
        For follow-up: the time by which an event counts, in the units of the durations. A classifier from a
        survival model's `at` brings its own horizon and cause.
    cause : label or "any", optional
        With `horizon`, which of several competing events the risk is of.
    censoring : dataframe, mapping of columns or "independent", optional
        With `horizon`, further columns that censoring may depend on. The predictions, `by`, `time`, large
        groups and an Oddsmith model's own columns are always tested. With "independent" none is, and the
        weights are Kaplan-Meier's.
    positive : label, optional
        Which of two labels is the event. By default, the model's own event, or else the last class.
        If that is text and not plainly the event, as "yes" is, `policy` and `threshold` ask for it.
    policy : Policy, optional
        The costs by which decisions are made. By default, the model's own policy if it has one.
    threshold : float, optional
        Instead of `policy`, for two classes: the probability from which a row is acted on. By default,
        the report follows the model's `predict`, unless that only cuts at 0.5. It then uses the event rate.
    grades : credit.Grades, int or "auto", optional
        Rating grades to back-test: a master scale, or how many grades to fit to these rows.
    source : str, optional
        A sentence for the report on where the rows came from. By default it says that the figures hold
        only if these are not training rows.

    Returns
    -------
    Evaluation
        What `evaluate` gives, with permutation importance in `drivers`, and with `drift` and `calibrators`
        if the model can report them.

    See Also
    --------
    evaluate : Evaluate probabilities that were computed elsewhere.
    cross_evaluate : Fit and evaluate a model by cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from oddsmith import evaluate_model
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianNB().fit(X[::2], y[::2])
    >>> evaluate_model(model, X[1::2], y[1::2]).verdict.status
    'too few events to tell'
    """
    horizon, cause = survival_models.choose_horizon(model, y, horizon, cause, censoring)
    if isinstance(policy, Policy):
        policy.check_index(X=X, y=y)
    check_indexes(y, by, censoring, X=X, sample_weight=sample_weight, groups=groups, counts=counts, time=time)
    target = read_target(y, horizon, cause, censoring, by=by, time=time)
    survival = model if isinstance(model, SurvivalMethods) else None
    if survival is not None:
        model = model.at(horizon, cause)
    _check_has_predict_proba(model)
    X = load_into_memory(X)
    own = _get_own_model(model)
    table = X if own is None else own.read(X)  # once, since reading text can take longer than predicting
    p = model.predict_proba(table)
    predicted = None
    with suppress_warnings():  # `predict_proba` has already warned about these rows
        p_before = model.uncalibrated_proba(table) if _has_uncalibrated(model) else None
        if hasattr(model, "predict") and not survival:
            predicted = np.asarray(model.predict(X)) if own is None else own.classify(own.reorder(p))
    if positive is None:
        positive = third_party.get_named_event(model)
    if target is not None:
        y = survival_models.name_labels(target, model, positive)
    sample, before = as_sample_pair(y, p, p_before, sample_weight, groups, positive, model.classes_, counts)
    training_rows.refuse_rows_of_inner_model(model, table, y)
    if target is not None:
        sample = target.add_covariates(survival_models.list_model_covariates(model, table)).follow(sample)
    options = Options(len(as_vector(y, "y")), by, groups, time, positive, policy, threshold, grades)
    options.check(sample.classes, sample.kept)
    positions = np.arange(sample.n_rows)
    predicted = None if predicted is None else predicted[sample.kept]
    options = follow_model_rule(options, model, sample, [(model, positions)], predicted)
    predict_curves = None
    if survival is not None:
        predict_curves = partial(survival_models.predict_curves, survival, cause, X, sample.kept)
    result = evaluate_sample(sample, options, source, before, predict_curves=predict_curves)
    typed = _type_table(model, table)
    drivers = compute_permutation_importance([model], X, sample, [positions])
    monitor = partial(_monitor, model, typed, sample, None if own is None else own.reorder(p)[sample.kept])
    drift = monitor(None)
    calibration = getattr(model, "calibration_", None)
    return replace(
        result,
        warnings=(
            *survival_models.check_for_plain_labels(model, target),
            *_check_for_downsampling(model, sample),
            *result.warnings,
        ),
        model=_describe(model, model),
        columns=None if typed is None else tabulate_columns(*typed, sample.kept, sample.counts),
        drivers=drivers,
        effects=_compute_effects(model, drivers),
        monitoring=None if time is None else monitor(as_vector(time, "time")[sample.kept]),
        drift=None if drift is None else drift.table,
        calibrators=None if calibration is None else calibration.comparison,
    )


def _check_can_cross_validate(model: Classifier, y: object, horizon: float | None) -> None:
    if isinstance(model, Model | SurvivalMethods) and not hasattr(model, "fit"):
        raise InputError("this model cannot be fitted again in each fold; give it to evaluate_model")
    survival_models.check_survival_model(model, y)
    if isinstance(model, SurvivalMethods):
        return
    if not isinstance(routing.get_classifier(model), StackingClassifier):  # it shows its methods once fitted
        _check_has_predict_proba(model)
    if horizon is not None and is_follow_up(y) and not isinstance(model, Calibrator):
        raise InputError(
            f"{type(model).__name__} cannot be fitted on follow-up; cross-validate "
            "CalibratedBoostingSurvival(), or give another model's out-of-fold risks to evaluate"
        )


def _make_loop(
    model: Classifier,
    X: ModelInput,
    y: FollowUpLike,
    given: FitRows,
    target: Target | None,
    positive: object,
    duplicates: Duplicates,
) -> CrossValidation:
    is_calibrator = isinstance(model, Calibrator)
    if target is None:
        for_labels = CalibratorCrossValidation if is_calibrator else CrossValidation
        return for_labels(model, X, given, positive, duplicates)
    for_follow_up = HorizonCalibratorCrossValidation if is_calibrator else SurvivalCrossValidation
    return for_follow_up(model, X, y, given, target, duplicates)


def _check_has_predict_proba(model: Classifier) -> None:
    if not hasattr(model, "predict_proba"):
        raise InputError(f"{type(model).__name__} has no predict_proba; wrap it in CalibratedClassifier")


def _get_own_model(model: Classifier) -> Model | None:
    """The `Model` that does all the predicting. A user's subclass may predict otherwise, and has none."""
    fitted = getattr(model, "model_", model)
    return fitted if isinstance(fitted, Model) and type(model).__module__.startswith("oddsmith.") else None


def _has_uncalibrated(model: Classifier) -> bool:
    """Whether the model has probabilities from before calibration. A calibrator of raw scores has none."""
    if getattr(getattr(model, "model_", model), "additive", None):  # its calibration is inside its tables
        return False
    is_calibrated = getattr(model, "calibration_", True) is not None
    return is_calibrated and hasattr(model, "uncalibrated_proba") and getattr(model, "kind", None) != "score"


def _describe(model: Classifier, fitted: Classifier) -> EvaluatedModel:
    """`fitted` is the model or a fitted clone, which knows the names of the columns."""
    classifier = routing.get_classifier(model)
    wrapper = None if classifier is model else model
    columns = getattr(routing.get_classifier(fitted), "feature_names_in_", ())
    if isinstance(own := getattr(classifier, "model_", classifier), Model):
        return describe_model(
            _CLASS_NAMES.get(own.history.estimator, own.history.estimator),
            own.history.parameters,
            columns,
            wrapper,
        )
    options = classifier.get_params(deep=False) if hasattr(classifier, "get_params") else {}
    return describe_model(type(classifier).__name__, options, columns, wrapper)


def _type_table(model: Classifier, X: ModelInput) -> third_party.TypedTable | None:
    """X as the model reads it or, for a foreign model, as Oddsmith would."""
    fitted = getattr(model, "model_", model)
    if isinstance(model, Calibrator):
        return None
    try:
        with suppress_warnings():  # `predict_proba` has already warned about these rows
            return (fitted.schema, fitted.read(X)) if isinstance(fitted, Model) else third_party.type_table(X)
    except InputError:  # the model may read columns that Oddsmith cannot
        return None


def _check_for_downsampling(model: Classifier, sample: Sample) -> list[str]:
    """Return a caution if the rows seem to be downsampled as the model's training rows were."""
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model) or isinstance(sample, FollowedSample):
        return []
    model_codes = encode_labels(sample.classes, classes=fitted.classes)[1]
    caveat = describe_downsampling(fitted, model_codes[sample.labels], sample.weights)
    return [f"{caveat.capitalize()}."] if caveat else []


def _compute_effects(model: Classifier, drivers: ResultTable | None) -> dict[str, Effect]:
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model) or drivers is None:
        return {}
    leading = [row["column"] for row in drivers if row["rise_low"] > 0][:_MAX_EFFECTS]
    effects = {}
    for column in leading:
        with suppress(InputError):  # the model keeps no summary of this column
            effects[column] = model.effect(column)
    return effects


def _monitor(
    model: Classifier,
    typed: third_party.TypedTable | None,
    sample: Sample,
    p: Floats | None,
    time: Array | None,
) -> DriftReport | None:
    """Compare the rows with the training rows: all together, or with their labels in each period."""
    fitted = getattr(model, "model_", model)
    if not isinstance(fitted, Model) or typed is None:
        return None
    # With a horizon, `periods` alone judges the outcomes, by the weights that the user chose.
    y = None if time is None or isinstance(sample, FollowedSample) else sample.classes[sample.labels]
    try:
        with suppress_warnings():  # `predict_proba` has already warned about these rows
            return monitor_table(
                fitted, typed[1].take(sample.kept), y, p=p, time=time, **get_row_arguments(sample)
            )
    except InputError:  # a model with only date columns has nothing to compare
        return None
