"""Inverse-probability-of-censoring weights, from a product-limit estimate in each stratum of subjects."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Floats, Integers, RowIndex
from oddsmith.core.follow_up import CENSORED, FollowUp
from oddsmith.core.product_limit import ProductLimit
from oddsmith.core.rows import rows_by_code

MIN_SEEN = 10  # in each stratum at all times, so that a few outcomes do not stand for very many
_MAX_STRATA = 100
_STRATA_PER_ROOT = 0.25  # of the number of people
_EARLIER = 0.6  # merged cells are tried apart up to this fraction of the horizon, then of that, and so on
_MAX_DEPTH = 5
_MAX_LEVERAGE = 0.5
# Equal strata would leave the most unlike subjects together, in the tails. So the cuts are where a normal
# score would meet the quantiles of this wider distribution.
_CUT_DISTRIBUTION = NormalDist(0, math.sqrt(2))


class Stratum(NamedTuple):
    rows: Integers
    estimate: ProductLimit


@dataclass(frozen=True, eq=False)
class Censoring:
    """How the weights of some known outcomes were estimated, which their intervals must allow for.

    It is indexed like an array with an entry for each of those outcomes. Here the subjects are put in order
    of stratum, since scattered values are far slower to read.
    """

    rows: Integers  # each outcome's position among all the subjects, the censored ones included
    strata: list[tuple[RowIndex, ProductLimit]]
    order: Integers  # this field and the later ones are of all the subjects: their rows in the caller's order
    weights: Floats  # before censoring is allowed for
    counts: Integers | None
    inflation: Floats  # see `compute_inflation`
    groups: Integers | None = None
    risks: Floats | None = None  # see `add_risks`

    @classmethod
    def from_strata(
        cls, strata: list[Stratum], rows: Integers, weights: Floats, counts: Integers | None
    ) -> Self:
        """`rows` are the subjects whose outcomes are known."""
        positions = np.full(len(weights), -1)
        n_placed = 0
        placed: list[tuple[RowIndex, ProductLimit]] = []
        for members, estimate in strata:
            if positions[members[0]] < 0:
                placed.append((slice(n_placed, n_placed + len(members)), estimate))
                positions[members] = np.arange(n_placed, n_placed + len(members))
                n_placed += len(members)
            else:  # it follows earlier strata in time, and has some of their subjects
                placed.append((positions[members], estimate))
        order = np.empty_like(positions)
        order[positions] = np.arange(len(positions))
        inflation = compute_inflation(strata, weights, counts)[order]
        return cls(
            positions[rows],
            placed,
            order,
            weights[order],
            None if counts is None else counts[order],
            inflation,
        )

    def __getitem__(self, rows: RowIndex) -> Self:
        return replace(self, rows=self.rows[rows], risks=None)

    def with_groups(self, groups: Integers | None) -> Self:
        return replace(self, groups=None if groups is None else groups[self.order])

    def add_risks(self, risks: Floats) -> Self:
        """Keep every subject's risk, if censoring is independent and nobody entered late.

        Late entrants are survivors, so their risks are low. And where strata leave the weights a little off,
        that cancels from observed/expected only if both are means over the same outcomes.
        """
        is_plain = len(self.strata) == 1 and not self.strata[0][1].has_late_entries
        return replace(self, risks=risks[self.order]) if is_plain else self

    def spread(self, values: Floats) -> Floats:
        """A value for every subject: 0 for those who are not among these outcomes."""
        return np.bincount(self.rows, values, len(self.weights)).astype(np.float64, copy=False)

    def compute_influence(self, influence: Floats) -> Floats:
        """Every subject's influence on an estimate, from that of the outcomes if their weights were fixed."""
        total = self.spread(influence)
        for rows, estimate in reversed(self.strata):
            direct = total[rows]
            if direct.any():
                total[rows] += estimate.compute_indirect_influence(direct[estimate.known])
        total *= self.inflation
        return total


def stratify(
    follow_up: FollowUp,
    horizon: float,
    weights: Floats,
    counts: Integers | None,
    scores: list[Floats],
    max_ratio: float = math.inf,
) -> list[Stratum]:
    """Divide the subjects by quantiles of the scores, which are higher for those less likely to be seen.

    A cell in which too few are seen is merged with the next, which limits the weights. Early on more are
    seen, so merged cells are kept apart for as long as they can be. A subject may therefore be in several
    strata, one after another in time, and they are listed in that order.

    `max_ratio` limits the people in a stratum for each one who is seen.
    """
    cells = _cut(scores, follow_up.n_rows, counts)
    stratifier = _Stratifier(follow_up, weights, counts, cells, max_ratio)
    return stratifier.divide(np.arange(follow_up.n_rows), horizon, 0)


def compute_weights(strata: list[Stratum], n_rows: int) -> Floats:
    """The weight of each subject's outcome at the horizon. It is 0 if that is unknown."""
    weights = np.zeros(n_rows)
    for rows, estimate in strata:
        weights[rows] = 0
        weights[rows[estimate.known]] = estimate.shares * estimate.cohort_weights.sum()
    return weights


def compute_inflation(strata: list[Stratum], weights: Floats, counts: Integers | None) -> Floats:
    """The factor from each subject's influence to the change that leaving them out would make.

    One of the few who stand for the censored is compared with a mean that they pull toward themselves.
    """
    final = compute_weights(strata, len(weights))
    leverages = np.zeros(len(weights))
    for rows, estimate in strata:
        leverages[rows[estimate.known]] = estimate.leverages
    leverages *= 1 - weights / np.maximum(final, weights)  # the part of a weight that came from others
    return 1 / (1 - np.minimum(leverages if counts is None else leverages / counts, _MAX_LEVERAGE))


@dataclass(frozen=True, eq=False)
class _Stratifier:
    follow_up: FollowUp
    weights: Floats
    counts: Integers | None
    cells: Integers
    max_ratio: float

    def divide(self, rows: Integers, horizon: float, depth: int) -> list[Stratum]:
        merged = self._merge_cells(rows, horizon)
        return [part for stratum in merged for part in self._divide_in_time(stratum, horizon, depth)]

    def _merge_cells(self, rows: Integers, horizon: float) -> list[Stratum]:
        strata: list[Stratum] = []
        waiting = np.zeros(0, np.intp)
        for in_cell in reversed(rows_by_code(self.cells[rows])):
            waiting = np.append(waiting, rows[in_cell])
            if len(in_cell) and self._is_adequate(stratum := self._fit(waiting, horizon, self.weights)):
                strata.append(stratum)
                waiting = waiting[:0]
        while len(waiting):
            waiting = np.append(waiting, strata.pop().rows) if strata else waiting
            if self._is_adequate(stratum := self._fit(waiting, horizon, self.weights)) or not strata:
                return [*strata, stratum]
        return strata

    def _divide_in_time(self, stratum: Stratum, horizon: float, depth: int) -> list[Stratum]:
        """Finer strata up to an earlier time, and then one for all who are still at risk."""
        rows, estimate = stratum
        if depth == _MAX_DEPTH or estimate.has_late_entries or np.ptp(self.cells[rows]) == 0:
            return [stratum]
        time = _EARLIER * horizon
        earlier = self.divide(rows, time, depth + 1)
        if len(earlier) == 1:
            return [stratum]
        durations = self.follow_up.durations[rows]
        is_at_risk = (durations > time) | ((durations == time) & (self.follow_up.events[rows] == CENSORED))
        if not is_at_risk.any():
            return earlier
        return [*earlier, self._fit(rows[is_at_risk], horizon, compute_weights(earlier, len(self.weights)))]

    def _fit(self, rows: Integers, horizon: float, weights: Floats) -> Stratum:
        return Stratum(rows, ProductLimit(self.follow_up.take(rows), horizon, weights[rows]))

    def _is_adequate(self, stratum: Stratum) -> bool:
        people = None if self.counts is None else self.counts[stratum.rows]
        n_people = len(stratum.rows) if people is None else people.sum()
        needed = max(MIN_SEEN, n_people / self.max_ratio)
        return stratum.estimate.is_complete and stratum.estimate.count_fewest_seen(people) >= needed


def _cut(scores: list[Floats], n_rows: int, counts: Integers | None) -> Integers:
    """Each subject's cell in a grid of the scores' quantiles. Equal scores share a cell."""
    n_people = n_rows if counts is None else int(counts.sum())
    n_strata = min(_STRATA_PER_ROOT * math.sqrt(n_people), _MAX_STRATA)
    cells = np.zeros(n_rows, np.intp)
    for score in scores:
        n_cuts = max(round(n_strata ** (1 / len(scores))), 2)
        _, ranks = np.unique(score, return_inverse=True)
        tied = np.bincount(ranks, counts)
        quantiles = (np.cumsum(tied) - tied / 2) / n_people
        cuts = [NormalDist().cdf(_CUT_DISTRIBUTION.inv_cdf(cut / n_cuts)) for cut in range(1, n_cuts)]
        cells = cells * n_cuts + np.searchsorted(cuts, quantiles)[ranks]
    return cells
