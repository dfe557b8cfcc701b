"""Harrell's concordance, with weights, competing causes and delayed entry."""

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.follow_up import CENSORED, FollowUp
from oddsmith.errors import InputError

_ROUNDING = 1e-12  # of the total weight; late entries add weights and take them away again


def compute_concordance(follow_up: FollowUp, risks: Floats, weights: Floats | None) -> float:
    """Pair each event with everyone who was then at risk and outlasted it. `risks` is (n_rows, n_causes)."""
    weights = np.ones(follow_up.n_rows) if weights is None else weights
    late = np.flatnonzero([] if follow_up.entries is None else follow_up.entries)
    entries = np.zeros(0) if follow_up.entries is None else follow_up.entries[late]
    # Going back in time, a subject joins the controls at their duration, and leaves them at a late entry. At
    # one time the censored join and the entrants leave, then the events are paired, and then those join too.
    concordant = total = 0.0
    for cause, of_cause in enumerate(risks.T, 1):
        cases = np.flatnonzero(follow_up.events == cause)
        subjects = np.concatenate([np.arange(follow_up.n_rows), late, cases])
        times = np.concatenate([follow_up.durations, entries, follow_up.durations[cases]])
        turns = np.concatenate([2 * (follow_up.events != CENSORED), np.zeros(len(late)), np.ones(len(cases))])
        order = np.lexsort((turns, -times))
        changes = np.concatenate([weights, -weights[late], np.zeros(len(cases))])[order]
        case_weights = np.where(turns == 1, weights[subjects], 0)[order]
        _, ranks = np.unique(of_cause, return_inverse=True)
        concordant += _sum_rising_pairs(ranks[subjects[order]], changes, case_weights)
        total += case_weights @ np.cumsum(changes)
    if total <= _ROUNDING * weights.sum():
        raise InputError("nobody in y outlasted an event, so no subjects can be ranked; give more subjects")
    return float(concordant / total)


def _sum_rising_pairs(ranks: Integers, first: Floats, second: Floats) -> float:
    """Σ first[i] · second[j] over the pairs i < j in which the rank rises. Equal ranks count half.

    No position has both weights. The ranks are split by each bit in turn, from the highest, which keeps those
    with the same higher bits together and in order. A pair is counted at the first bit in which it differs.
    """
    total = 0.0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_high = (ranks >> bit) & 1 == 1
        total += (second * is_high) @ _accumulate_in_runs(first * ~is_high, ranks >> (bit + 1))
        order = np.argsort(is_high, kind="stable")
        ranks, first, second = ranks[order], first[order], second[order]
    return float(total + second @ _accumulate_in_runs(first, ranks) / 2)


def _accumulate_in_runs(values: Floats, keys: Integers) -> Floats:
    """Running sums that start afresh wherever the key changes."""
    sums = np.cumsum(values)
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return sums - np.repeat(sums[starts] - values[starts], np.diff(starts, append=len(keys)))
