"""Cost-sensitive decisions: give each row the action with the lowest expected cost."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.arrays import Array, Floats, Int16s, RowIndex
from oddsmith.core.inputs import (
    as_class_probabilities,
    check_classes,
    check_number,
    check_same_index,
    factorize,
    get_index,
)
from oddsmith.core.results import ResultTable
from oddsmith.core.rows import chunk_slices
from oddsmith.core.storage import stored
from oddsmith.decision.capacity import Allocation, allocate_slots, break_ties
from oddsmith.decision.costs import Cost, CostTable, as_cost, as_cost_table, compute_expected_cost, take_rows
from oddsmith.errors import InputError, listed, suggest

REVIEW = "review"
_ERRORS = ("false_positive", "false_negative")


@stored("policy")
@dataclass(frozen=True, repr=False)
class Policy:
    """Give each row the action with the lowest expected cost.

    The expected cost of an action is Σ p(class) · cost(action, class). With two classes, a row is
    therefore positive when p ≥ false_positive / (false_positive + false_negative) (Elkan, "The
    foundations of cost-sensitive learning", 2001). The result is only as good as the calibration of p.

    No cost may be negative. Of two actions that cost the same, the later one is chosen, so a row exactly
    at the threshold is positive. A review is chosen only if it is strictly the cheapest.

    Parameters
    ----------
    false_positive : float or array-like of shape (n_rows,), optional
        The cost of the action "positive" for a negative row. It is 1 unless given.
    false_negative : float or array-like of shape (n_rows,), optional
        The cost of the action "negative" for a positive row. It is 1 unless given.
    review : float or array-like of shape (n_rows,), optional
        Adds the action "review", such as a check by a person, which costs this much and makes no error.
    capacity : int or float, optional
        How many rows of one call may get a `limited` action. A value below 1 is a fraction of the rows.
        The slots go to the rows whose expected cost falls most. Ties are broken at random, with a fixed
        seed.
    costs : mapping, or array-like of shape (n_classes, n_actions) or (n_rows, n_classes, n_actions), optional
        Any actions for any number of classes, in place of `false_positive` and `false_negative`. A mapping
        has the form ``{action: [cost in class 0, cost in class 1, ...]}``, where each cost is a number or
        has one value for each row. The columns of a data frame name its actions.
    limited : action or list of actions, optional
        The actions that count toward `capacity`. By default "review" if there is one, or else "positive".
    per : array-like of shape (n_rows,), optional
        Each row's period, such as its day. Every period then gets the whole `capacity`.

    Examples
    --------
    >>> from oddsmith import Policy
    >>> Policy(false_positive=1, false_negative=9).threshold
    0.1
    >>> Policy(false_positive=10, false_negative=10, review=1).decide([0.1, 0.5, 0.9]).tolist()
    ['negative', 'review', 'positive']

    With a cost for each row, a single slot goes to the large loan and not to the likeliest default:

    >>> loans = Policy(false_positive=10, false_negative=[100, 10_000, 100], capacity=1)
    >>> loans.decide([0.9, 0.2, 0.8]).tolist()
    ['negative', 'positive', 'negative']
    """

    false_positive: Cost = None
    false_negative: Cost = None
    review: Cost = None
    capacity: float | None = None
    # These three take several forms, and __post_init__ replaces each by the one noted here.
    costs: Any = None  # a CostTable
    limited: Any = None  # a tuple of actions
    per: Any = None  # integer codes without gaps

    def __post_init__(self) -> None:
        series = self._list_series()
        check_same_index(**series)
        object.__setattr__(self, "_series", series)  # for their index; it is no field, so it is never saved
        for name, value in self._check_costs().items():
            object.__setattr__(self, name, value)
        if self.per is not None:
            if self.capacity is None:
                raise InputError("per names the periods that each have a capacity; give capacity too")
            object.__setattr__(self, "per", factorize(self.per, "per")[1])
        if len(lengths := self._array_lengths()) > 1:
            arrays = "the costs" if self.per is None else "per and the costs"
            raise InputError(f"{arrays} have different lengths ({listed(sorted(lengths))}); give one a row")
        if self.capacity is not None:
            object.__setattr__(self, "limited", self._check_capacity(self.capacity))
        elif self.limited is not None:
            raise InputError("limited names the actions that count toward a capacity; give capacity too")

    @classmethod
    def at_threshold(cls, threshold: float) -> Self:
        """Make the policy that calls a row positive when p ≥ `threshold`.

        Parameters
        ----------
        threshold : float
            A probability from 0 to 1.

        Returns
        -------
        Policy
            A false positive costs `threshold`, and a false negative costs 1 − `threshold`.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy.at_threshold(0.25)
        Policy(false_positive=0.25, false_negative=0.75)
        """
        check_number("threshold", threshold, 0, 1)
        return cls(false_positive=threshold, false_negative=1 - threshold)

    @property
    def cost_table(self) -> CostTable:
        """A dictionary from each action to its cost in each class."""
        table = self._table_without_review()
        return table if self.review is None else {**table, REVIEW: (self.review,) * self.n_classes}

    @property
    def actions(self) -> tuple[Hashable, ...]:
        """The names of the actions, in the order of the codes that `choose` returns."""
        return tuple(self.cost_table)

    @property
    def n_classes(self) -> int:
        """The number of classes that the costs are for."""
        return len(next(iter(self._table_without_review().values())))

    @property
    def n_rows(self) -> int | None:
        """The number of rows that the costs and periods are for, or None if they hold for any rows."""
        return next(iter(self._array_lengths()), None)

    @property
    def threshold(self) -> Cost:
        """The probability at which the two main actions cost the same, ignoring review and capacity."""
        negative, positive = self._two_actions()
        false_positive = positive[0] - negative[0]
        false_negative = negative[1] - positive[1]
        if np.any(false_positive < 0) or np.any(false_negative < 0):
            raise InputError("one action is the cheaper in both classes, so there is no threshold")
        total = false_positive + false_negative
        # Where both costs are 0, divide by 1 to get a threshold of 0. Unlike np.where, this keeps a float.
        return false_positive / (total + (total == 0))

    @property
    def log_odds(self) -> Cost:
        """The threshold as log odds."""
        return odds.cutoff(self.threshold)

    @property
    def review_band(self) -> tuple[Cost, Cost] | None:
        """The (low, high) between which p is worth a review. Both are the threshold if no p is."""
        if self.review is None:
            return None
        negative, positive = self._two_actions()
        if np.any(negative[1] < negative[0]) or np.any(positive[0] < positive[1]):
            raise InputError("review_band needs each action to cost most when it is wrong; use decide")
        with np.errstate(divide="ignore", invalid="ignore"):
            low = np.divide(self.review - negative[0], negative[1] - negative[0])
            high = np.divide(positive[0] - self.review, positive[0] - positive[1])
        return np.fmin(low, self.threshold), np.fmax(high, self.threshold)

    def raw_score(self, calibrator: Calibrator) -> Cost:
        """Express the threshold on the scale of a model's uncalibrated scores.

        Parameters
        ----------
        calibrator : Calibrator
            A calibrator that was fitted to those scores, for two classes.

        Returns
        -------
        float or ndarray of shape (n_rows,)
            The score whose calibrated probability reaches the threshold.

        Examples
        --------
        >>> from oddsmith import Calibrator, Policy
        >>> y, scores = [0, 0, 0, 1, 0, 1, 1, 1] * 30, [10, 10, 10, 10, 50, 50, 50, 50] * 30
        >>> calibrator = Calibrator("score", "platt").fit(scores, y)
        >>> round(Policy(false_positive=1, false_negative=1).raw_score(calibrator))
        30
        """
        return calibrator.score_for(self.threshold)

    def decide(self, p: ArrayLike) -> Array:
        """Return the name of each row's action.

        Parameters
        ----------
        p : array-like of shape (n_rows,) or (n_rows, n_classes)
            The probability of the positive class, or of every class.

        Returns
        -------
        ndarray of shape (n_rows,)
            Names from `actions`, with dtype object.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(costs={"wait": [0, 9], "treat": [1, 0]}).decide([0.05, 0.2]).tolist()
        ['wait', 'treat']
        """
        return self._name_actions(self.choose(p))

    def choose(self, p: ArrayLike) -> Int16s:
        """Return the code of each row's action, which is its position in `actions`.

        Parameters
        ----------
        p : array-like of shape (n_rows,) or (n_rows, n_classes)
            The probability of the positive class, or of every class.

        Returns
        -------
        ndarray of shape (n_rows,)
            Unless `costs` was given, 0 is "negative", 1 is "positive" and 2 is "review".

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(false_positive=10, false_negative=10, review=1).choose([0.05, 0.5, 0.95]).tolist()
        [0, 2, 1]
        """
        return break_ties(self.allocate(p))

    def table(self, p: ArrayLike) -> ResultTable:
        """Tabulate each row's action and its expected cost.

        Parameters
        ----------
        p : array-like of shape (n_rows,) or (n_rows, n_classes)
            The probability of the positive class, or of every class.

        Returns
        -------
        ResultTable
            The columns ``action`` and ``expected_cost``, with a row for each row of `p`.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(false_positive=1, false_negative=9).table([0.05, 0.5])
          action  expected_cost
        negative           0.45
        positive            0.5
        """
        index = get_index(p)
        p = self._check_probabilities(p)
        chosen = self.choose(p)
        cost = np.empty(len(p))
        for code, by_class in enumerate(self.cost_table.values()):
            cost = np.where(chosen == code, compute_expected_cost(by_class, p), cost)
        return ResultTable({"action": self._name_actions(chosen), "expected_cost": cost}, index=index)

    def allocate(self, p: ArrayLike, weights: Floats | None = None) -> Allocation:
        """Choose the actions, but leave ties for the last slots of the capacity unbroken.

        A metric can then average over the ties, so that it does not depend on a random draw.

        Parameters
        ----------
        p : array-like of shape (n_rows,) or (n_rows, n_classes)
            The probability of the positive class, or of every class.
        weights : ndarray of shape (n_rows,), optional
            How many slots each row uses. They must be above zero, and are not checked.

        Returns
        -------
        Allocation
            Each row's action code, and the ties that are still to be broken.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> allocation = Policy(capacity=2).allocate([0.9, 0.7, 0.7])
        >>> allocation.actions.tolist(), allocation.ties[0].chance
        ([1, 0, 0], 0.5)
        """
        p = self._check_probabilities(p)
        preferred = np.empty(len(p), dtype=np.int16)
        if self.capacity is None:
            for rows in chunk_slices(len(p)):
                preferred[rows], _ = self._find_cheapest(p, rows)
            return Allocation(preferred, preferred)
        fallback = np.empty_like(preferred)
        gains = np.empty(len(p))
        for rows in chunk_slices(len(p)):
            preferred[rows], preferred_cost = self._find_cheapest(p, rows)
            fallback[rows], fallback_cost = self._find_cheapest(p, rows, excluded=self.limited)
            gains[rows] = fallback_cost - preferred_cost
        return allocate_slots(Allocation(fallback, preferred), gains, self.capacity, self.per, weights)

    def take(self, rows: RowIndex) -> Self:
        """Restrict a policy that has costs or periods by row to some of its rows.

        Parameters
        ----------
        rows : ndarray or slice
            Row indices, a boolean mask or a slice.

        Returns
        -------
        Policy
            The policy for those rows. The capacity and any constant costs stay as they are.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(false_negative=[1, 3, 9]).take(slice(1, 3)).threshold.tolist()
        [0.25, 0.1]
        """
        changes = {name: take_rows(getattr(self, name), rows) for name in (*_ERRORS, REVIEW, "per")}
        if self.costs is not None:
            changes["costs"] = {a: [take_rows(cost, rows) for cost in self.costs[a]] for a in self.costs}
        return replace(self, **changes)

    def check_rows(self, n_rows: int) -> None:
        """Raise an `InputError` if the policy's costs or periods are for another number of rows.

        Parameters
        ----------
        n_rows : int
            The number of rows to be decided.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(false_negative=[1, 3, 9]).check_rows(3)
        """
        if self.n_rows not in (None, n_rows):
            raise InputError(f"the policy has costs for {self.n_rows:,} rows, but p has {n_rows:,}")

    def check_index(self, **arguments: object) -> None:
        """Raise an `InputError` if pandas objects have the index of the costs or periods in another order.

        Parameters
        ----------
        **arguments : dict
            The rows to be decided, or their probabilities, under the names that the error should use.

        Examples
        --------
        >>> from oddsmith import Policy
        >>> Policy(false_negative=[1, 3, 9]).check_index(p=[0.1, 0.2, 0.3])
        """
        check_same_index(**arguments, **vars(self).get("_series", {}))

    def __repr__(self) -> str:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        shown = [f"{name}={_format_option(value)}" for name, value in options.items() if value is not None]
        return f"Policy({', '.join(shown)})"

    def _find_cheapest(
        self, p: Floats, rows: slice, excluded: tuple[Hashable, ...] = ()
    ) -> tuple[Int16s, Floats]:
        """The code and the expected cost of the cheapest action in each of `rows`."""
        table = self.cost_table
        p = p[rows]
        best = np.zeros(len(p), dtype=np.int16)
        min_cost = np.full(len(p), np.inf)
        # A later action wins a tie, up to rounding. So review goes first, in order to lose every tie.
        for code, action in sorted(enumerate(table), key=lambda pair: pair[1] != REVIEW):
            if action not in excluded:
                by_class = tuple(take_rows(cost, rows) for cost in table[action])
                cost = compute_expected_cost(by_class, p)
                wins = cost * (1 - odds.TIE_TOLERANCE) <= min_cost + odds.TIE_TOLERANCE * by_class[0]
                best += wins * (code - best)  # best[wins] = code, without a slow unpredictable branch
                np.minimum(min_cost, cost, out=min_cost)
        return best, min_cost

    def _name_actions(self, codes: Int16s) -> Array:
        return np.fromiter(self.actions, dtype=object)[codes]

    def _table_without_review(self) -> CostTable:
        return self.costs or {"negative": (0.0, self.false_negative), "positive": (self.false_positive, 0.0)}

    def _two_actions(self) -> list[tuple[Cost, ...]]:
        """The costs by class of the action for low probabilities, then of the one for high."""
        table = self._table_without_review()
        if len(table) > 2 or self.n_classes > 2:
            raise InputError("only a policy of two classes and two actions has a threshold; use decide")
        first, second = table.values()
        return [first, second] if np.all(second[0] >= first[0]) else [second, first]

    def _list_series(self) -> dict[str, Any]:
        """The costs and periods that have a pandas index, under their names."""
        given = {name: getattr(self, name) for name in (*_ERRORS, REVIEW, "per")}
        for action, by_class in self.costs.items() if isinstance(self.costs, Mapping) else ():
            if isinstance(by_class, list | tuple):
                given |= {f"costs[{action!r}][{k}]": cost for k, cost in enumerate(by_class)}
        return {name: values for name, values in given.items() if hasattr(values, "loc")}

    def _array_lengths(self) -> set[int]:
        costs = [cost for by_class in self.cost_table.values() for cost in by_class]
        return {len(values) for values in [*costs, self.per] if isinstance(values, np.ndarray)}

    def _check_probabilities(self, p: ArrayLike) -> Floats:
        self.check_index(p=p)
        p = as_class_probabilities(np.atleast_1d(p))
        advice = "; give costs={action: [its cost in each class]} and a column of p for each class"
        check_classes(p, self.n_classes, "the policy", advice)
        self.check_rows(len(p))
        return p

    def _check_costs(self) -> dict[str, Cost | CostTable]:
        """The checked value of each cost field that is in use."""
        review = {} if self.review is None else {REVIEW: as_cost(self.review, REVIEW)}
        errors = {name: getattr(self, name) for name in _ERRORS}
        if self.costs is None:
            errors = {name: as_cost(1 if cost is None else cost, name) for name, cost in errors.items()}
            # Arrays are exempt, since some rows may well have nothing at stake.
            if all(np.ndim(cost) == 0 and cost == 0 for cost in errors.values()):
                raise InputError("false_positive and false_negative are both zero; give one of them a cost")
            return errors | review
        if any(cost is not None for cost in errors.values()):
            raise InputError("give either costs, or false_positive and false_negative; not both")
        table = as_cost_table(self.costs)
        if review and REVIEW in table:
            raise InputError("costs already has an action named 'review'; leave out review=")
        return {"costs": table} | review

    def _check_capacity(self, capacity: float) -> tuple[Hashable, ...]:
        """Check `capacity` and `limited`, and return the limited actions."""
        check_number("capacity", capacity, 0)
        if capacity >= 1:
            check_number("capacity, unless it is a fraction below 1,", capacity, whole=True)
        limited = self.limited
        if limited is None:
            limited = next((action for action in (REVIEW, "positive") if action in self.actions), ())
        limited = tuple(limited) if isinstance(limited, list | tuple) else (limited,)
        if unknown := [action for action in limited if action not in self.actions]:
            raise InputError(f"limited={unknown[0]!r} is not an action; {suggest(unknown[0], self.actions)}")
        if not 0 < len(set(limited)) < len(self.actions):
            raise InputError(f"capacity needs limited= to name some, not all, of {listed(self.actions)}")
        return limited


def _format_option(value: object) -> str:
    """Like repr, but an array shows only its length, so that no row's values reach logs and reports."""
    if isinstance(value, dict):
        items = [f"{action!r}: ({', '.join(map(_format_option, costs))})" for action, costs in value.items()]
        return "{" + ", ".join(items) + "}"
    return f"<{len(value):,} values>" if isinstance(value, np.ndarray) else repr(value)
