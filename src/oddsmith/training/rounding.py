"""Rounding the default model's trees to the digits that count, which makes its file four times smaller."""

import math
from dataclasses import replace

import numpy as np

from oddsmith.core.arrays import Float32s
from oddsmith.engine.trees.arrays import FEATURE, N_SPLITS, WIDTH, Trees
from oddsmith.model.components.trees import TreeEnsemble

MAX_SCORE_ERROR = 0.002  # the standard deviation of what rounding adds to a score
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_FRACTION_STEPS = 22  # a fraction f is rounded to a step of at most sqrt(min(f, 1 − f)) over this
_MIN_FRACTION = 2.0**-20


def round_ensemble(ensemble: TreeEnsemble) -> TreeEnsemble:
    trees = ensemble.trees
    values = _round_values(trees, len(ensemble.base_score))
    trees = replace(trees, values=values, gains=_gather_gains(trees))
    return replace(ensemble, trees=trees, left_fractions=_round_fractions(ensemble.left_fractions))


def _round_values(trees: Trees, n_outputs: int) -> Float32s:
    """Round to one step, a power of two. A tree's leaves keep their order, and so any monotone constraint.

    Plain rounding would drop all values below half a step, though many of them can add up to much. So each
    tree is first shifted by a part of a step, and those parts are spread evenly (dithering).
    """
    trees_per_output = max(1, trees.table[:, WIDTH].sum() / n_outputs)
    step = 2.0 ** math.floor(math.log2(MAX_SCORE_ERROR * math.sqrt(12 / trees_per_output)))
    shifts = (np.arange(len(trees)) * _GOLDEN_RATIO + 0.5) % 1 - 0.5
    n_values = (trees.table[:, N_SPLITS] + 1) * trees.table[:, WIDTH]
    counts = np.rint(trees.values / step + shifts.repeat(n_values))
    return (counts * step + 0).astype(np.float32)  # adding 0 turns -0 into 0


def _round_fractions(fractions: Float32s) -> Float32s:
    """The steps shrink toward 0 and 1, as the sampling error of a fraction does."""
    lesser = np.maximum(np.minimum(fractions, 1 - fractions), _MIN_FRACTION)
    _, exponents = np.frexp(np.minimum(np.sqrt(lesser) / _FRACTION_STEPS, lesser / 2))
    steps = np.ldexp(np.float32(0.5), exponents)
    return np.rint(fractions / steps) * steps


def _gather_gains(trees: Trees) -> Float32s:
    """Only each feature's total gain is ever used, so its first split gets all of that."""
    features, first_splits = np.unique(trees.splits[:, FEATURE], return_index=True)
    gains = np.zeros_like(trees.gains)
    gains[first_splits] = np.bincount(trees.splits[:, FEATURE], trees.gains)[features]
    return gains
