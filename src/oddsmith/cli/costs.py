"""The options that turn probabilities into decisions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

from cyclopts import Group, Parameter

from oddsmith.cli.labelled import Labelled
from oddsmith.decision.policy import Policy
from oddsmith.errors import InputError
from oddsmith.inputs import Array, Floats

Price = Annotated[str | None, Parameter(metavar="COST")]


@Parameter(name="*", group=Group("Decisions", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class Costs:
    false_positive: Price = None
    """The cost of acting on a negative row: a number, or a column."""
    false_negative: Price = None
    """The cost of missing a positive row: a number, or a column."""
    review: Price = None
    """The cost of having a row settled by a person: a number, or a column."""
    capacity: float | None = None
    """The most rows to review or, without --review, to act on. Below 1 it is a share of the rows."""
    per: Annotated[str | None, Parameter(metavar="COLUMN")] = None
    """A column of periods, such as the day. Each period gets the whole capacity."""
    threshold: float | None = None
    """Instead of costs: act on rows with at least this probability."""

    def __post_init__(self) -> None:
        if self.threshold is not None and self._prices:
            raise InputError("give either --threshold or costs, since the costs imply a threshold")
        if self.per is not None and self.capacity is None:
            raise InputError("--per names the periods that each have a capacity; give --capacity too")

    @property
    def _prices(self) -> dict[str, str]:
        names = ("false_positive", "false_negative", "review")
        return {name: price for name in names if (price := getattr(self, name)) is not None}

    @property
    def given(self) -> bool:
        return self != NO_COSTS

    @property
    def need_policy(self) -> bool:
        """Whether there is more to them than a threshold."""
        return bool(self._prices) or self.capacity is not None

    @property
    def columns(self) -> list[str]:
        return [price for price in self._prices.values() if not _is_number(price)]

    @property
    def by_row(self) -> bool:
        """Whether they belong to one file's rows, so that a model cannot keep them."""
        return bool(self.columns or self.per)

    def policy_for(self, rows: Labelled, saved: Policy | None = None) -> Policy | None:
        periods = None if self.per is None else rows.periods(self.per)
        return self.policy(len(rows.classes), rows.numbers, saved, periods)

    def policy(
        self, classes: int, column: Callable[[str], Floats], saved: Policy | None, periods: Array | None
    ) -> Policy | None:
        """`column` reads a cost that differs from row to row. A `saved` policy holds unless replaced."""
        if not self.given:
            return saved
        capacity = int(self.capacity) if self.capacity and self.capacity % 1 == 0 else self.capacity
        if saved is not None and not self._prices and self.threshold is None:
            return replace(saved, capacity=capacity, per=periods)
        if classes > 2:
            raise InputError(
                f"costs and thresholds are for two classes, and there are {classes}; leave them out"
            )
        prices: dict[str, Any] = {
            n: float(p) if _is_number(p) else column(p) for n, p in self._prices.items()
        }
        if self.threshold is not None:
            implied = Policy.at_threshold(self.threshold)
            prices = {"false_positive": implied.false_positive, "false_negative": implied.false_negative}
        return Policy(**prices, capacity=capacity, per=periods)


NO_COSTS = Costs()


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
