"""The fairness audit: calibration and error rates in each subgroup and intersection."""

from itertools import chain, combinations

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.inputs import check_number
from oddsmith.core.outcomes import Outcomes, check_binary_probabilities, warn_if_weights_are_counts
from oddsmith.core.results import Estimate, ResultTable, table_from_rows
from oddsmith.core.rows import chunk_slices, rows_by_code
from oddsmith.errors import listed
from oddsmith.fairness.subgroups import (
    By,
    Subgroups,
    check_index_of_subgroups,
    divide_by_each,
    intersect,
    join_names,
)
from oddsmith.metrics.binned import N_BINS, assign_equal_width, binned_error
from oddsmith.metrics.intervals import NO_ESTIMATE, wilson_ends
from oddsmith.metrics.noise import binomial_mean_gap, compute_noise_floor, equivalent_trials
from oddsmith.metrics.sample import Forecasts, to_sample

# A row's result, its place in the confusion matrix, is 2 · label + decision.
_RESULTS = _TN, _FP, _FN, _TP = [0, 1, 2, 3]
_POSITIVES = [_FN, _TP]
_RATES = {  # the results in each rate's numerator, and those in its denominator
    "observed_rate": (_POSITIVES, _RESULTS),
    "selection_rate": ([_FP, _TP], _RESULTS),
    "true_positive_rate": ([_TP], _POSITIVES),
    "false_positive_rate": ([_FP], [_TN, _FP]),
    "precision": ([_TP], [_FP, _TP]),
    "npv": ([_TN], [_TN, _FN]),
}

Metrics = dict[str, float | Estimate]


class Audit(ResultTable):
    """The result of `audit`: a table with a row for all rows together, each subgroup and each intersection.

    Attributes
    ----------
    columns : dict from str to ndarray
        The table's columns, which ``audit[name]`` also gives:

        - ``by``, ``group``: the columns that divide the rows, and the subgroup's values in them.
        - ``rows``, ``positives``: unweighted counts.
        - ``calibration_error``: the expected calibration error, in 10 bins of equal width.
        - ``noise_floor``: the calibration error that perfect probabilities would show on these rows.
        - ``mean_probability``, ``observed_rate``: the predicted and the true prevalence.
        - ``selection_rate``, ``true_positive_rate``, ``false_positive_rate``, ``precision``, ``npv``: the
          rates of the decision p ≥ threshold. The last is the negative predictive value.

        Each of the last six has its 95% interval in ``<name>_low`` and ``<name>_high``. It is NaN where its
        denominator is zero.
    note : str
        The threshold, and any subgroups that have such a NaN.
    index : None
        An audit's lines are not the rows of an input, so it has no pandas index.

    Examples
    --------
    >>> from oddsmith.fairness import audit
    >>> table = audit([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.7], by={"site": ["a", "a", "b", "b"]})
    >>> table.gaps["by"].tolist(), table.gaps["equalized_odds"].tolist()
    (['site'], [1.0])
    """

    @property
    def gaps(self) -> ResultTable:
        """For each value of ``by``, each rate's highest minus its lowest; noisy if a subgroup is small."""
        divisions = list(dict.fromkeys(self["by"][1:].tolist()))  # row 0 is all rows together
        gaps = {}
        for rate in _RATES:
            by_division = [self[rate][1:][self["by"][1:] == division] for division in divisions]
            gaps[rate] = np.array([np.fmax.reduce(rates) - np.fmin.reduce(rates) for rates in by_division])
        equalized_odds = np.fmax(gaps["true_positive_rate"], gaps["false_positive_rate"])
        return ResultTable({"by": divisions, **gaps, "equalized_odds": equalized_odds})

    def _format_rows(self) -> list[list[str]]:
        """Show each rate and its interval as one column, or the table would be too wide to read."""
        shown = {name: self[name] for name in self.columns if not name.endswith(("_low", "_high"))}
        for rate in _RATES:
            estimates = zip(self[rate], self[f"{rate}_low"], self[f"{rate}_high"], strict=True)
            shown[rate] = np.array([f"{value:.3f} ({low:.3f}-{high:.3f})" for value, low, high in estimates])
        return ResultTable(shown)._format_rows()


def audit(
    y: ArrayLike,
    p: ArrayLike,
    by: By,
    threshold: float = 0.5,
    *,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
) -> Audit:
    """Measure calibration and error rates in each subgroup, with Wilson's 95% intervals.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The true labels, of two classes.
    p : array-like of shape (n_rows,) or (n_rows, 2)
        The probability of the positive class, or of both classes.
    by : array-like of shape (n_rows,), mapping of those, or data frame
        Each row's subgroup. With several columns, the rows are divided by each column, by each pair of
        columns, and by all columns together. Rows without a value form the subgroup "(missing)".
    threshold : float, default=0.5
        A row is selected, or called positive, when p ≥ `threshold`.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights, such as those that undo downsampling. A row of weight zero is left out.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of people that each row stands for.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. The intervals allow for them.
    positive : label, optional
        The positive class. By default it is the last of the sorted labels.

    Returns
    -------
    Audit
        A table with a row for all rows together, and then one for each subgroup that is not empty. Its
        `gaps` has the differences between subgroups, the equalised odds gap among them.

    Examples
    --------
    >>> from oddsmith.fairness import audit
    >>> table = audit([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.7], by=["a", "a", "b", "b"], threshold=0.5)
    >>> table["group"].tolist(), table["false_positive_rate"].tolist()
    (['all', 'a', 'b'], [0.5, 0.0, 1.0])
    """
    check_number("threshold", threshold, 0, 1)
    check_index_of_subgroups(by, p=p, y=y)
    outcomes = check_binary_probabilities(y, p, sample_weight, groups, positive, counts)
    warn_if_weights_are_counts(sample_weight, outcomes)
    return audit_columns(outcomes, divide_by_each(by, outcomes.n_input_rows, outcomes.kept), threshold)


def audit_columns(
    outcomes: Outcomes, columns: list[Subgroups], threshold: float, min_mean_size: float = 0
) -> Audit:
    """`audit` for checked rows, divided by each of the `columns`.

    More than two columns are taken together only if that leaves `min_mean_size` people to a subgroup.
    """
    note = f"A row is selected when p >= {threshold:g}. Intervals are 95%."
    everyone = Subgroups((), [()], np.zeros(outcomes.n_rows, np.intp))
    divisions = chain([everyone], columns, map(intersect, combinations(columns, 2)))
    if len(columns) > 2:
        finest = intersect(columns)
        n_people = outcomes.n_rows if outcomes.counts is None else outcomes.counts.sum()
        if n_people >= min_mean_size * len(finest.keys):
            divisions = chain(divisions, [finest])
        else:
            note += " The subgroups of all the columns together are left out, as they have so few rows each."

    cells = _assign_cells(outcomes, threshold)
    is_plain = outcomes.unit_weights is None and outcomes.groups is None
    forecasts = None if is_plain else to_sample(outcomes).view
    parts = []
    for division in divisions:
        metrics = _compute_metrics(_sum_rows(outcomes, cells, division))
        if forecasts is not None:
            subgroups = rows_by_code(division.codes)
            corrected = (_allow_for_weights_and_groups(forecasts, rows, threshold) for rows in subgroups)
            metrics |= table_from_rows(corrected).columns
        names = np.array(division.names)
        parts.append({"by": np.full(len(names), join_names(division.columns)), "group": names, **metrics})
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    has_nan = np.isnan([table[rate] for rate in _RATES]).any(axis=0)
    if has_nan.any():
        note += f" A rate is nan where its denominator is zero, as in {listed(table['group'][has_nan])}."
    return Audit(table, note)


def _assign_cells(outcomes: Outcomes, threshold: float) -> Integers:
    """A number for each row's pair of bin and result."""
    cells = np.empty(outcomes.n_rows, np.uint8)
    for rows in chunk_slices(outcomes.n_rows):
        p = outcomes.values[rows]
        results = 2 * outcomes.labels[rows] + odds.classify(p, threshold)
        cells[rows] = assign_equal_width(p, N_BINS) * len(_RESULTS) + results
    return cells


def _sum_rows(outcomes: Outcomes, cells: Integers, subgroups: Subgroups) -> Floats:
    """The sums over people of 1, p and p · (1 − p), with the axes (sum, subgroup, bin of p, result)."""
    n_cells = N_BINS * len(_RESULTS)
    sums = np.zeros((3, len(subgroups.keys) * n_cells))
    for rows in chunk_slices(outcomes.n_rows):
        p = outcomes.values[rows]
        flat_index = subgroups.codes[rows] * n_cells + cells[rows]
        people = 1.0 if outcomes.counts is None else outcomes.counts[rows].astype(np.float64)
        expected = p * people
        for total, values in zip(sums, (people, expected, expected * (1 - p)), strict=True):
            np.add.at(total, flat_index, values)
    return sums.reshape(len(sums), -1, N_BINS, len(_RESULTS))


def _compute_metrics(sums: Floats) -> dict[str, Array]:
    """Each subgroup's metrics, for independent rows of equal weight."""
    sizes, expected, variances = sums @ np.ones(len(_RESULTS))  # (subgroup, bin)
    observed = sums[0][..., _POSITIVES].sum(axis=2)
    counts = sums[0].sum(axis=1)  # (subgroup, result)
    n_people = counts.sum(axis=1)
    metrics: dict[str, Array] = {
        "rows": n_people.astype(np.int64),
        "positives": observed.sum(axis=1).astype(np.int64),
        "calibration_error": np.abs(observed - expected).sum(axis=1) / n_people,
        "noise_floor": _compute_chance_gaps(sizes, expected, variances).sum(axis=1) / n_people,
        "mean_probability": expected.sum(axis=1) / n_people,
    }
    for rate, (numerator, denominator) in _RATES.items():
        size = counts[:, denominator].sum(axis=1)
        metrics[rate] = counts[:, numerator].sum(axis=1) / np.where(size > 0, size, np.nan)
        metrics[f"{rate}_low"], metrics[f"{rate}_high"] = wilson_ends(metrics[rate], size)
    return metrics


def _compute_chance_gaps(sizes: Floats, expected: Floats, variances: Floats) -> Floats:
    """E|observed − expected| in each bin, if the probabilities are perfect."""
    gaps = np.zeros(sizes.shape)
    noisy = variances > 0
    rates = np.minimum(expected[noisy] / sizes[noisy], 1)
    gaps[noisy] = binomial_mean_gap(equivalent_trials(rates, variances[noisy], sizes[noisy]), rates)
    return gaps * sizes


def _allow_for_weights_and_groups(everyone: Forecasts, rows: Integers, threshold: float) -> Metrics:
    """Those of one subgroup's metrics that change when rows are correlated or have unequal weights."""
    subgroup = everyone.take(rows)
    results = 2 * subgroup.outcomes + odds.classify(subgroup.p, threshold)
    metrics: Metrics = {"noise_floor": compute_noise_floor(subgroup), "mean_probability": subgroup.expected}
    metrics["calibration_error"] = binned_error(subgroup)
    # A rate of labels needs the usual weight of a class even if these rows lack it.
    typical = everyone.typical_weights
    class_weights = {
        "observed_rate": typical,
        "precision": typical,
        "npv": typical and (typical[1], typical[0]),
    }
    for rate, (numerator, denominator) in _RATES.items():
        counted = np.flatnonzero(np.isin(results, denominator))
        metrics[rate] = NO_ESTIMATE
        if len(counted):
            part = subgroup.take(counted)
            in_numerator = np.isin(results[counted], numerator).astype(float)
            metrics[rate] = part.estimate_rate(in_numerator, class_weights.get(rate))
    return metrics
