"""From log odds to probabilities, in compiled code because a single row must take microseconds."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.core.inputs import check_number
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.errors import InputError


def to_probabilities(log_odds: Floats, out: Floats | None = None) -> Floats:
    """Compute (n_rows, n_classes) probabilities from (n_rows,) log odds or (n_rows, n_classes) logits."""
    scores = np.ascontiguousarray(log_odds.T if log_odds.ndim > 1 else log_odds[None])
    probabilities = np.empty((len(log_odds), max(2, len(scores)))) if out is None else out
    _write_all_probabilities(probabilities, scores)
    return probabilities


def bind_probabilities(probabilities: Floats, scores: Floats) -> Callable[[], None]:
    """Make a call that turns (n_outputs, n_rows) log odds or logits into probabilities."""
    return partial(_write_all_probabilities, probabilities, scores)


def check_threshold(threshold: float, n_classes: int) -> None:
    check_number("threshold", threshold, 0, 1)
    if n_classes > 2 and threshold != 0.5:
        raise InputError(f"threshold is for two classes, but y has {n_classes}; use a Policy with costs")


@helper
def write_probabilities(probabilities: Floats, row: int, scores: Floats, score_row: int) -> None:
    """Write σ, or the softmax, of `scores[:, score_row]`. A tiny probability keeps all its digits."""
    if len(scores) == 1:
        score = scores[0, score_row]
        smaller_odds = math.exp(-abs(score))
        probabilities[row, 0] = (smaller_odds if score >= 0 else 1.0) / (1 + smaller_odds)
        probabilities[row, 1] = (1.0 if score >= 0 else smaller_odds) / (1 + smaller_odds)
        return
    max_score = -math.inf
    for k in range(len(scores)):
        max_score = max(max_score, scores[k, score_row])
    total = 0.0
    for k in range(len(scores)):
        probabilities[row, k] = math.exp(scores[k, score_row] - max_score)
        total += probabilities[row, k]
    for k in range(len(scores)):
        probabilities[row, k] /= total


@kernel
def _write_all_probabilities(probabilities: Floats, scores: Floats) -> None:
    for row in range(len(probabilities)):
        write_probabilities(probabilities, row, scores, row)
