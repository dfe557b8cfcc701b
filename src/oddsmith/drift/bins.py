"""The bins of a profile, and the population stability index (PSI) on them.

The tests for drift use fine bins: the deciles, a 2% tail at each end, and a bin for each repeated value.
The PSI merges these into the customary ones, so that it can be reproduced by hand.
"""

import math
import operator
import sys
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.storage import require

MIN_ROWS = 5  # for privacy, no stored edge or category is chosen from fewer rows
EMPTY_SHARE = 1e-4  # stands in for a share of 0, whose logarithm is infinite
_PERCENTILES = np.array([2, *range(10, 100, 10), 98])
_MIN_ROWS_FOR_EXACT_RANKS = 100  # from here, neighbouring percentiles are at least `MIN_ROWS` apart
_MAX_HALVES_SHOWN = 10_000
_MARGIN = 1e-6  # relative; wider than the rounding error of a float32

Counts = Integers | Floats  # rows in each bin; floats where they are weighted or summed from probabilities
Deciles = tuple[int, ...] | None  # the positions of the edges that the PSI uses; None for all of them


class PsiBins(NamedTuple):
    """The bins of the PSI. One holds the values above `low`, up to and including `high`."""

    starts: list[int]  # the first fine bin of each
    names: list[str]
    low: list[float]  # NaN if the bin is not a range of numbers
    high: list[float]

    @classmethod
    def from_edges(cls, edges: Floats, deciles: Deciles, other_names: list[str]) -> "PsiBins":
        """The ranges between the deciles, and then the bins that follow the ranges."""
        positions = list(range(len(edges)) if deciles is None else deciles)
        ends = edges[positions].tolist()
        n_ranges = len(edges) + 1
        starts = [0, *(position + 1 for position in positions), *range(n_ranges, n_ranges + len(other_names))]
        unknown = [math.nan] * len(other_names)
        names = [*name_bins(edges[positions]), *other_names]
        return cls(starts, names, [-math.inf, *ends, *unknown], [*ends, math.inf, *unknown])

    @classmethod
    def from_names(cls, names: list[str]) -> "PsiBins":
        unknown = [math.nan] * len(names)
        return cls(list(range(len(names))), names, unknown, unknown)

    def compute_shares(self, counts: Counts) -> Floats:
        """Each bin's share of the rows, from the counts in the fine bins."""
        return np.add.reduceat(counts, self.starts) / counts.sum()


def compute_psi_terms(expected: Floats, actual: Floats) -> Floats:
    """Each bin's part of the PSI: (actual − expected) · ln(actual / expected)."""
    expected = np.where(expected > 0, expected, EMPTY_SHARE)
    actual = np.where(actual > 0, actual, EMPTY_SHARE)
    return (actual - expected) * np.log(actual / expected)


def find_edges(ordered: Floats) -> tuple[Floats, tuple[int, ...]]:
    """The fine edges of sorted finite values, and the positions of the deciles among those edges.

    A decile's edge parts the rows as `numpy.quantile` does, with ties going to the lower bin. For example,
    if a decile is 2 and many rows hold 1, 2 and 4, its edge is 3, and another at 1.5 gives 2 its own bin.
    """
    n_rows = len(ordered)
    if n_rows < 2 * MIN_ROWS:
        return np.empty(0), ()
    percentiles = ordered[_locate_percentiles(n_rows)]
    starts = ordered.searchsorted(percentiles).tolist()
    ends = ordered.searchsorted(percentiles, "right").tolist()
    cuts = {*ends, *(start for start, end in zip(starts, ends, strict=True) if end - start >= MIN_ROWS)}
    decile_cuts = set(ends[1:-1])
    if n_rows in decile_cuts:  # or a flag that is nearly always 1 would have a single bin
        decile_cuts.add(starts[ends.index(n_rows)])
    edge_by_cut = {cut: _place_edge(ordered, cut) for cut in cuts}
    edges = sorted(set(edge_by_cut.values()))
    return np.array(edges), tuple(sorted({edges.index(edge_by_cut[cut]) for cut in decile_cuts}))


@lru_cache
def _locate_percentiles(n_rows: int) -> Integers:
    ranks = _PERCENTILES * (n_rows - 1) // 100 + 1
    if n_rows < _MIN_ROWS_FOR_EXACT_RANKS:
        ranks = ranks // MIN_ROWS * MIN_ROWS
    return np.clip(ranks, MIN_ROWS, n_rows - MIN_ROWS) - 1


def _place_edge(ordered: Floats, cut: int) -> float:
    """A round number between the values on either side of a cut, which therefore gives away neither."""
    n_rows = len(ordered)
    below = ordered.item(cut - 1) if cut > 0 else -sys.float_info.max
    above = ordered.item(cut) if cut < n_rows else sys.float_info.max
    # Beyond a repeated value there may be a few rows or none, so the edge stays close to that value.
    if cut < MIN_ROWS:
        below = max(below, above - 2 * _MARGIN * (abs(above) or 1))
    elif n_rows - cut < MIN_ROWS:
        above = min(above, below + 2 * _MARGIN * (abs(below) or 1))
    half_gap = above / 2 - below / 2
    middle = below + half_gap
    edge = round(middle, -math.floor(math.log10(half_gap))) if half_gap else middle
    return edge if edge < above else below  # adjacent floats have nothing between them


def count_in_bins(values: Floats, edges: Floats, weights: Floats | None = None) -> Counts:
    """The rows in each bin, and last the rows that are NaN."""
    ends = np.append(edges, np.inf)
    if weights is not None:
        return np.bincount(ends.searchsorted(values), weights, len(ends) + 1)  # NaN sorts after infinity
    return np.diff([0, *(np.count_nonzero(values <= end) for end in ends), len(values)])


def name_bins(edges: Floats) -> list[str]:
    """Each bin's range as text, with enough digits to tell the edges apart."""
    if not len(edges):
        return ["any value"]
    # An edge between whole numbers keeps its half, or "up to 536" might leave out 536.
    is_between_whole = (np.abs(edges) < _MAX_HALVES_SHOWN) & (edges % 1 == 0.5)
    fewest = len(f"{np.abs(edges[is_between_whole]).max(initial=10):.0f}") + 1
    digits = next(
        d for d in range(max(fewest, 3), 18) if len({f"{edge:.{d}g}" for edge in edges}) == len(edges)
    )
    rounded = [float(f"{edge:.{digits}g}") for edge in edges]
    ends = [f"{edge:.{max(digits, 9)}g}" for edge in rounded]  # 4250, not 4.25e+03
    # `_place_edge` puts an outer edge right beside a repeated value, and the reader needs only that value.
    for k in {0, len(edges) - 1}:
        if abs(edges[k]) == _MARGIN:
            rounded[k], ends[k] = 0.0, "0"
    is_just_below = 0 < rounded[0] - edges[0] <= 2 * _MARGIN * (abs(rounded[0]) or 1)
    first = f"{'under' if is_just_below else 'up to'} {ends[0]}"
    last = f"{ends[0]} or more" if is_just_below and len(edges) == 1 else f"over {ends[-1]}"
    return [first, *(f"{low} to {high}" for low, high in pairwise(ends)), last]


# These two run for each column of each fit, and short lists are quicker to check than arrays.
def require_bins(counts: Counts, n_bins: int) -> None:
    listed = counts.tolist()
    is_valid = counts.shape == (n_bins,) and min(listed) >= 0 and sum(listed) > 0
    require(is_valid, "a count for each bin")


def require_edges(edges: Floats, deciles: Deciles) -> None:
    require(edges.ndim == 1 and _is_rising([-math.inf, *edges.tolist(), math.inf]), "rising edges")
    if deciles is not None:
        require(set(map(type, deciles)) <= {int}, "whole positions of deciles")
        require(_is_rising([-1, *deciles, len(edges)]), "deciles among the edges")


def _is_rising(values: list[float]) -> bool:
    return all(map(operator.lt, values, values[1:]))
