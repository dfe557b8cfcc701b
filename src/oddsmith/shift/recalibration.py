"""Logistic recalibration: refit the intercept, and perhaps the slope, on labels from a new population."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.calibration.certainty import fit_limits, select_line_rows
from oddsmith.calibration.logits import (
    FLOAT_LIMITS,
    WIDEST_LIMITS,
    Limits,
    log_softmax,
    replace_infinities,
    to_class_probabilities,
    to_scores,
)
from oddsmith.calibration.maps import Affine
from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.censoring import CensoringLike, as_risks, check_horizon, read_risks_at_horizon
from oddsmith.core.inputs import check_choice, check_same_index
from oddsmith.core.newton import minimise
from oddsmith.core.outcomes import check_probabilities, warn_if_weights_are_counts
from oddsmith.core.pooling import pool_into_bins
from oddsmith.core.rows import RowMetadata, chunk_slices
from oddsmith.core.splits import take_groups
from oddsmith.errors import warn
from oddsmith.odds import to_probability
from oddsmith.shift.update import Update, UpdateMethod

RefitMethod = Literal["auto", "intercept", "slope"]
_ALPHA = 0.05  # the significance level of the closed test

# Wide normal priors, centred on no change, keep the fit finite when the labels are separable or all alike.
_INTERCEPT_PRIOR_SD = 3.0
_SLOPE_PRIOR_SD = 1.0
_ROUNDING = 1e-9
_MAX_POOLED_LOG_ODDS = 20  # beyond this, a probability near 1 has too few digits to stand for them


def recalibrate(
    y: ArrayLike,
    p: ArrayLike,
    *,
    method: RefitMethod = "auto",
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
    classes: ArrayLike | None = None,
    horizon: float | None = None,
    cause: object = None,
    censoring: CensoringLike = None,
) -> Update:
    """Fit the simplest correction of the probabilities that some labels from a new population support.

    This is logistic recalibration: a logistic regression of `y` on logit p. With more than two classes, each
    gets an intercept and all share the slope. Wide normal priors, with a standard deviation of 3 for an
    intercept and 1 for the slope, keep the fit finite on a handful of labels.

    Probabilities of exactly 0 or 1 take no part in the regression, as in `metrics.calibration_slope`. The
    update moves them to the event rate that was seen among them, as far as that keeps the order.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The true labels of a random sample of the new population.
    p : array-like of shape (n_rows,) or (n_rows, n_classes)
        The model's probabilities for those rows, of the positive class or of every class.
    method : {"auto", "intercept", "slope"}, default="auto"
        "intercept" refits only the intercept, and "slope" refits both the slope and the intercept. "auto"
        chooses by the closed test of Vergouwe et al. (2017). It changes nothing unless refitting both is
        significantly better, and keeps the slope at 1 unless freeing it is too. So a model that needs no
        correction gets one at most 5% of the time.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights, such as those that undo downsampling. A row of weight zero is left out.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. The closed test allows for them.
    positive : label, optional
        The class that a one-dimensional `p` is for. By default it is the last of the sorted labels.
    classes : array-like of shape (n_classes,), optional
        The label of each column of `p`. By default the column names of `p`, or else the sorted labels.
    horizon : float, optional
        For follow-up: the time by which an event counts. `y` is then a table of `event` and `duration`.
    cause : label, optional
        With `horizon`, which of several competing events counts, or "any".
    censoring : dataframe, dict of columns or "independent", optional
        With `horizon`, columns that censoring may depend on, besides the predictions. With "independent"
        it depends on nothing, and the weights are Kaplan-Meier's.

    Returns
    -------
    Update
        The correction. Its `adjust` applies it to any probabilities of the same model.

    Examples
    --------
    >>> from oddsmith.shift import recalibrate
    >>> update = recalibrate([1, 0, 0, 0] * 100, [0.5] * 400)
    >>> update.method, update.adjust([0.5]).round(2).tolist()
    ('intercept', [0.25])
    """
    check_same_index(y=y, p=p, sample_weight=sample_weight, counts=counts, groups=groups)
    check_horizon(y, horizon, cause, censoring, positive=positive, classes=classes)
    if horizon is not None:
        risks = as_risks(p)
        rows = {"sample_weight": sample_weight, "groups": groups, "counts": counts}
        outcomes = read_risks_at_horizon(y, risks, horizon, cause, censoring, **rows).to_outcomes(risks)
        return _fit_probabilities(outcomes.values, outcomes, method)
    outcomes = check_probabilities(y, p, sample_weight, groups, positive, classes, counts)
    if positive is not None and np.shape(p)[1:] == (2,):  # the update must follow the columns of p as given
        outcomes = check_probabilities(y, p, sample_weight, groups, None, classes, counts)
    warn_if_weights_are_counts(sample_weight, outcomes)
    return _fit_probabilities(outcomes.values, outcomes, method)


def fit_update(
    log_odds: Floats,
    labels: Integers,
    weights: Floats | None = None,
    *,
    method: RefitMethod = "auto",
    groups: Integers | None = None,
) -> Update:
    """Fit the correction of `recalibrate` to log odds and class codes. The arrays are not checked.

    Parameters
    ----------
    log_odds : ndarray of shape (n_rows,) or (n_rows, n_classes)
        The log odds of the positive class, or the logits of every class. Those beyond ±36.7, or infinite,
        are read as probabilities of exactly 0 or 1.
    labels : ndarray of int of shape (n_rows,)
        Each row's class, as a code from 0.
    weights : ndarray of shape (n_rows,), optional
        Weights above zero. They should average 1, since their sum is taken as the number of rows.
    method : {"auto", "intercept", "slope"}, default="auto"
        What to refit, as in `recalibrate`.
    groups : ndarray of int of shape (n_rows,), optional
        Each row's group, as a code from 0 without gaps.

    Returns
    -------
    Update
        The correction. Its `apply` takes log odds, and its `adjust` takes probabilities.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith.shift import fit_update
    >>> update = fit_update(np.zeros(400), np.array([1, 0, 0, 0] * 100))
    >>> update.method, round(update.intercept, 1)
    ('intercept', -1.1)
    """
    rows = RowMetadata(labels, weights, groups)
    finite = replace_infinities(log_odds)
    is_zero = (-np.abs(finite) if finite.ndim == 1 else log_softmax(finite)) <= FLOAT_LIMITS[0] + _ROUNDING
    if not is_zero.any():
        return fit_line(log_odds, rows, method)
    p = to_class_probabilities(finite)
    p = np.where(is_zero, finite > 0, p[:, 1]) if finite.ndim == 1 else np.where(is_zero, 0, p)
    return _fit_probabilities(p[:, 1] if p.shape[1:] == (2,) else p, rows, method)


def fit_line(log_odds: Floats, rows: RowMetadata, method: RefitMethod) -> Update:
    """Fit an update to log odds that are all meant as they stand, such as those of a fitted model."""
    if log_odds.ndim == 2 or np.abs(log_odds).max(initial=0) > _MAX_POOLED_LOG_ODDS:
        return _fit(_Likelihood(log_odds, rows), method)
    pooled = _pool_rows(to_probability(log_odds), rows, WIDEST_LIMITS)
    return _fit(pooled, method, None if rows.groups is None else _Likelihood(log_odds, rows))


def _fit_probabilities(p: Floats, rows: RowMetadata, method: RefitMethod) -> Update:
    used = select_line_rows(p, rows.labels)
    # The line needs limits only if it cannot do without the rows of 0 and 1.
    limits = fit_limits(p, rows.labels, rows.weights) if isinstance(used, slice) else WIDEST_LIMITS
    line_rows = RowMetadata(rows.labels, rows.weights, counts=rows.counts).take(used)
    if rows.groups is None and p.ndim == 1:
        update = _fit(_pool_rows(p[used], line_rows, limits), method)
    else:
        line_rows = replace(line_rows, groups=take_groups(rows.groups, used))
        update = fit_line(to_scores(p[used], limits), line_rows, method)
    if p.ndim == 1:
        limits = fit_limits(p, rows.labels, rows.weights, Affine(update.slope, float(update.intercepts[1])))
    return update if limits == WIDEST_LIMITS else replace(update, limits=limits)


class _Likelihood:
    """The log loss of a *change*, which holds the intercepts of classes 1 and up, then the slope minus 1."""

    def __init__(self, log_odds: Floats, rows: RowMetadata) -> None:
        # A point is a row or several pooled rows. `logits` is (n_classes, n_points), for fast sums by point.
        is_binary = log_odds.ndim == 1
        self.logits = np.array([np.zeros(len(log_odds)), log_odds] if is_binary else log_odds.T, order="C")
        self.n_classes = len(self.logits)
        self.labels = rows.labels
        self.weights = rows.weights_or_ones()  # the total of a point's people
        self.unit_weights = self.weights if rows.counts is None else self.weights / rows.counts
        self.groups = rows.groups

    def fit(self, n_free: int) -> Floats:
        """The change of highest posterior density, where all but its first `n_free` terms stay at 0."""
        n_classes = self.n_classes
        fixed = np.zeros(n_classes - n_free)
        # The prior is on the intercepts' distances from their mean, so that class 0 is not special.
        precision = np.diag(np.full(n_classes, 1 / _SLOPE_PRIOR_SD**2))
        precision[:-1, :-1] = 2 * (np.eye(n_classes - 1) - 1 / n_classes) / _INTERCEPT_PRIOR_SD**2

        def objective(free: Floats) -> tuple[float, Floats, Floats]:
            change = np.append(free, fixed)
            loss, gradient, hessian = self.evaluate(change)
            loss += float(change @ precision @ change) / 2
            gradient += precision @ change
            return loss, gradient[:n_free], (hessian + precision)[:n_free, :n_free]

        return np.append(minimise(objective, np.zeros(n_free))[0], fixed)

    def evaluate(self, change: Floats) -> tuple[float, Floats, Floats]:
        """The total log loss, with its gradient and its Hessian."""
        loss = 0.0
        gradient = np.zeros(self.n_classes)
        hessian = np.zeros((self.n_classes + 1,) * 2)  # over every class's intercept, then the slope
        for points in chunk_slices(len(self.labels), self.n_classes):
            losses, gradients, p, centred = self._evaluate_points(change, points)
            weights = self.weights[points]
            loss += float(weights @ losses)
            gradient += gradients @ weights
            weighted_p = p * weights
            hessian[:-1, :-1] += np.diag(weighted_p.sum(axis=1)) - weighted_p @ p.T
            hessian[-1, :-1] += np.einsum("kn,kn->k", weighted_p, centred)
            hessian[-1, -1] += np.einsum("kn,kn,kn->", weighted_p, centred, centred)
        hessian[:-1, -1] = hessian[-1, :-1]
        return loss, gradient, hessian[1:, 1:]

    def _evaluate_points(self, change: Floats, points: slice) -> tuple[Floats, Floats, Floats, Floats]:
        """Each point's unweighted loss and gradient, its probabilities, and its logits less their mean."""
        logits = self.logits[:, points]
        true_class = (self.labels[points], np.arange(logits.shape[1]))
        changed = (1 + change[-1]) * logits + np.append(0, change[:-1])[:, None]
        changed -= changed.max(axis=0)
        p = np.exp(changed)
        totals = p.sum(axis=0)
        p /= totals
        centred = logits - np.einsum("kn,kn->n", p, logits)
        gradients = np.vstack([p, -centred[true_class]])
        gradients[true_class] -= 1
        return np.log(totals) - changed[true_class], gradients[1:], p, centred

    def compute_design_effect(self, change: Floats) -> float:
        """Rao and Scott's factor by which unequal weights and groups inflate a likelihood-ratio statistic.

        It is their first-order correction: the mean eigenvalue of the design effect matrix.
        """
        if self.groups is None and (self.unit_weights == 1).all():
            return 1.0
        _, gradients, _, _ = self._evaluate_points(change, slice(None))
        weighted = gradients * self.weights
        if self.groups is None:
            covariance = (weighted * self.unit_weights) @ gradients.T
        else:
            sums = np.array([np.bincount(self.groups, row) for row in weighted])
            if (n_groups := sums.shape[1]) < 2:
                return np.inf  # one group is one observation
            covariance = sums @ sums.T * n_groups / (n_groups - 1)
        information = weighted @ gradients.T  # the covariance if the weights counted independent rows
        rank = max(int(np.linalg.matrix_rank(information)), 1)
        return max(1.0, float(np.trace(np.linalg.pinv(information) @ covariance)) / rank)


def _pool_rows(p: Floats, rows: RowMetadata, limits: Limits) -> _Likelihood:
    """Merge rows of one class and nearly equal probability, which keeps millions of rows fast."""
    by_class = []
    for label in (0, 1):
        of_class = np.flatnonzero(rows.labels == label)
        weights = None if rows.weights is None else rows.weights[of_class]
        unit_weights = np.ones(len(of_class)) if weights is None else weights
        if rows.counts is not None:
            unit_weights = unit_weights / rows.counts[of_class]
        pooled, totals, typical_weights = pool_into_bins(p[of_class], weights, unit_weights)
        by_class.append(
            (to_scores(pooled, limits), np.full(len(pooled), label), totals, totals / typical_weights)
        )
    log_odds, labels, totals, sizes = map(np.concatenate, zip(*by_class, strict=True))
    return _Likelihood(log_odds, RowMetadata(labels, totals, counts=sizes))


def _fit(likelihood: _Likelihood, method: RefitMethod, grouped: _Likelihood | None = None) -> Update:
    """`grouped` has the rows with their groups, if `likelihood` has lost those by pooling."""
    check_choice("method", method, get_args(RefitMethod))
    n_classes = likelihood.n_classes
    n_free = {"intercept": n_classes - 1, "slope": n_classes}
    changes = {name: likelihood.fit(n) for name, n in n_free.items() if method in (name, "auto")}
    changes["none"] = np.zeros(n_classes)
    chosen = _choose_by_closed_test(likelihood, changes, grouped) if method == "auto" else method
    slope = 1 + float(changes[chosen][-1])
    if slope < 0:
        warn(f"the refitted slope is {slope:.3g}, which reverses the ranking; check the positive class")
    return Update(chosen, slope, np.append(0, changes[chosen][:-1]))


def _choose_by_closed_test(
    likelihood: _Likelihood, changes: dict[str, Floats], grouped: _Likelihood | None
) -> UpdateMethod:
    """The simplest method that a likelihood-ratio test does not find worse than refitting everything."""
    from scipy.special import chdtri

    best_loss, _, _ = likelihood.evaluate(changes["slope"])
    design_effect = (grouped or likelihood).compute_design_effect(changes["slope"])
    degrees_of_freedom: dict[UpdateMethod, int] = {"none": len(changes["slope"]), "intercept": 1}
    for method, degrees in degrees_of_freedom.items():
        loss, _, _ = likelihood.evaluate(changes[method])
        if 2 * (loss - best_loss) <= design_effect * chdtri(degrees, _ALPHA):
            return method
    return "slope"
