"""Two ways through millions of rows: a block at a time, or pooled into a few thousand."""

from collections.abc import Iterator

import numpy as np

from oddsmith.inputs import Array, Floats

_BLOCK = 1 << 15
_FEW = 5000
_STEPS_PER_LOG_ODDS = 128
_WIDEST_LOG_ODDS = 40


def blocks(rows: int) -> Iterator[slice]:
    """Runs of rows short enough for the arrays made from them to stay in the processor's cache."""
    return (slice(first, first + _BLOCK) for first in range(0, rows, _BLOCK))


def pool(p: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Probabilities in rising order, and the rows that each stands for.

    Beyond 5,000 rows, those whose odds are within 0.8% become their mean. The total stays exact,
    and the mean of a smooth function moves by about one part in 100,000.
    """
    if len(p) <= _FEW:
        values, cells = np.unique(p, return_inverse=True)
        return values, np.bincount(cells, weights).astype(np.float64)
    cells = _cells(p)
    rows = np.bincount(cells, weights).astype(np.float64)
    totals = np.bincount(cells, p if weights is None else p * weights)
    return totals[rows > 0] / rows[rows > 0], rows[rows > 0]


def pool_outcomes(p: Floats, outcomes: Floats) -> tuple[Floats, Floats, Floats]:
    """For rows whose odds are within 0.8%: the mean probability, the mean outcome and their number."""
    sums = np.zeros((3, 2 * _WIDEST_LOG_ODDS * _STEPS_PER_LOG_ODDS + 1))
    for block in blocks(len(p)):
        cells = _cells(p[block])
        for total, values in zip(sums, (p[block], outcomes[block], None), strict=True):
            total += np.bincount(cells, values, len(total))
    expected, observed, rows = sums[:, sums[2] > 0]
    return expected / rows, observed / rows, rows


def _cells(p: Floats) -> Array:
    with np.errstate(divide="ignore"):
        steps = np.log(p / (1 - p))
    np.clip(steps, -_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS, out=steps)
    steps += _WIDEST_LOG_ODDS
    steps *= _STEPS_PER_LOG_ODDS
    return steps.astype(np.intp)
