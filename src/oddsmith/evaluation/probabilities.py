"""`evaluate`, and the step from checked probabilities to an `Evaluation` that every way in shares."""

import platform
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.censoring import CensoringLike, as_risks
from oddsmith.core.follow_up import FollowUpLike
from oddsmith.core.inputs import as_vector
from oddsmith.core.results import Estimate, ResultTable, table_from_rows
from oddsmith.data.times import read_times
from oddsmith.decision import Policy
from oddsmith.evaluation import cautions, centres, decisions, diagram, tables, verdict
from oddsmith.evaluation.cohort import describe_cohort
from oddsmith.evaluation.faults import Assessment
from oddsmith.evaluation.followed import FollowedSample, is_censored, weigh
from oddsmith.evaluation.grading import GradesLike, evaluate_grades
from oddsmith.evaluation.inputs import Options, as_sample_pair
from oddsmith.evaluation.result import Evaluation
from oddsmith.evaluation.risk_groups import PredictCurves, compute_risk_groups
from oddsmith.evaluation.subgroup_fairness import SubgroupFairness
from oddsmith.evaluation.target import CLASSES, check_indexes, read_target
from oddsmith.fairness.subgroups import By, Subgroups, as_subgroups, divide_by_each
from oddsmith.metrics import rates, roc, scoring, significance, smooth, summary
from oddsmith.metrics.sample import Sample

_DEFAULT_SOURCE = (
    "The probabilities were computed elsewhere. The figures hold only if neither the model nor its "
    "calibrator was trained on these rows."
)


def evaluate(
    y: ArrayLike | FollowUpLike,
    p: ArrayLike,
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
    classes: ArrayLike | None = None,
    policy: Policy | None = None,
    threshold: float | None = None,
    grades: GradesLike = None,
    uncalibrated: ArrayLike | None = None,
    source: str = _DEFAULT_SOURCE,
) -> Evaluation:
    """Evaluate any model's probabilities, on rows that the model was not trained on.

    Parameters
    ----------
    y : array-like of shape (n_rows,), or follow-up
        The true labels. Or, with `horizon`, a table of `event` (0 if censored), `duration` and any `entry`.
    p : array-like of shape (n_rows,) or (n_rows, n_classes)
        The probability of the event, or a column of probabilities for each class. With `horizon`, the risk
        of the event by then.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight zero is left out.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. The intervals and the
        calibration test treat each group as one observation. Up to 30 large groups, such as hospitals, are
        also reported on one by one.
    by : array-like of shape (n_rows,), mapping of such or dataframe, optional
        Subgroups to report on, such as sex or site, with up to 500 values in all. Rows with a missing
        value form a subgroup.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    time : array-like of shape (n_rows,), optional
        Numbers or dates, to report on periods. Up to 12 distinct times are reported one by one, and
        more are cut into six periods.
    horizon : float, optional
        For follow-up: the time by which an event counts, in the units of the durations.
    cause : label or "any", optional
        With `horizon`, which of several competing events the risk is of.
    censoring : dataframe, mapping of columns or "independent", optional
        With `horizon`, further columns that censoring may depend on. The predictions, `by`, `time` and large
        groups are always tested. With "independent" none is, and the weights are Kaplan-Meier's.
    positive : label, optional
        Which of two labels is the event. By default, the last class. If that is text and not plainly the
        event, as "yes" is, `policy` and `threshold` ask for it.
    classes : array-like of shape (n_classes,), optional
        The labels of the columns of `p`. By default, the column names if they are the labels, and
        otherwise the sorted labels.
    policy : Policy, optional
        The costs by which decisions are made. The result then has the mean cost of following it.
    threshold : float, optional
        Instead of `policy`, for two classes: the probability from which a row is acted on. With neither,
        the event rate is used.
    grades : credit.Grades, int or "auto", optional
        Rating grades to back-test: a master scale, or how many grades to fit to these rows.
    uncalibrated : array-like of the same shape as `p`, optional
        The probabilities before calibration, to compare with `p`.
    source : str, optional
        A sentence for the report on where the rows came from. By default it says that the figures hold
        only if these are not training rows.

    Returns
    -------
    Evaluation
        A verdict, figures with 95% intervals, and the data of the report.

    See Also
    --------
    evaluate_model : Evaluate a fitted model on new rows.
    cross_evaluate : Fit and evaluate a model by cross-validation.

    Examples
    --------
    >>> from oddsmith import evaluate
    >>> evaluate([0, 0, 0, 1] * 200, [0.5] * 800).verdict.headline
    'The probabilities are too high'
    """
    check_indexes(y, by, censoring, p=p, time=time, sample_weight=sample_weight, groups=groups, counts=counts)
    if isinstance(policy, Policy):
        policy.check_index(y=y, p=p)
    target = read_target(y, horizon, cause, censoring, by=by, time=time, positive=positive, classes=classes)
    if target is not None:
        y = target.labels
        p = as_risks(p)
        classes = CLASSES
    sample, before = as_sample_pair(y, p, uncalibrated, sample_weight, groups, positive, classes, counts)
    named_event = positive if classes is None else sample.classes[-1]
    options = Options(len(as_vector(y, "y")), by, groups, time, named_event, policy, threshold, grades)
    options.check(sample.classes, sample.kept)
    return evaluate_sample(sample if target is None else target.follow(sample), options, source, before)


def evaluate_sample(
    sample: Sample,
    options: Options,
    source: str,
    uncalibrated: Sample | None,
    baselines: Mapping[str, Sample] | None = None,
    predict_curves: PredictCurves | None = None,
) -> Evaluation:
    """Compute every part of an evaluation that needs no model. The default baseline is the base rate."""
    cohort = describe_cohort(sample, source)
    sample = centres.ungroup_overall(sample)
    if uncalibrated is not None and np.allclose(uncalibrated.p, sample.p, rtol=1e-6, atol=1e-12):
        uncalibrated = None  # calibration changed nothing, so there is nothing to compare
    baselines = baselines or {"constant": tables.predict_base_rates(sample)}
    if uncalibrated is not None:
        baselines = {**baselines, "uncalibrated": uncalibrated}
    known = weigh(sample)
    view = known.view
    view_before = None if uncalibrated is None else weigh(replace(sample, p=uncalibrated.p)).view
    figures = _compute_figures(sample, known)
    main = Assessment(
        view, significance.compute_p_value(view), figures["observed_expected"], figures["slope"]
    )
    subjects = verdict.list_subjects(known, main)
    by = [] if options.by is None else divide_by_each(options.by, options.n_rows, sample.kept)
    subgroups, centre_table = _tabulate_subgroups(sample, by, options)
    grades, backtest, grade_warnings = evaluate_grades(options.grades, view)
    result = Evaluation(
        verdict=verdict.reach_verdict(subjects, cohort, centre_table),
        warnings=(),
        cohort=cohort,
        diagram=diagram.compute_diagram(view, view_before),
        smooth=smooth.compute_smooth_calibration(view),
        figures=figures,
        p_value=min(subject.p_value for subject in subjects),
        errors=tables.tabulate_errors(known),
        decompositions=scoring.compute_decompositions(known),
        baselines=tables.tabulate_baselines(sample, baselines),
        decisions=decisions.evaluate_decisions(sample, options),
        versions=dict(_read_versions()),
        grades=grades,
        backtest=backtest,
        subgroups=subgroups,
        pooled=None if subgroups is None else centres.pool_subgroups(subgroups),
    )
    if not sample.binary:
        classes = tables.tabulate_classes(sample, [subject.assessment for subject in subjects[1:]])
        result = replace(result, classes=classes, class_diagrams=diagram.compute_class_diagrams(sample))
    elif 0 < view.rate < 1:
        result = replace(
            result,
            discrimination=replace(roc.compute_discrimination(view), auc=figures["auc"]),
            roc=roc.compute_roc(view),
            gains=rates.compute_gains(view),
        )
    if isinstance(sample, FollowedSample):
        result = replace(result, risk_groups=compute_risk_groups(sample, predict_curves))
    if options.time is not None:
        time = as_vector(options.time, "time", options.n_rows)[sample.kept]
        # Other objects are kept, so that periods are named in local time.
        if isinstance(time[0], str | bytes):
            time = np.asarray(read_times(time))
        result = replace(result, periods=tables.tabulate_periods(sample, time))
    threshold = result.decisions.threshold
    # The fairness tables would take censoring weights for the user's own.
    if by and threshold is not None and not is_censored(sample):
        rows = centres.ungroup(sample) if centres.has_few_centres(sample) else sample
        rows = replace(rows, p=rows.p.copy())  # the caller may reuse the array
        costs = decisions.choose_error_costs(options.policy, threshold)
        result = replace(result, _fairness=SubgroupFairness(rows, by, threshold, costs))
    return replace(
        result, warnings=(*cautions.list_cautions(result, sample, options.policy), *grade_warnings)
    )


def _compute_figures(sample: Sample, known: Sample) -> dict[str, Estimate]:
    figures = summary.compute_summary(known)
    if not centres.has_few_centres(sample):
        return figures
    if_independent = summary.compute_summary(weigh(centres.ungroup(sample)))
    return {name: centres.widen(estimate, if_independent[name]) for name, estimate in figures.items()}


def _tabulate_subgroups(
    sample: Sample, by: list[Subgroups], options: Options
) -> tuple[ResultTable | None, ResultTable | None]:
    """Return the table of subgroups, and its rows for the centres. A few centres are always in it."""
    columns = list(by)
    centre_column = None
    if options.groups is not None and sample.groups is not None and centres.has_few_centres(sample):
        centre_column = centres.find_centres(columns, sample.groups)
        if centre_column is None:
            centre_column = as_subgroups({"groups": options.groups}, options.n_rows, sample.kept)
            columns.append(centre_column)
    if not columns:
        return None, None
    table = tables.tabulate_subgroups(sample, columns)
    if centre_column is None:
        return table, None
    return table, table_from_rows(row for row in table if row["by"] == centre_column.columns[0])


@cache
def _read_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"oddsmith": version("oddsmith"), "python": platform.python_version(), **libraries}
