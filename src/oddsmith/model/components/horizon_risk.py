"""The component that makes a classifier of a survival model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from oddsmith.core.arrays import Bools, Floats
from oddsmith.core.follow_up import name_outcome
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Schema
from oddsmith.model.calibrated_effects import calibrate_effects
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.description import HorizonRiskDescription
from oddsmith.model.components.hazards import MAX_LOG_RATIO, Hazards
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.incidence import locate_horizons

_MIN_PROBABILITY = 1e-15  # a probability near 1 has no finer digits, and log odds must be finite


@stored("horizon_risk")
@dataclass(frozen=True, eq=False)
class HorizonRisk(Hazards):
    """One score in place of the hazards' many: the log odds of a first event of some cause by a horizon."""

    has_exact_shap_values = False

    horizon: float
    cause: Any  # as the user names it; None if there is only one
    is_counted: Bools  # by cause

    def __post_init__(self) -> None:
        super().__post_init__()
        require(isinstance(self.horizon, float) and 0 <= self.horizon <= self.times[-1], "a horizon in range")
        require(isinstance(self.cause, str | int | float | None), "a cause's label")
        require(self.is_counted.shape == (self.n_causes,), "a flag for each cause")
        require(self.is_counted.dtype == bool and self.is_counted.any(), "at least one cause to count")

    @classmethod
    def from_hazards(cls, hazards: Hazards, horizon: float, cause: Any, is_counted: Bools) -> Self:
        kept = hazards.keep_periods(hazards.count_periods(horizon))
        steps = kept.times, kept.periods, kept.baseline
        return cls(kept.by_cause, *steps, kept.slopes, horizon, cause, is_counted)

    @property
    def outcome(self) -> str:
        """What the risk is of, in words."""
        return name_outcome(self.is_counted, self.cause, self.horizon)

    @property
    def baseline_by_horizon(self) -> Floats:
        """The baseline hazards, with the last step cut short at the horizon."""
        (last_step,), (fraction,) = locate_horizons(self.times, np.array([self.horizon]))
        baseline = self.baseline[:, : last_step + 1].copy()
        baseline[:, last_step] *= fraction
        return baseline

    def compute_log_odds(self, scores: Floats) -> Floats:
        """Turn (n_rows, n_causes · n_periods) scores into (n_rows, 1) log odds."""
        states = self.compute_states(scores, np.array([self.horizon]))
        is_event = np.append(False, self.is_counted)
        risk = np.maximum(states[:, is_event].sum(axis=1), _MIN_PROBABILITY)
        complement = np.maximum(states[:, ~is_event].sum(axis=1), _MIN_PROBABILITY)
        return np.log(risk / complement)

    @cached_property
    def base_score(self) -> Floats:  # type: ignore[override]
        return self.compute_log_odds(self._expected_scores[None])[0]

    @property
    def shap_base(self) -> Floats:
        return self.base_score

    def summarise(self) -> str:
        return f"the risk of {self.outcome}"

    def score(self, batch: ScoringBatch) -> Floats:
        return self.compute_log_odds(super().score(batch).T).T

    def plan_row(self, row: RowPlan) -> Floats:
        scores = super().plan_row(row)
        log_odds = np.zeros((1, 1))
        row.steps.append(lambda: np.copyto(log_odds, self.compute_log_odds(scores.T)))
        return log_odds

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """Carry the values of each period's log hazard through the curved map to the log odds."""
        base = np.tile(self._expected_scores, (batch.table.n_rows, 1))
        return calibrate_effects(self.compute_log_odds, base, super().compute_shap_values(batch))

    def describe(self, schema: Schema) -> HorizonRiskDescription:
        baseline = self.baseline_by_horizon
        return HorizonRiskDescription(
            self.describe_scores(schema),
            self.slopes,
            baseline,
            self.periods[: baseline.shape[1]],
            self.is_counted,
            MAX_LOG_RATIO,
            _MIN_PROBABILITY,
        )
