"""The sum of trees for a batch of rows, by the quickest way for each row.

Rows have the same *pattern* if they have unseen values in the same features. A common pattern gets a plan of
its own, and is then scored nearly as quickly as rows without unseen values.
"""

from functools import lru_cache, partial

import numpy as np

from oddsmith.core.arrays import Bools, Float32s, Floats, Integers, UInt8s
from oddsmith.engine.bins.codes import UNSEEN, allocate_codes
from oddsmith.engine.trees import masks
from oddsmith.engine.trees.arrays import FEATURE, Trees
from oddsmith.engine.trees.plan import make_plan
from oddsmith.engine.trees.walk import score_by_weights

_MAX_PLANS = 8
_MIN_ROWS_FOR_COMMONEST = 32  # fewer are scored by their weights in the time that a plan takes to run
_MIN_ROWS_FOR_OTHERS = 512  # and these in the time that it takes to make


class TreeScorer:
    """Scores with some trees, and keeps the latest plans."""

    def __init__(self, trees: Trees, fractions: Float32s, n_outputs: int) -> None:
        self._features = np.flatnonzero(np.bincount(trees.splits[:, FEATURE]))
        self._score_by_weights = partial(score_by_weights, trees.packed, fractions, n_outputs)
        self._get_plan = lru_cache(_MAX_PLANS)(partial(make_plan, trees, fractions, n_outputs))

    def score(self, codes: UInt8s, n_rows: int, has_unseen: bool) -> Floats:
        """Compute (n_outputs, n_rows) scores. `has_unseen` may be False only if no code is unseen."""
        features = self._features[:0]
        if has_unseen:
            features = self._features[codes[:, :n_rows].max(axis=1, initial=0)[self._features] == UNSEEN]
        if not len(features):
            return masks.score(self._get_plan(()), codes, n_rows)

        is_unseen = codes[features, :n_rows] == UNSEEN
        commonest, *others = _find_patterns(is_unseen)
        if len(commonest) < _MIN_ROWS_FOR_COMMONEST and is_unseen[:, commonest[0]].any():
            return self._score_by_weights(codes, n_rows)

        def get_plan(rows: Integers) -> masks.Plan:
            return self._get_plan(tuple(features[is_unseen[:, rows[0]]].tolist()))

        scores = masks.score(get_plan(commonest), codes, n_rows)  # of all rows, to spare a copy
        is_left = np.ones(n_rows, bool)
        is_left[commonest] = False
        for rows in others:
            scores[:, rows] = masks.score(get_plan(rows), _take_rows(codes, rows), len(rows))
            is_left[rows] = False
        if len(rows := np.flatnonzero(is_left)):
            scores[:, rows] = self._score_by_weights(_take_rows(codes, rows), len(rows))
        return scores


def _find_patterns(is_unseen: Bools) -> list[Integers]:
    """The rows of the commonest pattern, and then of each other that is worth a plan."""
    patterns = np.packbits(is_unseen, axis=0)
    order = np.lexsort(patterns)
    patterns = patterns.take(order, axis=1)
    bounds = np.flatnonzero(np.r_[True, (patterns[:, 1:] != patterns[:, :-1]).any(axis=0), True])
    sizes = np.diff(bounds)
    n_chosen = np.clip(np.count_nonzero(sizes >= _MIN_ROWS_FOR_OTHERS), 1, _MAX_PLANS)
    return [order[bounds[k] : bounds[k + 1]] for k in np.argsort(-sizes, kind="stable")[:n_chosen]]


def _take_rows(codes: UInt8s, rows: Integers) -> UInt8s:
    taken = allocate_codes(len(codes), len(rows))
    taken[:, : len(rows)] = codes.take(rows, axis=1)
    return taken
