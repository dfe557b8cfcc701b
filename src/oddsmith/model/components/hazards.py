"""The component of a survival model: each cause's hazard in each period of the follow-up."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, product
from typing import cast

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int64s, Integers, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Column, Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.codes import UNSEEN, allocate_codes
from oddsmith.engine.trees import arrays
from oddsmith.model.components.base import Component, CutPoints, ScoringBatch, Stage, UnseenRows, join_unseen
from oddsmith.model.components.binned import BinnedComponent
from oddsmith.model.components.description import BinnedDescription, ComponentDescription, HazardsDescription
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.components.trees import TreeEnsemble
from oddsmith.model.incidence import compute_states, locate_horizons

MAX_LOG_RATIO = 100.0  # so that no hazard overflows
_MAX_BASELINE = 1e200  # likewise
_PERIOD = "(period of follow-up)"
_STEPS_PER_EXPONENTIAL = 200  # in the units of `steps_per_row`


def add_period_column(schema: Schema) -> Schema:
    """The schema that the components of `Hazards` read."""
    return Schema((*schema.columns, Column(_PERIOD)), schema.named)


def add_periods(table: Table, periods: Array) -> Table:
    """The table with each row's period, counted from 0, as a last column."""
    if table.matrix is None:
        return Table(table.n_rows, None, [*table.arrays, periods.astype(np.float64)])
    column = periods.astype(table.matrix.dtype)[:, None]
    if table.sparse:
        from scipy.sparse import csr_array, hstack

        return Table(table.n_rows, hstack([table.matrix, csr_array(column)], format="csr"))
    return Table(table.n_rows, np.hstack([table.matrix, column]))


@stored("hazards")
@dataclass(frozen=True, eq=False)
class Hazards(Component):
    """A score for each cause and then each period, and the baseline hazards that those multiply.

    `times` cuts the follow-up into steps, and each step lies in a period. In a step, a cause's hazard is
    constant and adds up to `baseline` · exp(`slopes` · score). The score is the sum of that cause's
    components, which read the period as one more column. No feature but its own is made from that column.
    """

    by_cause: tuple[tuple[BinnedComponent, ...], ...]
    times: Floats  # (n_steps + 1,), rising from 0; a step of no width holds the events of a tied time
    periods: Int64s  # (n_steps,)
    baseline: Floats  # (n_causes, n_steps)
    slopes: Floats  # (n_causes, n_periods)

    def __post_init__(self) -> None:
        require(isinstance(self.by_cause, tuple) and self.by_cause, "at least one cause")
        require(all(isinstance(parts, tuple) and parts for parts in self.by_cause), "components by cause")
        for part in self.parts:
            require(isinstance(part, BinnedComponent) and len(part.base_score) == 1, "one score from each")
        for array in self.times, self.baseline, self.slopes:
            require(array.dtype == float and np.isfinite(array).all(), "finite float64 times and hazards")
        require(self.times.ndim == 1 and len(self.times) > 1, "at least one step of time")
        require(self.times[0] == 0 and (np.diff(self.times) >= 0).all(), "times that rise from 0")
        n_steps = len(self.times) - 1
        require(self.baseline.shape == (self.n_causes, n_steps), "a baseline for each cause and step")
        require(self.baseline.min() >= 0 and self.baseline.max() <= _MAX_BASELINE, "hazards in range")
        require(self.slopes.ndim == 2 and len(self.slopes) == self.n_causes, "slopes for each cause")
        require(self.periods.dtype == np.int64 and self.periods.shape == (n_steps,), "a period for each step")
        require((np.diff(self.periods, prepend=0) >= 0).all(), "periods in order")
        require(self.periods[0] == 0, "a step in the first period")
        require(self.periods[-1] < self.n_periods, "a slope for each period")

    @property
    def parts(self) -> list[BinnedComponent]:
        return list(chain(*self.by_cause))

    @property
    def n_causes(self) -> int:
        return len(self.by_cause)

    @property
    def n_periods(self) -> int:
        return self.slopes.shape[1]

    def keep_periods(self, n_periods: int) -> "Hazards":
        """The hazards in the first periods alone, which are all that an early horizon needs."""
        n_steps = np.searchsorted(self.periods, n_periods)
        return Hazards(
            self.by_cause,
            self.times[: n_steps + 1],
            self.periods[:n_steps],
            self.baseline[:, :n_steps].copy(),
            self.slopes[:, :n_periods],
        )

    def count_periods(self, horizon: float) -> int:
        """Count the periods that begin by a horizon."""
        steps, _ = locate_horizons(self.times, np.array([horizon]))
        return int(self.periods[steps[0]]) + 1

    def compute_states(self, scores: Floats, horizons: Floats) -> Floats:
        """Turn (n_rows, n_causes · n_periods) scores into (n_rows, 1 + n_causes, n_horizons) probabilities.

        The horizons must be sorted, and within the `times`.
        """
        log_ratios = scores.reshape(len(scores), *self.slopes.shape) * self.slopes
        ratios = np.exp(np.clip(log_ratios, -MAX_LOG_RATIO, MAX_LOG_RATIO), order="C")
        return compute_states(ratios, self.baseline, self.periods, self.times, horizons)

    @cached_property
    def base_score(self) -> Floats:  # type: ignore[override]
        return np.zeros(self.slopes.size)

    @cached_property
    def used_columns(self) -> Integers:
        used = reduce(np.union1d, (part.used_columns for part in self.parts))
        return used[used != self._period_position]

    @property
    def n_features(self) -> int:
        return sum(parts[0].n_features for parts in self.by_cause)

    @property
    def steps_per_row(self) -> int:
        scoring = self.n_periods * sum(part.steps_per_row for part in self.parts)
        return scoring + _STEPS_PER_EXPONENTIAL * len(self.periods)

    @property
    def shap_base(self) -> Floats:
        return self._expected_scores

    def summarise(self) -> str:
        parts = " and ".join(part.summarise() for part in self.parts)
        return f"hazards from {parts}"

    def check_against(self, schema: Schema) -> None:
        with_period = add_period_column(schema)
        for part in self.parts:
            part.check_against(with_period)
            readers = [sources for sources in part.binning.sources if len(schema.columns) in sources]
            require(len(readers) == 1, "the period as a feature of its own")

    def score(self, batch: ScoringBatch) -> Floats:
        with_period = self._add_period(batch)
        scores = np.zeros((self.n_causes, self.n_periods, batch.table.n_rows))
        for cause, parts in enumerate(self.by_cause):
            for part in parts:
                codes, n_rows, has_unseen = part.bin_rows(with_period)
                for period in self._visit_periods(part, codes):
                    scores[cause, period] += part.score_codes(codes, n_rows, has_unseen)[0]
        batch.may_hold_codes |= with_period.may_hold_codes
        return scores.reshape(self.slopes.size, -1)

    def plan_row(self, row: RowPlan) -> Floats:
        """The row is binned once, and each part's steps are run once for each period."""
        with_period = RowPlan(add_period_column(row.schema))
        codes = [[with_period.bin(part.binning) for part in parts] for parts in self.by_cause]
        binning_steps = with_period.take_steps()
        turns = []
        for cause, parts in enumerate(self.by_cause):
            total = with_period.add_up([part.plan_row(with_period) for part in parts])
            settings = [
                (own[_get_period_feature(part) :], self._period_codes[id(part)].tolist())
                for part, own in zip(parts, codes[cause], strict=True)
            ]
            turns.append((settings, with_period.take_steps(), total))
        scores = np.zeros((self.slopes.size, 1))

        def copy_row() -> None:
            with_period.values[:-1] = row.values
            with_period.texts = row.texts

        def score_periods() -> None:
            for place, ((settings, steps, total), period) in enumerate(product(turns, range(self.n_periods))):
                for from_period, period_codes in settings:
                    from_period[0] = period_codes[period]
                for step in steps:
                    step()
                scores[place, 0] = total.item()

        row.steps += [copy_row, *binning_steps, score_periods]
        return scores

    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        yield Stage("hazards", self.score(batch) - self.base_score[:, None])

    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        return join_unseen(part.find_unseen(self._add_period(batch), schema) for part in self.parts)

    def has_learnt_unseen(self, position: int) -> bool:
        return any(part.has_learnt_unseen(position) for part in self.parts)

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """In each period, the period is always known, and so gets no value of its own."""
        with_period = self._add_period(batch)
        n_rows = batch.table.n_rows
        values = np.zeros((n_rows, len(self.used_columns), self.n_causes, self.n_periods))
        for cause, parts in enumerate(self.by_cause):
            for part in parts:
                columns = part.used_columns[part.used_columns != self._period_position]
                places = np.searchsorted(self.used_columns, columns)
                for period in self._visit_periods(part, part.bin_rows(with_period).codes):
                    of_part = self._knowing_period[id(part)][period].compute_shap_values(with_period)
                    values[:, places, cause, period] += of_part[:, : len(places), 0]
        by_score = values.reshape(n_rows, len(self.used_columns), self.slopes.size)
        # A network gives the period a part of its interactions. The columns share that by size.
        remainder = Hazards.score(self, batch).T - self._expected_scores - by_score.sum(axis=1)
        sizes = np.abs(by_score) + np.finfo(float).tiny
        return by_score + sizes / sizes.sum(axis=1, keepdims=True) * remainder[:, None]

    def compute_gains(self, n_columns: int) -> Floats:
        return np.sum([part.compute_gains(n_columns + 1) for part in self.parts], axis=0)[:n_columns]

    def compute_derived_gains(self, schema: Schema) -> dict[str, float]:
        gains: Counter[str] = Counter()
        for part in self.parts:
            gains.update(part.compute_derived_gains(schema))
        return dict(gains)

    def find_cut_points(self, table: Table, position: int) -> Iterator[CutPoints]:
        for part in self.parts:
            yield from part.find_cut_points(table, position)

    def describe(self, schema: Schema) -> ComponentDescription:
        return self.describe_scores(schema)

    def describe_scores(self, schema: Schema) -> HazardsDescription:
        with_period = add_period_column(schema)
        by_cause = [[part.describe(with_period) for part in parts] for parts in self.by_cause]
        described = cast(list[list[BinnedDescription]], by_cause)
        return HazardsDescription(described, self._period_position, self.n_periods)

    @property
    def _period_position(self) -> int:
        return int(self.by_cause[0][0].binning.numbers.columns[-1])

    @cached_property
    def _expected_scores(self) -> Floats:
        """The scores when no column is known but the period."""
        scores = np.zeros(self.slopes.shape)
        for cause, parts in enumerate(self.by_cause):
            for part in parts:
                codes = allocate_codes(part.n_features, 1)
                codes[:, 0] = UNSEEN
                for period in self._visit_periods(part, codes):
                    scores[cause, period] += part.score_codes(codes, 1, True)[0, 0]
        return scores.ravel()

    @cached_property
    def _period_codes(self) -> dict[int, UInt8s]:
        """Each period's bin code, by the id of the part."""
        periods = np.arange(self.n_periods, dtype=float)
        codes = {}
        for part in self.parts:
            features = np.full(self.n_periods, _get_period_feature(part))
            codes[id(part)] = part.binning.numbers.find_codes(periods, features)
        return codes

    @cached_property
    def _knowing_period(self) -> dict[int, list[BinnedComponent]]:
        """For each period, the part as TreeSHAP should see it, by the id of the part."""
        return {
            id(part): [_fix_period(part, code) for code in self._period_codes[id(part)].tolist()]
            for part in self.parts
        }

    def _add_period(self, batch: ScoringBatch) -> ScoringBatch:
        """The batch with a last column for the period, whose codes `_visit_periods` will overwrite."""

        def make_batch() -> ScoringBatch:
            table = add_periods(batch.table, np.zeros(batch.table.n_rows))
            limits = batch.code_limits
            if len(limits):
                limits = np.vstack([limits, [np.nan, np.nan]])
            return ScoringBatch(table, np.append(batch.used_columns, self._period_position), limits)

        return batch.compute_once("with period", make_batch)

    def _visit_periods(self, part: BinnedComponent, codes: UInt8s) -> Iterator[int]:
        """Yield each period, after writing it into the codes. So the rows are binned only once."""
        for period, code in enumerate(self._period_codes[id(part)]):
            codes[_get_period_feature(part)] = code
            yield period


def _get_period_feature(part: BinnedComponent) -> int:
    return len(part.binning.numbers.columns) - 1


def _fix_period(part: BinnedComponent, code: int) -> BinnedComponent:
    """Make each split on the period send all the training weight the way of this period's code."""
    if not isinstance(part, TreeEnsemble):
        return part
    features, first_codes, spans = part.trees.splits[:, [arrays.FEATURE, arrays.LOW, arrays.SPAN]].T
    goes_left = (first_codes <= code) & (code <= first_codes + spans)
    fractions = np.where(features == _get_period_feature(part), goes_left, part.left_fractions)
    return replace(part, left_fractions=fractions.astype(np.float32))
