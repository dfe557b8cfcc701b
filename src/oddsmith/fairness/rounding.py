"""Many scored rows as a small table of counts, with each score rounded by less than chance moves it."""

import math

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers

_BINS_PER_ROOT = 4  # of the number of rows. Half a bin is then 0.4 standard errors of a quantile


def count_by_score(scores: Floats, is_event: Bools) -> tuple[Floats, Integers]:
    """The middle score of each narrow bin, and its (n_bins, 2) counts of non-events and of events.

    The bins narrow toward both ends as a quantile's standard error does, down to single rows.
    """
    ordered = np.sort(scores)
    angles = np.linspace(0, math.pi / 2, math.ceil(_BINS_PER_ROOT * math.sqrt(len(scores))))
    edges = ordered[(np.sin(angles) ** 2 * (len(scores) - 1)).astype(np.intp)]
    firsts = ordered.searchsorted(edges)
    stops = ordered.searchsorted(edges, "right")
    # A tied score gets a bin to itself.
    starts = np.union1d(firsts, stops[(stops - firsts > 1) & (stops < len(scores))])
    sizes = np.diff(starts, append=len(scores))
    events = np.sort(np.compress(is_event, scores))
    n_events = np.diff(events.searchsorted(ordered[starts]), append=len(events))
    return ordered[starts + sizes // 2], np.column_stack([sizes - n_events, n_events])
