"""Where to cut a column of numbers into bins: at quantiles, more finely in the tails, and at wide gaps.

Plain quantiles would put a rare flag, or a few extreme values, in the last bin with many ordinary ones.
Those are often the very rows that a risk model must find.
"""

import math

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int64s
from oddsmith.data.table import Matrix
from oddsmith.engine.bins.codes import BLOCK_ROWS
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.random import hash_keys

MIN_BINS = 16  # with fewer, the cuts at wide gaps alone might not fit
_GAPS_PER_RANGE = 8  # a gap is wide if it exceeds this part of the column's range
_MAX_TAIL_REFINEMENT = 32  # how many times smaller than usual the outermost bins are
_MAX_SPARSE_BINS = 300_000  # over all columns: a very wide table gets fewer each, to keep histograms small
_RUN = 16  # the values that are passed over at once where no cut is due
_MAX_FLOAT = float(np.finfo(np.float64).max)


def sample_rows_evenly(n_rows: int, max_rows: int) -> Int64s | slice:
    """One random row from each of `max_rows` equal runs of rows. A fixed stride could follow a cycle."""
    if n_rows <= max_rows or not max_rows:
        return slice(max_rows)
    bounds = np.arange(max_rows + 1) * n_rows // max_rows
    return bounds[:-1] + (hash_keys(0, np.arange(max_rows)) >> 1).astype(np.int64) % np.diff(bounds)


def find_edges(values: Array, max_bins: int, is_sample: bool) -> Floats:
    """Rising edges; a value equal to an edge lies below it. A sample also gets a bin beyond each end."""
    ordered = np.sort(values).astype(np.float64, copy=False)
    edges = np.empty(max_bins)
    return edges[: _write_edges(ordered, is_sample, edges)]


def find_sparse_edges(matrix: Matrix, max_bins: int) -> list[Floats]:
    """The edges of each column of a sparse matrix."""
    n_rows, n_columns = matrix.shape
    max_bins = max(MIN_BINS, min(max_bins, _MAX_SPARSE_BINS // n_columns))
    by_column = matrix.tocsc()
    edges = []
    for values in np.split(by_column.data, by_column.indptr[1:-1]):
        n_zeros = min(n_rows - len(values), max(len(values), BLOCK_ROWS))  # more would not move an edge
        edges.append(find_edges(np.append(values, np.zeros(n_zeros, matrix.dtype)), max_bins, False))
    return edges


@kernel
def _write_edges(ordered: Floats, is_sample: bool, edges: Floats) -> int:
    """Write fewer than `len(edges)` edges, and return their number."""
    n_values = len(ordered)
    while n_values and math.isnan(ordered[n_values - 1]):  # NaN sorts last
        n_values -= 1
    n_distinct = min(n_values, 1)
    for k in range(n_values - 1):
        n_distinct += ordered[k + 1] > ordered[k]
    first, last = 0, n_values - 1
    while first <= last and ordered[first] == -math.inf:
        first += 1
    while first <= last and ordered[last] == math.inf:
        last -= 1
    low, high = (ordered[first], ordered[last]) if first <= last else (math.inf, -math.inf)
    is_finite = last - first + 1 == n_values > 0
    n_outer = int(is_sample and is_finite)  # edges beyond each end
    inner = edges[n_outer : len(edges) - 1 - n_outer]

    # Start from small bins, or one for each value if there is room, and widen them until the edges fit.
    # Here and below, the ends are divided before they are subtracted, since the range may overflow.
    bin_size = n_distinct / len(inner) if n_distinct > len(inner) + 1 else 0.0
    while True:
        n_inner = _cut(ordered[:n_values], bin_size, high / _GAPS_PER_RANGE - low / _GAPS_PER_RANGE, inner)
        if n_inner <= len(inner):
            break
        bin_size *= 1.02 * n_inner / len(inner)  # 2% over, so that few tries are needed
    if n_outer:
        margin = max(high / 4 - low / 4, abs(high) * 1e-15, 1e-300)  # never lost in rounding
        edges[0] = low - margin
        edges[n_inner + 1] = min(high + margin, _MAX_FLOAT)
    return n_inner + 2 * n_outer


@helper
def _cut(ordered: Floats, bin_size: float, wide_gap: float, edges: Floats) -> int:
    """Cut between distinct values whenever a bin is full. Return the number of cuts, even if too many."""
    n_edges = bin_start = 0
    n_values = len(ordered)
    for first in range(1, n_values, _RUN):
        stop = min(first + _RUN, n_values)
        if bin_size >= _RUN and not _may_cut(ordered, first, stop - 1, bin_start, bin_size, wide_gap):
            continue
        for k in range(first, stop):
            below, above = ordered[k - 1], ordered[k]
            if below != above and _may_cut(ordered, k, k, bin_start, bin_size, wide_gap):
                if n_edges < len(edges):
                    middle = min(below / 2 + above / 2, _MAX_FLOAT)
                    edges[n_edges] = middle if below <= middle < above else below
                n_edges += 1
                bin_start = k
    return n_edges


@helper
def _may_cut(
    ordered: Floats, first: int, last: int, bin_start: int, bin_size: float, wide_gap: float
) -> bool:
    """Whether a cut may be due before one of the values `first` to `last`. For one value, whether it is."""
    n_values = len(ordered)
    # A bin is no larger than its distance from the nearer end, so sizes halve toward the tails.
    capacity = min(bin_size, max(min(bin_start, n_values - last), bin_size / _MAX_TAIL_REFINEMENT))
    ahead = first + int(bin_size)
    is_frequent = ahead < n_values and ordered[ahead] == ordered[last]  # it fills a bin alone
    return last - bin_start >= capacity or is_frequent or ordered[last] - ordered[first - 1] > wide_gap
