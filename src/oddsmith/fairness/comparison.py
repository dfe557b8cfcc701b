"""Compare three ways to decide across subgroups: pooled calibration, calibration by group, equalised odds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.calibration.isotonic import fit_steps
from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.counts import split_counts
from oddsmith.core.outcomes import Outcomes, check_scores, expand_people
from oddsmith.core.results import ResultTable, table_from_rows
from oddsmith.core.rows import rows_by_code
from oddsmith.core.splits import make_folds, take_groups
from oddsmith.decision.policy import Policy
from oddsmith.decision.value import estimate_mean_cost
from oddsmith.errors import InputError, listed, suppress_warnings
from oddsmith.fairness.calibration import calibrate_by_group
from oddsmith.fairness.equalised_odds import RandomisedCutoff, equalise_odds
from oddsmith.fairness.rates import Metrics, audit
from oddsmith.fairness.rounding import count_by_score
from oddsmith.fairness.subgroups import By, as_subgroups, check_index_of_subgroups

APPROACHES = ("pooled calibration", "calibration by group", "equalised odds")
_N_FOLDS = 5
_MAX_EXACT_ROWS = 100_000
_NOTE = (
    "Metrics are cross-validated; cutoffs are fitted on all rows. Calibration error is the mean within "
    "subgroups. Where base rates differ, calibrated probabilities under one threshold give unequal error "
    "rates, and equal error rates need different cutoffs and cost more."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    summary : ResultTable
        A row for each ``approach``, with these columns:

        - ``calibration_error``, ``noise_floor``: the mean over subgroups, weighted by size, of the expected
          calibration error and of what perfect probabilities would show.
        - ``equalized_odds_gap``: the widest difference between subgroups in true or in false positive rate.
        - ``cost``, ``cost_low``, ``cost_high``: the mean cost per row, and its 95% interval.
    by_group : ResultTable
        A row for each ``approach`` and subgroup (``group``), with its ``cutoff`` on the uncalibrated score,
        ``true_positive_rate``, ``false_positive_rate``, ``calibration_error`` and ``noise_floor``. Where
        equalised odds draws among several cutoffs, ``cutoff`` is the likeliest and ``drawn_from`` lists all.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith.fairness import compare
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=400)
    >>> comparison = compare(y, rng.normal(2 * y), ["a", "b"] * 200, kind="score")
    >>> comparison.summary["approach"].tolist()
    ['pooled calibration', 'calibration by group', 'equalised odds']
    """

    summary: ResultTable
    by_group: ResultTable

    def __repr__(self) -> str:
        return f"{self.summary!r}\n\n{self.by_group!r}"

    def _repr_html_(self) -> str:
        return self.summary._repr_html_() + self.by_group._repr_html_()


@dataclass(frozen=True, kw_only=True)
class _ScoredRows(Outcomes):
    """The checked labels and scores (`values`), with each row's subgroup."""

    subgroups: Integers

    @property
    def strata(self) -> Integers:
        """A code for each pair of subgroup and label. Totals by it reshape to (n_subgroups, 2)."""
        return 2 * self.subgroups + self.labels


class _Approaches:
    """The three `APPROACHES`, fitted on the same rows."""

    def __init__(self, data: _ScoredRows, policy: Policy, kind: str, method: str) -> None:
        self.threshold = policy.threshold
        self.calibration = calibrate_by_group(
            data.labels,
            data.values,
            data.subgroups,
            kind=kind,
            method=method,
            sample_weight=data.unit_weights,
            counts=data.counts,
        )
        subgroups = map(data.take, rows_by_code(data.subgroups))
        isotonic_fits = [fit_steps(part.values, part.labels == 1, part.weights) for part in subgroups]
        self.equalised = equalise_odds(isotonic_fits, policy.false_positive, policy.false_negative)

    def predict(self, data: _ScoredRows) -> tuple[Floats, Floats]:
        """Each approach's probabilities, and its chance of selecting each row. Both are (3, n_rows)."""
        pooled = odds.to_probability(self.calibration.pooled.decision_function(data.values))
        by_group = odds.to_probability(self.calibration.decision_function(data.values, data.subgroups))
        chances = np.empty(data.n_rows)
        for code, rows in enumerate(rows_by_code(data.subgroups)):
            chances[rows] = self.equalised[code].chance_of_selection(data.values[rows])
        selected = np.vstack([odds.classify([pooled, by_group], self.threshold), chances])
        return np.array([pooled, by_group, pooled]), selected

    def list_cutoffs(self) -> list[list[RandomisedCutoff]]:
        """Each approach's cutoff for each subgroup."""
        pooled = RandomisedCutoff.fixed(self.calibration.pooled.score_for(self.threshold))
        by_group = map(RandomisedCutoff.fixed, self.calibration.cutoffs(self.threshold).values())
        return [[pooled] * len(self.equalised), list(by_group), self.equalised]


def compare(
    y: ArrayLike,
    scores: ArrayLike,
    by: By,
    policy: Policy | float = 0.5,
    *,
    kind: str,
    method: str = "platt",
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
) -> Comparison:
    """Compare pooled calibration, calibration by group and equalised odds, by 5-fold cross-validation.

    Where base rates differ, probabilities cannot both be calibrated in every subgroup and give equal error
    rates (Kleinberg, Mullainathan and Raghavan, 2017). This measures what each choice gives up:

    - Pooled calibration has one calibrator and one cutoff for all.
    - Calibration by group is `calibrate_by_group`, with one threshold on the calibrated probabilities.
    - Equalised odds keeps the pooled probabilities, and uses the cheapest cutoffs that give all subgroups the
      same true and false positive rates (Hardt, Price and Srebro, 2016). A subgroup may need to draw among
      up to three cutoffs at random, and the metrics average over that draw.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The true labels, of two classes.
    scores : array-like of shape (n_rows,)
        The model's scores on rows that it was not fitted on. They must rise with the risk.
    by : array-like of shape (n_rows,), mapping of those, or data frame
        Each row's subgroup. With several columns, each combination of values is a subgroup. Every subgroup
        needs at least two positive and two negative rows.
    policy : Policy or float, default=0.5
        One cost for a false positive and one for a false negative, without review or capacity. A threshold
        τ stands for the costs τ and 1 − τ.
    kind : str
        What the scores are, as in `Calibrator`: for example "probability", "log_odds" or "score".
    method : str, default="platt"
        The method of the pooled `Calibrator`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight zero is left out.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. They stay in the same fold, and
        the intervals allow for them.
    positive : label, optional
        The positive class. By default it is the last of the sorted labels.

    Returns
    -------
    Comparison
        Each approach's calibration error, equalised odds gap and cost, and each subgroup's cutoff and rates.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith.fairness import compare
    >>> rng = np.random.default_rng(0)
    >>> by = rng.integers(2, size=4000)
    >>> y = rng.random(4000) < 0.2 + 0.4 * by
    >>> summary = compare(y, rng.normal(y), by, kind="score").summary
    >>> (summary["equalized_odds_gap"] > 0.3).tolist()
    [False, True, False]
    """
    if not isinstance(policy, Policy):
        policy = Policy.at_threshold(policy)
    if any(option is not None for option in (policy.costs, policy.review, policy.capacity, policy.n_rows)):
        raise InputError("compare takes a policy with only one false_positive and one false_negative cost")
    check_index_of_subgroups(by, scores=scores, y=y)
    outcomes = check_scores(y, scores, sample_weight, groups, positive, counts)
    subgroups = as_subgroups(by, outcomes.n_input_rows, outcomes.kept)
    if len(subgroups.keys) < 2:
        raise InputError(f"by has only one subgroup, {listed(subgroups.names)}; compare needs two or more")
    data = _ScoredRows(**vars(outcomes), subgroups=subgroups.codes)
    is_plain = data.weights is None and data.groups is None
    data = _aggregate(data) if is_plain and data.n_rows > _MAX_EXACT_ROWS else expand_people(data)
    _check_both_classes(data, subgroups.names)
    fitted = _Approaches(data, policy, kind, method)
    if fitted.calibration.pooled.calibration_.map.direction != 1:
        raise InputError("risk does not rise with these scores; reverse their sign, or check positive=")

    folds = make_folds(data.strata, _N_FOLDS, groups=data.subsamples if data.groups is None else data.groups)
    with suppress_warnings():  # the fit on all rows has already given any warnings
        fits = [_Approaches(data.take(fold.train), policy, kind, method) for fold in folds]
        by_fold = [fit.predict(data.take(fold.test)) for fit, fold in zip(fits, folds, strict=True)]
    p, selected = np.concatenate(by_fold, axis=-1)
    test_rows = np.concatenate([fold.test for fold in folds])
    data = replace(data.take(test_rows), groups=take_groups(data.groups, test_rows))
    _check_both_classes(data, subgroups.names)

    summary = []
    by_group = []
    for k, cutoffs in enumerate(fitted.list_cutoffs()):
        overall, by_subgroup = _measure(data, policy, p[k], selected[k])
        summary.append({"approach": APPROACHES[k], **overall})
        for name, cutoff, metrics in zip(subgroups.names, cutoffs, by_subgroup, strict=True):
            heading = {"approach": APPROACHES[k], "group": name, "cutoff": cutoff.cutoffs[0]}
            by_group.append({**heading, **metrics, "drawn_from": cutoff.describe()})
    return Comparison(table_from_rows(summary, _NOTE), table_from_rows(by_group))


def _aggregate(data: _ScoredRows) -> _ScoredRows:
    """A row with a count for each subgroup, rounded score, label and fold."""
    tables = [
        count_by_score(data.values[rows], data.labels[rows] == 1) for rows in rows_by_code(data.subgroups)
    ]
    scores, counts = map(np.concatenate, zip(*tables, strict=True))
    subgroups = np.repeat(np.arange(len(tables)), [len(own_scores) for own_scores, _ in tables])
    people = split_counts(counts.ravel(), _N_FOLDS, seed=0)
    assert people.counts is not None
    bins, labels = np.divmod(people.rows, 2)
    return replace(
        data,
        labels=labels,
        values=scores[bins],
        subgroups=subgroups[bins],
        weights=people.counts.astype(np.float64),
        counts=people.counts,
        subsamples=people.subsamples,
    )


def _measure(data: _ScoredRows, policy: Policy, p: Floats, selected: Floats) -> tuple[Metrics, ResultTable]:
    """One approach's metrics, overall and by subgroup. `selected` is each row's chance of selection."""
    audited = audit(
        data.labels,
        p,
        data.subgroups,
        sample_weight=data.unit_weights,
        counts=data.counts,
        groups=data.groups,
    )
    calibration = {name: audited[name][1:] for name in ("calibration_error", "noise_floor")}
    selected_weights = np.bincount(data.strata, data.weights_or_ones() * selected)
    rates = (selected_weights / np.bincount(data.strata, data.weights)).reshape(-1, 2)
    costs = np.where(data.labels, policy.false_negative * (1 - selected), policy.false_positive * selected)
    sizes = np.bincount(data.subgroups, data.weights)
    overall: Metrics = {name: float(np.average(calibration[name], weights=sizes)) for name in calibration}
    overall["equalized_odds_gap"] = np.ptp(rates, axis=0).max()
    overall["cost"] = estimate_mean_cost(costs, policy, data)
    by_subgroup = {"true_positive_rate": rates[:, 1], "false_positive_rate": rates[:, 0], **calibration}
    return overall, ResultTable(by_subgroup)


def _check_both_classes(data: _ScoredRows, names: list[str]) -> None:
    counts = np.bincount(data.strata, data.counts, 2 * len(names)).reshape(-1, 2)
    too_small = counts.min(axis=1) < 2
    if too_small.any():
        raise InputError(
            f"the subgroups {listed(np.array(names)[too_small])} have too few positive or negative rows to "
            "cross-validate their error rates; merge them with others or drop them"
        )
