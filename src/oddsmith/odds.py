"""Arithmetic on scores, odds and probabilities, accurate at extreme scores.

Each function takes a number or an array, and returns the same shape.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.inputs import as_probabilities, as_scores, check_choice, first_row
from oddsmith.errors import InputError

__all__ = [
    "classify",
    "cutoff",
    "from_odds",
    "multiplier",
    "softmax",
    "to_odds",
    "to_probability",
    "to_score",
    "update",
]

Scale = Literal["log_odds", "half_log_odds"]
ScalarOrArray = Any  # a NumPy scalar for scalar input, else an array
_LOG_ODDS_PER_UNIT = {"log_odds": 1.0, "half_log_odds": 2.0}

# Probabilities or costs that are equal on paper may differ by this fraction in floating point.
TIE_TOLERANCE = 4 * np.finfo(np.float64).eps


def to_probability(score: ArrayLike, scale: Scale = "log_odds") -> ScalarOrArray:
    """Convert a score to a probability: p = 1 / (1 + exp(−log odds)).

    Parameters
    ----------
    score : float or array-like
        Scores. They may be infinite, but not NaN.
    scale : {"log_odds", "half_log_odds"}, default="log_odds"
        The scale of the score. Boosting with the exponential loss gives half log odds.

    Returns
    -------
    float or ndarray
        The probabilities, in the shape of `score`.

    Examples
    --------
    >>> from oddsmith import odds
    >>> odds.to_probability([-2, 0, 2]).round(3)
    array([0.119, 0.5  , 0.881])
    """
    log_odds = as_scores(score, "score") * _log_odds_per_unit(scale)
    smaller_odds = np.exp(-np.abs(log_odds))  # at most 1, so it cannot overflow
    return (np.where(log_odds >= 0, 1.0, smaller_odds) / (1 + smaller_odds))[()]


def to_score(p: ArrayLike, scale: Scale = "log_odds") -> ScalarOrArray:
    """Convert a probability to a score: log odds = log(p / (1 − p)).

    Parameters
    ----------
    p : float or array-like
        Probabilities.
    scale : {"log_odds", "half_log_odds"}, default="log_odds"
        The scale of the score. Boosting with the exponential loss gives half log odds.

    Returns
    -------
    float or ndarray
        The scores, in the shape of `p`. They are infinite at 0 and 1.

    Examples
    --------
    >>> from oddsmith import odds
    >>> odds.to_score([0.5, 0.75]).round(3)
    array([0.   , 1.099])
    """
    with np.errstate(divide="ignore"):
        return np.log(to_odds(p)) / _log_odds_per_unit(scale)


def to_odds(p: ArrayLike) -> ScalarOrArray:
    """Convert a probability to odds: p / (1 − p).

    Parameters
    ----------
    p : float or array-like
        Probabilities.

    Returns
    -------
    float or ndarray
        The odds, in the shape of `p`. They are infinite at 1.

    Examples
    --------
    >>> from oddsmith import odds
    >>> float(odds.to_odds(0.75))
    3.0
    """
    checked = as_probabilities(p)
    with np.errstate(divide="ignore"):
        return checked / (1 - checked)


def from_odds(odds: ArrayLike) -> ScalarOrArray:
    """Convert odds to a probability: odds / (1 + odds).

    Parameters
    ----------
    odds : float or array-like
        Odds, from 0 to infinity. For log odds, use `to_probability`.

    Returns
    -------
    float or ndarray
        The probabilities, in the shape of `odds`.

    Examples
    --------
    >>> from oddsmith import odds
    >>> float(odds.from_odds(3))
    0.75
    """
    checked = as_scores(odds, "odds")
    if (negative := checked < 0).any():
        raise InputError(f"odds are negative in row {first_row(negative)}; for log odds use to_probability")
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / (1 + 1 / checked)


def multiplier(delta: ArrayLike, scale: Scale = "log_odds") -> ScalarOrArray:
    """Compute the odds ratio of a change in score: exp(change in log odds).

    Parameters
    ----------
    delta : float or array-like
        What is added to the score.
    scale : {"log_odds", "half_log_odds"}, default="log_odds"
        The scale of the score. Boosting with the exponential loss gives half log odds.

    Returns
    -------
    float or ndarray
        The factor by which the odds are multiplied, in the shape of `delta`.

    Examples
    --------
    >>> from oddsmith import odds
    >>> odds.multiplier([0, 0.7]).round(2)
    array([1.  , 2.01])
    """
    with np.errstate(over="ignore"):
        return np.exp(as_scores(delta, "delta") * _log_odds_per_unit(scale))


def update(p: ArrayLike, delta: ArrayLike, scale: Scale = "log_odds") -> ScalarOrArray:
    """Compute a probability after a change in its score.

    Parameters
    ----------
    p : float or array-like
        The probabilities before the change.
    delta : float or array-like
        What is added to the score. It is broadcast against `p`.
    scale : {"log_odds", "half_log_odds"}, default="log_odds"
        The scale of the score. Boosting with the exponential loss gives half log odds.

    Returns
    -------
    float or ndarray
        The probabilities after the change.

    Examples
    --------
    >>> import math
    >>> from oddsmith import odds
    >>> float(odds.update(0.4, math.log(3)).round(4))  # the odds triple
    0.6667
    """
    return to_probability(to_score(p, scale) + as_scores(delta, "delta"), scale)


def cutoff(threshold: ArrayLike, scale: Scale = "log_odds") -> ScalarOrArray:
    """Convert a threshold on probabilities to a threshold on scores.

    Parameters
    ----------
    threshold : float or array-like
        The probability from which a row is classified as positive.
    scale : {"log_odds", "half_log_odds"}, default="log_odds"
        The scale of the score. Boosting with the exponential loss gives half log odds.

    Returns
    -------
    float or ndarray
        The lowest score that is classified as positive.

    Examples
    --------
    >>> from oddsmith import odds
    >>> float(odds.cutoff(0.75).round(3))
    1.099
    """
    return to_score(as_probabilities(threshold, "threshold"), scale)


def classify(p: ArrayLike, threshold: ArrayLike = 0.5) -> ScalarOrArray:
    """Tell whether a probability reaches a threshold: p ≥ threshold.

    A probability that falls short only by floating-point rounding counts as equal.

    Parameters
    ----------
    p : float or array-like
        Probabilities of the positive class.
    threshold : float or array-like, default=0.5
        The probability from which a row is positive. It is broadcast against `p`.

    Returns
    -------
    bool or ndarray of bool
        True for the positive rows.

    Examples
    --------
    >>> from oddsmith import odds
    >>> odds.classify([0.1, 0.2, 0.3], threshold=0.2)
    array([False,  True,  True])
    """
    return as_probabilities(p) >= as_probabilities(threshold, "threshold") * (1 - TIE_TOLERANCE)


def softmax(scores: ArrayLike) -> Floats:
    """Convert logits to class probabilities: exp(score) / Σ exp(score) in each row.

    Parameters
    ----------
    scores : array-like of shape (n_rows, n_classes)
        Logits. Any but a row's highest may be −inf.

    Returns
    -------
    ndarray of shape (n_rows, n_classes)
        Probabilities that sum to 1 in each row.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith import odds
    >>> odds.softmax(np.log([[1, 1, 2]]))
    array([[0.25, 0.25, 0.5 ]])
    """
    scores = np.asarray(scores)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def to_class_codes(probabilities: Floats, threshold: float = 0.5) -> Integers:
    """Classes from (n_rows, n_classes) probabilities: by `threshold` for two, else the likeliest."""
    if probabilities.shape[1] > 2:
        return probabilities.argmax(axis=1)
    return classify(probabilities[:, 1], threshold).astype(np.intp)


def _log_odds_per_unit(scale: Scale) -> float:
    check_choice("scale", scale, _LOG_ODDS_PER_UNIT)
    return _LOG_ODDS_PER_UNIT[scale]
