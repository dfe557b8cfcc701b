"""Weighted logistic regression on a few columns, and the line σ(slope·x + intercept) with its intervals."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from oddsmith.calibration.newton import PILOT_ROWS, damped, minimise
from oddsmith.inputs import Array, Floats
from oddsmith.odds import to_probability
from oddsmith.pooling import blocks
from oddsmith.results import NORMAL, UPPER, Estimate


def fit_logistic(
    design: Floats,
    targets: Array,
    weights: Floats | None = None,
    *,
    offset: Floats | None = None,
    penalty: Floats | None = None,
    non_negative: Array | None = None,
    start: Floats | None = None,
) -> tuple[Floats, Floats]:
    """The β that minimises Σ w·logloss(t, σ(β·x + offset)) + ½ βᵀ·penalty·β, and the Hessian there.

    `design` is (columns, rows); targets lie from 0 to 1.
    """
    count, rows = design.shape

    def part(chosen: slice) -> tuple[Floats, Array, Floats | None, Floats | None]:
        w, shift = (None if values is None else values[chosen] for values in (weights, offset))
        return design[:, chosen], targets[chosen], w, shift

    if rows > 4 * PILOT_ROWS:
        x, t, w, shift = part(slice(None, None, rows // PILOT_ROWS | 1))
        if t.min() < t.max():
            # Softened targets keep the pilot finite where its few rows happen to be separable.
            softened = t + (0.5 - t) / PILOT_ROWS
            start = fit_logistic(x, softened, w, offset=shift, penalty=penalty, non_negative=non_negative)[0]
    chunks = list(map(part, blocks(rows, 2)))

    def objective(beta: Floats) -> tuple[float, Floats, Floats]:
        terms = [_terms(beta, *chunk) for chunk in chunks]
        if penalty is not None:
            terms.append((float(beta @ penalty @ beta) / 2, penalty @ beta, penalty))
        return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]), terms)

    return minimise(objective, np.zeros(count) if start is None else start, non_negative)


def _terms(
    beta: Floats, design: Floats, targets: Array, weights: Floats | None, offset: Floats | None
) -> tuple[float, Floats, Floats]:
    z = beta @ design if offset is None else beta @ design + offset
    small = np.exp(-np.minimum(np.abs(z), 700))  # underflow is slow
    likelier = 1 / (1 + small)
    unlikelier = small * likelier
    lean: Floats = (z > 0) - targets
    loss = lean * z - np.log(likelier)
    residual, curvature = lean - np.copysign(unlikelier, np.where(z > 0, 1.0, -1.0)), unlikelier * likelier
    if weights is None:
        return loss.sum(), design @ residual, (design * curvature) @ design.T
    return loss @ weights, design @ (residual * weights), (design * (curvature * weights)) @ design.T


@dataclass(frozen=True)
class Line:
    """σ(slope·x + intercept), with 95% intervals."""

    slope: Estimate
    intercept: Estimate


def fit_line(
    x: Floats,
    targets: Array,
    weights: Floats | None = None,
    *,
    groups: Array | None = None,
    increasing: bool = False,
) -> Line:
    """Maximum likelihood for σ(slope·x + intercept), on any scale of x. Constant x has slope 0.

    The intervals are Wald's, widened for unequal weights, and cluster-robust given `groups` (codes).

    >>> line = fit_line(np.array([0.0, 0, 1, 1, 1]), np.array([0.0, 1, 0, 1, 1]))
    >>> round(line.slope.value, 4)  # log 2
    0.6931
    """
    design, to_line = standard_design(x)
    bounded = np.array([True, False]) if increasing else None
    beta, hessian = fit_logistic(design, np.asarray(targets, float), weights, non_negative=bounded)
    covariance, quantile = np.linalg.inv(damped(hessian)), NORMAL
    if groups is not None:
        spread, quantile = _grouped_spread(beta, design, targets, weights, groups)
        covariance = covariance @ spread @ covariance
    elif weights is not None:
        covariance = covariance @ _weighted_spread(beta, design, targets, weights) @ covariance
    # Norms rather than variances, whose squares would overflow on extreme scales of x.
    size = np.abs(to_line).max(axis=1)
    unit = to_line / size[:, None]
    margins = quantile * size * np.sqrt(np.abs((unit @ covariance * unit).sum(axis=1)))
    values = to_line @ beta
    return Line(*(Estimate(v, v - m, v + m) for v, m in zip(values.tolist(), margins.tolist(), strict=True)))


def standard_design(x: Floats) -> tuple[Floats, Floats]:
    """x centred and scaled above a row of ones, and the matrix from its β to (slope, intercept)."""
    some = np.sort(x[:: len(x) // 100 + 1])
    centre = some[len(some) // 2]
    scale = max(x.max() - centre, centre - x.min()) or 1.0
    design = np.empty((2, len(x)))
    np.subtract(x, centre, out=design[0])
    design[0] /= scale
    design[1] = 1
    return design, np.array([[1 / scale, 0], [-centre / scale, 1]])


def _weighted_spread(beta: Floats, design: Floats, targets: Array, weights: Floats) -> Floats:
    """The variance of the gradient. Residuals, not the model's variance, since weights may follow labels."""
    spread = np.zeros((len(beta), len(beta)))
    for rows in blocks(len(targets), 2):
        pulls = design[:, rows] * (weights[rows] * (to_probability(beta @ design[:, rows]) - targets[rows]))
        spread += pulls @ pulls.T
    return spread


def _grouped_spread(
    beta: Floats, design: Floats, targets: Array, weights: Floats | None, groups: Array
) -> tuple[Floats, float]:
    """The variance of the gradient between groups, and Student's quantile for their number."""
    from scipy.special import stdtrit

    residuals = (to_probability(beta @ design) - targets) * (1 if weights is None else weights)
    pulls = np.array([np.bincount(groups, column * residuals) for column in design])
    count = np.count_nonzero(np.bincount(groups))
    if count <= len(beta):
        return np.eye(len(beta)), np.inf
    return pulls @ pulls.T * count / (count - len(beta)), float(stdtrit(count - 1, UPPER))
