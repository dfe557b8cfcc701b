"""The fairness tables of an evaluation. They are slow and seldom wanted, so they wait to be asked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith import fairness
from oddsmith.core.outcomes import check_binary_probabilities
from oddsmith.decision import Policy
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.evaluation.decisions import TradeOff, get_row_arguments
from oddsmith.fairness.rates import audit_columns
from oddsmith.fairness.subgroups import MISSING, Subgroups
from oddsmith.metrics.sample import Sample

_MAX_COMPARED_SUBGROUPS = 12
_MIN_MEAN_SIZE = 10  # people in a subgroup of all the columns together


@dataclass(frozen=True, eq=False)
class SubgroupFairness:
    """The rows of two classes that the tables are computed from."""

    sample: Sample
    columns: list[Subgroups]  # the rows, divided by each column of `by`
    threshold: float
    costs: Policy  # of the two errors, the same in every row

    @cached_property
    def audit(self) -> fairness.Audit:
        """All of many columns together would single rows out, which a report must not do."""
        rows = get_row_arguments(self.sample)
        outcomes = check_binary_probabilities(self.sample.labels, self.sample.p, positive=None, **rows)
        return audit_columns(outcomes, self.columns, self.threshold, _MIN_MEAN_SIZE)

    @cached_property
    def trade_offs(self) -> tuple[TradeOff, ...]:
        return tuple(map(self._compute_trade_off, self.columns))

    def _compute_trade_off(self, column: Subgroups) -> TradeOff:
        (name,) = column.columns
        if len(column.keys) > _MAX_COMPARED_SUBGROUPS:
            return TradeOff(name, None, f"it has more than {_MAX_COMPARED_SUBGROUPS} subgroups")
        by = np.array([None if value == MISSING else value for (value,) in column.keys])[column.codes]
        y = self.sample.labels
        arguments = get_row_arguments(self.sample)
        try:
            with suppress_warnings():  # the calibrators fitted inside would only repeat the verdict
                comparison = fairness.compare(
                    y, self.sample.p, by, self.costs, kind="probability", **arguments
                )
        except InputError as error:
            return TradeOff(name, None, str(error))
        return TradeOff(name, comparison)
