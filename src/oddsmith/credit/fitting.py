"""`fit_grades`: the best division of a book into grades, by dynamic programming over candidate limits."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, xlogy

from oddsmith.core.arrays import Bools, Floats, Integers
from oddsmith.core.inputs import check_choice, check_number
from oddsmith.core.newton import minimise
from oddsmith.credit.backtest import get_typical_weights
from oddsmith.credit.grades import LIMIT_NAMES, Grades, Kind, find_grades, read_rows
from oddsmith.errors import InputError
from oddsmith.metrics.sample import Forecasts

DEFAULT_MIN_SHARE = 0.03
SAME_ROWS = "The grades were fitted on these rows, so only later rows can show that their order holds."
_N_CANDIDATES = 100
_LIMIT_DIGITS = 3
MAX_GRADES = 25
_MAX_CHOSEN_GRADES = 10
_MIN_ROWS = 30
_DEFAULT_MAX_SHARE = 0.3
_MAX_RATIO_TO_EVEN = 1.5  # few grades cannot all keep within the default share
_MIN_Z = 1.645  # one-sided, at 5%
_TOLERANCE = 1e-10  # shares or rates that are this close are equal on paper
_RIDGE = 1e-3  # keeps the smooth curve finite when the values separate the outcomes


def fit_grades(
    y: ArrayLike,
    values: ArrayLike,
    n_grades: int | None = None,
    *,
    kind: Kind = "probability",
    min_share: float = DEFAULT_MIN_SHARE,
    max_share: float | None = None,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    positive: object = None,
) -> Grades:
    """Find rating grades whose default rates rise, with neither too few rows nor too many in any grade.

    Use probabilities or points for rows that the model was not fitted on, such as out-of-fold ones.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Whether each row defaulted.
    values : array-like of shape (n_rows,)
        Probabilities of default, or points, as `kind` says.
    n_grades : int, optional
        The number of grades, up to 25. By default, as many as the rows can tell apart, up to 10: each grade's
        default rate is then significantly above the one before.
    kind : {"probability", "points"}, default="probability"
        What is graded. More points are safer.
    min_share : float, default=0.03
        The least fraction of the book in a grade. Each also has at least 30 rows.
    max_share : float, optional
        The largest fraction of the book in a grade. By default 0.3, or with under five grades 1.5 times an
        even share. Equal values are never split, so a very common one may take its grade above this.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts, as after good loans were sampled.
    counts : array-like of shape (n_rows,), optional
        For an aggregated table, the number of borrowers that each row stands for.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one borrower's loans.
    positive : label, optional
        Which of two labels is the default. It may be left out if that is plain, as 1 or "yes" is.

    Returns
    -------
    Grades
        They are named "A", "B" and so on, from the safest. Each one's risk is the mean probability of its
        rows or, for points, their default rate.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith import credit
    >>> rng = np.random.default_rng(0)
    >>> p = rng.beta(1, 9, 5000)
    >>> list(credit.fit_grades(rng.random(5000) < p, p, 4).limits)
    ['A', 'B', 'C', 'D']
    """
    check_choice("kind", kind, LIMIT_NAMES)
    rows = read_rows(y, values, kind, sample_weight, counts, groups, positive)
    return fit_rows(rows, n_grades, kind, min_share, max_share)


def fit_rows(
    rows: Forecasts, n_grades: int | None, kind: Kind, min_share: float, max_share: float | None
) -> Grades:
    """`rows.p` holds what is graded."""
    check_number("min_share", min_share, 0, 0.5)
    if max_share is not None:
        check_number("max_share", max_share, min_share, 1, above=True)
    if n_grades is not None:
        check_number("n_grades", n_grades, 2, MAX_GRADES, whole=True)
    if not 0 < rows.rate < 1:
        raise InputError("y has only one outcome, so no grades can be fitted; use a master scale")
    candidates = Grades(dict(enumerate(_list_candidates(rows, kind))), kind=kind)
    spans = _Spans.from_rows(rows, find_grades(candidates, rows.p), kind)
    if n_grades is None:
        attempts = [(count, _MIN_Z) for count in range(_MAX_CHOSEN_GRADES, 1, -1)]
    else:
        attempts = [(n_grades, _MIN_Z), (n_grades, 0.0)]
    may_follow = {min_z: spans.find_rises(min_z) for min_z in {min_z for _, min_z in attempts}}
    for count, min_z in attempts:
        limit = max_share or max(_DEFAULT_MAX_SHARE, _MAX_RATIO_TO_EVEN / count)
        if ends := _divide(spans.compute_merits(min_share, limit), may_follow[min_z], count):
            limits = {chr(ord("A") + k): candidates.limits[end - 1] for k, end in enumerate(ends)}
            return Grades(limits, _compute_risks(Grades(limits, kind=kind), rows), kind=kind)
    if spans.slope <= 0:
        raise InputError(
            "defaults do not rise with the risk; check which label is positive, and that "
            + ("more points are safer" if kind == "points" else "the probabilities are those of default")
        )
    wanted = f"{n_grades} grades with rising" if n_grades else "grades with significantly rising"
    raise InputError(
        f"these {rows.size:,} rows give no {wanted} default rates within the limits on a grade's size; "
        f"{'ask for fewer grades, ' if n_grades else ''}raise max_share, or use a master scale"
    )


def _list_candidates(rows: Forecasts, kind: Kind) -> list[float]:
    """Round limits at about every hundredth of the book, from the safest. Each has rows of its own."""
    sign = 1 if kind == "probability" else -1
    order = np.argsort(sign * rows.p)
    ordered = sign * rows.p[order]
    places = np.searchsorted(np.cumsum(rows.fractions[order]), np.arange(1, _N_CANDIDATES) / _N_CANDIDATES)
    quantiles = ordered[places]
    # A probability keeps a few digits of itself, and points a few digits of their spread.
    sizes = np.minimum(quantiles, 1 - quantiles) if sign > 0 else np.full(len(places), np.ptp(quantiles))
    limits = []
    for quantile, size in zip(quantiles.tolist(), sizes.tolist(), strict=True):
        decimals = _LIMIT_DIGITS - 1 - math.floor(math.log10(size or 1))
        rounded = round(quantile, decimals)
        limits.append(rounded if rounded >= quantile else round(rounded + 10.0**-decimals, decimals))
    n_within, firsts = np.unique(np.searchsorted(ordered, limits, "right"), return_index=True)
    kept = [sign * limits[first] for first in firsts[n_within < len(ordered)]]
    return [*kept, 1.0 if sign > 0 else -math.inf]


class _Spans(NamedTuple):
    """Every possible grade. Entry [i, j] is for the rows from candidate i to candidate j − 1, if i < j."""

    shares: Floats
    people: Floats
    largest: Floats  # the largest share between two neighbouring candidates, which cannot be split
    observed: Floats  # default rates
    smooth: Floats  # and those of a logistic curve, which does not follow their noise
    slope: float  # of that curve
    noise: tuple[float, float]  # each outcome's typical share of the book, times the design effect

    @classmethod
    def from_rows(cls, rows: Forecasts, blocks: Integers, kind: Kind) -> "_Spans":
        def add_up(by_block: Floats) -> Floats:
            totals = np.append(0, np.cumsum(by_block))
            return totals - totals[:, None]

        weights = np.bincount(blocks, rows.weights).astype(np.float64)
        events = np.bincount(blocks, rows.weights * rows.outcomes).astype(np.float64)
        scores = logit(rows.clipped_p) if kind == "probability" else -rows.p
        smooth, slope = _fit_curve(np.bincount(blocks, rows.weights * scores) / weights, events, weights)
        total = weights.sum()
        sizes = add_up(weights)
        divisors = np.where(sizes > 0, sizes, np.inf)
        largest = np.maximum.accumulate(np.triu(np.tile(np.append(0, weights), (len(sizes), 1)), 1), axis=1)
        information = rows.compute_information_fraction(rows.outcomes)
        non_event, event = (weight / total / information for weight in get_typical_weights(rows))
        return cls(
            sizes / total,
            add_up(np.bincount(blocks, rows.counts).astype(np.float64)),
            largest / total,
            np.clip(add_up(events) / divisors, 0, 1),
            np.clip(add_up(smooth * weights) / divisors, 0, 1),
            slope,
            (non_event, event),
        )

    def compute_merits(self, min_share: float, max_share: float) -> Floats:
        """Each span's part of the smooth log likelihood, or −inf if it is too small or too large."""
        # A very common value may have to share its grade with a remainder on either side of it.
        with_common_value = np.maximum(max_share, self.largest + 2 * min_share)
        most = np.where(self.largest > max_share / 2, with_common_value, max_share)
        is_within = (self.shares >= min_share - _TOLERANCE) & (self.shares <= most + _TOLERANCE)
        merits = self.shares * (xlogy(self.smooth, self.smooth) + xlogy(1 - self.smooth, 1 - self.smooth))
        return np.where(is_within & (self.people >= _MIN_ROWS), merits, -np.inf)

    def find_rises(self, min_z: float) -> Bools:
        """At [i, j, k], whether both rates of span [j, k] are over `min_z` standard errors above [i, j]'s."""
        shares = np.where(self.shares > 0, self.shares, np.nan)
        before = shares[:, :, None]
        rises = np.ones((len(shares),) * 3, bool)
        for rates in self.observed, self.smooth:
            pooled = np.minimum((rates[:, :, None] * before + rates * shares) / (before + shares), 1)
            noise = pooled * self.noise[0] + (1 - pooled) * self.noise[1]
            error = np.sqrt(pooled * (1 - pooled) * noise * (1 / before + 1 / shares))
            rises &= rates - rates[:, :, None] > min_z * error + _TOLERANCE
        return rises


def _fit_curve(scores: Floats, events: Floats, weights: Floats) -> tuple[Floats, float]:
    """The fitted rates and the slope of a logistic regression on the blocks' scores."""
    design = np.column_stack([np.ones(len(scores)), (scores - scores.mean()) / (scores.std() or 1)])

    def objective(line: Floats) -> tuple[float, Floats, Floats]:
        log_odds = design @ line
        p = expit(log_odds)
        loss = weights @ np.logaddexp(0, log_odds) - events @ log_odds + _RIDGE * line @ line / 2
        hessian = design.T * (weights * p * (1 - p)) @ design + _RIDGE * np.eye(2)
        return float(loss), design.T @ (weights * p - events) + _RIDGE * line, hessian

    line = minimise(objective, np.zeros(2))[0]
    return expit(design @ line), float(line[1]) if len(scores) > 1 else math.nan


def _divide(merits: Floats, may_follow: Bools, count: int) -> list[int]:
    """Where each of `count` spans ends, in the division of greatest total merit. Empty if none is allowed."""
    best = np.full(merits.shape, -np.inf)  # [i, j]: of the divisions whose last span is that one
    best[0] = merits[0]
    earlier_bests = []
    starts, ends = np.nonzero(merits > -np.inf)  # few spans are allowed, so only those are extended
    may_precede = may_follow[:, starts, ends]
    for _ in range(count - 1):
        earlier_bests.append(best)
        best_before = np.where(may_precede, best[:, starts], -np.inf).max(axis=0)
        best = merits.copy()
        best[starts, ends] += best_before
    if best[:, -1].max() == -np.inf:
        return []
    bounds = [len(merits) - 1, int(best[:, -1].argmax())]
    for earlier in reversed(earlier_bests):
        end, start = bounds[-2:]
        bounds.append(int(np.where(may_follow[:, start, end], earlier[:, start], -np.inf).argmax()))
    return bounds[-2::-1]


def _compute_risks(grades: Grades, rows: Forecasts) -> Floats:
    codes = find_grades(grades, rows.p)
    sizes = np.bincount(codes, rows.weights)
    if grades.kind == "probability":
        limits = list(grades.limits.values())
        means = np.bincount(codes, rows.weights * rows.p) / sizes
        return np.clip(means, [0, *limits[:-1]], limits)  # a mean of equal values may round past them
    rates = np.bincount(codes, rows.weights * rows.outcomes) / sizes
    if not rates[0]:  # no grade is free of risk, so this one is given half a default
        rates[0] = min(get_typical_weights(rows)[1] / sizes[0], rates[1]) / 2
    return rates
